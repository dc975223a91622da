//! What the folds that add have in common.

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::fold::{Count, Fold, Positions, Value};
use crate::options::{Flag, Options};

/// What a total adds, and what becomes of it. At most one `as_` flag is on.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TotalParams {
    /// Adds the elements' magnitudes.
    pub of_magnitudes: Flag,
    /// Divides a sum by the count.
    pub as_mean: Flag,
    /// Takes the logarithm of a sum.
    pub as_logarithm: Flag,
    /// Takes the root of a sum of squares.
    pub as_root: Flag,
}

impl TotalParams {
    /// The total as it is.
    pub const PLAIN: Self = Self {
        of_magnitudes: Flag::OFF,
        as_mean: Flag::OFF,
        as_logarithm: Flag::OFF,
        as_root: Flag::OFF,
    };
    /// The total over the count.
    pub const MEAN: Self = Self { as_mean: Flag::ON, ..Self::PLAIN };

    /// Whether the result is the total itself.
    #[inline(always)]
    pub fn keeps_total(self) -> bool {
        !(self.as_mean.is_on() | self.as_logarithm.is_on() | self.as_root.is_on())
    }
}

/// A fold that sums its elements.
pub trait Mean: Fold<Params = TotalParams> {
    /// [`absorb`](Fold::absorb), beside another fold that converts each element to `f64` anyway.
    #[inline(always)]
    fn absorb_beside(
        state: &mut Self::State,
        batch: &mut [Value<Self>],
        positions: Positions,
        options: &Options<TotalParams>,
    ) {
        Self::absorb(state, batch, positions, options);
    }

    /// The mean as an `f64`, at least as accurate as in the input's own type; `None` if in doubt.
    /// `options` asks for a mean.
    #[inline]
    fn precise_mean(
        state: &Self::State,
        count: Count,
        options: &Options<TotalParams>,
    ) -> Option<f64> {
        Self::finish(state, 0, count, &Options { result: DType::F64, ..*options })
            .map(f64::from_bits)
    }
}
