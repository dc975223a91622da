//! Searching for the key at a rank, one digit at a time.
//!
//! A search knows an interval of keys that holds its answer. A *round* counts the keys in it by their next
//! digit, in shared memory, and the bin that holds the rank is the next interval. Each of a block's searches has a
//! *team* of neighbouring threads, which share out its bins in *quads* of four.

use bytemuck::{Pod, Zeroable};

use super::key::{Order, Stored, Unsigned};
use crate::BLOCK;
use crate::collective::shuffle_wide;
use crate::math::{opaque, rarely};
use crate::simt::{FULL_MASK, Machine, Vector, WARP};

const QUAD_BYTES: u32 = size_of::<Vector>() as u32;
/// Shared memory starts with a total for each warp.
const TOTALS_BYTES: u32 = BLOCK / WARP * 8;

/// What a search knows between rounds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    /// The first key of its interval.
    pub(super) low: u64,
    /// The rank that it wants, among the keys in the interval.
    rank: u64,
    /// The output's elements that are not NaN.
    pub(super) ranked: u64,
    /// Nonzero if the interval has keys of higher rank too.
    pub(super) has_more: u32,
    /// log2 of the interval's length.
    pub(super) bits: u32,
}

/// Where one round of a search counts keys.
///
/// Only the first must count exactly those of numbers, to learn how many there are. Afterwards it does no harm to
/// count a key above the rank's bin, be it a NaN's or outside the interval.
#[derive(Clone, Copy)]
pub(super) struct Bins {
    /// The bits of the interval, and those below the digit.
    bits: u32,
    shift: u32,
    /// Where the first bin is, and the number of the one for keys that are left out.
    first: u32,
    spare: u32,
}

impl Bins {
    /// Counts a few `keys` in the first round.
    ///
    /// # Safety
    /// Barriers part this from the clearing and the reading of the bins.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn tally_all<K: Unsigned, S: Machine>(&self, simt: &S, order: &Order, keys: [K; 4]) {
        let ([a, b, c, d], greatest) = (keys, K::of(order.greatest));
        let digit = |key: K| (key >> self.shift).into() as u32;
        // SAFETY: the caller's contract.
        unsafe {
            if a.max(b).max(c).max(d) <= greatest {
                return self.add(simt, keys.map(digit));
            }
            self.add(simt, keys.map(|key| if key <= greatest { digit(key) } else { self.spare }));
        }
        rarely();
    }

    /// Counts a few `keys` in a later round, whose interval starts at `low`.
    ///
    /// # Safety
    /// As [`tally_all`](Self::tally_all).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn tally<K: Unsigned, S: Machine>(&self, simt: &S, low: K, keys: [K; 4]) {
        let distances @ [a, b, c, d] = keys.map(|key| key.minus(low));
        // Few keys are inside, so one branch passes over all four.
        if a.min(b).min(c).min(d) < K::of(1 << self.bits) {
            let bin = |distance: K| (distance >> self.shift).min(K::of(self.spare.into()));
            // SAFETY: the caller's contract.
            unsafe { self.add(simt, distances.map(|distance| bin(distance).into() as u32)) }
        }
    }

    /// # Safety
    /// As [`tally_all`](Self::tally_all), and none of the `bins` is past the spare one.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn add<S: Machine>(&self, simt: &S, bins: [u32; 4]) {
        for index in 0..bins.len() {
            // SAFETY: the caller's contract.
            unsafe { simt.add_shared(self.first + bins[index] * 4, 1) };
        }
    }
}

/// A thread's team, and its lane in that.
pub(super) type Seat = (u32, u32);

/// The teams of a block. Each has a [`Search`] and a histogram in shared memory.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Teams {
    /// How many there are.
    pub count: u32,
    /// log2 of the threads in a team.
    pub lane_bits: u32,
    /// log2 of its bins: enough for each thread to have a quad.
    pub digit_bits: u32,
}

