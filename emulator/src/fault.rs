//! What can go wrong in a launch.

use std::{io, panic::Location};

use crate::{Access, Grid};

/// The line of kernel source that made a call.
pub type Site = &'static Location<'static>;

/// Why a launch was refused or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// No kernel has this name.
    #[error("no kernel is named {0:?}")]
    UnknownEntry(String),
    /// The parameters are not the kernel's struct.
    #[error("the kernel takes {expected} bytes of parameters, but was given {given}")]
    ParameterSize {
        /// The size of the kernel's struct.
        expected: usize,
        /// The size of what was passed.
        given: usize,
    },
    /// A field of the parameters holds bits that its type does not allow.
    #[error("the parameters are not a valid value of the kernel's struct")]
    ParameterValue,
    /// The grid is empty, or has more threads or shared memory in a block than a GPU does.
    #[error("no GPU can launch {0:?}")]
    BadGrid(Grid),
    /// The system has no memory for the threads' stacks.
    #[error("cannot allocate a stack for an emulated thread: {0}")]
    NoStack(io::Error),
    /// A thread broke a rule.
    #[error("block {block}, thread {thread}: {violation}")]
    Kernel {
        /// The block's index in the grid.
        block: u32,
        /// The thread's index in its block, counting along x first.
        thread: u32,
        /// The rule it broke.
        violation: Violation,
    },
}

/// A rule that a thread broke.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// An access is far from every buffer.
    #[error("{0} is in no buffer")]
    Unmapped(Access),
    /// An access is not wholly inside its buffer.
    #[error("{access} is out of bounds: offset {offset} in a buffer of {len} bytes")]
    OutOfBounds {
        /// The access.
        access: Access,
        /// Where it starts, from the start of the buffer.
        offset: i64,
        /// The buffer's size.
        len: usize,
    },
    /// An address is not a multiple of the access's size.
    #[error("{0} is misaligned")]
    Misaligned(Access),
    /// An access would change the input.
    #[error("{0} would change the read-only input")]
    WriteToInput(Access),
    /// A lane's mask leaves out the lane itself.
    #[error("the mask {mask:#010x} at {site} does not name the calling lane")]
    NotInMask {
        /// The call.
        site: Site,
        /// The mask it passed.
        mask: u32,
    },
    /// A barrier or a warp operation waits for a thread that has returned or waits elsewhere.
    #[error("deadlock at {site}: thread {absent} never arrives")]
    Deadlock {
        /// The call that waits.
        site: Site,
        /// The first thread that it waits for in vain.
        absent: u32,
    },
    /// The kernel panicked, with this message.
    #[error("the kernel panicked: {0}")]
    Panic(String),
}
