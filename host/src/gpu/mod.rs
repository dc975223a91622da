//! Reductions of data that is already on a GPU: asynchronous, with the result left there.
//!
//! [`Gpu::reduce`] does it in one call, and [`Gpu::reduce_raw`] does it on another library's memory
//! and stream. Both keep the plans and workspaces that they make.
//!
//! To decide when that compiling and allocating happens, prepare a [`Plan`] for each type, layout
//! and reduction, and a [`Workspace`] for each stream. A launch then allocates nothing and waits for
//! nothing. Either way the work can be captured in a CUDA graph.
//!
//! ```no_run
//! use warpfold::gpu::cust::prelude::*;
//! use warpfold::gpu::{Gpu, Workspace};
//! use warpfold::{DType, Layout, Op, Reduction};
//!
//! let gpu = Gpu::new(0)?;
//! gpu.make_current()?;
//! let stream = Stream::new(StreamFlags::DEFAULT, None)?;
//! let input = DeviceBuffer::from_slice(&[3.0_f32, 4.0, 5.0, 12.0])?;
//! let mut norms = DeviceBuffer::<f32>::zeroed(2)?;
//!
//! let plan = gpu.plan(DType::F32, &Layout::c_order(&[2, 2])?, &Reduction::new(Op::L2).axes([1]))?;
//! let mut workspace = Workspace::new(&gpu, [&plan])?;
//! plan.launch(&input, &mut norms, &mut workspace, &stream)?;
//!
//! stream.synchronize()?;
//! assert_eq!(norms.as_host_vec()?, [5.0, 13.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffers;
mod context;
mod driver;
mod handles;
mod info;
#[cfg(feature = "driver-loader")]
mod loader;
mod memory;
mod modules;
mod pinned;
mod plan;
mod pool;
mod program;
mod queue;
mod reduce;
mod several;
mod status;
mod upload;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use context::Gpu;
pub use cust;
pub use info::GpuInfo;
#[doc(hidden)]
pub use memory::Allocation;
pub use plan::Plan;
pub use several::RawTensor;
pub use workspace::Workspace;

/// No lock here guards data that a panic can leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
