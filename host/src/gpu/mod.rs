//! Reductions of data that is already on a GPU: asynchronous, with the result left there.
//!
//! Prepare a [`Plan`] once for a type, layout and reduction, and a [`Workspace`] for each stream.
//! A launch then allocates nothing and waits for nothing, so it can be captured in a CUDA graph.
//! `cust` makes only blocking streams: during a capture on one, no thread may use the default stream,
//! as making a workspace and the synchronous calls do.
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

mod context;
mod driver;
mod info;
#[cfg(feature = "driver-loader")]
mod loader;
mod memory;
mod modules;
mod pinned;
mod plan;
mod upload;

pub use context::Gpu;
pub use cust;
pub use info::GpuInfo;
pub use memory::Workspace;
pub use plan::Plan;
pub(crate) use upload::Inbox;
