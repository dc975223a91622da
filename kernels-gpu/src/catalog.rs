//! The built-in ops, one line each.
//!
//! A line gives an op's variant of [`Op`] and its description in [`ops`](crate::ops). In braces follow
//! the folds that the op's file brings, each with a name and the classes of element that it reads.
//! Every device compiles what is listed here, and the command line and Python offer it.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::operation::Operation;

/// Calls `$callback!` with `$extra` in brackets, and then the lines.
#[doc(hidden)]
#[macro_export]
macro_rules! catalog {
    ($callback:path $(, $extra:path)?) => {
        $callback! { [$($extra)?]
            /// The sum; 0 when empty.
            Sum = sum::SUM { sum: Sum [F8 F16 BF16 F32], wide_sum: WideSum [F8 F16 BF16 F32 F64], integer_sum: IntegerSum [U8 I8 X16 X32 X64] }
            /// The arithmetic mean; NaN when empty.
            Mean = sum::MEAN { weighted_mean: WeightedMean [F16 BF16 F32], wide_weighted_mean: WideWeightedMean [F64] }
            /// The product; 1 when empty.
            Prod = prod::PROD { prod: Product [F8 F16 BF16 F32 F64], integer_prod: IntegerProduct [U8 I8 X16 X32 X64] }
            /// The least element; an error when empty.
            Min = minmax::MIN { range: Range [U8 I8 X16 X32 X64 F8 F16 BF16 F32 F64] }
            /// The greatest element; an error when empty.
            Max = minmax::MAX {}
            /// The greatest magnitude; 0 when empty.
            AbsMax = absmax::ABSMAX {}
            /// The index of the least element, in C order over the reduced axes; an error when empty.
            ArgMin = arg::ARGMIN { arg: Arg [U8 I8 X16 X32 X64 F8 F16 BF16 F32 F64] }
            /// The index of the greatest element, in C order over the reduced axes; an error when empty.
            ArgMax = arg::ARGMAX {}
            /// The sum of magnitudes; 0 when empty.
            L1 = l1::L1 {}
            /// The Euclidean norm; 0 when empty.
            L2 = l2::L2 { squares: Squares [F8 F16 BF16 F32], wide_squares: WideSquares [F8 F16 BF16 F32 F64] }
            /// The sum of squares; 0 when empty.
            SumSq = l2::SUMSQ {}
            /// The natural logarithm of the sum; -inf when empty.
            LogSum = logsum::LOGSUM {}
            /// The natural logarithm of the sum of exponentials; -inf when empty.
            LogSumExp = logsumexp::LOGSUMEXP { logsumexp: LogSumExp [F8 F16 BF16 F32], wide_logsumexp: WideLogSumExp [U8 I8 X16 X32 X64 F8 F16 BF16 F32 F64], weighted_logsumexp: WeightedLogSumExp [F64] }
            /// The variance, with the count less ddof as divisor; NaN when empty.
            Var = var::VAR { var: Var [F8 F16 BF16 F32], wide_var: WideVar [F8 F16 BF16 F32 F64], integer_var: IntegerVar [U8 I8 X16 X32 X64] }
            /// The standard deviation, which is the root of the variance; NaN when empty.
            Std = var::STD { weighted_var: WeightedVar [F64] }
            /// Whether some element is nonzero; false when empty.
            Any = count::ANY { count: Nonzeros [U8 I8 X16 X32 X64 F8 F16 BF16 F32 F64] }
            /// Whether every element is nonzero; true when empty.
            All = count::ALL {}
            /// How many elements are nonzero.
            CountNonzero = count::COUNT_NONZERO {}
            /// Two fields from one read: min and max; an error when empty.
            MinMax = minmax::MINMAX {}
            /// Two fields from one read: mean and var; NaN when empty.
            MeanVar = stats::MEANVAR { stats: Stats [F8 F16 BF16 F32], wide_stats: WideStats [F8 F16 BF16 F32 F64], integer_stats: IntegerStats [U8 I8 X16 X32 X64] }
            /// Nine f64 fields from one read: min, max, absmax, mean, std and l2 of the finite elements, then the counts of NaNs, infinities and zeros.
            Stats = stats::STATS {}
            /// Of two inputs, the sum of their products; 0 when empty.
            Dot = dot::DOT { dot: Dot [F16 BF16 F32], wide_dot: WideDot [F64], integer_dot: IntegerDot [X64] }
            /// Of two inputs, the cosine of the angle between them; NaN if either is all zeros.
            Cosine = cosine::COSINE { cosine: Cosine [F16 BF16 F32], wide_cosine: WideCosine [F64] }
            /// Of two inputs, the 1, 2 or infinity norm of their difference; 0 when empty.
            Distance = distance::DISTANCE { distance: Distance [F16 BF16 F32], wide_distance: WideDistance [F64] }
            /// Of two inputs, five f64 fields: the greatest gap, its index, the relative l2 distance, the cosine, and how many pairs differ.
            Diff = diff::DIFF { diff: Diff [F64 X64] }
        }
    };
}

