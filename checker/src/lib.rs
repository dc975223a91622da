//! The machine behind `warpfold-emulator`, which exports all of it and documents it.
//!
//! It is a crate of its own so that it can be optimised, while the emulator's hundreds of kernels,
//! which spend their time here, are not.

mod access;
mod block;
mod bus;
mod fault;
mod grid;
mod history;
mod memory;
mod order;
mod races;
mod report;
mod stacks;
mod thread;
mod traffic;
mod warp;

pub use access::{Access, Action, Earlier, Space};
pub use fault::{Fault, Site, Violation};
pub use grid::{Grid, check, launch};
pub use memory::Memory;
pub use report::{Finding, Report};
pub use thread::Thread;
pub use traffic::{Counts, Line, Traffic};
