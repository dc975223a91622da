//! When the short kernel can take its [brief](warpfold_kernels::kernel::brief) way, and what it
//! then needs to be told.

use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::brief::{Brief, LISTED};
use warpfold_kernels::options::{DType, Options};

use warpfold_kernels::simt::WARP;

use super::candidates::Candidate;

// A box has fewer than 2^16 outputs, so `Brief::reciprocal` divides their indices exactly.
const _: () = assert!(super::MAX_SHARED_BYTES < 1 << 16);

impl Candidate<'_> {
    /// The same box with its outputs taken the brief way, if they can be.
    pub(super) fn as_brief(&self) -> Option<Self> {
        if !(self.planner.is_short() && self.team.lane_bits == 0 && self.has_usual_options()) {
            return None;
        }
        let (offsets, gap) = self.listed_elements()?;
        let (inner, outer) = match self.outputs()[..] {
            [] => (Axis::UNIT, None),
            [only] => (only, None),
            [inner, outer] => (inner, Some(outer)),
            _ => return None,
        };
        let lap = outer.map_or(Default::default(), |outer| {
            outer.step + inner.step.times(inner.extent.wrapping_neg())
        });
        let brief = Brief {
            len: self.planner.problem.options.count as u32,
            gap,
            offsets,
            stagger_shift: 0,
            reciprocal: outer.map_or(0, |_| (1_u64 << 32).div_ceil(inner.extent) as u32),
            extent: inner.extent as u32,
            address_steps: [inner.step.data as u32, lap.data as u32],
            result_steps: [inner.step.tag.try_into().ok()?, lap.tag.try_into().ok()?],
        };
        let tiles = u64::from(brief.len) / LISTED as u64;
        let shifts = WARP.ilog2().saturating_sub(tiles.max(1).ilog2())..=WARP.ilog2();
        let staggered = shifts.rev().map(|shift| {
            // Struct update syntax here crashes rustc 1.95.
            let mut brief = brief;
            brief.stagger_shift = shift.into();
            Self { brief: Some(brief), has_vector_lines: false, ..self.clone() }
        });
        staggered.min_by_key(Self::bank_conflicts)
    }

    /// Whether the options are those that the kernel has compiled in. A partial result is ruled out
    /// also because the ranks of a part of a tensor need not follow one another.
    fn has_usual_options(&self) -> bool {
        let Options { skip_nan, keeps_state, result, .. } = self.planner.problem.options;
        let is_usual =
            |usual: DType| result == usual || (!result.is_float() && result.size() == usual.size());
        skip_nan | keeps_state == 0 && self.planner.entry.usual_result.is_none_or(is_usual)
    }

    /// [`Brief::offsets`] and [`Brief::gap`], if they can reach every element.
    fn listed_elements(&self) -> Option<([u32; LISTED], u32)> {
        let reduced = &self.staging.axes[self.kept.inside.len()..];
        let axes = Axes::new(reduced);
        if reduced.len() > 1 && axes.count > LISTED as u64 {
            return None;
        }
        let listed = axes.count.min(LISTED as u64);
        let first = if reduced[0].step.tag < 0 { axes.count - listed } else { 0 };
        let mut elements: Vec<_> =
            (first..first + listed).map(|index| axes.locate(index)).collect();
        elements.sort_by_key(|element| element.tag);
        let offsets: [u32; LISTED] = std::array::from_fn(|index| {
            elements.get(index).map_or(0, |element| element.data as u32)
        });
        Some((offsets, offsets[1].wrapping_sub(offsets[0])))
    }
}
