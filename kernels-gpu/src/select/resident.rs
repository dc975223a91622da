//! Outputs whose keys fit in shared memory, and so are read once. The members of each hold its keys, and
//! up to a warp of them are the team that searches for one quantile after another.
//!
//! A search stops early, once the key that it wants is the last in its interval. That key and the next
//! are then the two on either side of the interval's end.

use core::array::from_fn;
use core::marker::PhantomData;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::Task;
use super::histogram::{Search, Seat, Teams};
use super::key::{Order, Stored, Unsigned};
use super::reader::{BATCH, Reader, item};
use crate::BLOCK;
use crate::collective::merge_values;
use crate::kernel::{Helper, Kind};
use crate::math::opaque;
use crate::simt::{FULL_MASK, Machine, Vector, WARP};

const VECTOR: u32 = size_of::<Vector>() as u32;

/// The kernel's parameters.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// What to find.
    pub task: Task,
    /// How to read.
    pub reader: Reader,
    /// The vectors of keys that each thread holds: enough for a multiple of four keys.
    vectors: u32,
    /// Where the crews' bounds start in shared memory, after what the teams take, and then the keys.
    first_bounds: u32,
    first_keys: u32,
    /// Outputs in a tile.
    slots: u32,
}

impl Params {
    /// Lays out shared memory, for keys of `key_size` bytes.
    pub fn new(task: Task, reader: Reader, key_size: u32) -> Self {
        let packets = (reader.packets.count as u32).div_ceil(1 << reader.member_bits);
        let vectors = (packets << reader.packet_bits).div_ceil(4) * (key_size / 4);
        let mut params =
            Self { task, reader, vectors, first_bounds: 0, first_keys: 0, slots: reader.slots() };
        params.first_bounds = params.teams().shared_bytes();
        params.first_keys = params.bounds(BLOCK >> params.teams().lane_bits);
        params
    }

    /// With eight bins for each lane, a round's sums cost about as much as its counting. Worked out here, they
    /// let the compiler unroll those sums.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn teams(&self) -> Teams {
        let lane_bits = self.reader.member_bits.min(WARP.ilog2());
        Teams { count: self.slots, lane_bits, digit_bits: lane_bits + 3 }
    }

    /// log2 of an output's *crews*: its warps, or all its members if they are fewer.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn crew_bits(&self) -> u32 {
        self.reader.member_bits - self.teams().lane_bits
    }

    /// The output that this thread holds keys of, and its lane in its crew. Also whether that crew is the team.
    /// Which it is varies, to share the work among a multiprocessor's schedulers.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn seat<S: Machine>(&self, simt: &S) -> (Seat, bool) {
        let (thread, lane_bits) = (simt.thread_idx_x(), self.teams().lane_bits);
        let (slot, crew) = (thread >> self.reader.member_bits, thread >> lane_bits);
        let is_team = (crew + slot + simt.block_idx_x()) & ((1 << self.crew_bits()) - 1) == 0;
        ((slot, thread & ((1 << lane_bits) - 1)), is_team)
    }

    /// Where the bounds of a crew are.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn bounds(&self, crew: u32) -> u32 {
        self.first_bounds + crew * VECTOR
    }

    /// Where vector number `index` of the keys of `thread` is.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn keys(&self, thread: u32, index: u32) -> u32 {
        self.first_keys + (index * BLOCK + thread) * VECTOR
    }

    /// The shared memory that a block needs.
    pub fn shared_bytes(&self) -> u32 {
        self.keys(0, self.vectors)
    }

    /// Gives the members of each output its keys.
    ///
    /// # Safety
    /// As [`Helper::run`], and a barrier follows.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn stage<B: Stored, S: Machine>(&self, simt: &S, first_output: u64) {
        let Self { task, reader, .. } = self;
        let (slot, member) = reader.seat(simt.thread_idx_x());
        let start = task.start_of(first_output + u64::from(slot));
        // Any member may have them. This one spreads the stores of a column over the banks.
        let own = slot << reader.member_bits | member;
        let holder = own ^ (own >> reader.member_bits.max(3) & ((1 << reader.member_bits) - 1));
        let per_vector = B::Key::PER_VECTOR;
        let (per_batch, first) = (BATCH / per_vector, opaque(self.keys(holder, 0)));
        for trip in 0..reader.trips() as u32 {
            // SAFETY: the caller's contract, and each holder has one thread that writes for it.
            unsafe {
                let keys =
                    reader.batch::<B, S>(simt, &task.ranking.order, start, (trip.into(), member));
                for vector in 0..per_batch {
                    let index = trip * per_batch as u32 + vector as u32;
                    if index < self.vectors {
                        let bytes =
                            bytemuck::cast_slice(&keys[vector * per_vector..][..per_vector]);
                        let vector: Vector = bytemuck::pod_read_unaligned(bytes);
                        simt.store_shared(first + index * BLOCK * VECTOR, vector);
                    }
                }
            }
        }
    }

    /// Narrows each team's search for one `quantile`, and returns that of this thread's output. A warp whose
    /// searches can all stop only waits for the others.
    ///
    /// # Safety
    /// Every thread of the block calls this. A barrier has passed since the keys were staged, and since
    /// the bins were cleared, as they are again afterwards.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn search<B: Stored, S: Machine>(&self, simt: &S, held: Held, quantile: u32) -> Search {
        let (teams, ranking) = (self.teams(), &self.task.ranking);
        let (seat @ (team, lane), is_team) = self.seat(simt);
        let (mut search, mut bits, mut is_open) = (Search::zeroed(), B::BITS, true);
        loop {
            let bins = teams.bins(team, bits);
            // SAFETY: the caller's contract. Between the two barriers each lane has only its own
            // bins, and one writes the search.
            unsafe {
                if bits == B::BITS {
                    held.for_each::<B::Key, S>(simt, |keys| {
                        bins.tally_all(simt, &ranking.order, keys)
                    });
                } else if is_open {
                    held.for_each(simt, |keys| bins.tally(simt, B::Key::of(search.low), keys));
                }
                simt.sync_threads();
                let mut has_more = false;
                if is_team && is_open {
                    let quad = |index| simt.load_shared::<Vector>(teams.quad(seat, index));
                    let wanted = |ranked| self.task.place(quantile, ranked).rank;
                    let goal = (ranking.count, wanted);
                    if let Some(next) =
                        teams.narrow::<B, u32, S>(simt, (lane, quad), (search, bits), goal)
                    {
                        teams.post(simt, team, next);
                        has_more = next.has_more != 0;
                    }
                    teams.clear(simt, seat);
                }
                let goes_on = simt.sync_threads_or(has_more);
                (search, bits) = (teams.search(simt, team), teams.bits_after(bits));
                if !goes_on || bits == 0 {
                    return search;
                }
                is_open = simt.ballot(FULL_MASK, search.has_more != 0) != 0;
            }
        }
    }
}

