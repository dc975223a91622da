//! Where one chunk waits between being read and being reduced.

use rayon::prelude::*;

use super::{Lent, PIECE, Runs, Source};
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{Device, Layout, Result, TensorView};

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
                if buffer.len() < runs.len() {
                    *buffer = allocate(runs.len())?;
                }
                let packed = &mut buffer[..runs.len()];
                let read = |(index, piece)| runs.read(source, index * PIECE, piece);
                if source.can_seek() {
                    packed.par_chunks_mut(PIECE).enumerate().try_for_each(read)
                } else {
                    packed.chunks_mut(PIECE).enumerate().try_for_each(read)
                }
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

/// `memory`, or less if the device has less to give.
#[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a GPU knows its room"))]
pub(super) fn usable(device: &Device, memory: usize) -> Result<usize> {
    #[cfg(feature = "gpu")]
    if let crate::device::Kind::Gpu(gpu) = &device.0 {
        return crate::gpu::Inbox::usable(gpu, memory);
    }
    Ok(memory)
}
