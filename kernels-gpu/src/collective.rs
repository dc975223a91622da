//! Merging states across a warp, a block and the grid, always in the same order.
//!
//! Every thread of the block must make these calls. Each level uses only the one below it.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::fold::Fold;
use crate::index::Divisor;
use crate::math::{from_fn, opaque};
use crate::simt::{Address, FULL_MASK, Simt, Vector};

/// The most states that a thread takes from shared memory before the next barrier.
const GATHER: u32 = 8;

/// The shared memory through which states that do not fit in registers merge, in turns.
const TURN_BYTES: u32 = 8 << 10;

/// Whether a state of this size is meant for registers, and every thread of a block can have a mailbox
/// for one. A larger state lives in its thread's local memory.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub const fn fits_registers(state_size: usize) -> bool {
    state_size < 192
}

/// `count`, as the length of a loop over the parts of a `T`. The compiler unrolls loops whose length it
/// knows, which keeps a small value in registers and only makes a large one spill.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn steps<T>(count: usize) -> usize {
    if fits_registers(size_of::<T>()) { count } else { count.min(opaque(count as u32) as usize) }
}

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
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn members(&self) -> u32 {
        self.layers << self.lane_bits
    }

    /// The place of thread `thread`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn seat(&self, thread: u32) -> Seat {
        let (layer, slot) = self.slots.divide_small(thread >> self.lane_bits);
        Seat { slot, layer, member: layer << self.lane_bits | thread & ((1 << self.lane_bits) - 1) }
    }

    /// Shared memory that merging states of `state_size` bytes needs.
    pub fn shared_bytes(&self, state_size: u32) -> u32 {
        let senders = self.slots.get() as u32 * (self.layers - 1);
        senders.min(most_mailboxes(state_size)) * mailbox_bytes(state_size)
    }
}

#[cfg_attr(target_arch = "nvptx64", inline(always))]
const fn most_mailboxes(state_size: u32) -> u32 {
    match fits_registers(state_size as usize) {
        true => u32::MAX,
        false => TURN_BYTES.div_ceil(mailbox_bytes(state_size)),
    }
}

/// An odd number of words, so that neighbouring mailboxes start in different banks.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
const fn mailbox_bytes(state_size: u32) -> u32 {
    state_size | 4
}

/// Bytes that a state of `state_size` takes among [`Split::partials`]: it moves in whole vectors.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub const fn partial_bytes(state_size: usize) -> usize {
    state_size.next_multiple_of(size_of::<Vector>())
}

/// How several blocks share the same outputs. Their states meet in a tree, in which the last block
/// of each group to finish carries on, so no block ever waits for another.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    /// Blocks that share outputs.
    pub parts: Divisor,
    /// Blocks in a group of the tree: at least 4.
    pub fan_in: Divisor,
    /// A `u32` for each block: zero before the launch, and zero again after it.
    pub tickets: Address,
    /// [`partial_bytes`] for each slot of each block, aligned to a vector.
    pub partials: Address,
}

/// Word number `index` of `value`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn word<T: Pod>(value: &T, index: usize) -> u32 {
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(value)[index * 4..][..4])
}

/// The numbers of the 32-bit words of a `T`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn words<T>() -> Range<usize> {
    const { assert!(size_of::<T>().is_multiple_of(4), "a fold's state takes a multiple of four bytes") };
    0..steps::<T>(size_of::<T>() / 4)
}

/// Sets each of the 32-bit words of `value`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn fill<T: Pod>(value: &mut T, mut word: impl FnMut(usize) -> u32) {
    for index in words::<T>() {
        bytemuck::bytes_of_mut(value)[index * 4..][..4].copy_from_slice(&word(index).to_ne_bytes());
    }
}

