//! When the short kernel can take its [brief](warpfold_kernels::kernel::brief) way, and what it
//! then needs to be told.

use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::brief::{Brief, tile};
use warpfold_kernels::options::{DType, Options};
use warpfold_kernels::simt::WARP;

use super::MAX_SHARED_BYTES;
use super::candidates::{Candidate, THREADS};
use crate::problem::in_tag_order;

/// The most outputs that a thread locates, unless one position of the outermost axis has more.
const MAX_LOCATED: u64 = 4;

impl Candidate<'_> {
    /// The same box with its outputs taken the brief way, if they can be.
    pub(super) fn as_brief(&self) -> Option<Self> {
        if !(self.planner.is_short() && self.team.lane_bits == 0 && self.has_usual_options()) {
            return None;
        }
        let (elements, origin) = self.elements();
        let outermost = self.outputs().pop().unwrap_or(Axis::UNIT);
        let inner = self.kept.len() / outermost.extent;
        // Only the first lap is tested against the crossing, so laps cannot run along that.
        let positions = if self.kept.crossing_len().is_some_and(|len| len > inner) {
            outermost.extent
        } else {
            let choices =
                (1..=MAX_LOCATED).map(|each| (each * THREADS / inner).clamp(1, outermost.extent));
            // Locating an output takes about as long as finishing one.
            choices.min_by_key(|&positions| {
                (inner * positions).div_ceil(THREADS) * (1 + outermost.extent.div_ceil(positions))
            })?
        };
        let brief = Brief {
            len: elements.count as u32,
            origin: origin as u32,
            head: [1, 2].map(|rank| elements.locate_small(rank).0),
            stagger_shift: 0,
            lap: (inner * positions) as u32,
            lap_step: outermost.step.times(positions),
        };
        let tiles = brief.len / tile(self.planner.entry.work);
        let shifts = WARP.ilog2().saturating_sub(tiles.max(1).ilog2())..=WARP.ilog2();
        let staggered = shifts.rev().map(|shift| {
            // Struct update syntax here crashes rustc 1.95.
            let mut brief = brief;
            brief.stagger_shift = shift;
            Self { brief: Some(brief), has_vector_lines: false, ..self.clone() }
        });
        staggered
            .min_by_key(Self::bank_conflicts)
            .filter(|best| best.shared_bytes() <= MAX_SHARED_BYTES)
    }

    /// Whether the options are those that the kernel has compiled in. A partial result is ruled out
    /// also because the ranks of a part of a tensor need not follow one another.
    fn has_usual_options(&self) -> bool {
        let Options { skip_nan, keeps_state, result, .. } = self.planner.problem.options;
        let is_usual =
            |usual: DType| result == usual || (!result.is_float() && result.size() == usual.size());
        skip_nan | keeps_state == 0 && self.planner.entry.usual_result.is_none_or(is_usual)
    }

    /// An output's elements in order of rank, and the offset of the first in shared memory.
    pub(super) fn elements(&self) -> (Axes, i64) {
        let mut axes = self.staging.axes[self.kept.inside.len()..].to_vec();
        let origin = in_tag_order(&mut axes);
        (Axes::new(&axes), origin)
    }
}
