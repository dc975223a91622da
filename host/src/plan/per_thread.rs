//! When the short kernel can take its [per-thread path](warpfold_kernels::kernel::per_thread), and what it
//! then needs to be told.

use bytemuck::Zeroable;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::index::{Axes, Axis, Divisor};
use warpfold_kernels::kernel::gather::{self, Gather};
use warpfold_kernels::kernel::per_thread::{PerThread, batch};
use warpfold_kernels::options::Options;
use warpfold_kernels::simt::WARP;

use super::banks::{conflicts, fewest_conflicts, lane_offsets};
use super::candidates::{Candidate, THREADS};
use super::{MAX_SHARED_BYTES, Planner, SECTOR};
use crate::problem::in_index_order;

/// The most outputs that a thread locates, unless one coordinate of the outermost axis has more.
const MAX_LOCATED: u64 = 4;

impl Planner<'_> {
    /// The shared memory that gathering results takes, if they have enough fields to gain by it.
    pub(super) fn gather_bytes(&self) -> Option<u64> {
        let Options { fields, result_size, .. } = self.problem.computation.options;
        let gains = result_size == gather::FIELD && u64::from(fields * result_size) > SECTOR;
        (gains && gather::is_compiled(self.entry.state_size))
            .then(|| gather::shared_bytes(fields).into())
    }
}

impl Candidate<'_> {
    /// The same box with its outputs taken the per-thread path, if they can be.
    pub(super) fn per_thread_variant(&self) -> Option<Self> {
        if !(self.planner.is_short() && self.team.lane_bits == 0 && self.has_usual_options()) {
            return None;
        }
        let (elements, origin) = self.elements();
        let elements = Axes::new(&elements);
        let outermost = self.outputs().last().unwrap_or(Axis::UNIT);
        let inner = self.shape.kept.len() / outermost.extent;
        // Only the first lap is tested against the crossing, so laps cannot run along that.
        let coordinates = if self.shape.kept.crossing_len().is_some_and(|len| len > inner) {
            outermost.extent
        } else {
            let choices =
                (1..=MAX_LOCATED).map(|each| (each * THREADS / inner).clamp(1, outermost.extent));
            // Locating an output takes about as long as finishing one.
            choices.min_by_key(|&coordinates| {
                (inner * coordinates).div_ceil(THREADS)
                    * (1 + outermost.extent.div_ceil(coordinates))
            })?
        };
        let mut per_thread = PerThread {
            len: elements.count as u32,
            origin: origin as u32,
            head: [1, 2].map(|position| elements.locate_small(position).0),
            stagger_shift: 0,
            lap: (inner * coordinates) as u32,
            lap_step: outermost.step.times(coordinates),
            gather: Gather::zeroed(),
        };
        let used = self.shared_bytes() + u64::from(per_thread.list_bytes());
        if self.planner.gather_bytes().is_some_and(|bytes| used + bytes <= MAX_SHARED_BYTES) {
            let fields = Divisor::new(self.planner.problem.computation.options.fields.into());
            per_thread.gather = Gather { fields, offset: used };
        }
        let conflicts;
        (conflicts, per_thread.stagger_shift) = self.stagger(&elements, per_thread.origin);
        let variant = Self {
            per_thread: Some(per_thread),
            has_vector_lines: false,
            conflicts,
            ..self.clone()
        };
        (variant.shared_bytes() <= MAX_SHARED_BYTES).then_some(variant)
    }

    /// The fewest conflicts that staggering the lanes gives, and the largest shift that gives them.
    fn stagger(&self, elements: &Axes, origin: u32) -> (u64, u32) {
        let (batch, size) = (batch(self.planner.entry.work), self.planner.problem.element_size());
        let starts = lane_offsets(self.outputs().map(|axis| (axis.extent, axis.step.data as u64)));
        let batches = (elements.count as u32 / batch).clamp(1, WARP);
        let mut best = (u64::MAX, 0);
        for shift in (WARP.ilog2() - batches.ilog2()..=WARP.ilog2()).rev() {
            let offsets = std::array::from_fn(|lane| {
                let (stagger, _) = elements.locate_small((lane as u32 >> shift) * batch);
                starts[lane].wrapping_add(origin).wrapping_add(stagger)
            });
            let conflicts = conflicts(&offsets, size);
            if conflicts < best.0 {
                best = (conflicts, shift);
            }
            if conflicts == fewest_conflicts(size) {
                break;
            }
        }
        best
    }

    /// Whether the options are those that the kernel has compiled in. A partial result is ruled out
    /// also because the positions of a part of a tensor need not follow one another.
    fn has_usual_options(&self) -> bool {
        let Options { skip_nan, keeps_state, result, .. } =
            self.planner.problem.computation.options;
        let is_usual =
            |usual: DType| result == usual || (!result.is_float() && result.size() == usual.size());
        !skip_nan.is_on()
            && !keeps_state.is_on()
            && self.planner.entry.usual_result.is_none_or(is_usual)
    }

    /// An output's elements in order of position, and the offset of the first in shared memory.
    pub(super) fn elements(&self) -> (Vec<Axis>, i64) {
        let mut axes = self.shape.staging.axes[self.shape.kept.inside().len()..].to_vec();
        let origin = in_index_order(&mut axes);
        (axes, origin)
    }
}
