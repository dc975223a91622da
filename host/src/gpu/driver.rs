//! Starting the driver, and turning its statuses into errors.

use cust::CudaFlags;
use cust::error::CudaError;
use cust::sys::CUresult;

use crate::{Error, Result};

pub(super) fn initialize() -> Result<()> {
    #[cfg(feature = "driver-loader")]
    if let Some(reason) = super::loader::missing() {
        return Err(Error::NoGpu { reason });
    }
    cust::init(CudaFlags::empty()).map_err(|error| {
        let reason = match error {
            CudaError::NoDevice => "the NVIDIA driver finds none".into(),
            error => format!("the NVIDIA driver does not start: {error:?}"),
        };
        Error::NoGpu { reason }
    })
}

/// The name of a raw status that is a failure. It keeps codes that `cust` would call unknown.
pub(super) fn status(status: CUresult) -> Result<(), String> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(format!("{status:?}")) }
}

/// Checks the raw status of an attempt to do `action`.
pub(super) fn check(outcome: CUresult, action: &'static str) -> Result<()> {
    status(outcome).map_err(|cause| Error::Driver { action, cause })
}

/// Describes `cust`'s failure to do `action`.
pub(super) fn failed(action: &'static str) -> impl Fn(CudaError) -> Error {
    move |error| Error::Driver { action, cause: format!("{error:?}") }
}
