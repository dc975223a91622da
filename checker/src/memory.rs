//! The emulated device's global memory.

use warpfold_kernels::simt::Address;

/// Each buffer lies in the middle of its own span of this many addresses, so that a stray access
/// cannot land in a neighbour, and an address that was cut to 32 bits lands nowhere.
const SPAN: u64 = 1 << 44;

/// Global memory: the buffers that a launch may touch.
#[derive(Clone, Default)]
pub struct Memory<'a> {
    buffers: Vec<Buffer<Held<'a>>>,
}

/// Bytes, and the address of the first.
#[derive(Clone)]
pub(crate) struct Buffer<B> {
    pub start: Address,
    pub bytes: B,
}

#[derive(Clone)]
enum Held<'a> {
    ReadOnly(&'a [u8]),
    Writable(Writable),
}

/// A buffer's bytes during a launch.
pub(crate) enum Lent<'m> {
    ReadOnly(&'m [u8]),
    Writable(&'m mut Writable),
}

/// Bytes, and which of them have been given a value.
#[derive(Clone)]
pub(crate) struct Writable {
    pub bytes: Vec<u8>,
    pub defined: Vec<bool>,
}

impl Writable {
    /// Undefined memory. It is the same on every run.
    pub fn garbage(len: usize) -> Self {
        let mut bytes = vec![0; len];
        fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
        Self { bytes, defined: vec![false; len] }
    }
}

impl<'a> Memory<'a> {
    /// Memory with no buffers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Maps `bytes` read-only, `misalignment` bytes past a multiple of 256.
    pub fn input(&mut self, bytes: &'a [u8], misalignment: u64) -> Address {
        self.map(Held::ReadOnly(bytes), misalignment % 256)
    }

    /// Allocates `len` writable bytes of garbage, which a kernel must write before it reads them.
    pub fn scratch(&mut self, len: usize) -> Address {
        self.map(Held::Writable(Writable::garbage(len)), 0)
    }

    /// Allocates `len` writable zeros.
    pub fn zeroed(&mut self, len: usize) -> Address {
        self.writable(vec![0; len])
    }

    /// Maps `bytes` for a kernel that works in place.
    pub fn writable(&mut self, bytes: Vec<u8>) -> Address {
        self.map(Held::Writable(Writable { defined: vec![true; bytes.len()], bytes }), 0)
    }

    /// The `len` bytes at `address`. They need not be aligned in the host's memory.
    ///
    /// # Panics
    /// If they are not all in one buffer.
    pub fn read(&self, address: Address, len: usize) -> &[u8] {
        let buffer = &self.buffers[buffer_index(address)];
        let bytes = match &buffer.bytes {
            Held::ReadOnly(bytes) => bytes,
            Held::Writable(writable) => writable.bytes.as_slice(),
        };
        &bytes[address.wrapping_sub(buffer.start) as usize..][..len]
    }

    fn map(&mut self, bytes: Held<'a>, misalignment: u64) -> Address {
        let start = (self.buffers.len() as u64 + 1) * SPAN + SPAN / 2 + misalignment;
        self.buffers.push(Buffer { start, bytes });
        start
    }

    /// The contents of every buffer that a launch can change.
    pub(crate) fn results(&self) -> impl Iterator<Item = &[u8]> {
        self.buffers.iter().filter_map(|buffer| match &buffer.bytes {
            Held::ReadOnly(_) => None,
            Held::Writable(writable) => Some(writable.bytes.as_slice()),
        })
    }

    pub(crate) fn lend(&mut self) -> Vec<Buffer<Lent<'_>>> {
        let lent = self.buffers.iter_mut().map(|buffer| Buffer {
            start: buffer.start,
            bytes: match &mut buffer.bytes {
                Held::ReadOnly(bytes) => Lent::ReadOnly(bytes),
                Held::Writable(writable) => Lent::Writable(writable),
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
