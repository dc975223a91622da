//! Page-locked staging buffers, from which a GPU copies at the full speed of its link.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::{ptr, slice};

use cust::event::{Event, EventFlags};
use cust::stream::Stream;
use cust::sys;

use super::Gpu;
use super::driver::{check, failed};
use crate::Error;
use crate::stream::PIECE;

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
        let mut rings = RINGS.lock().unwrap_or_else(PoisonError::into_inner);
        rings.entry(gpu.ordinal()).or_default().clone()
    }

    /// Waits for buffer `slot`, lets `fill` write `len` bytes, and enqueues their copy to `to`.
    ///
    /// # Safety
    /// The ring's GPU is current, `stream` is on it, and `to` has room for `len` bytes.
    pub unsafe fn send<E: From<Error>>(
        &self,
        slot: usize,
        (to, len): (u64, usize),
        stream: &Stream,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        const ACTION: &str = "upload the input";
        let mut slot = self.0[slot].lock().unwrap_or_else(PoisonError::into_inner);
        let Slot { bytes, taken } = match &mut *slot {
            Some(slot) => slot,
            empty => empty.insert(Slot::new()?),
        };
        taken.synchronize().map_err(failed(ACTION))?;
        fill(&mut bytes[..len])?;
        // SAFETY: the caller vouches for `to`, and the bytes stay as they are until `taken`.
        let outcome =
            unsafe { sys::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), len, stream.as_inner()) };
        check(outcome, ACTION)?;
        Ok(taken.record(stream).map_err(failed(ACTION))?)
    }
}

impl Slot {
    fn new() -> Result<Self, Error> {
        let taken = Event::new(EventFlags::DISABLE_TIMING).map_err(failed("create an event"))?;
        let mut pointer = ptr::null_mut();
        // SAFETY: the driver gives `PIECE` bytes, which are initialised here and never freed.
        let bytes = unsafe {
            check(sys::cuMemAllocHost_v2(&mut pointer, PIECE), "lock host memory")?;
            pointer.cast::<u8>().write_bytes(0, PIECE);
            slice::from_raw_parts_mut(pointer.cast(), PIECE)
        };
        Ok(Self { bytes, taken })
    }
}
