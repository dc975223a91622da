//! Outputs of a few elements, which one thread sorts in its registers.
//!
//! A thread's registers are cut into equal *groups*, one for each of its outputs. Batcher's merge sort orders
//! runs of 2, then 4, and so on, so stopping it early sorts each group.

use core::marker::PhantomData;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::Task;
use super::key::{Stored, Unsigned};
use crate::BLOCK;
use crate::kernel::{Helper, Kind};
use crate::simt::Machine;

/// The bytes of keys that a thread holds, in the usual kernel and in the one that leaves room for half as many threads.
pub const NARROW: usize = 128;
/// See [`NARROW`].
pub const WIDE: usize = 256;
/// The most keys that it holds.
pub const MAX_HELD: usize = WIDE / size_of::<u32>();
/// The fewest keys in a group.
pub const MIN_GROUP: usize = 4;

/// The kernel's parameters.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// What to find.
    pub task: Task,
    /// log2 of the keys in a group.
    pub group_bits: u32,
    /// How many of the sorted keys go to shared memory, where a rank can index them: at least [`NARROW`] bytes.
    pub shared_keys: u32,
    /// A bit for each key that stands for an element.
    pub filled: u64,
    /// For each key, the bytes from its output's first element to its own.
    pub offsets: [i64; MAX_HELD],
}

/// Merges each two sorted runs of `RUN` keys.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn merge_runs<K: Unsigned, const RUN: usize>(keys: &mut [K]) {
    for step in 0..RUN.ilog2() + 1 {
        let gap = RUN >> step;
        for low in 0..keys.len() {
            let high = low + gap;
            if (low & gap == 0) == (step == 0) && low ^ high < 2 * RUN && high < keys.len() {
                (keys[low], keys[high]) = (keys[low].min(keys[high]), keys[low].max(keys[high]));
            }
        }
    }
}

/// Sorts each group of `2^group_bits` keys.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn sort_groups<K: Unsigned>(keys: &mut [K], group_bits: u32) {
    merge_runs::<K, 1>(keys);
    merge_runs::<K, 2>(keys);
    if group_bits > 2 {
        merge_runs::<K, 4>(keys);
    }
    if group_bits > 3 {
        merge_runs::<K, 8>(keys);
    }
    if group_bits > 4 && keys.len() > 16 {
        merge_runs::<K, 16>(keys);
    }
    if group_bits > 5 && keys.len() > 32 {
        merge_runs::<K, 32>(keys);
    }
}

/// The kernel, for elements stored as `B`, and so many `BYTES` of keys in each thread.
pub struct Network<B, const BYTES: usize>(PhantomData<B>);

impl<B: Stored, const BYTES: usize> Helper for Network<B, BYTES> {
    const KIND: Kind = if BYTES == NARROW { Kind::Network } else { Kind::WideNetwork };
    const RESIDENT_BLOCKS: u32 = (4 * NARROW / BYTES) as u32;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<S: Machine>(simt: &S, params: &Params) {
        let Params { task, group_bits, shared_keys, filled, offsets } = params;
        let (ranking, thread, key_size) = (&task.ranking, simt.thread_idx_x(), size_of::<B::Key>());
        let (held, groups) = (BYTES / key_size, (BYTES / key_size) as u32 >> group_bits);
        let first = u64::from(simt.block_idx_x()) * u64::from(groups * BLOCK) + u64::from(thread);
        let output_of = |group: u32| first + u64::from(group * BLOCK);
        let shared = |index: u32| (index * BLOCK + thread) * key_size as u32;
        let is_filled = |index: usize| filled >> index & 1 != 0;

        let (mut stored, mut start) = ([B::zeroed(); MAX_HELD], 0);
        for index in 0..held {
            if index % MIN_GROUP == 0 && index as u32 & ((1 << group_bits) - 1) == 0 {
                start = task.start_of(output_of(index as u32 >> group_bits));
            }
            // SAFETY: the caller's contract, and the offset of a filled key leads to an element.
            stored[index] = unsafe {
                simt.load_ahead(start.wrapping_add_signed(offsets[index]), is_filled(index))
            };
        }
        let mut keys = <[B::Key; MAX_HELD]>::zeroed();
        for index in 0..held {
            let key = ranking.order.key::<B, _>(B::Key::of(stored[index].into()));
            keys[index] = if is_filled(index) { key } else { B::Key::MAX };
        }
        sort_groups(&mut keys[..held], *group_bits);

        // SAFETY: the caller's contract. Each thread has its own shared memory, and its own outputs.
        unsafe {
            for index in 0..held {
                if index < NARROW / key_size || (index as u32) < *shared_keys {
                    simt.store_shared(shared(index as u32), keys[index]);
                }
            }
            let mut group = 0;
            while group < groups && output_of(group) < task.kept.count {
                let key = |rank: u64| -> u64 {
                    simt.load_shared::<B::Key>(shared((group << group_bits) + rank as u32)).into()
                };
                let mut ranked = ranking.count as u32;
                while ranked > 0 && key((ranked - 1).into()) > ranking.order.greatest {
                    ranked -= 1;
                }
                for quantile in 0..task.quantiles as u32 {
                    let place = task.place(quantile, ranked.into());
                    let bits = ranking.result(place, ranked.into(), place.ranks().map(key));
                    task.store(simt, (output_of(group), quantile), bits);
                }
                group += 1;
            }
        }
    }
}
