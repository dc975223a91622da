//! The algebra of each op: identity, absorb a tile, merge, finish. Folds know nothing of warps.

pub mod arg;
pub mod bracket;
pub mod count;
pub mod exact;
pub mod integer;
pub mod logsumexp;
pub mod moments;
pub mod product;
pub mod range;
pub mod stats;
mod verdict;
pub mod wide;

use bytemuck::Pod;

use crate::element::Element;
use crate::math::{opaque, rarely};
use crate::number::Number;
use crate::options::{DType, Options};

/// The widened element that fold `F` reads.
pub type Value<F> = <<F as Fold>::Element as Element>::Value;

/// A reduction, as a state that absorbs elements and merges with others in any order.
pub trait Fold: 'static {
    /// What it reads.
    type Element: Element;
    /// What it carries. The size is a multiple of four bytes.
    type State: Pod + Send + Sync;
    /// The fold that settles what this one leaves in doubt; itself, if it never does.
    type Exact: Fold<Element = Self::Element>;
    /// Whether [`finish`](Self::finish) can give `None`.
    const MAY_DOUBT: bool = false;
    /// Whether one of its ops has more than one field.
    const HAS_FIELDS: bool = false;
    /// Whether it looks at ranks.
    const USES_RANKS: bool = false;
    /// Blocks that should fit on a multiprocessor at once, which caps the registers of its kernels.
    const RESIDENT_BLOCKS: u32 = 4;
    /// The type of its results unless another is asked for, if they share one. An integer result
    /// need only have this type's size.
    const USUAL_RESULT: Option<DType> = None;
    /// What it costs, for the planner.
    const WORK: Work = Work::LIGHT;

    /// The state of no elements.
    fn identity() -> Self::State;

    /// Takes in 1 to [`MAX_TILE`](crate::element::MAX_TILE) elements, which it may overwrite.
    fn absorb(state: &mut Self::State, tile: &mut [Value<Self>], ranks: Ranks, options: &Options);

    /// The state of the elements of both.
    fn merge(a: Self::State, b: Self::State) -> Self::State;

    /// The bits of one field of the result, in the low bytes. `None` means that the state does not
    /// settle the correctly rounded value, and the output must be redone with [`Exact`](Self::Exact).
    fn finish(state: &Self::State, field: u32, options: &Options) -> Option<u64>;
}

/// Roughly the instructions that a GPU spends on a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// For each element.
    pub absorb: u64,
    /// For each tile, the loop around it included.
    pub tile: u64,
    /// To shuffle a state and merge it.
    pub merge: u64,
}

impl Work {
    /// That of a sum, and of most other folds.
    pub const LIGHT: Self = Self { absorb: 5, tile: 12, merge: 30 };

    /// Whether it is one of those that work to `f64` accuracy, or run several folds at once.
    pub const fn is_heavy(self) -> bool {
        self.absorb > 2 * Self::LIGHT.absorb
    }
}

/// Where a tile's elements stand in the order that breaks ties: the lowest rank wins.
#[derive(Clone, Copy, Debug)]
pub struct Ranks {
    /// The rank of the first element.
    pub first: i64,
    /// What each further element adds. It may be negative.
    pub step: i64,
}

/// If NaNs are to be left out, replaces them by `filler`. Returns `skipped` plus how many it replaced.
#[inline(always)]
fn fill_nans<V: Number>(tile: &mut [V], filler: V, skipped: u64, options: &Options) -> u64 {
    if V::NAN.is_none() || options.skip_nan == 0 {
        return skipped;
    }
    rarely();
    let mut filled = 0_u32;
    for value in tile {
        if value.is_nan() {
            *value = filler;
            filled += 1;
        }
    }
    skipped + u64::from(opaque(filled))
}

/// How many elements an output has once `skipped` are left out, and the reciprocal of that.
#[inline(always)]
fn divisor(skipped: u64, options: &Options) -> (f64, f64) {
    if skipped == 0 {
        (options.count as f64, options.reciprocal)
    } else {
        rarely();
        let count = (options.count - skipped) as f64;
        (count, 1.0 / count)
    }
}
