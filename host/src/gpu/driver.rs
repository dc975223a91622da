//! The driver's functions, through `cust`, with their statuses as numbers.
//!
//! `cust` reads a status as an enum of CUDA 11.4's. A newer one is no value of that enum, and `cust`'s
//! errors drop even some of the old ones.

#![allow(non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};

use cust::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUevent, CUfunction, CUfunction_attribute, CUgraph,
    CUmodule, CUstream, CUuserObject,
};
use libloading::Library;

use super::status::Failure;
use crate::{Error, Result};

const NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

// SAFETY: loading NVIDIA's driver runs its initialisers, which have no preconditions.
static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new(NAME) }.ok());

pub(super) fn initialize() -> Result<()> {
    let reason = match *DRIVER {
        None => format!("the NVIDIA driver ({NAME}) is not installed"),
        // SAFETY: it has no preconditions.
        Some(_) => match unsafe { cuInit(0) } {
            Ok(()) => return Ok(()),
            Err(Failure::NO_DEVICE) => "the NVIDIA driver finds none".into(),
            Err(failure) => format!("the NVIDIA driver does not start: {failure}"),
        },
    };
    Err(Error::NoGpu { reason })
}

/// What `call` writes through its pointer.
pub(super) fn output<T: Default>(
    call: impl FnOnce(*mut T) -> Result<(), Failure>,
) -> Result<T, Failure> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// A function of the driver, of any signature.
type Untyped = unsafe extern "C" fn();

/// A function that is looked up when it is first wanted.
pub(super) struct Symbol {
    name: &'static str,
    function: OnceLock<Option<Untyped>>,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self { name, function: OnceLock::new() }
    }

    pub fn get(&self) -> Result<Untyped, Failure> {
        // SAFETY: the driver stays loaded, and whoever calls the function gives it its signature.
        let find = || Some(*unsafe { DRIVER.as_ref()?.get(self.name.as_bytes()) }.ok()?);
        self.function.get_or_init(find).ok_or(Failure::Missing(self.name))
    }
}

/// Calls the driver's function of this name, which must have this signature.
macro_rules! call {
    ($name:ident($($argument:ident: $type:ty),*)) => {{
        use $crate::gpu::{driver::Symbol, status::Failure};
        type Function = unsafe extern "C" fn($($type),*) -> std::ffi::c_int;
        static SYMBOL: Symbol = Symbol::new(stringify!($name));
        match SYMBOL.get() {
            Ok(function) => match std::mem::transmute::<unsafe extern "C" fn(), Function>(function)($($argument),*) {
                0 => Ok(()),
                status => Err(Failure::Status(status)),
            },
            Err(missing) => Err(missing),
        }
    }};
}
#[cfg(feature = "driver-loader")]
pub(super) use call;

/// Calls `cust`'s binding of this name, whose arguments must be these in all but their types' names.
macro_rules! call_cust {
    ($name:ident($($argument:ident: $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> c_int;
        match std::mem::transmute::<*const (), Function>(cust::sys::$name as *const ())($($argument),*) {
            0 => Ok(()),
            #[cfg(feature = "driver-loader")]
            status => Err(super::loader::failure_behind(status)),
            #[cfg(not(feature = "driver-loader"))]
            status => Err(Failure::Status(status)),
        }
    }};
}

macro_rules! functions {
    ($call:ident: $($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As the driver's function of this name.
        #[allow(clippy::too_many_arguments, reason = "the signature is the driver's")]
        pub(super) unsafe fn $name($($argument: $type),*) -> Result<(), Failure> {
            // SAFETY: the caller's contract, and the signature is that of `cuda.h`.
            unsafe { $call!($name($($argument: $type),*)) }
        }
    )*};
}

/// A pointer that is passed on, or null.
type P = *mut c_void;

functions! { call_cust:
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorString(status: c_int, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGetName(name: *mut u8, length: c_int, device: CUdevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_char, count: c_uint, options: P, values: P);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: CUfunction, attribute: CUfunction_attribute, value: c_int);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared: c_uint, stream: CUstream, params: *mut P, extra: P
    );
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemAllocHost_v2(pointer: *mut *mut u8, bytes: usize);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: CUstream);
    cuMemsetD8Async(to: u64, value: u8, count: usize, stream: CUstream);
    cuStreamCreateWithPriority(stream: *mut CUstream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_int);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventSynchronize(event: CUevent);
}

// These are looked up at run time: `cust`, an older driver or `driver-loader` lacks them.
functions! { call:
    cuGetErrorName(status: c_int, name: *mut *const c_char);
    cuStreamGetId(stream: CUstream, id: *mut u64);
    cuStreamGetCaptureInfo_v2(
        stream: CUstream, status: *mut c_int, id: *mut u64, graph: *mut CUgraph, nodes: P, count: P
    );
    cuUserObjectCreate(
        object: *mut CUuserObject, pointer: P, destroy: unsafe extern "C" fn(P), count: c_uint, flags: c_uint
    );
    cuGraphRetainUserObject(graph: CUgraph, object: CUuserObject, count: c_uint, flags: c_uint);
}
