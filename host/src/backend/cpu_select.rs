//! The CPU's part in medians and quantiles.

use warpfold_cpu::Elements;

use super::{Cpu, Trace};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::quantiles::Selection;
use crate::{Error, Result, TensorView};

impl Cpu {
    /// [`Backend::solve`](super::Backend::solve), for a `problem` with this `selection`.
    pub(super) fn select(
        &self,
        input: &TensorView,
        (problem, selection): (&Problem, &Selection),
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace> {
        if problem.result_bytes() > 0 {
            let (elements, selection) = (Self::elements(input, problem), self.selection(selection));
            // SAFETY: the problem describes the view, and its ranking is for that type and count.
            unsafe {
                warpfold_cpu::select(&elements, selection, strategy.parts.is_some(), outputs)
            }
            .or(Err(Error::Interrupted))?;
        }
        Ok(Trace::default())
    }

    /// The elements of `input`, which `problem` describes.
    pub(crate) fn elements<'a>(input: &'a TensorView, problem: &'a Problem) -> Elements<'a> {
        let Problem { kept, reduced, first_output, .. } = problem;
        Elements { input: input.span().cast(), kept, reduced, first_output: *first_output }
    }

    /// `selection`, as work that this device can interrupt.
    pub(crate) fn selection<'a>(&'a self, selection: &'a Selection) -> warpfold_cpu::Selection<'a> {
        let Selection { ranking, q } = selection;
        warpfold_cpu::Selection { ranking, q, stop: self.stop.as_deref() }
    }
}
