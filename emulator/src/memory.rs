//! The emulated device's global memory.

use std::borrow::Cow;

use warpfold_kernels::simt::Address;

/// Each buffer lies in the middle of its own span of this many addresses, so that a stray access
/// cannot land in a neighbour, and an address that was cut to 32 bits lands nowhere.
const SPAN: u64 = 1 << 44;

/// Global memory: the buffers that a launch may touch.
#[derive(Default)]
pub struct Memory<'a> {
    buffers: Vec<Buffer<Cow<'a, [u8]>>>,
}

/// Bytes, and the address of the first.
pub(crate) struct Buffer<B> {
    pub start: Address,
    pub bytes: B,
}

/// A buffer's bytes during a launch.
pub(crate) enum Lent<'m> {
    ReadOnly(&'m [u8]),
    Writable(&'m mut [u8]),
}

impl<'a> Memory<'a> {
    /// Memory with no buffers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Maps `bytes` read-only, `misalignment` bytes past a multiple of 256.
    pub fn input(&mut self, bytes: &'a [u8], misalignment: u64) -> Address {
        self.map(Cow::Borrowed(bytes), misalignment % 256)
    }

    /// Allocates `len` writable bytes of garbage.
    pub fn scratch(&mut self, len: usize) -> Address {
        self.map(Cow::Owned(garbage(len)), 0)
    }

    /// Allocates `len` writable zeros.
    pub fn zeroed(&mut self, len: usize) -> Address {
        self.map(Cow::Owned(vec![0; len]), 0)
    }

    /// The `len` bytes at `address`. They need not be aligned in the host's memory.
    ///
    /// # Panics
    /// If they are not all in one buffer.
    pub fn read(&self, address: Address, len: usize) -> &[u8] {
        let buffer = &self.buffers[buffer_index(address)];
        &buffer.bytes[address.wrapping_sub(buffer.start) as usize..][..len]
    }

    fn map(&mut self, bytes: Cow<'a, [u8]>, misalignment: u64) -> Address {
        let start = (self.buffers.len() as u64 + 1) * SPAN + SPAN / 2 + misalignment;
        self.buffers.push(Buffer { start, bytes });
        start
    }

    pub(crate) fn lend(&mut self) -> Vec<Buffer<Lent<'_>>> {
        let lent = self.buffers.iter_mut().map(|buffer| Buffer {
            start: buffer.start,
            bytes: match &mut buffer.bytes {
                Cow::Borrowed(bytes) => Lent::ReadOnly(bytes),
                Cow::Owned(bytes) => Lent::Writable(bytes),
            },
        });
        lent.collect()
    }
}

/// Which buffer's span holds `address`. There may be no such buffer.
pub(crate) fn buffer_index(address: Address) -> usize {
    ((address / SPAN) as usize).wrapping_sub(1)
}

/// What stands for an undefined value in a register.
pub(crate) const GARBAGE_WORD: u32 = 0x7bad_7bad;

/// What stands for undefined memory. It is the same on every run.
pub(crate) fn garbage(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}
