//! A GPU with no free memory. This is a process of its own, so that no other test meets that.

use warpfold::gpu::Gpu;
use warpfold::gpu::cust::prelude::DeviceBuffer;
use warpfold::ndarray::Array1;
use warpfold::{Device, Error, Op, Reduction};

#[test]
#[ignore = "needs a GPU"]
fn a_full_gpu_is_an_error() {
    let (gpu, device) = (Gpu::new(0).unwrap(), Device::gpu(0).unwrap());
    let ones = Array1::<u8>::ones(64 << 20);
    let sum = || device.reduce(&ones, &Reduction::new(Op::Sum));
    // Compiling the kernel takes memory too.
    let before = sum().unwrap();

    gpu.make_current().unwrap();
    let (mut ballast, mut bytes) = (Vec::new(), gpu.memory().unwrap().0);
    while bytes >= 1 << 20 {
        // SAFETY: the buffer is never read.
        match unsafe { DeviceBuffer::<u8>::uninitialized(bytes) } {
            Ok(buffer) => ballast.push(buffer),
            Err(_) => bytes /= 2,
        }
    }
    let error = sum().unwrap_err();
    assert!(matches!(error, Error::OutOfGpuMemory { .. }) && error.is_device_failure(), "{error}");

    drop(ballast);
    assert_eq!(sum().unwrap(), before, "the GPU works again once there is room");
}
