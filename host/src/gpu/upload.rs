//! Reducing host memory on a GPU: upload, launch, wait, download.

use cust::stream::{Stream, StreamFlags};
use cust::sys;

use super::driver::{check, failed};
use super::memory::Allocation;
use super::{Gpu, Workspace};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::testing::Trace;
use crate::{Result, TensorView};

impl Gpu {
    pub(crate) fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        if result.is_empty() {
            return Ok(Trace::default());
        }
        let (span, skew) = (input.span(), input.skew());
        let plan =
            self.prepare(Problem { span: skew..skew + span.len(), ..problem.clone() }, strategy)?;
        let _entered = self.enter()?;
        let (copy, output) =
            (Allocation::new(self, skew + span.len())?, Allocation::new(self, result.len())?);
        let mut workspace = Workspace::new(self, [&plan])?;
        let stream =
            Stream::new(StreamFlags::NON_BLOCKING, None).map_err(failed("create a stream"))?;
        // SAFETY: each copy fits both its buffers, which outlive it: copies to and from pageable
        // memory are done with it when they return. The plan was made for `copy` and `output`.
        unsafe {
            if !span.is_empty() {
                let to = copy.address() + skew as u64;
                check(
                    sys::cuMemcpyHtoDAsync_v2(to, span.cast(), span.len(), stream.as_inner()),
                    "upload the input",
                )?;
            }
            plan.launch_raw(copy.address(), output.address(), &mut workspace, stream.as_inner())?;
            plan.wait(&stream)?;
            check(
                sys::cuMemcpyDtoH_v2(result.as_mut_ptr().cast(), output.address(), result.len()),
                "download the result",
            )?;
        }
        Ok(Trace {
            entries: plan.entries(),
            redone: workspace.times_redone()?.into(),
            #[cfg(feature = "emulator")]
            traffic: Default::default(),
        })
    }
}
