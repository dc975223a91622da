//! The types of elements.

use bytemuck::{CheckedBitPattern, NoUninit};

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident = $text:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every value.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name that the command line uses.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

dtypes! {
    /// One byte that holds 0 or 1.
    Bool = "bool",
    /// `u8`.
    U8 = "u8",
    /// `u16`.
    U16 = "u16",
    /// `u32`.
    U32 = "u32",
    /// `u64`.
    U64 = "u64",
    /// `i8`.
    I8 = "i8",
    /// `i16`.
    I16 = "i16",
    /// `i32`.
    I32 = "i32",
    /// `i64`.
    I64 = "i64",
    /// An 8-bit float with 4 exponent bits and no infinity (`e4m3fn`). Input only.
    F8E4M3 = "f8e4m3",
    /// An 8-bit float with 5 exponent bits. Input only.
    F8E5M2 = "f8e5m2",
    /// IEEE half precision.
    F16 = "f16",
    /// bfloat16.
    BF16 = "bf16",
    /// `f32`.
    F32 = "f32",
    /// `f64`.
    F64 = "f64",
}

impl DType {
    /// The value whose [`name`](Self::name) this is.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.name() == name)
    }

    /// Bytes in one element.
    #[inline]
    pub const fn size(self) -> usize {
        // Four bits for each type. A `match` would become a table in memory, which a kernel cannot have.
        const SIZES: u64 = {
            let (mut sizes, mut index) = (0, 0);
            while index < DType::ALL.len() {
                let size = match DType::ALL[index] {
                    DType::Bool | DType::U8 | DType::I8 | DType::F8E4M3 | DType::F8E5M2 => 1,
                    DType::U16 | DType::I16 | DType::F16 | DType::BF16 => 2,
                    DType::U32 | DType::I32 | DType::F32 => 4,
                    DType::U64 | DType::I64 | DType::F64 => 8,
                };
                (sizes, index) = (sizes | size << (4 * index), index + 1);
            }
            sizes
        };
        (SIZES >> (4 * self as u32)) as usize & 15
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        self as u32 >= Self::F8E4M3 as u32
    }

    /// Whether this is a signed integer type.
    #[inline]
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }
}

impl core::fmt::Display for DType {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        formatter.pad(self.name())
    }
}
