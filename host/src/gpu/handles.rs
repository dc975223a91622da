//! warpfold's own streams and events. Each belongs to the GPU that is current when it is made.

use cust::event::EventFlags;
use cust::stream::StreamFlags;
use cust::sys::{CUevent, CUstream};

use super::driver::{self, output};
use super::status::{Failure, failed};
use crate::Result;

/// A stream that is not ordered with the default one, and so disturbs no one's work or capture.
pub(super) struct Stream(CUstream);

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new() -> Result<Self> {
        let flags = StreamFlags::NON_BLOCKING.bits();
        // SAFETY: it writes one handle through the pointer.
        let stream =
            output(|stream| unsafe { driver::cuStreamCreateWithPriority(stream, flags, 0) });
        stream.map(Self).map_err(failed("create a stream"))
    }

    pub fn raw(&self) -> CUstream {
        self.0
    }

    pub fn wait(&self) -> Result<(), Failure> {
        // SAFETY: the stream is live.
        unsafe { driver::cuStreamSynchronize(self.0) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again. Work that is pending still runs.
        let _ = unsafe { driver::cuStreamDestroy_v2(self.0) };
    }
}

/// A point in a stream's work. Until it is recorded, it counts as reached.
pub(super) struct Event(CUevent);

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Event {}

impl Event {
    pub fn new() -> Result<Self> {
        let flags = EventFlags::DISABLE_TIMING.bits();
        // SAFETY: it writes one handle through the pointer.
        let event = output(|event| unsafe { driver::cuEventCreate(event, flags) });
        event.map(Self).map_err(failed("create an event"))
    }

    /// # Safety
    /// `stream` is live.
    pub unsafe fn record(&self, stream: CUstream) -> Result<(), Failure> {
        // SAFETY: the caller's contract.
        unsafe { driver::cuEventRecord(self.0, stream) }
    }

    /// Makes the later work of `stream` wait for this point.
    ///
    /// # Safety
    /// `stream` is live.
    pub unsafe fn hold_back(&self, stream: CUstream) -> Result<(), Failure> {
        // SAFETY: the caller's contract.
        unsafe { driver::cuStreamWaitEvent(stream, self.0, 0) }
    }

    pub fn wait(&self) -> Result<(), Failure> {
        // SAFETY: the event is live.
        unsafe { driver::cuEventSynchronize(self.0) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        let _ = unsafe { driver::cuEventDestroy_v2(self.0) };
    }
}