/// Merges into `state` the one made of these words.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn merge_words<F: Fold>(
    state: &mut F::State,
    mut word: impl FnMut(&F::State, usize) -> u32,
) {
    let mut other = F::State::zeroed();
    fill(
        &mut other,
        #[inline(always)]
        |index| word(state, index),
    );
    F::merge_into(state, &other);
}

/// [`Simt::shuffle_xor`] of 64 bits, by the whole warp.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn shuffle_wide<S: Simt>(simt: &S, value: u64, lane_bits: u32) -> u64 {
    let low = simt.shuffle_xor(FULL_MASK, value as u32, lane_bits);
    u64::from(simt.shuffle_xor(FULL_MASK, (value >> 32) as u32, lane_bits)) << 32 | u64::from(low)
}

/// What the `own` values of each set of `2^lane_bits` neighbouring lanes come to, in every lane.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) fn merge_values<T: Pod, S: Simt>(
    simt: &S,
    lane_bits: u32,
    own: T,
    merge: impl Fn(T, T) -> T,
) -> T {
    (0..lane_bits).fold(own, |own, bit| {
        let mut other = own;
        fill(&mut other, |index| simt.shuffle_xor(FULL_MASK, word(&own, index), 1 << bit));
        merge(own, other)
    })
}

/// Merges each set of `2^lane_bits` neighbouring lanes, by butterfly shuffles.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub fn merge_lanes<F: Fold, S: Simt>(simt: &S, lane_bits: u32, state: &mut F::State) {
    if const { F::DIGITS > 0 && !fits_registers(size_of::<F::State>()) } {
        if lane_bits != 0 {
            F::merge_digits(
                state,
                lane_bits,
                #[inline(always)]
                |value, bit| shuffle_wide(simt, value, 1 << bit),
            );
        }
        return;
    }
    for bit in 0..lane_bits {
        merge_words::<F>(
            state,
            #[inline(always)]
            |own, index| simt.shuffle_xor(FULL_MASK, word(own, index), 1 << bit),
        );
    }
}

/// Writes `state` into the mailbox at `offset`.
///
/// # Safety
/// As [`Simt::store_shared`], for each word.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn post<T: Pod, S: Simt>(simt: &S, offset: u32, state: &T) {
    for index in words::<T>() {
        // SAFETY: the caller's contract.
        unsafe { simt.store_shared(offset + index as u32 * 4, word(state, index)) };
    }
}

/// Merges into `state` the one that [`post`] wrote.
///
/// # Safety
/// As [`Simt::load_shared`], for each word.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn collect<F: Fold, S: Simt>(simt: &S, offset: u32, state: &mut F::State) {
    let start = simt.shared_base() + offset;
    // SAFETY: the caller's contract.
    merge_words::<F>(state, |_, index| unsafe { simt.load_shared_at(start + index as u32 * 4) });
}

