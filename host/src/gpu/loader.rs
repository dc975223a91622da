//! Defines the driver functions that `cust` calls, and forwards them to a `libcuda` found at run
//! time, so that one binary starts with or without a driver.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};

use super::driver::call;
use super::status::Failure;

const NO_DEVICE: c_int = 100;
const UNKNOWN: c_int = 999;

/// Whether `status` is a value of the enum that `cust` reads it as: one of CUDA 11.4's.
fn is_known_to_cust(status: c_int) -> bool {
    matches!(status, 0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500)
        || matches!(status, 600 | 700..=705 | 708..=720 | 800..=809 | 900..=911)
}

/// Whether the program links to the driver too, as `cudarc` can. The linker then sends that code's
/// calls here as well, and it must get what the driver would have given it.
fn is_driver_linked() -> bool {
    // SAFETY: the symbol, which is not one of those below, is only looked for.
    #[cfg(unix)]
    return unsafe { libloading::os::unix::Library::this().get::<P>(b"cuGetErrorName") }.is_ok();
    #[cfg(not(unix))]
    false
}

thread_local! {
    /// This thread's latest failure, until warpfold asks for it.
    static FAILURE: Cell<Option<Failure>> = const { Cell::new(None) };
}

/// What really went wrong in the call that has just given `status`.
pub(super) fn failure_behind(status: c_int) -> Failure {
    FAILURE.take().unwrap_or(Failure::Status(status))
}

fn status(outcome: Result<(), Failure>) -> c_int {
    if let Err(failure) = outcome {
        FAILURE.set(Some(failure));
    }
    match outcome {
        Ok(()) => 0,
        Err(Failure::Status(status)) if is_known_to_cust(status) || is_driver_linked() => status,
        Err(Failure::Status(_)) => UNKNOWN,
        Err(Failure::Missing(_)) => NO_DEVICE,
    }
}

/// A handle, or a pointer to anything.
type P = *mut c_void;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As the driver's function of this name.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the caller's contract, and the signature is that of `cuda.h`.
            status(unsafe { call!($name($($argument: $type),*)) })
        }

        // Shared libraries in the process must find the driver's function, and not this one.
        #[cfg(target_os = "linux")]
        std::arch::global_asm!(concat!(".hidden ", stringify!($name)));
    )*};
}

forward! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: P);
    cuGetErrorString(status: c_int, text: P);
    cuDeviceGet(device: P, ordinal: c_int);
    cuDeviceGetCount(count: P);
    cuDeviceGetName(name: P, length: c_int, device: c_int);
    cuDeviceGetAttribute(value: P, attribute: c_int, device: c_int);
    cuDeviceTotalMem_v2(bytes: P, device: c_int);
    cuDevicePrimaryCtxRetain(context: P, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuDevicePrimaryCtxSetFlags_v2(device: c_int, flags: c_uint);
    cuCtxGetCurrent(context: P);
    cuCtxSetCurrent(context: P);
    cuCtxSynchronize();
    cuModuleLoadData(module: P, image: P);
    cuModuleLoadDataEx(module: P, image: P, count: c_uint, options: P, values: P);
    cuModuleGetFunction(function: P, module: P, name: *const c_char);
    cuModuleUnload(module: P);
    cuFuncSetAttribute(function: P, attribute: c_int, value: c_int);
    cuFuncGetAttribute(value: P, attribute: c_int, function: P);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: P, function: P, threads: c_int, shared: usize);
    cuLaunchKernel(
        function: P, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared: c_uint, stream: P, params: P, extra: P
    );
    cuMemGetInfo_v2(free: P, total: P);
    cuMemAlloc_v2(address: P, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocAsync(address: P, bytes: usize, stream: P);
    cuMemFreeAsync(address: u64, stream: P);
    cuMemAllocHost_v2(pointer: P, bytes: usize);
    cuMemFreeHost(pointer: P);
    cuMemcpyHtoD_v2(to: u64, from: P, bytes: usize);
    cuMemcpyDtoH_v2(to: P, from: u64, bytes: usize);
    cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize);
    cuMemcpyHtoDAsync_v2(to: u64, from: P, bytes: usize, stream: P);
    cuMemcpyDtoHAsync_v2(to: P, from: u64, bytes: usize, stream: P);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: P);
    cuMemsetD8_v2(to: u64, value: u8, count: usize);
    cuMemsetD16_v2(to: u64, value: u16, count: usize);
    cuMemsetD32_v2(to: u64, value: u32, count: usize);
    cuMemsetD8Async(to: u64, value: u8, count: usize, stream: P);
    cuStreamCreateWithPriority(stream: P, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: P);
    cuStreamSynchronize(stream: P);
    cuStreamWaitEvent(stream: P, event: P, flags: c_uint);
    cuStreamBeginCapture_v2(stream: P, mode: c_int);
    cuStreamEndCapture(stream: P, graph: P);
    cuStreamGetCaptureInfo(stream: P, status: P, id: P);
    cuThreadExchangeStreamCaptureMode(mode: P);
    cuGraphInstantiate_v2(executable: P, graph: P, failed_node: P, log: P, log_bytes: usize);
    cuGraphLaunch(executable: P, stream: P);
    cuGraphExecDestroy(executable: P);
    cuGraphDestroy(graph: P);
    cuEventCreate(event: P, flags: c_uint);
    cuEventDestroy_v2(event: P);
    cuEventRecord(event: P, stream: P);
    cuEventQuery(event: P);
    cuEventSynchronize(event: P);
    cuEventElapsedTime(milliseconds: P, start: P, end: P);
}
