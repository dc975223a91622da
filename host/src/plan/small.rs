//! Plans for the small kernel: a block, or a few, for each output.

use warpfold_kernels::BLOCK;
use warpfold_kernels::index::Axis;
use warpfold_kernels::kernel::small::{self, LOADS, TEAM};

use super::{Launch, Params, Planner, is_columnar};
use crate::Result;

/// The most blocks for one output: the states that a warp gathers in two trips to memory.
const MAX_PARTS: u64 = 256;

impl Planner<'_> {
    /// `None` if the problem does not suit the kernel.
    pub(super) fn small(&self) -> Option<Result<Launch>> {
        let problem = self.problem;
        let (&[run], [] | [_]) = (&problem.reduced[..], &problem.kept[..]) else { return None };
        // A block that is mostly idle costs nothing only if it has a multiprocessor to itself.
        let capacity = self.capacity(0);
        let room =
            if run.extent >= BLOCK.into() { capacity } else { self.chip.multiprocessors.into() };
        if problem.outputs > room || is_columnar(problem) {
            return None;
        }
        let trips = run.extent.div_ceil((LOADS * BLOCK).into());
        // Handing states over takes as long as a few more trips.
        let wanted =
            if trips <= super::split::HANDOVER_TRIPS { 1 } else { capacity / problem.outputs };
        let parts = self.strategy.parts.map_or(wanted, u64::from).min(trips).clamp(1, MAX_PARTS);
        let params = small::Params {
            output_step: problem.kept.first().unwrap_or(&Axis::UNIT).step,
            position_step: run.step.index,
            stride: run.step.data.try_into().ok()?,
            len: i32::try_from(run.extent).ok()? as u32,
            job: self.job(TEAM, parts),
        };
        Some(self.launch(problem.outputs, 0, Params::Small(params)))
    }
}
