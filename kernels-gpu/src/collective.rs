//! Merging states across a warp, a block and the grid, always in the same order.
//!
//! Every thread of the block must make these calls. Each level uses only the one below it.

use bytemuck::{Pod, Zeroable};

use crate::fold::Fold;
use crate::index::Divisor;

use crate::simt::{Address, FULL_MASK, Simt};

/// How a block's threads share outputs. A thread's index counts through lanes, then slots, then
/// layers: the threads of one slot make one output, so a slot has `lanes * layers` members.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Team {
    /// Outputs that the block works on at once.
    pub slots: Divisor,
    /// log2 of the neighbouring lanes that share an output and merge by shuffles.
    pub lane_bits: u32,
    /// Sets of lanes that share an output and merge through shared memory.
    pub layers: u32,
}

/// A thread's place in its [`Team`].
#[derive(Clone, Copy, Debug)]
pub struct Seat {
    /// Which of the block's outputs it works on.
    pub slot: u32,
    /// Its layer. Spare threads have one past the last.
    pub layer: u32,
    /// Its index among the members of its slot. Member 0 ends up with the merged state.
    pub member: u32,
}

impl Team {
    /// Threads that share an output.
    #[inline(always)]
    pub fn members(&self) -> u32 {
        self.layers << self.lane_bits
    }

    /// The place of thread `thread`.
    #[inline(always)]
    pub fn seat(&self, thread: u32) -> Seat {
        let (layer, slot) = self.slots.divide_small(thread >> self.lane_bits);
        Seat { slot, layer, member: layer << self.lane_bits | thread & ((1 << self.lane_bits) - 1) }
    }

    /// Shared memory that merging states of `state_size` bytes needs.
    pub fn shared_bytes(&self, state_size: u32) -> u32 {
        self.slots.get() as u32 * (self.layers - 1) * state_size
    }
}

/// How several blocks share the same outputs. Their states meet in a tree, in which the last block
/// of each group to finish carries on, so no block ever waits for another.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    /// Blocks that share outputs.
    pub ways: Divisor,
    /// Blocks in a group of the tree: at least 4.
    pub fan_in: Divisor,
    /// A `u32` for each block: zero before the launch, and zero again after it.
    pub tickets: Address,
    /// A state for each slot of each block.
    pub partials: Address,
}

/// Word number `index` of `value`.
#[inline(always)]
pub(crate) fn word<T: Pod>(value: &T, index: usize) -> u32 {
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(value)[index * 4..][..4])
}

/// Builds a `T` from its 32-bit words.
#[inline(always)]
fn from_words<T: Pod>(mut word: impl FnMut(usize) -> u32) -> T {
    const { assert!(size_of::<T>().is_multiple_of(4)) };
    let mut value = T::zeroed();
    for index in 0..size_of::<T>() / 4 {
        bytemuck::bytes_of_mut(&mut value)[index * 4..][..4]
            .copy_from_slice(&word(index).to_ne_bytes());
    }
    value
}

/// Merges each set of `2^lane_bits` neighbouring lanes, by butterfly shuffles.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub fn merge_lanes<F: Fold, S: Simt>(simt: &S, lane_bits: u32, mut state: F::State) -> F::State {
    for bit in 0..lane_bits {
        let other = from_words(
            #[inline(always)]
            |index| simt.shuffle_xor(FULL_MASK, word(&state, index), 1 << bit),
        );
        state = F::merge(state, other);
    }
    state
}

/// Merges the states of each slot into its member 0.
///
/// # Safety
/// The block has [`Team::shared_bytes`] of shared memory, whose contents may be lost.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn merge_block<F: Fold, S: Simt>(
    simt: &S,
    team: &Team,
    seat: Seat,
    state: F::State,
) -> F::State {
    let mut state = merge_lanes::<F, S>(simt, team.lane_bits, state);
    if team.layers == 1 {
        return state;
    }

    let slots = team.slots.get() as u32;
    let leads_lanes = seat.member == seat.layer << team.lane_bits;
    // Word by word across the slots, so that neighbouring threads use different banks.
    let mailbox = |layer: u32, index: usize| {
        ((index as u32 * (team.layers - 1) + layer - 1) * slots + seat.slot) * 4
    };
    let mut layers = team.layers;
    simt.sync_threads();
    while layers > 1 {
        let staying = layers.div_ceil(2);
        if leads_lanes && (staying..layers).contains(&seat.layer) {
            for index in 0..size_of::<F::State>() / 4 {
                // SAFETY: a layer writes only its own mailbox, once, between two barriers.
                unsafe { simt.store_shared(mailbox(seat.layer, index), word(&state, index)) };
            }
        }
        simt.sync_threads();
        if leads_lanes && seat.layer + staying < layers {
            // SAFETY: that layer wrote its mailbox before the barrier.
            let other = from_words(|index| unsafe {
                simt.load_shared(mailbox(seat.layer + staying, index))
            });
            state = F::merge(state, other);
        }
        layers = staying;
    }
    state
}