/// [`merge_block`] for states that are too large for all to be in shared memory at once.
///
/// # Safety
/// As that function.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn merge_in_turns<F: Fold, S: Simt>(
    simt: &S,
    team: &Team,
    seat: Seat,
    state: &mut F::State,
) {
    let (size, slots) = (size_of::<F::State>() as u32, team.slots.get() as u32);
    merge_lanes::<F, S>(simt, team.lane_bits, state);
    // The first lanes of the slots are numbered layer by layer. Those of layer 0 collect.
    let (own, end) = (seat.layer * slots + seat.slot, team.layers * slots);
    let (mut first, mut next) = (slots, own + slots);
    while first < end {
        let turn = first..end.min(first + most_mailboxes(size));
        let mailbox = |sender: u32| (sender - first) * mailbox_bytes(size);
        simt.sync_threads();
        if seat.member & ((1 << team.lane_bits) - 1) == 0 && turn.contains(&own) {
            // SAFETY: a sender writes only its own mailbox, once, between two barriers.
            unsafe { post(simt, mailbox(own), state) };
        }
        simt.sync_threads();
        while seat.member == 0 && next < turn.end {
            // SAFETY: that sender wrote its mailbox before the barrier.
            unsafe { collect::<F, S>(simt, mailbox(next), state) };
            next += slots;
        }
        first = turn.end;
    }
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
    state: &mut F::State,
) {
    if const { !fits_registers(size_of::<F::State>()) } {
        // SAFETY: the caller's contract.
        return unsafe { merge_in_turns::<F, S>(simt, team, seat, state) };
    }
    let (lanes, slots) = (1 << team.lane_bits, team.slots.get() as u32);
    let lane = seat.member & (lanes - 1);
    let mailbox = |layer: u32| {
        ((layer - 1) * slots + seat.slot) * mailbox_bytes(size_of::<F::State>() as u32)
    };
    let (mut layers, mut lane_bits) = (team.layers, team.lane_bits);
    loop {
        merge_lanes::<F, S>(simt, lane_bits, state);
        if layers == 1 {
            return;
        }
        // The lanes of a few layers, usually one, share out the states of the rest.
        let staying = ((layers - 1) >> team.lane_bits) / GATHER + 1;
        simt.sync_threads();
        if lane == 0 && (staying..layers).contains(&seat.layer) {
            // SAFETY: a layer writes only its own mailbox, once, between two barriers.
            unsafe { post(simt, mailbox(seat.layer), state) };
        }
        simt.sync_threads();
        if lane != 0 || seat.layer >= staying {
            *state = F::identity();
        }
        let first = seat.layer + staying * if lane == 0 { lanes } else { lane };
        let mut layer = if seat.layer < staying { first } else { layers };
        while layer < layers {
            // SAFETY: that layer wrote its mailbox before the barrier.
            unsafe { collect::<F, S>(simt, mailbox(layer), state) };
            layer += staying * lanes;
        }
        lane_bits = lane_bits.min(u32::BITS - (layers - 1).leading_zeros());
        layers = staying;
    }
}

/// Writes a state among [`Split::partials`], one vector at each `address`.
///
/// # Safety
/// As [`Simt::store_global`], for each.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) unsafe fn store_partial<T: Pod, S: Simt>(
    simt: &S,
    address: impl Fn(usize) -> Address,
    state: &T,
) {
    let words = size_of::<T>() / 4;
    for first in (0..steps::<T>(words)).step_by(4) {
        let vector: Vector = from_fn(|index| word(state, (first + index).min(words - 1)));
        // SAFETY: the caller's contract.
        unsafe { simt.store_global(address(first / 4), vector) };
    }
}

/// Reads into `state` what [`store_partial`] wrote.
///
/// # Safety
/// As [`Simt::load_global`], for each vector.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(crate) unsafe fn load_partial<T: Pod, S: Simt>(
    simt: &S,
    address: impl Fn(usize) -> Address,
    state: &mut T,
) {
    let mut vector: Vector = [0; 4];
    fill(state, |index| {
        if index % 4 == 0 {
            // SAFETY: the caller's contract.
            vector = unsafe { simt.load_global(address(index / 4)) };
        }
        vector[index % 4]
    });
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

/// Blocks whose states meet at one node of a [`Split`]'s tree.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The index of their ticket.
    pub ticket: u32,
    /// The block whose place among the partials holds the first state.
    pub first_block: u32,
    /// From one such block to the next.
    pub spacing: u32,
    /// How many.
    pub blocks: u32,
}

