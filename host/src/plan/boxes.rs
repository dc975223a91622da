//! Plans for the short and columns kernels: the parameters of the candidate that the
//! [search](super::search) chooses.

use bytemuck::Zeroable;
use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::boxes::{self, Copying, Runs};
use warpfold_kernels::kernel::per_thread::PerThread;

use super::candidates::{Candidate, Shape};
use super::cost::Weights;
use super::{Chip, Launch, Params, Planner, Strategy};
use crate::Result;
use crate::problem::Problem;

/// What each of `weights` would price the box at that `strategy` chooses. `None` if it has none.
pub(crate) fn prices(
    problem: &Problem,
    strategy: &Strategy,
    weights: &[Weights],
) -> Option<Vec<f64>> {
    let chosen = Planner::new(problem, Chip::H100, strategy, Kind::Columns)?.choose_box()?;
    Some(weights.iter().map(|weights| chosen.price(weights).cycles).collect())
}

impl<'a> Planner<'a> {
    /// `None` if an output's elements fill more boxes than a kernel can count.
    pub(super) fn boxes(&self) -> Option<Result<Launch>> {
        self.choose_box().map(|chosen| chosen.planner.launch_candidate(&chosen))
    }

    fn choose_box(&self) -> Option<Candidate<'a>> {
        let mut found = self.search();
        let rank = self.strategy.tuning.passed_over.checked_rem(found.len())?;
        Some(found.swap_remove(rank).1)
    }

    fn launch_candidate(&self, candidate: &Candidate) -> Result<Launch> {
        let Candidate { line, team, .. } = candidate;
        let Shape { kept, reduced, staging, parts } = &*candidate.shape;
        let first_reduced = kept.inside().len();
        let lines: Vec<Axis> = (first_reduced..staging.axes.len())
            .filter(|index| index != line)
            .map(|index| staging.axes[index])
            .collect();
        let (lines, line_axis) = (Axes::new(&lines), staging.axes[*line]);
        let piece = kept.inside()[kept.cut()].extent;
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
            outputs: Axes::new(&Vec::from_iter(candidate.outputs())),
            layers_take_lines: candidate.layers_take_lines.into(),
            crossing: kept.crossing(),
            lines: if candidate.per_thread.is_some() {
                Axes::new(&candidate.elements().0)
            } else {
                lines
            },
            runs: Runs::new(&staging.runs),
        };
        self.launch(kept.count(), candidate.shared_bytes(), Params::Boxes(params))
    }
}
