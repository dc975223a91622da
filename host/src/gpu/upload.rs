//! Reducing on a GPU what is not on it yet: upload, launch, wait, download.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::handles::Stream;
use super::memory::Allocation;
use super::pinned::{Ring, SLOTS};
use super::{Gpu, Workspace};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::span::Span;
use crate::stream::{PIECE, Runs, Source};
use crate::testing::Trace;
use crate::{Result, TensorView};

/// GPU memory left alone when there is little: room for two workspaces and for kernels.
const RESERVE: usize = 96 << 20;
/// With less than this, it is better to fail than to crawl.
const LEAST_MEMORY: usize = 16 << 20;

/// GPU memory for an input, with a stream of its own, so that one inbox can be filled while
/// another is reduced.
pub(crate) struct Inbox {
    gpu: Gpu,
    input: Allocation,
    capacity: usize,
    stream: Stream,
    /// How many pinned buffers it uses.
    slots: usize,
    /// Kept for the next chunk, because freeing GPU memory waits for every upload in flight.
    output: Option<(Allocation, usize)>,
    workspace: Option<Workspace>,
}

impl Inbox {
    /// `memory`, halved until `gpu` has that much free. Halving keeps chunks from varying with
    /// small changes in what other programs use.
    pub fn usable(gpu: &Gpu, mut memory: usize) -> Result<usize> {
        let free = gpu.memory()?.0.saturating_sub(RESERVE);
        while memory > free.max(LEAST_MEMORY) {
            memory /= 2;
        }
        Ok(memory)
    }

    /// Room for `capacity` bytes, which arrive through at most about `staging` bytes of the host's.
    pub fn new(gpu: &Gpu, capacity: usize, staging: usize) -> Result<Self> {
        let _entered = gpu.enter()?;
        let (input, stream) = (Allocation::new(gpu, capacity)?, Stream::new()?);
        let slots = (staging / 2 / PIECE).min(2 * rayon::current_num_threads()).clamp(2, SLOTS);
        Ok(Self { gpu: gpu.clone(), input, capacity, stream, slots, output: None, workspace: None })
    }

    /// Packs `runs` at byte `at`. It returns once `source` is read, with the last copies in flight.
    pub fn upload<S: Source>(&self, source: &S, runs: &Runs, at: usize) -> Result<(), S::Error> {
        let (ring, bytes) = (Ring::of(&self.gpu), runs.len());
        assert!(at.saturating_add(bytes) <= self.capacity, "an upload overflows its inbox");
        // Threads take pieces in turn, not a share each, so that a disk is read in order.
        let (pieces, next) = (bytes.div_ceil(PIECE), AtomicUsize::new(0));
        let work = |_| {
            let _entered = self.gpu.enter()?;
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let sent = turns.take_while(|&piece| piece < pieces).try_for_each(|piece| {
                let from = piece * PIECE;
                let to = (self.input.address() + (at + from) as u64, PIECE.min(bytes - from));
                let fill = |out: &mut [u8]| runs.read(source, from, out);
                // SAFETY: the GPU is current, the stream is its own, and the piece is in the inbox.
                unsafe { ring.send(piece % self.slots, to, &self.stream, fill) }
            });
            // After a failure, the other threads stop too.
            next.fetch_max(pieces, Ordering::Relaxed);
            sent
        };
        let threads = if source.can_seek() { (self.slots / 2).min(pieces) } else { 1 };
        (0..threads).into_par_iter().try_for_each(work)
    }

    /// Reduces what was uploaded, as `problem` describes it, and waits for the outputs.
    pub fn solve(
        &mut self,
        problem: Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        assert!(problem.span.end <= self.capacity && problem.result_bytes() == result.len());
        if result.is_empty() {
            return Ok(Trace::default());
        }
        let plan = self.gpu.prepare(problem, strategy)?;
        let _entered = self.gpu.enter()?;
        let (output, _) = match &mut self.output {
            Some(output) if output.1 >= result.len() => output,
            other => other.insert((Allocation::new(&self.gpu, result.len())?, result.len())),
        };
        let workspace = match &mut self.workspace {
            Some(workspace) if workspace.fits(&plan) => workspace,
            other => other.insert(Workspace::new(&self.gpu, [&plan])?),
        };
        // SAFETY: the input and the output are as long as the plan needs, and outlive the wait.
        // Only this stream uses the workspace.
        unsafe {
            plan.enqueue(self.input.address(), output.address(), workspace, self.stream.raw())
        }?;
        plan.wait(&self.stream)?;
        output.download(0, result, &self.stream)?;
        Ok(Trace {
            entries: plan.entries(),
            redone: workspace.tally(&self.stream)?.into(),
            #[cfg(feature = "emulator")]
            traffic: Default::default(),
        })
    }
}

impl Gpu {
    /// Uploads all of `input` at once, so that the result has the bits of a resident tensor's.
    pub(crate) fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let _entered = self.enter()?;
        let span = input.skew()..input.skew() + problem.span.len();
        let mut inbox = Inbox::new(self, span.end, usize::MAX)?;
        inbox.upload(&Span::of(input), &Runs::whole(problem.span.clone()), span.start)?;
        inbox.solve(Problem { span, ..problem.clone() }, strategy, result)
    }
}
