//! Why a call to the driver failed, in words.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;

use super::driver;
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// What the function returned. It may be newer than this code.
    Status(c_int),
    /// The driver has no function of this name.
    Missing(&'static str),
}

impl Failure {
    pub const OUT_OF_MEMORY: Self = Self::Status(2);
    pub const NO_DEVICE: Self = Self::Status(100);
    pub const CAPTURE_INVALIDATED: Self = Self::Status(901);
}

/// Describes a failure to do `action`.
pub(super) fn failed(action: &'static str) -> impl Fn(Failure) -> Error {
    move |failure| Error::Driver { action, cause: failure.to_string() }
}

/// The statuses of a machine that is set up wrongly. Its driver may be unable to name them.
fn setup_fault(status: c_int) -> Option<(&'static str, &'static str)> {
    Some(match status {
        34 => ("STUB_LIBRARY", "the libcuda that was loaded is the toolkit's stub, not a driver"),
        46 => ("DEVICE_UNAVAILABLE", "the GPU is busy or unavailable in its compute mode"),
        221 => ("JIT_COMPILER_NOT_FOUND", "the PTX JIT compiler library is not installed"),
        222 => ("UNSUPPORTED_PTX_VERSION", "the driver is too old to compile this PTX"),
        223 => ("JIT_COMPILATION_DISABLED", "PTX JIT is disabled, as by CUDA_DISABLE_PTX_JIT"),
        802 => ("SYSTEM_NOT_READY", "a service, such as the fabric manager, has not started"),
        803 => ("SYSTEM_DRIVER_MISMATCH", "libcuda and the kernel module differ in version"),
        804 => (
            "COMPAT_NOT_SUPPORTED_ON_DEVICE",
            "libcuda is from a forward compatibility package, which this GPU does not support",
        ),
        _ => return None,
    })
}

type Describe = unsafe fn(c_int, *mut *const c_char) -> Result<(), Failure>;

fn ask_the_driver(describe: Describe, status: c_int) -> Option<&'static str> {
    // SAFETY: either function takes any status, and gives null or a string that lasts.
    unsafe {
        let text = driver::output(|text| describe(status, text)).ok()?;
        CStr::from_ptr(text.as_ref().map(|_| text)?).to_str().ok()
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let status = match *self {
            Self::Status(status) => status,
            Self::Missing(name) => return write!(out, "the driver is too old to have {name}"),
        };
        if let Some((name, cause)) = setup_fault(status) {
            return write!(out, "{cause} (CUDA_ERROR_{name}, {status})");
        }
        let cause = ask_the_driver(driver::cuGetErrorString, status).unwrap_or("no cause is given");
        let name = ask_the_driver(driver::cuGetErrorName, status).unwrap_or("CUDA error");
        write!(out, "{cause} ({name}, {status})")
    }
}
