//! A GPU as a [`Backend`], which reduces what is not on it yet: upload, launch, wait, download.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::handles::Stream;
use super::memory::Allocation;
use super::pinned::{Ring, SLOTS};
use super::program::Program;
use super::{Gpu, Workspace};
use crate::backend::{Backend, Feed, Inbox, PIECE, Trace};
use crate::groups::Grouped;
use crate::list::Listed;
use crate::pairs::Paired;
use crate::plan::{Plan, Strategy};
use crate::problem::Problem;
use crate::span::Span;
use crate::{Result, TensorView};

/// GPU memory left alone when there is little: room for two workspaces and for kernels.
const RESERVE: usize = 96 << 20;
/// With less than this, it is better to fail than to crawl.
const LEAST_MEMORY: usize = 16 << 20;

/// GPU memory for an input, with a stream of its own, so that one inbox can be filled while
/// another is reduced.
struct GpuInbox {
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

impl GpuInbox {
    /// Room for `capacity` bytes, which arrive through at most about `staging` bytes of the host's.
    fn new(gpu: &Gpu, capacity: usize, staging: usize) -> Result<Self> {
        let _entered = gpu.enter()?;
        let (input, stream) = (Allocation::new(gpu, capacity)?, Stream::new()?);
        let slots = (staging / 2 / PIECE).min(2 * rayon::current_num_threads()).clamp(2, SLOTS);
        Ok(Self { gpu: gpu.clone(), input, capacity, stream, slots, output: None, workspace: None })
    }

    /// As [`Inbox::fill`], from byte `at` on.
    fn upload(&self, feed: Feed, at: usize) -> Result<()> {
        let (ring, bytes) = (Ring::of(&self.gpu), feed.len);
        assert!(at.saturating_add(bytes) <= self.capacity, "an upload overflows its inbox");
        // Threads take pieces in turn, not a share each, so that a disk is read in order.
        let (pieces, next) = (bytes.div_ceil(PIECE), AtomicUsize::new(0));
        let work = |_| {
            let _entered = self.gpu.enter()?;
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let sent = turns.take_while(|&piece| piece < pieces).try_for_each(|piece| {
                let from = piece * PIECE;
                let to = (self.input.address() + (at + from) as u64, PIECE.min(bytes - from));
                let fill = |out: &mut [u8]| (feed.read)(from, out);
                // SAFETY: the GPU is current, the stream is its own, and the piece is in the inbox.
                unsafe { ring.send(piece % self.slots, to, &self.stream, fill) }
            });
            // After a failure, the other threads stop too.
            next.fetch_max(pieces, Ordering::Relaxed);
            sent
        };
        let threads = if feed.can_seek { (self.slots / 2).min(pieces) } else { 1 };
        (0..threads).into_par_iter().try_for_each(work)
    }

    /// An inbox that holds all of `inputs`, each aligned as it is in the host's memory, so that the
    /// result has the bits of resident tensors'. Also the address of each one's lowest element.
    fn holding<'a>(
        gpu: &Gpu,
        inputs: impl Iterator<Item = &'a TensorView<'a>> + Clone,
    ) -> Result<(Self, Vec<u64>)> {
        let room = |input: &TensorView| (input.skew() + input.span().len()).next_multiple_of(256);
        let inbox = Self::new(gpu, inputs.clone().map(room).sum(), usize::MAX)?;
        let (mut start, mut lowest) = (0, Vec::new());
        for input in inputs {
            let (source, span) = (Span::of(input), input.layout().span(input.dtype().size()));
            let read = |from: usize, out: &mut [u8]| {
                source.read(span.start + from, out);
                Ok(())
            };
            inbox.upload(
                Feed { len: span.len(), can_seek: true, read: &read },
                start + input.skew(),
            )?;
            lowest.push(inbox.input.address() + (start + input.skew()) as u64);
            start += room(input);
        }
        Ok((inbox, lowest))
    }

    /// Runs `plan`, which is for what the inbox holds, with this [`Buffers::input`](crate::plan::Buffers).
    fn run(&mut self, plan: Plan, input: u64, result: &mut [u8]) -> Result<Trace> {
        if result.is_empty() {
            return Ok(Trace::default());
        }
        let _entered = self.gpu.enter()?;
        let program = Program::load(&self.gpu, plan)?;
        let (output, _) = match &mut self.output {
            Some(output) if output.1 >= result.len() => output,
            other => other.insert((Allocation::new(&self.gpu, result.len())?, result.len())),
        };
        let workspace = match &mut self.workspace {
            Some(workspace) if workspace.addresses(&program).is_ok() => workspace,
            other => other.insert(Workspace::ready(&self.gpu, program.plan.scratch_bytes)?),
        };
        // SAFETY: the input and the output are as long as the plan needs, and outlive the wait.
        // Only this stream uses the workspace.
        unsafe { program.enqueue(input, output.address(), workspace, self.stream.raw()) }?;
        program.wait(&self.stream)?;
        output.download(0, result, &self.stream)?;
        Ok(Trace {
            entries: program.plan.entries(),
            recomputed: workspace.tally(&self.stream)?.into(),
            #[cfg(feature = "emulator")]
            traffic: Default::default(),
        })
    }
}

impl Inbox for GpuInbox {
    fn fill(&self, feed: Feed) -> Result<()> {
        self.upload(feed, 0)
    }

    fn solve(
        &mut self,
        problem: &Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        assert!(problem.span.end <= self.capacity && problem.result_bytes() == result.len());
        let lowest = self.input.address() + problem.span.start as u64;
        self.run(Plan::new(problem, self.gpu.chip(), strategy)?, lowest, result)
    }
}

impl Backend for Gpu {
    fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let _entered = self.enter()?;
        let (mut inbox, lowest) = GpuInbox::holding(self, [input].into_iter())?;
        inbox.run(Plan::new(problem, self.chip(), strategy)?, lowest[0], result)
    }

    fn solve_groups(
        &self,
        inputs: [&TensorView; 2],
        problem: &Grouped,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let _entered = self.enter()?;
        let (mut inbox, lowest) = GpuInbox::holding(self, inputs.into_iter())?;
        inbox.run(Plan::grouped(problem, self.chip(), strategy, [lowest[0], lowest[1]])?, 0, result)
    }

    fn solve_pairs(
        &self,
        inputs: [&TensorView; 2],
        problem: &Paired,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let _entered = self.enter()?;
        let (mut inbox, lowest) = GpuInbox::holding(self, inputs.into_iter())?;
        inbox.run(Plan::paired(problem, self.chip(), strategy, [lowest[0], lowest[1]])?, 0, result)
    }

    fn solve_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let _entered = self.enter()?;
        let (mut inbox, lowest) = GpuInbox::holding(self, list.iter())?;
        inbox.run(Plan::listed(problem, self.chip(), strategy, &lowest)?, 0, result)
    }

    /// `memory`, halved until the GPU has that much free. Halving keeps chunks from varying with
    /// small changes in what other programs use.
    fn usable(&self, mut memory: usize) -> Result<usize> {
        let free = self.memory()?.0.saturating_sub(RESERVE);
        while memory > free.max(LEAST_MEMORY) {
            memory /= 2;
        }
        Ok(memory)
    }

    fn inbox(&self, bytes: usize, staging: usize) -> Result<Option<Box<dyn Inbox>>> {
        Ok(Some(Box::new(GpuInbox::new(self, bytes, staging)?)))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "gpu:{} ({})", self.ordinal(), self.name())
    }
}