/// The keys that a thread holds: where they start and end in shared memory.
#[derive(Clone, Copy)]
struct Held(u32, u32);

impl Held {
    /// Shows them to `visit`, four at a time.
    ///
    /// # Safety
    /// A barrier has passed since they were staged.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn for_each<K: Unsigned, S: Machine>(self, simt: &S, mut visit: impl FnMut([K; 4])) {
        let Self(mut at, end) = self;
        while at != end {
            let mut vector = [0; 4];
            visit(from_fn(|index| {
                if index % K::PER_VECTOR == 0 {
                    // SAFETY: the caller's contract.
                    vector = unsafe { simt.load_shared_at(at) };
                    at += BLOCK * VECTOR;
                }
                item(&vector, index % K::PER_VECTOR)
            }));
        }
    }
}

/// The key that follows the numbers in the interval of `search`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn end_of<K: Unsigned>(order: &Order, search: &Search) -> K {
    let last = K::of(search.low).plus(K::of((1 << search.bits) - 1));
    last.min(K::of(order.greatest)).plus(K::of(1))
}

/// *Bounds* are the greatest and the least of some keys less an interval's end. As that wraps, they
/// stand for the nearest key on either side of the end.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn merge_bounds<K: Unsigned>(a: [K; 2], b: [K; 2]) -> [K; 2] {
    [a[0].max(b[0]), a[1].min(b[1])]
}

/// The kernel, for elements stored as `B`.
pub struct Resident<B>(PhantomData<B>);

impl<B: Stored> Helper for Resident<B> {
    const KIND: Kind = Kind::Resident;
    const RESIDENT_BLOCKS: u32 = if B::BITS == 64 { 3 } else { 5 };
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<S: Machine>(simt: &S, params: &Params) {
        let (task, teams, thread) = (&params.task, params.teams(), simt.thread_idx_x());
        let (order, (seat @ (_, lane), is_team)) = (&task.ranking.order, params.seat(simt));
        let place_of = |vector| opaque(simt.shared_base() + params.keys(thread, vector));
        let held = Held(place_of(0), place_of(params.vectors));
        let first_output = u64::from(simt.block_idx_x()) * u64::from(teams.count);
        let no_bounds = [B::Key::of(0), B::Key::MAX];
        // SAFETY: the caller's contract. Each crew writes its own bounds, between barriers, and
        // each output is finished by one thread.
        unsafe {
            params.stage::<B, S>(simt, first_output);
            if is_team {
                teams.clear(simt, seat);
            }
            simt.sync_threads();
            for quantile in 0..task.quantiles as u32 {
                let search = params.search::<B, S>(simt, held, quantile);
                let (end, mut bounds) = (end_of(order, &search), no_bounds);
                held.for_each(simt, |keys: [B::Key; 4]| {
                    let [a, b, c, d] = keys.map(|key| [key.minus(end); 2]);
                    bounds =
                        merge_bounds(merge_bounds(merge_bounds(bounds, a), b), merge_bounds(c, d));
                });
                bounds = merge_values(simt, teams.lane_bits, bounds, merge_bounds);
                if lane == 0 {
                    let wide: [u64; 2] = bounds.map(Into::into);
                    simt.store_shared::<Vector>(
                        params.bounds(thread >> teams.lane_bits),
                        bytemuck::cast(wide),
                    );
                }
                simt.sync_threads();

                // The first threads finish an output each, so that few warps pay for it.
                let output = first_output + u64::from(thread);
                if thread < teams.count && output < task.kept.count {
                    let (search, crews) = (teams.search(simt, thread), 1 << params.crew_bits());
                    let bounds = (0..crews).fold(no_bounds, |bounds, crew| {
                        let wide: Vector = simt.load_shared(params.bounds(thread * crews + crew));
                        merge_bounds(bounds, bytemuck::cast::<_, [u64; 2]>(wide).map(B::Key::of))
                    });
                    let end = end_of(order, &search);
                    let [last, next] = bounds.map(|bound| bound.plus(end).into());
                    let keys = [last, if search.has_more != 0 { last } else { next }];
                    let place = task.place(quantile, search.ranked);
                    task.store(
                        simt,
                        (output, quantile),
                        task.ranking.result(place, search.ranked, keys),
                    );
                }
            }
        }
    }
}