/// Calls `$callback! { name: [(Element, Fold) ...] ... }` with every fold of the catalog.
#[doc(hidden)]
#[macro_export]
macro_rules! with_folds {
    ($callback:path) => {
        $crate::catalog! { $crate::with_folds, $callback }
    };
    ([$callback:path] $(
        #[$doc:meta] $variant:ident = $file:ident::$operation:ident { $($name:ident: $fold:ident [$($element:ident)*]),* }
    )*) => {
        $callback! { $($($name: [$(($element, $crate::ops::$file::$fold<$crate::element::$element>))*])*)* }
    };
}

macro_rules! op_enum {
    ([] $(#[doc = $summary:literal] $variant:ident = $file:ident::$operation:ident $folds:tt)*) => {
        /// What a reduction computes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = $summary] $variant,)*
            /// The middle element, or the mean of the two middle ones; NaN when empty.
            Median = 0xff00,
            /// The value that a given share of the elements lie below; NaN when empty.
            Quantile,
            /// Stands for any op of the caller's own. It is not among [`ALL`](Self::ALL).
            Custom = 0xffff,
        }

        impl Op {
            /// Those of two inputs come last.
            const BUILT_IN: &'static [Self] = &[$(Self::$variant),*];

            /// The description of a built-in op that has a fold.
            #[doc(hidden)]
            pub const fn operation(self) -> Option<&'static Operation> {
                match self {
                    $(Self::$variant => Some(&crate::ops::$file::$operation),)*
                    Self::Median | Self::Quantile | Self::Custom => None,
                }
            }

            /// One sentence on what it computes.
            #[doc(hidden)]
            pub const fn summary(self) -> &'static str {
                match self {
                    $(Self::$variant => $summary.trim_ascii(),)*
                    Self::Median => "The middle element, or the mean of the two middle ones; NaN when empty.",
                    Self::Quantile => "The value that a share q of the elements lie below; NaN when empty.",
                    Self::Custom => "An op of the caller's own.",
                }
            }
        }
    };
}
catalog!(op_enum);

impl Op {
    /// Every built-in op that folds one input.
    pub const ALL: &'static [Self] = Self::BUILT_IN.split_at(Self::Dot as usize).0;
    /// Every built-in op of two inputs.
    pub const OF_PAIRS: &'static [Self] = Self::BUILT_IN.split_at(Self::Dot as usize).1;
    /// The ops that select elements by rank. They take no groups, lists or second input, and have no
    /// partial results.
    pub const OF_RANKS: &'static [Self] = &[Self::Median, Self::Quantile];

    /// The name that the command line uses.
    pub const fn name(self) -> &'static str {
        match (self.operation(), self) {
            (Some(operation), _) => operation.name,
            (None, Self::Median) => "median",
            (None, Self::Quantile) => "quantile",
            (None, _) => "a custom op",
        }
    }

    /// The built-in op whose [`name`](Self::name) this is.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::BUILT_IN.iter().chain(Self::OF_RANKS).copied().find(|op| op.name() == name)
    }

    /// The names of the values that an op gives for each output, if it gives several in one read of
    /// the input. They lie along one more axis of the result, the last.
    pub const fn fields(self) -> &'static [&'static str] {
        match self.operation() {
            Some(operation) => operation.fields,
            None => &[],
        }
    }
}

impl core::fmt::Display for Op {
    fn fmt(&self, formatter: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        formatter.pad(self.name())
    }
}
