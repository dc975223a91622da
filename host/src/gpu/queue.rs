//! What a caller's stream stands for.

use std::ffi::c_int;
use std::ptr;

use cust::sys::CUstream;

use super::driver::{self, output};
use super::status::{Failure, failed};
use crate::Result;

/// The handle of the legacy default stream. Null means the same.
const LEGACY_STREAM: usize = 1;

/// Launches that run one after another, and so can share a workspace. A stream's handle is no name
/// for that: the driver gives it to a new stream while the work of a destroyed one is still pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Queue {
    /// The legacy default stream, which is never destroyed or captured.
    Legacy,
    /// A stream, by a number that no other ever has.
    Stream { id: u64 },
    /// Whichever stream has this handle, since drivers before 525 have no such numbers. Its launches
    /// must be put in order with an event.
    Handle(usize),
    /// One stream's part of a capture into a CUDA graph.
    Capture { id: u64, graph: usize, stream: usize },
}

impl Queue {
    /// # Safety
    /// `stream` is live or a default stream, and its GPU is current.
    pub unsafe fn of(stream: CUstream) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::query(stream) }.map_err(failed("query the stream"))
    }

    /// # Safety
    /// As [`of`](Self::of).
    unsafe fn query(stream: CUstream) -> Result<Self, Failure> {
        const NOT_CAPTURING: c_int = 0;
        const CAPTURING: c_int = 1;
        if stream.addr() <= LEGACY_STREAM {
            return Ok(Self::Legacy);
        }
        let (mut status, mut id, mut graph) = (NOT_CAPTURING, 0, ptr::null_mut());
        let none = ptr::null_mut();
        // SAFETY: the caller's contract, and it writes one value through each pointer.
        unsafe {
            driver::cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, &mut graph, none, none)
        }?;
        match status {
            // SAFETY: as above.
            NOT_CAPTURING => match output(|id| unsafe { driver::cuStreamGetId(stream, id) }) {
                Err(Failure::Missing(_)) => Ok(Self::Handle(stream.addr())),
                id => Ok(Self::Stream { id: id? }),
            },
            CAPTURING => {
                Ok(Self::Capture { id, graph: graph.expose_provenance(), stream: stream.addr() })
            }
            _ => Err(Failure::CAPTURE_INVALIDATED),
        }
    }
}

/// Until it is dropped, this thread may allocate and compile without ending a capture: its own, or
/// another thread's.
pub(super) struct RelaxedCapture {
    previous: Option<c_int>,
}

impl RelaxedCapture {
    pub fn enter() -> Self {
        const RELAXED: c_int = 2;
        Self { previous: exchange_capture_mode(RELAXED) }
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        self.previous.and_then(exchange_capture_mode);
    }
}

/// A failure is left for the next call to report, which knows what was being done.
fn exchange_capture_mode(mut mode: c_int) -> Option<c_int> {
    // SAFETY: it swaps one value through the pointer.
    unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) }.ok().map(|()| mode)
}
