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
        match self {
            Self::Bool | Self::U8 | Self::I8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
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
