//! Plans for the short and columns kernels. Each [candidate](super::candidates) is
//! [priced](super::cost), and the cheapest wins, so that no layout needs a rule of its own.

use bytemuck::Zeroable;
use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::boxes::{self, Copying, Runs};
use warpfold_kernels::kernel::per_thread::PerThread;

use super::candidates::Candidate;
use super::{Launch, Params, Planner};
use crate::Result;

impl Planner<'_> {
    /// `None` if an output's elements fill more boxes than a kernel can count.
    pub(super) fn boxes(&self) -> Option<Result<Launch>> {
        // Forcing a split forces the columns kernel, and forcing none the short one, if it can run.
        let short = Self::new(self.problem, self.chip, self.strategy, Kind::Short)
            .filter(|_| self.strategy.parts.is_none_or(|parts| parts == 1));
        let mut candidates: Vec<_> = short.iter().flat_map(Self::candidates).collect();
        if candidates.is_empty() || self.strategy.parts.is_none() {
            candidates.extend(self.candidates());
        }
        candidates.retain(|candidate| i32::try_from(candidate.reduced.count()).is_ok());
        let mut priced: Vec<_> =
            candidates.iter().map(|candidate| (candidate.cycles(), candidate)).collect();
        priced.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (_, chosen) = priced[self.strategy.tuning.passed_over.checked_rem(priced.len())?];
        Some(chosen.planner.launch_candidate(chosen))
    }

    fn launch_candidate(&self, candidate: &Candidate) -> Result<Launch> {
        let Candidate { kept, reduced, staging, line, team, parts, .. } = candidate;
        let first_reduced = kept.inside.len();
        let lines: Vec<Axis> = (first_reduced..staging.axes.len())
            .filter(|index| index != line)
            .map(|index| staging.axes[index])
            .collect();
        let (lines, line_axis) = (Axes::new(&lines), staging.axes[*line]);
        let piece = kept.inside[kept.cut()].extent;
        let tile_size = |extent: u64| {
            let outputs = kept.len() / piece * extent;
            staging.size(kept.cut(), extent, outputs, outputs)
        };
        let cut = first_reduced + reduced.cut();
        let step_size = |extent: u64| {
            if cut == *line {
                staging.size(cut, extent, extent, lines.count)
            } else {
                staging.size(
                    cut,
                    extent,
                    line_axis.extent,
                    lines.count / staging.axes[cut].extent * extent,
                )
            }
        };
        let params = boxes::Params {
            job: self.job(*team, *parts),
            copy: Copying {
                input_span: self.problem.span.len() as u64,
                box_span: staging.span,
                lane_bits: candidate.copy_lane_bits(),
                alignment: candidate.copy_alignment() as u32,
            },
            line_step: line_axis.step,
            has_vector_lines: candidate.has_vector_lines.into(),
            buffer_bytes: staging.shared_bytes as u32,
            per_thread: candidate.per_thread.unwrap_or(PerThread::zeroed()),
            tiles: kept.boxes(tile_size),
            steps: reduced.boxes(step_size),
            outputs: Axes::new(&candidate.outputs()),
            layers_take_lines: candidate.layers_take_lines.into(),
            crossing: kept.crossing(),
            lines: if candidate.per_thread.is_some() { candidate.elements().0 } else { lines },
            runs: Runs::new(&staging.runs),
        };
        self.launch(kept.count(), candidate.shared_bytes(), Params::Boxes(params))
    }
}
