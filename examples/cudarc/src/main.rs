//! Reduces a cudarc buffer where it lies, on cudarc's stream. candle and burn hold their tensors so.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use warpfold::gpu::Gpu;
use warpfold::{DType, Layout, Op, Reduction};

/// Enqueues the L2 norm of each row of `matrix`, which is in C order, and returns at once.
fn row_norms(
    stream: &Arc<CudaStream>,
    matrix: &CudaSlice<f32>,
    columns: usize,
) -> Result<CudaSlice<f32>, Box<dyn Error>> {
    let (gpu, rows) = (Gpu::new(matrix.ordinal() as u32)?, matrix.len() / columns);
    let (layout, reduction) = (Layout::c_order(&[rows, columns])?, Reduction::new(Op::L2).over(1));
    let mut norms = stream.alloc_zeros::<f32>(rows)?;
    {
        // When dropped, each guard tells cudarc of the work enqueued meanwhile.
        let (input, _reading) = matrix.device_ptr(stream);
        let (output, _writing) = norms.device_ptr_mut(stream);
        let stream = stream.cu_stream().cast();
        // SAFETY: the matrix holds the layout, and there is a norm for each row. cudarc orders later
        // uses of both after this one, and `CudaContext::new` gives the primary context.
        unsafe { gpu.reduce_raw(input, DType::F32, &layout, &reduction, output, stream) }?;
    }
    Ok(norms)
}

fn run() -> Result<(), Box<dyn Error>> {
    // This comes first because it reports a missing driver, where cudarc would panic.
    let gpu = Gpu::new(0)?;
    let stream = CudaContext::new(0)?.new_stream()?;

    // Row r holds 4,096 copies of r, so its norm is 64 r.
    let (rows, columns) = (1000, 4096);
    let values: Vec<f32> = (0..rows * columns).map(|index| (index / columns) as f32).collect();
    let matrix = stream.clone_htod(&values)?;
    let norms = stream.clone_dtoh(&row_norms(&stream, &matrix, columns)?)?;
    stream.synchronize()?;

    assert!(norms.iter().copied().eq((0..rows).map(|row| 64.0 * row as f32)));
    println!("{rows} norms on {}, starting with {:?}", gpu.name(), &norms[..4]);
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