/// Hands in the state of each slot's member 0, as number `place` of `group`. Returns whether this block
/// is the last to do so. It then has all the group's states, shared out among the members of each slot.
///
/// # Safety
/// The buffers of `split` are as its fields describe, and the group's ticket and places are its own.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn hand_over<F: Fold, S: Simt>(
    simt: &S,
    team: &Team,
    split: &Split,
    seat: Seat,
    group: Group,
    place: u32,
    state: &mut F::State,
) -> bool {
    // Vector by vector across the slots, so that a warp's accesses fill their sectors.
    let partial = |place: u32| {
        let (slots, vector) = (team.slots.get() as u32, size_of::<Vector>());
        let vectors = (partial_bytes(size_of::<F::State>()) / vector) as u32;
        let first = (group.first_block + place * group.spacing) * vectors * slots + seat.slot;
        move |index: usize| split.partials + u64::from(first + index as u32 * slots) * vector as u64
    };
    if seat.member == 0 {
        // SAFETY: this place is the thread's own, and a barrier has passed since any other read it.
        unsafe { store_partial(simt, partial(place), state) };
    }
    // SAFETY: the caller's contract.
    if !unsafe { arrives_last(simt, split.tickets + u64::from(group.ticket) * 4, group.blocks) } {
        return false;
    }
    // SAFETY: every block of the group wrote its state before it took its ticket.
    let load =
        |place: u32, other: &mut F::State| unsafe { load_partial(simt, partial(place), other) };
    // Small states are read several at a time, because each trip to L2 is on the critical path.
    if const { size_of::<F::State>() <= 24 } {
        gather::<F, 4>(team, seat, group.blocks, load, state);
    } else if const { size_of::<F::State>() <= 48 } {
        gather::<F, 2>(team, seat, group.blocks, load, state);
    } else {
        gather::<F, 1>(team, seat, group.blocks, load, state);
    }
    simt.sync_threads();
    true
}

/// Makes `state` that of this member's share of so many `places`, and loads them `AT_ONCE`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn gather<F: Fold, const AT_ONCE: usize>(
    team: &Team,
    seat: Seat,
    places: u32,
    load: impl Fn(u32, &mut F::State),
    state: &mut F::State,
) {
    *state = F::identity();
    // Every thread takes every turn, and past the end reads the last state again. A warp that
    // diverges around these loads does not meet again, and its next shuffles take a microsecond.
    let mut first = 0;
    while first < places {
        let place = |turn: u32| first + turn * team.members() + seat.member;
        let mut others = <[F::State; AT_ONCE]>::zeroed();
        for (other, turn) in others.iter_mut().zip(0..) {
            load(place(turn).min(places - 1), other);
        }
        for (other, turn) in others.iter().zip(0..) {
            if (seat.layer < team.layers) & (place(turn) < places) {
                F::merge_into(state, other);
            }
        }
        first += AT_ONCE as u32 * team.members();
    }
}

/// Merges the states of each slot across the threads and the blocks that share it. `part` is this
/// block's index among those of `tile`. Returns true in the one whose members 0 get the result.
///
/// # Safety
/// As [`merge_block`], and the buffers of `split` are as its fields describe.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn merge_grid<F: Fold, S: Simt>(
    simt: &S,
    team: &Team,
    split: &Split,
    seat: Seat,
    (tile, mut part): (u32, u32),
    state: &mut F::State,
) -> bool {
    let (fan_in, mut parts) = (split.fan_in.get() as u32, split.parts.get() as u32);
    let first_block = tile * parts;
    let (mut spacing, mut first_ticket) = (1, first_block);
    loop {
        // SAFETY: the caller's contract.
        unsafe { merge_block::<F, S>(simt, team, seat, state) };
        if parts == 1 {
            return true;
        }
        // A group's state replaces that of its first block.
        let (index, place) = split.fan_in.divide_small(part);
        let group = Group {
            ticket: first_ticket + index,
            first_block: first_block + (part - place) * spacing,
            spacing,
            blocks: fan_in.min(parts - (part - place)),
        };
        // SAFETY: each group of each level has its own ticket, and there are fewer groups than blocks.
        if !unsafe { hand_over::<F, S>(simt, team, split, seat, group, place, state) } {
            return false;
        }
        (part, parts, spacing) =
            (index, split.fan_in.divide_small(parts + fan_in - 1).0, spacing.wrapping_mul(fan_in));
        first_ticket += parts;
    }
}
