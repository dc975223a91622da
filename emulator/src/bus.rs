//! The one path from threads to memory.

use std::fmt;

use crate::{
    Memory, Site, Violation,
    memory::{Buffer, Lent, buffer_index, garbage},
};

/// Which memory an access goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The device's memory, addressed absolutely.
    Global,
    /// The block's memory, addressed from zero.
    Shared,
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A load.
    Read,
    /// A store.
    Write,
    /// An atomic addition to a `u32`.
    AtomicAdd,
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

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, size, site, .. } = self;
        let space = match self.space {
            Space::Global => "global",
            Space::Shared => "shared",
        };
        let action = match self.action {
            Action::Read => "read",
            Action::Write => "write",
            Action::AtomicAdd => "atomic addition",
        };
        write!(f, "the {size}-byte {space} {action} at {address:#x} ({site})")
    }
}

/// All the memory that the running block can reach.
pub(crate) struct Bus<'m> {
    global: Vec<Buffer<Lent<'m>>>,
    shared: Vec<u8>,
    undefined_shared: Vec<u8>,
}

impl<'m> Bus<'m> {
    pub fn new(memory: &'m mut Memory, shared_bytes: u32) -> Self {
        let undefined_shared = garbage(shared_bytes as usize);
        Self { global: memory.lend(), shared: Vec::new(), undefined_shared }
    }

    /// Forgets what the last block left in shared memory.
    pub fn start_block(&mut self) {
        self.shared.clone_from(&self.undefined_shared);
    }

    /// Checks an access and carries it out. Every access of every thread comes through here.
    ///
    /// `value` holds the operand of a write or an addition, and receives what is read.
    #[inline(always)]
    pub fn access(&mut self, access: Access, value: &mut [u8]) -> Result<(), Violation> {
        let (start, bytes) = match access.space {
            Space::Shared => (0, &mut Lent::Writable(&mut self.shared)),
            Space::Global => match self.global.get_mut(buffer_index(access.address)) {
                Some(Buffer { start, bytes: Lent::ReadOnly(bytes) }) => {
                    (*start, &mut Lent::ReadOnly(bytes))
                }
                Some(Buffer { start, bytes: Lent::Writable(bytes) }) => {
                    (*start, &mut Lent::Writable(bytes))
                }
                None => return Err(Violation::Unmapped(access)),
            },
        };
        let len = match bytes {
            Lent::ReadOnly(bytes) => bytes.len(),
            Lent::Writable(bytes) => bytes.len(),
        };
        let offset = access.address as i64 - start as i64;
        if offset < 0 || offset as u64 + access.size as u64 > len as u64 {
            return Err(Violation::OutOfBounds { access, offset, len });
        }
        if !access.address.is_multiple_of(access.size as u64) {
            return Err(Violation::Misaligned(access));
        }

        let range = offset as usize..offset as usize + access.size;
        match (access.action, bytes) {
            (Action::Read, Lent::ReadOnly(bytes)) => value.copy_from_slice(&bytes[range]),
            (Action::Read, Lent::Writable(bytes)) => value.copy_from_slice(&bytes[range]),
            (_, Lent::ReadOnly(_)) => return Err(Violation::WriteToInput(access)),
            (Action::Write, Lent::Writable(bytes)) => bytes[range].copy_from_slice(value),
            (Action::AtomicAdd, Lent::Writable(bytes)) => {
                let target = &mut bytes[range];
                let [old, addend] = [&*target, &*value].map(bytemuck::pod_read_unaligned::<u32>);
                value.copy_from_slice(target);
                target.copy_from_slice(&old.wrapping_add(addend).to_ne_bytes());
            }
        }
        Ok(())
    }
}
