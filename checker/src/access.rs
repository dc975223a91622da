//! One thread's access to memory.

use std::fmt;

use crate::Site;

/// Which memory an access goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Space {
    /// The device's memory, addressed absolutely.
    Global,
    /// The block's memory, addressed from zero.
    Shared,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Action {
    /// A load.
    Read,
    /// A load through the read-only cache, of bytes that nothing may write during the launch.
    CachedRead,
    /// A store.
    Write,
    /// An atomic addition to a `u32`.
    AtomicAdd,
    /// Any other atomic, which orders no other access.
    Atomic,
}

impl Action {
    /// How it counts in the name of a race.
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Read | Self::CachedRead => "read",
            Self::Write | Self::AtomicAdd | Self::Atomic => "write",
        }
    }
}

/// One thread's access to memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Access {
    /// Which memory it goes to.
    pub space: Space,
    /// What it does.
    pub action: Action,
    /// Its first byte.
    pub address: u64,
    /// Its size in bytes.
    pub size: usize,
    /// The thread's index in its block.
    pub thread: u32,
    /// The call that made it.
    pub site: Site,
}

/// The other access of a race. The emulator ran it first; a GPU need not.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Earlier {
    /// The block's index in the grid.
    pub block: u32,
    /// The thread's index in its block.
    pub thread: u32,
    /// What it did.
    pub action: Action,
    /// The call that made it.
    pub site: Site,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Global => "global",
            Self::Shared => "shared",
        })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::CachedRead => "cached read",
            Self::Write => "write",
            Self::AtomicAdd => "atomic addition",
            Self::Atomic => "atomic operation",
        })
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { space, action, address, size, site, .. } = self;
        write!(f, "the {size}-byte {space} {action} at {address:#x} ({site})")
    }
}

impl fmt::Display for Earlier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { block, thread, action, site } = self;
        write!(f, "the {action} by block {block}, thread {thread} ({site})")
    }
}
