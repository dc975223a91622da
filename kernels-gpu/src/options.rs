//! The run-time parameters of a fold. They let several ops and types share one compiled kernel.

use bytemuck::{CheckedBitPattern, NoUninit};

macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name that the command line uses.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The value whose [`name`](Self::name) this is.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                formatter.pad(self.name())
            }
        }
    };
}

named_enum! {
    /// What a reduction computes.
    Op {
        /// The sum; 0 when empty.
        Sum = "sum",
        /// The arithmetic mean; NaN when empty.
        Mean = "mean",
        /// The product; 1 when empty.
        Prod = "prod",
        /// The least element; an error when empty.
        Min = "min",
        /// The greatest element; an error when empty.
        Max = "max",
        /// The greatest magnitude; 0 when empty.
        AbsMax = "absmax",
        /// The index of the least element, in C order over the reduced axes; an error when empty.
        ArgMin = "argmin",
        /// The index of the greatest element, in C order over the reduced axes; an error when empty.
        ArgMax = "argmax",
        /// The sum of magnitudes; 0 when empty.
        L1 = "l1",
        /// The Euclidean norm; 0 when empty.
        L2 = "l2",
        /// The sum of squares; 0 when empty.
        SumSq = "sumsq",
        /// The natural logarithm of the sum; -inf when empty.
        LogSum = "logsum",
        /// The natural logarithm of the sum of exponentials; -inf when empty.
        LogSumExp = "logsumexp",
        /// The variance; NaN when empty.
        Var = "var",
        /// The standard deviation; NaN when empty.
        Std = "std",
        /// Whether some element is nonzero; false when empty.
        Any = "any",
        /// Whether every element is nonzero; true when empty.
        All = "all",
        /// How many elements are nonzero.
        CountNonzero = "count-nonzero",
        /// Two [fields](Op::fields): min and max. An error when empty.
        MinMax = "minmax",
        /// Two [fields](Op::fields): mean and var.
        MeanVar = "meanvar",
        /// Nine `f64` [fields](Op::fields): min, max, absmax, mean, std and l2 of the finite
        /// elements, then the counts of NaNs, infinities and zeros.
        Stats = "stats",
    }
}

named_enum! {
    /// The type of a tensor's elements.
    DType {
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
}

impl Op {
    /// The names of the values that an op gives for each output, if it gives several in one read of
    /// the input. They lie along one more axis of the result, the last.
    pub const fn fields(self) -> &'static [&'static str] {
        match self {
            Self::MinMax => &["min", "max"],
            Self::MeanVar => &["mean", "var"],
            Self::Stats => &["min", "max", "absmax", "mean", "std", "l2", "nan", "inf", "zero"],
            _ => &[],
        }
    }
}

impl DType {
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

/// Everything a fold needs to know besides the data. Flags are 32 bits wide so that a GPU can test
/// them where they lie, in constant memory.
#[derive(Clone, Copy, Debug, PartialEq, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Options {
    /// Elements reduced into each output, NaNs included.
    pub count: u64,
    /// `1 / count`, to spare each output a division.
    pub reciprocal: f64,
    /// What var and std subtract from the count.
    pub ddof: f64,
    /// Which of a fold's ops to finish with.
    pub op: Op,
    /// The input's type, where an element class holds several.
    pub input: DType,
    /// The result's type.
    pub result: DType,
    /// Bytes in one value of the result's type.
    pub result_size: u32,
    /// Nonzero to leave NaNs out.
    pub skip_nan: u32,
    /// Nonzero if ranks count down from the last index, so that ties go to the last.
    pub last_index: u32,
    /// Values in each output: at least 1.
    pub fields: u32,
    /// Nonzero to write each output's state, to be merged with others later, in place of its result.
    pub keeps_state: u32,
}
