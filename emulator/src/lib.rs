//! Runs GPU kernels on the CPU, thread by thread, and checks them.
//!
//! Each thread is a coroutine that runs until it must wait for others. Blocks run one after
//! another, so a kernel that spins on another thread's write never ends. Whatever a GPU leaves
//! undefined is made awkward here, in the same way on every run: fresh memory holds garbage,
//! copies land as late as they may, and blocks and warps run out of order.
//!
//! [`check`] finds races by how accesses are ordered, so also those that gave the right answer.
//!
//! ```
//! use warpfold_emulator::{Grid, Memory, Space, Thread, Violation, check};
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
//! let report = check(&mut memory, Grid { blocks: 1, block: (4, 1), shared_bytes: 0 }, number)?;
//! assert!(report.is_clean());
//! assert_eq!(report.traffic.stores(Space::Global).sectors, 1);
//! assert_eq!(memory.read(output, 4), [0, 1, 2, 3]);
//!
//! // Two blocks write the same bytes.
//! let report = check(&mut memory, Grid { blocks: 2, block: (4, 1), shared_bytes: 0 }, number)?;
//! assert!(matches!(report.findings[0].violation, Violation::Race { .. }));
//! # Ok::<(), warpfold_emulator::Fault>(())
//! ```

mod entry;

pub use entry::launch_entry;
#[doc(hidden)]
pub use entry::{BuiltIn, HELPERS, Launcher, Launchers, launchers};
pub use warpfold_checker::*;
