//! The memory in which the blocks of a launch meet.

use cust::sys::CUstream;

use super::handles::Stream;
use super::memory::Allocation;
use super::program::Program;
use super::queue::{Queue, RelaxedCapture};
use super::status::failed;
use super::{Gpu, Plan, driver};
use crate::plan::{TALLY_OFFSET, ZEROED_BYTES};
use crate::{Error, Result};

/// Scratch memory for the launches of one stream: the first that it is used on.
///
/// Launches on two streams could overlap, so a launch on any other stream leaves this memory alone.
/// It uses that stream's workspace from [`Gpu::reduce`], which it may have to allocate.
#[derive(Debug)]
pub struct Workspace {
    memory: Allocation,
    owner: Option<Queue>,
    /// Its owner within the latest capture.
    captor: Option<Queue>,
}

impl Workspace {
    /// A workspace large enough for each of `plans`. It is at most 33 MiB.
    pub fn new<'a>(gpu: &Gpu, plans: impl IntoIterator<Item = &'a Plan>) -> Result<Self> {
        let _entered = gpu.enter()?;
        Self::ready(
            gpu,
            plans.into_iter().map(|plan| plan.program.plan.scratch_bytes).max().unwrap_or(0),
        )
    }

    /// A workspace that any stream can use at once. `gpu` must be current.
    pub(super) fn ready(gpu: &Gpu, scratch_bytes: usize) -> Result<Self> {
        let (_relaxed, stream) = (RelaxedCapture::enter(), Stream::new()?);
        // SAFETY: the stream is live.
        let workspace = unsafe { Self::on_stream(gpu, scratch_bytes, stream.raw()) }?;
        stream.wait().map_err(failed("clear a workspace"))?;
        Ok(workspace)
    }

    /// A workspace for the later work of `stream`, made with no wait.
    ///
    /// # Safety
    /// `stream` is live and on `gpu`, which is current.
    pub(super) unsafe fn on_stream(
        gpu: &Gpu,
        scratch_bytes: usize,
        stream: CUstream,
    ) -> Result<Self> {
        let memory = Allocation::new(gpu, ZEROED_BYTES + scratch_bytes)?;
        // SAFETY: the caller's contract, and the range is inside the allocation.
        unsafe { driver::cuMemsetD8Async(memory.address(), 0, ZEROED_BYTES, stream) }
            .map_err(failed("clear a workspace"))?;
        Ok(Self { memory, owner: None, captor: None })
    }

    /// Whether `plan` can be launched with this workspace.
    pub fn fits(&self, plan: &Plan) -> bool {
        self.addresses(&plan.program).is_ok()
    }

    /// Whether launches in `queue` may use it. When a graph runs is up to whoever captures it.
    pub(super) fn claim(&mut self, queue: Queue) -> bool {
        let owner = match queue {
            Queue::Legacy | Queue::Stream { .. } => &mut self.owner,
            Queue::Handle(_) => return false,
            Queue::Capture { id, .. } => {
                self.captor
                    .take_if(|old| !matches!(old, Queue::Capture { id: old, .. } if *old == id));
                &mut self.captor
            }
        };
        *owner.get_or_insert(queue) == queue
    }

    /// How many times finished launches took the exact slow path, for this project's tests.
    #[doc(hidden)]
    pub fn times_recomputed(&self) -> Result<u32> {
        let _entered = self.memory.gpu().enter()?;
        self.tally(&Stream::new()?)
    }

    /// As [`times_recomputed`](Self::times_recomputed), once `stream` has done its work.
    pub(super) fn tally(&self, stream: &Stream) -> Result<u32> {
        let mut tally = [0; 4];
        self.memory.download(TALLY_OFFSET as usize, &mut tally, stream)?;
        Ok(u32::from_ne_bytes(tally))
    }

    /// The addresses of the zeroed part and of the scratch part, if they suit `program`.
    pub(super) fn addresses(&self, program: &Program) -> Result<(u64, u64)> {
        let (ours, theirs) = (self.memory.gpu().ordinal(), program.gpu.ordinal());
        if ours != theirs {
            return Err(Error::WrongGpu { workspace: ours, plan: theirs });
        }
        let (needed, actual) = (program.plan.scratch_bytes, self.memory.bytes() - ZEROED_BYTES);
        if actual < needed {
            return Err(Error::BufferSize { buffer: "workspace", needed, actual });
        }
        Ok((self.memory.address(), self.memory.address() + ZEROED_BYTES as u64))
    }
}
