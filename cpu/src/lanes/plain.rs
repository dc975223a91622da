//! Lanes for any fold that ignores ranks, by its own tile step.

use warpfold_kernels::element::MAX_TILE;
use warpfold_kernels::fold::{Fold, Ranks, Value};
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;

use super::{LANES, Lanes, Row, Rows};

/// A state for each lane.
pub struct Plain<F: Fold>([F::State; LANES]);

super::copy!([F: Fold] Plain<F>);

impl<F: Fold> Lanes for Plain<F> {
    type Fold = F;
    type Input = Value<F>;
    const BATCH: usize = MAX_TILE;
    const MIN_RUN: usize = usize::MAX;

    #[inline(always)]
    fn new(_: Row<Self>, _: &Options) -> Self {
        Self([F::identity(); LANES])
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<Value<F>>, options: &Options) {
        let (mut tiles, mut depth) = ([[Number::ZERO; MAX_TILE]; LANES], 0);
        for (_, row) in rows {
            for (tile, value) in tiles.iter_mut().zip(row) {
                tile[depth] = value;
            }
            depth += 1;
        }
        for (state, tile) in self.0.iter_mut().zip(&mut tiles) {
            F::absorb(state, &mut tile[..depth], Ranks { first: 0, step: 0 }, options);
        }
    }

    #[inline(always)]
    fn state(&self, lane: usize, _: usize, _: impl Fn(u32) -> i64, _: &Options) -> F::State {
        self.0[lane]
    }
}