/// Takes a ticket, and tells whether this block is the last of `blocks` to do so. The last sees
/// every write that the others made before, and puts the ticket back to zero.
///
/// # Safety
/// `ticket` is a `u32` that starts at zero and that only these blocks touch.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn arrives_last<S: Simt>(simt: &S, ticket: Address, blocks: u32) -> bool {
    simt.sync_threads();
    let mut is_last = false;
    if simt.thread_idx_x() == 0 {
        // SAFETY: the caller vouches for the ticket. The barriers extend the fences to the whole block.
        is_last = unsafe { simt.fenced_atomic_add(ticket, 1) } == blocks - 1;
        if is_last {
            // SAFETY: every other block has taken its ticket.
            unsafe { simt.store_global(ticket, 0_u32) };
        }
    }
    simt.sync_threads_or(is_last)
}

/// Merges the states of each slot across the threads and the blocks that share it. `way` is this
/// block's index among those of `tile`. Only one of them gets `Some`, valid in member 0.
///
/// # Safety
/// As [`merge_block`], and the buffers of `split` are as its fields describe.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn merge_grid<F: Fold, S: Simt>(
    simt: &S,
    team: &Team,
    split: &Split,
    seat: Seat,
    (tile, mut way): (u32, u32),
    mut state: F::State,
) -> Option<F::State> {
    let words = size_of::<F::State>() / 4;
    // Small states are read several at a time, because each trip to L2 is on the critical path.
    let batch = if words <= 6 {
        4
    } else if words <= 10 {
        2
    } else {
        1
    };
    let (slots, fan_in) = (team.slots.get() as u32, split.fan_in.get() as u32);
    let mut ways = split.ways.get() as u32;
    let first_block = tile * ways;
    let (mut spacing, mut first_ticket) = (1, first_block);
    loop {
        // SAFETY: the caller's contract.
        state = unsafe { merge_block::<F, S>(simt, team, seat, state) };
        if ways == 1 {
            return Some(state);
        }
        // A group's state replaces that of its first block.
        let partial = |way: u32, index: usize| {
            let block = first_block + way * spacing;
            split.partials
                + u64::from((block * words as u32 + index as u32) * slots + seat.slot) * 4
        };
        if seat.member == 0 {
            for index in 0..words {
                // SAFETY: only this thread has read or will write this place before the ticket.
                unsafe { simt.store_global(partial(way, index), word(&state, index)) };
            }
        }
        let (group, _) = split.fan_in.divide_small(way);
        let (start, end) = (group * fan_in, ways.min((group + 1) * fan_in));
        // SAFETY: each group of each level has its own ticket, and there are fewer groups than blocks.
        if !unsafe {
            arrives_last(simt, split.tickets + u64::from(first_ticket + group) * 4, end - start)
        } {
            return None;
        }
        state = F::identity();
        let mut next = if seat.layer < team.layers { start + seat.member } else { end };
        while next < end {
            let mut others = [F::identity(); 4];
            for (other, turn) in others[..batch].iter_mut().zip(0..) {
                let from = next + turn * team.members();
                if from < end {
                    // SAFETY: that block wrote its state before it took its ticket.
                    *other = from_words(|index| unsafe { simt.load_global(partial(from, index)) });
                }
            }
            state = others[..batch].iter().fold(state, |state, &other| F::merge(state, other));
            next += batch as u32 * team.members();
        }
        (way, ways, spacing) =
            (group, split.fan_in.divide_small(ways + fan_in - 1).0, spacing.wrapping_mul(fan_in));
        first_ticket += ways;
    }
}
