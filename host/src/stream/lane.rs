//! Where one chunk waits between being read and being reduced.

use rayon::prelude::*;

use super::{Lent, PIECE, Runs, Source};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{Device, Error, Layout, Result, TensorView};

/// Room for a chunk, in the memory of the device that reduces it.
pub(super) enum Lane<'a> {
    Host {
        device: &'a Device,
        buffer: Vec<u8>,
        lent: Option<Lent<'a>>,
    },
    #[cfg(feature = "gpu")]
    Gpu(crate::gpu::Inbox),
}

impl<'a> Lane<'a> {
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "the host allocates late"))]
    pub fn new(device: &'a Device, bytes: usize, memory: usize) -> Result<Self> {
        #[cfg(feature = "gpu")]
        if let crate::device::Kind::Gpu(gpu) = &device.0 {
            return crate::gpu::Inbox::new(gpu, bytes, memory).map(Self::Gpu);
        }
        Ok(Self::Host { device, buffer: Vec::new(), lent: None })
    }

    pub fn load<S: Source>(&mut self, source: &'a S, runs: &Runs) -> Result<(), S::Error> {
        match self {
            Self::Host { buffer, lent, .. } => {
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
            #[cfg(feature = "gpu")]
            Self::Gpu(inbox) => inbox.upload(source, runs, 0),
        }
    }

    /// The outputs of `problem`, which describes the loaded chunk, laid out as `packed`.
    pub fn solve(&mut self, packed: Layout, problem: &Problem) -> Result<Vec<u8>> {
        let strategy = Strategy::default();
        match self {
            Self::Host { device, buffer, lent } => {
                let lent = lent.take();
                let bytes = lent.as_deref().map_or(&buffer[..], AsRef::as_ref);
                let view = TensorView::new(bytes, problem.options.input, packed)?;
                Ok(device.solve(&view, problem, &strategy)?.0)
            }
            #[cfg(feature = "gpu")]
            Self::Gpu(inbox) => {
                let mut outputs = allocate(problem.result_bytes())?;
                inbox.solve(problem.clone(), &strategy, &mut outputs)?;
                Ok(outputs)
            }
        }
    }
}

/// Grows `buffer` only as data arrives, since nothing else shows that a pipe's header is true.
fn read_in_order<S: Source>(source: &S, runs: &Runs, buffer: &mut Vec<u8>) -> Result<(), S::Error> {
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

/// `memory`, or less if the device has less to give.
#[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a GPU knows its room"))]
pub(super) fn usable(device: &Device, memory: usize) -> Result<usize> {
    #[cfg(feature = "gpu")]
    if let crate::device::Kind::Gpu(gpu) = &device.0 {
        return crate::gpu::Inbox::usable(gpu, memory);
    }
    Ok(memory)
}
