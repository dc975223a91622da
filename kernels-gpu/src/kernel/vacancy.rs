//! Outputs that each have a count of their own, which may be zero: those of groups, and of masks.

use bytemuck::{Pod, Zeroable};

use super::Job;
use crate::fold::{Count, Fold};
use crate::math::rarely;
use crate::options::{Flag, Options};
use crate::simt::Simt;

/// What such outputs give.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Vacancy {
    /// The bits of the first field of an output with no elements, and of any other field.
    pub fill: [u64; 2],
    /// Whether `fill` replaces what the fold gives.
    pub fills: Flag,
    /// Whether the result is an index among all the job's elements, whose count the fold is then told.
    pub counts_all: Flag,
}

impl Vacancy {
    /// [`Job::emit`] for an output of so many `elements`.
    ///
    /// # Safety
    /// As that method.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn emit<F: Fold, S: Simt>(
        &self,
        simt: &S,
        job: &Job,
        (output, elements): (i64, u64),
        state: &F::State,
        options: &Options,
    ) -> bool {
        if self.fills.is_on() && elements == 0 {
            rarely();
            let fields = if F::HAS_FIELDS { options.fields } else { 1 };
            for field in 0..fields {
                let bits = if field == 0 { self.fill[0] } else { self.fill[1] };
                let place = output * i64::from(fields) + i64::from(field);
                // SAFETY: the caller's contract.
                unsafe { job.store(simt, place, options.result_size, bits) };
            }
            return true;
        }
        let counts_all = F::USES_POSITIONS && self.counts_all.is_on();
        let count = Count::lone(if counts_all { job.count.elements } else { elements });
        // SAFETY: the caller's contract.
        unsafe { job.emit_of::<F, S>(simt, output, state, count, options) }
    }
}