impl Teams {
    /// The shared memory that they take, from its start.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn shared_bytes(self) -> u32 {
        self.histogram(self.count)
    }

    /// The low bits of a key that a round leaves open, if so many `bits` were.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn bits_after(self, bits: u32) -> u32 {
        bits.saturating_sub(self.digit_bits)
    }

    /// Quads for each thread.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn quads(self) -> u32 {
        1 << (self.digit_bits - self.lane_bits - 2)
    }

    /// Where the search of `team` is. Its `low` comes first.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn mailbox(self, team: u32) -> u32 {
        TOTALS_BYTES + team * size_of::<Search>() as u32
    }

    /// Where the bins of `team` start. A spare quad follows them, which takes the keys that are in no bin,
    /// and starts the next team in other banks.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn histogram(self, team: u32) -> u32 {
        self.mailbox(self.count) + team * ((4 << self.digit_bits) + QUAD_BYTES)
    }

    /// Where quad number `index` of `lane` is, in the histogram of `team`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn quad(self, (team, lane): Seat, index: u32) -> u32 {
        self.histogram(team) + (lane * self.quads() + index) * QUAD_BYTES
    }

    /// The search of `team`.
    ///
    /// # Safety
    /// A barrier has passed since it was [`post`](Self::post)ed.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn search<S: Machine>(self, simt: &S, team: u32) -> Search {
        // SAFETY: the caller's contract.
        let half = |at: u32| unsafe { simt.load_shared::<Vector>(self.mailbox(team) + at) };
        bytemuck::cast([half(0), half(QUAD_BYTES)])
    }

    /// Writes the search of `team`.
    ///
    /// # Safety
    /// Barriers part this from other threads' uses of it.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn post<S: Machine>(self, simt: &S, team: u32, search: Search) {
        let [first, second]: [Vector; 2] = bytemuck::cast(search);
        // SAFETY: the caller's contract.
        unsafe {
            simt.store_shared(self.mailbox(team), first);
            simt.store_shared(self.mailbox(team) + QUAD_BYTES, second);
        }
    }

    /// Empties the bins of `seat`.
    ///
    /// # Safety
    /// Barriers part this from other threads' uses of them.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn clear<S: Machine>(self, simt: &S, seat @ (team, lane): Seat) {
        // SAFETY: the caller's contract.
        unsafe {
            for index in 0..self.quads() {
                simt.store_shared(self.quad(seat, index), [0_u32; 4]);
            }
            if lane == 0 {
                simt.store_shared(self.histogram(team + 1) - QUAD_BYTES, 0_u32);
            }
        }
    }

    /// The bins of `team`, for an interval of so many `bits`.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn bins(self, team: u32, bits: u32) -> Bins {
        // The compilers would work these out again for every four keys.
        let [shift, first, spare] =
            [self.bits_after(bits), self.histogram(team), 1 << self.digit_bits].map(opaque);
        Bins { bits, shift, first, spare }
    }

    /// Ends a round over elements stored as `B`. One lane of each team gets its next search, and the others
    /// `None`. `quad` reads the counts of this `lane`. The first round learns how many of the output's `count`
    /// elements are ranked, and so what rank is `wanted`.
    ///
    /// # Safety
    /// Whole warps call this, and if a team has several, the whole block. A barrier has passed since the last call.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn narrow<B: Stored, C: Unsigned, S: Machine>(
        self,
        simt: &S,
        (lane, quad): (u32, impl Fn(u32) -> [C; 4]),
        (mut search, bits): (Search, u32),
        (count, wanted): (u64, impl Fn(u64) -> u64),
    ) -> Option<Search> {
        let zero = C::of(0);
        let own = (0..self.quads()).fold(zero, |sum, index| {
            let [a, b, c, d] = quad(index);
            sum.plus(a).plus(b).plus(c).plus(d)
        });
        // SAFETY: the caller's contract.
        let (before, total) = unsafe { self.scan(simt, own) };
        if bits == B::BITS {
            // The key that fills empty places may be that of the greatest integer.
            search.ranked = total.min(C::of(count)).into();
            search.rank = wanted(search.ranked);
        }
        let mut left = C::of(search.rank).minus(before);
        if left >= own {
            return (total == zero && lane == 0).then_some(search);
        }
        // What is left of the rank turns negative, and so wraps to the top, at the bin that holds it.
        let (mut digit, mut last_before, mut first_after) =
            ((lane + 1) * self.quads() * 4, left, zero);
        for index in 0..self.quads() {
            let counts = quad(index);
            for bin in 0..counts.len() {
                left = left.minus(counts[bin]);
                digit -= (left >> (8 * size_of::<C>() as u32 - 1)).into() as u32;
                (last_before, first_after) = (last_before.min(left), first_after.max(left));
            }
        }
        Some(Search {
            low: search.low + (u64::from(digit) << self.bits_after(bits)),
            rank: last_before.into(),
            ranked: search.ranked,
            has_more: (first_after != C::MAX).into(),
            bits: self.bits_after(bits),
        })
    }

    /// The sums of `own` over the team's lanes before this one, and over all of them.
    ///
    /// # Safety
    /// As [`narrow`](Self::narrow).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn scan<C: Unsigned, S: Machine>(self, simt: &S, own: C) -> (C, C) {
        let (thread, mut before, mut total) = (simt.thread_idx_x(), C::of(0), own);
        for bit in 0..self.lane_bits.min(WARP.ilog2()) {
            let other = C::of(match size_of::<C>() {
                4 => simt.shuffle_xor(FULL_MASK, total.into() as u32, 1 << bit).into(),
                _ => shuffle_wide(simt, total.into(), 1 << bit),
            });
            before = if thread >> bit & 1 != 0 { before.plus(other) } else { before };
            total = total.plus(other);
        }
        if self.lane_bits > WARP.ilog2() {
            let (warp, warps) = (thread / WARP, (1 << self.lane_bits) / WARP);
            if thread.is_multiple_of(WARP) {
                // SAFETY: the caller's contract, and each warp has its own total.
                unsafe { simt.store_shared(warp * 8, total) };
            }
            simt.sync_threads();
            total = C::of(0);
            for other in (0..warps).map(|index| (warp & !(warps - 1)) + index) {
                // SAFETY: it was written before the barrier.
                let sum = unsafe { simt.load_shared(other * 8) };
                before = if other < warp { before.plus(sum) } else { before };
                total = total.plus(sum);
            }
        }
        (before, total)
    }
}
