//! Runs GPU kernels on the CPU, thread by thread, and checks them.
//!
//! Each thread is a coroutine that runs until it must wait for others. Blocks run one after
//! another, so a kernel that spins on another thread's write never ends. Whatever a GPU leaves
//! undefined is made awkward here, in the same way on every run: fresh memory holds garbage,
//! copies land as late as they may, and blocks and warps run out of order.
//!
//! ```
//! use warpfold_emulator::{Grid, Memory, Thread, launch};
//! use warpfold_kernels::simt::Simt;
//!
//! let mut memory = Memory::new();
//! let output = memory.scratch(4);
//! let number = |thread: &Thread| {
//!     let index = thread.thread_idx_x();
//!     // SAFETY: the emulator checks every access.
//!     unsafe { thread.store_global(output + u64::from(index), index as u8) }
//! };
//!
//! launch(&mut memory, Grid { blocks: 1, block: (4, 1), shared_bytes: 0 }, number)?;
//! assert_eq!(memory.read(output, 4), [0, 1, 2, 3]);
//!
//! let fault = launch(&mut memory, Grid { blocks: 1, block: (5, 1), shared_bytes: 0 }, number);
//! assert!(fault.unwrap_err().to_string().contains("out of bounds"));
//! # Ok::<(), warpfold_emulator::Fault>(())
//! ```

mod block;
mod bus;
mod entry;
mod fault;
mod grid;
mod memory;
mod stacks;
mod thread;
mod warp;

pub use bus::{Access, Action, Space};
pub use entry::launch_entry;
pub use fault::{Fault, Site, Violation};
pub use grid::{Grid, launch};
pub use memory::Memory;
pub use thread::Thread;
