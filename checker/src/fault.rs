//! What can go wrong in a launch.

use std::{io, panic::Location};

use crate::{Access, Earlier, Grid};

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
    /// Threads returned, and the rest of their block then came to a barrier.
    #[error("the barrier at {site} waits for thread {absent}, which has returned")]
    SkippedBarrier {
        /// The barrier.
        site: Site,
        /// The first thread that has returned.
        absent: u32,
    },
    /// Two accesses touch the same byte, one changes it, and nothing orders them. Two atomics do
    /// not race. A cached read races with any write of the same launch.
    #[error("{}-after-{} race: {access} is not ordered with {earlier}", .access.action.kind(), .earlier.action.kind())]
    Race {
        /// The access that the emulator ran second.
        access: Access,
        /// The one that it ran first.
        earlier: Earlier,
    },
    /// A read finds a byte that was never written, or that a copy is still on its way to.
    #[error("{0} finds uninitialised memory")]
    Uninitialised(Access),
    /// A shuffle read from a lane that took no part in it, and the results depend on what it got.
    #[error("the shuffle at {site} reads from the absent lane {lane}, and the value is used")]
    AbsentLane {
        /// The shuffle.
        site: Site,
        /// The lane that it read from.
        lane: u32,
    },
    /// The kernel panicked, with this message.
    #[error("the kernel panicked: {0}")]
    Panic(String),
}

impl Violation {
    /// The call that broke the rule and, for a race, the other call.
    pub fn sites(&self) -> (Option<Site>, Option<Site>) {
        match self {
            Self::Race { access, earlier } => (Some(access.site), Some(earlier.site)),
            Self::Unmapped(access)
            | Self::OutOfBounds { access, .. }
            | Self::Misaligned(access)
            | Self::WriteToInput(access)
            | Self::Uninitialised(access) => (Some(access.site), None),
            Self::NotInMask { site, .. }
            | Self::Deadlock { site, .. }
            | Self::SkippedBarrier { site, .. }
            | Self::AbsentLane { site, .. } => (Some(site), None),
            Self::Panic(_) => (None, None),
        }
    }
}
