//! The plan of the second launch, which recomputes exactly what the first left in doubt.

use warpfold_kernels::BLOCK;
use warpfold_kernels::index::Divisor;
use warpfold_kernels::kernel::Doubts;

use super::{Launch, Params, Planner};
use crate::Result;
use crate::problem::{Problem, in_index_order};

/// The most tiles in a second launch, all of whose blocks start even when there is nothing to do.
const MAX_TILES: u64 = 512;
/// The most flags that they read.
pub(super) const MAX_FLAGS: u64 = MAX_TILES * BLOCK as u64;

/// `problem` with its outputs counted in the order of the result, so that a
/// range of the result is a range of tiles. Also the offset of the first output's first element.
pub(super) fn in_result_order(problem: &Problem) -> (Problem, i64) {
    let mut problem = Problem { first_output: 0, ..problem.clone() };
    let origin = in_index_order(&mut problem.kept);
    (problem, origin)
}

impl Planner<'_> {
    /// The strided plan, on a grid of one wave. `origin` is as [`in_result_order`] gives it.
    pub(super) fn recompute(&self, origin: i64) -> Result<Launch> {
        let Params::Walk(mut params) = self.strided()?.params else {
            unreachable!("the strided kernel walks")
        };
        let slots = params.job.team.slots.get();
        let all_passes = self.problem.outputs.div_ceil(slots);
        let passes = if params.job.split.parts.get() > 1 {
            1
        } else {
            all_passes.div_ceil(self.capacity(0).min(MAX_TILES))
        };
        let passes_per_flag = passes.div_ceil(BLOCK.into());
        let flags_per_tile = passes.div_ceil(passes_per_flag);
        params.spread.passes = (flags_per_tile * passes_per_flag) as u32;
        params.job.doubts = Doubts {
            outputs_per_flag: Divisor::new(passes_per_flag * slots),
            flags_per_tile: flags_per_tile as u32,
            passes_per_flag: passes_per_flag as u32,
            ..params.job.doubts
        };
        params.job.input = origin as u64;
        self.launch(all_passes.div_ceil(params.spread.passes.into()), 0, Params::Walk(params))
    }
}
