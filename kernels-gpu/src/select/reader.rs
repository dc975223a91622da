//! Reads the keys of a tile's outputs, a batch at a time and in no particular order.

use core::array::from_fn;

use bytemuck::{CheckedBitPattern, NoUninit};

use super::key::{Order, Stored, Unsigned};
use crate::BLOCK;
use crate::index::Axes;
use crate::math::opaque;
use crate::options::Flag;
use crate::simt::{Address, Machine, Vector};

/// Elements that a thread has in flight at once.
pub const BATCH: usize = 16;

/// How a block reads. It loads *packets*, which are single elements or whole vectors of them.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Reader {
    /// log2 of the threads that share an output: its *members*.
    pub member_bits: u32,
    /// log2 of the elements in a packet.
    pub packet_bits: u32,
    /// Whether neighbouring threads take neighbouring outputs, and not the same one.
    pub is_columnar: Flag,
    /// Zero.
    pub padding: u32,
    /// The packets of one output.
    pub packets: Axes,
}

impl Reader {
    /// Outputs in a tile.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn slots(&self) -> u32 {
        BLOCK >> self.member_bits
    }

    /// How many batches each member must read for an output to be covered.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn trips(&self) -> u64 {
        ((self.packets.count - 1) >> self.trip_bits()) + 1
    }

    /// log2 of the packets in a batch of every member.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn trip_bits(&self) -> u32 {
        self.member_bits + BATCH.ilog2() - self.packet_bits
    }

    /// Which output of the tile `thread` reads, and as which member.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn seat(&self, thread: u32) -> (u32, u32) {
        match self.is_columnar.is_on() {
            true => (thread & (self.slots() - 1), thread >> (BLOCK.ilog2() - self.member_bits)),
            false => (thread >> self.member_bits, thread & ((1 << self.member_bits) - 1)),
        }
    }

    /// The keys that `member` reads on `trip`, of the output that begins at `start`. Where the elements
    /// run out, the greatest key follows.
    ///
    /// # Safety
    /// That output's elements are readable, and `trip` is one of the [`trips`](Self::trips).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn batch<B: Stored, S: Machine>(
        &self,
        simt: &S,
        order: &Order,
        start: Address,
        (trip, member): (u64, u32),
    ) -> [B::Key; BATCH] {
        let all = (self.packets.count + u64::from((1 << self.member_bits) - 1 - member))
            >> self.member_bits;
        let own =
            opaque((all - (trip << (BATCH.ilog2() - self.packet_bits))).min(BATCH as u64) as u32);
        // In place of a missing packet it reads another. Loads with conditions would wait for each other, since a
        // thread has few predicate registers.
        let first = if own == 0 { 0 } else { (trip << self.trip_bits()) + u64::from(member) };
        let last = opaque(own.saturating_sub(1));
        let hops = |packet: usize| u64::from(last.min(packet as u32));
        // SAFETY: the caller's contract, and these are addresses of the output's packets.
        let stored: [B; BATCH] = unsafe {
            if let Some(step) = self.packets.only_step() {
                let at = start.wrapping_add_signed(step.times(first).data);
                let hop = (step.data as u64) << self.member_bits;
                self.load(simt, |packet| at.wrapping_add(hop.wrapping_mul(hops(packet))))
            } else {
                let index = |packet| first + (hops(packet) << self.member_bits);
                self.load(simt, |packet| {
                    start.wrapping_add_signed(self.packets.locate(index(packet)).data)
                })
            }
        };
        let mut keys = from_fn(|index| order.key::<B, _>(B::Key::of(stored[index].into())));
        if own < BATCH as u32 >> self.packet_bits {
            let elements = opaque(own << self.packet_bits);
            for index in 0..BATCH {
                keys[index] = if (index as u32) < elements { keys[index] } else { B::Key::MAX };
            }
        }
        keys
    }

    /// # Safety
    /// Each packet of a batch is readable at its `address`, and all are aligned alike.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn load<B: Stored, S: Machine>(
        &self,
        simt: &S,
        address: impl Fn(usize) -> Address,
    ) -> [B; BATCH] {
        let (size, per_vector) = (size_of::<B>(), size_of::<Vector>() / size_of::<B>());
        let (mut at, mut vector) = (0, [0; 4]);
        // SAFETY: the caller's contract.
        unsafe {
            if self.packet_bits == 0 {
                from_fn(|index| simt.load_ahead(address(index), true))
            } else if address(0).is_multiple_of(size_of::<Vector>() as u64) {
                from_fn(|index| {
                    if index % per_vector == 0 {
                        vector = simt.load_ahead(address(index / per_vector), true);
                    }
                    item(&vector, index % per_vector)
                })
            } else {
                // A plan does not know where its input will start.
                from_fn(|index| {
                    if index % per_vector == 0 {
                        at = address(index / per_vector);
                    }
                    simt.load_ahead(at.wrapping_add((index % per_vector * size) as u64), true)
                })
            }
        }
    }
}

/// Number `index` of the `T`s in `vector`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn item<T: bytemuck::Pod>(vector: &Vector, index: usize) -> T {
    let bytes = &bytemuck::bytes_of(vector)[index * size_of::<T>()..];
    bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
}
