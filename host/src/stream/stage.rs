//! Where one chunk waits between being read and being reduced.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::{Lent, Runs, Source};
use crate::backend::{Backend, Feed, Inbox, PIECE};
use crate::partial::Store;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem};
use crate::tensor::allocate;
use crate::{DType, Error, Layout, Reduction, Result, TensorView};

/// Room for a chunk, in the memory of the device that reduces it.
pub(super) enum Stage<'a> {
    Host(Host<'a>),
    Device(Box<dyn Inbox>),
}

/// A chunk in the host's memory: lent by its source, or else in the buffer.
pub(super) struct Host<'a> {
    device: &'a dyn Backend,
    buffer: Vec<u8>,
    lent: Option<Lent<'a>>,
}

impl<'a> Stage<'a> {
    pub fn new(device: &'a dyn Backend, bytes: usize, memory: usize) -> Result<Self> {
        Ok(device.inbox(bytes, memory)?.map_or(Self::Host(Host::new(device)), Self::Device))
    }

    pub fn load<S: Source + ?Sized>(&mut self, source: &'a S, runs: &Runs) -> Result<(), S::Error> {
        match self {
            Self::Host(host) => host.load(source, runs),
            Self::Device(inbox) => {
                // A device knows only that a read failed. The source's own error waits here.
                let failure = Mutex::new(None);
                let failure = || failure.lock().unwrap_or_else(PoisonError::into_inner);
                let read = |from: usize, out: &mut [u8]| {
                    runs.read(source, from, out).map_err(|error| {
                        failure().get_or_insert(error);
                        Error::Interrupted
                    })
                };
                let filled =
                    inbox.fill(Feed { len: runs.len(), can_seek: source.can_seek(), read: &read });
                filled.map_err(|error| failure().take().unwrap_or(error.into()))
            }
        }
    }

    /// Gives back what was lent, once the loaded chunk is done with.
    pub fn give_back(&mut self) {
        if let Self::Host(host) = self {
            host.lent = None;
        }
    }

    /// The outputs of `problem`, which describes the loaded chunk, laid out as `packed`.
    pub fn solve(&mut self, packed: Layout, problem: &Problem) -> Result<Vec<u8>> {
        let (strategy, mut outputs) = (Strategy::default(), allocate(problem.result_bytes())?);
        match self {
            Self::Host(host) => host.with(problem, packed, |device, view| {
                device.solve(view, problem, &strategy, &mut outputs)
            })?,
            Self::Device(inbox) => inbox.solve(problem, &strategy, &mut outputs)?,
        };
        Ok(outputs)
    }

    /// What the loaded chunk, laid out as `packed`, tells of its outputs, which have shape `kept`.
    pub fn store(
        &mut self,
        (dtype, packed): (DType, Layout),
        (reduction, placement): (&Reduction, Placement),
        kept: &[usize],
    ) -> Result<Store> {
        let problem = Problem::partial(dtype, &packed, reduction, placement)?;
        match self {
            Self::Host(host) => host.with(&problem, packed, |device, view| {
                Ok(Store::of(device, view, (reduction, placement), &Strategy::default())?.0)
            }),
            Self::Device(_) => {
                Store::empty(reduction, dtype, kept)?.with_states(&self.solve(packed, &problem)?)
            }
        }
    }
}

impl<'a> Host<'a> {
    pub fn new(device: &'a dyn Backend) -> Self {
        Self { device, buffer: Vec::new(), lent: None }
    }

    pub fn load<S: Source + ?Sized>(&mut self, source: &'a S, runs: &Runs) -> Result<(), S::Error> {
        let Self { buffer, lent, .. } = self;
        *lent = runs.adjacent().and_then(|range| source.lend(range));
        if lent.is_some() {
            return Ok(());
        }
        if !source.can_seek() {
            return read_in_order(source, runs, buffer);
        }
        if buffer.len() < runs.len() {
            *buffer = allocate(runs.len())?;
        }
        let pieces = buffer[..runs.len()].par_chunks_mut(PIECE).enumerate();
        pieces.try_for_each(|(index, piece)| runs.read(source, index * PIECE, piece))
    }

    /// Does `work` on the loaded chunk.
    pub fn with<T>(
        &self,
        problem: &Problem,
        packed: Layout,
        work: impl FnOnce(&dyn Backend, &TensorView) -> Result<T>,
    ) -> Result<T> {
        work(self.device, &self.view(problem.computation.options.input, packed)?)
    }

    /// The loaded chunk.
    pub fn view(&self, dtype: DType, packed: Layout) -> Result<TensorView<'_>> {
        TensorView::new(self.lent.as_deref().map_or(&self.buffer[..], AsRef::as_ref), dtype, packed)
    }
}

/// Grows `buffer` only as data arrives, since nothing else shows that a pipe's header is true.
fn read_in_order<S: Source + ?Sized>(
    source: &S,
    runs: &Runs,
    buffer: &mut Vec<u8>,
) -> Result<(), S::Error> {
    for from in (0..runs.len()).step_by(PIECE) {
        let end = runs.len().min(from + PIECE);
        if buffer.len() < end {
            let bytes = runs.len().min(end.next_power_of_two());
            buffer.try_reserve_exact(bytes - buffer.len()).or(Err(Error::OutOfMemory { bytes }))?;
            buffer.resize(end, 0);
        }
        runs.read(source, from, &mut buffer[from..end])?;
    }
    Ok(())
}
