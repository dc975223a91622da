//! Page-locked staging buffers, from which a GPU copies at the full speed of its link.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Arc, Mutex};

use super::driver::{self, output};
use super::handles::{Event, Stream};
use super::status::failed;
use super::{Gpu, lock};
use crate::Error;
use crate::backend::PIECE;

/// Twelve threads fill one each while the GPU empties the others. With 32, streaming was slower.
pub(super) const SLOTS: usize = 24;

/// One GPU's buffers. Locking pages is slow, so each is made on first use and never freed.
#[derive(Default)]
pub(super) struct Ring([Mutex<Option<Slot>>; SLOTS]);

struct Slot {
    bytes: &'static mut [u8],
    /// Reached when the GPU has taken the bytes.
    taken: Event,
}

impl Ring {
    pub fn of(gpu: &Gpu) -> Arc<Self> {
        static RINGS: Mutex<BTreeMap<u32, Arc<Ring>>> = Mutex::new(BTreeMap::new());
        lock(&RINGS).entry(gpu.ordinal()).or_default().clone()
    }

    /// Waits for buffer `slot`, lets `fill` write `len` bytes, and enqueues their copy to `to`.
    ///
    /// # Safety
    /// The ring's GPU is current, `stream` is on it, and `to` has room for `len` bytes.
    pub unsafe fn send(
        &self,
        slot: usize,
        (to, len): (u64, usize),
        stream: &Stream,
        fill: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        const ACTION: &str = "upload the input";
        let mut slot = lock(&self.0[slot]);
        let Slot { bytes, taken } = match &mut *slot {
            Some(slot) => slot,
            empty => empty.insert(Slot::new()?),
        };
        taken.wait().map_err(failed(ACTION))?;
        fill(&mut bytes[..len])?;
        // SAFETY: the caller vouches for `to`, and the bytes stay as they are until `taken`.
        let sent = unsafe {
            driver::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr(), len, stream.raw())
                .and_then(|()| taken.record(stream.raw()))
        };
        if sent.is_err() {
            // With no event to wait for, the next sender could write under a copy in flight.
            let _ = stream.wait();
        }
        sent.map_err(failed(ACTION))
    }
}

impl Slot {
    fn new() -> Result<Self, Error> {
        let taken = Event::new()?;
        // SAFETY: the driver gives `PIECE` bytes, which are initialised here and never freed.
        let bytes = unsafe {
            let pointer = output(|pointer| driver::cuMemAllocHost_v2(pointer, PIECE))
                .map_err(failed("lock host memory"))?;
            pointer.write_bytes(0, PIECE);
            slice::from_raw_parts_mut(pointer, PIECE)
        };
        Ok(Self { bytes, taken })
    }
}
