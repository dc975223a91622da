//! warpfold's `driver-loader` feature defines functions with the driver's names. They must change
//! nothing for cudarc, whether it loads the driver or links to it.

use cudarc::driver::sys::{self, CUresult};
use warpfold::gpu::Gpu;

#[test]
#[ignore = "needs the stand-in driver: run check.sh"]
fn cudarc_gets_the_drivers_own_status() {
    // The stand-in's `cuInit` returns 46, which `cust` does not know and must be told as 999.
    let error = Gpu::new(0).unwrap_err().to_string();
    assert!(error.contains("CUDA_ERROR_DEVICE_UNAVAILABLE"), "{error}");
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { sys::cuInit(0) }, CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE);
    let refusal = cudarc::driver::CudaContext::new(0).unwrap_err();
    assert_eq!(refusal.0, CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE);
}

#[test]
#[ignore = "needs the stand-in driver: run check.sh"]
fn shared_libraries_are_offered_no_driver_function() {
    let mut nm = std::process::Command::new("nm");
    let output = nm.args(["--dynamic", "--defined-only"]).arg(std::env::current_exe().unwrap());
    let output = output.output().unwrap();
    let exported = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !exported.contains(" cu"), "{exported}");
}
