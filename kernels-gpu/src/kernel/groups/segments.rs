//! Segments of any lengths, with about the same work for every warp, and no barrier.
//!
//! The axis is cut into chunks. A first launch reduces each chunk that lies inside one segment to a
//! state, and further ones merge runs of those into the chunks of higher levels. In the last launch
//! a segment then has little to do however long it is: a few states of each level, and the rows at
//! its ends. A warp takes a tile of segments there, and one chunk in the others.
//!
//! A warp's lanes count through the members of a column, and then through columns. Each member takes
//! a short segment of its own, and all share a long one.

use core::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};

use super::search::{NO_OWNER, Shares};
use super::sort::UNSORTED;
use super::{Sheet, thread_in_grid};
use crate::BLOCK;
use crate::collective::{load_partial, merge_lanes, partial_bytes, store_partial};
use crate::element::Element;
use crate::fold::{Fold, Kernels, Positions, Value};
use crate::index::Divisor;
use crate::kernel::{Kernel, Kind, usual};
use crate::math::{from_fn, opaque, rarely};
use crate::options::{Flag, Options};
use crate::simt::{Address, FULL_MASK, Machine, Simt, Vector, WARP};

/// The most rows that one lane takes alone, if it has others to share them with.
const SHORT: u64 = 32;

/// The kernel's parameters.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The chunks, which are under 2^31 rows long, and the tiles.
    pub shares: Shares,
    /// Where the list of rows that the offsets cut is in the scratch memory, or [`UNSORTED`].
    pub list: u64,
    /// Where the states of chunks are in the scratch memory: level by level, and then by column.
    pub states: u64,
    /// Warps that have work: one for each tile or chunk, and each set of columns. Under 2^31.
    pub warps: u64,
    /// Sets of columns, each of as many as a warp takes.
    pub column_sets: Divisor,
    /// log2 of the chunks in one of the next level.
    pub fan_bits: u32,
    /// Levels that earlier launches have made.
    pub levels: u32,
    /// Whether it makes the next level, and not the result.
    pub makes_chunks: Flag,
    /// Whether it takes only the segments that earlier launches left in doubt.
    pub is_again: Flag,
    /// The input and the result. Its team has the members of a column as lanes.
    pub sheet: Sheet,
}

/// A lane's part in some rows of one column.
#[derive(Clone, Copy)]
struct Portion {
    /// The address of the column's row 0.
    start: Address,
    /// Its place among the lanes that share the rows, and log2 of how many they are.
    member: u32,
    member_bits: u32,
}

/// What a launch is told of how to work. The usual launch has a copy of the code with these compiled in,
/// since testing them takes a third of a short segment's time.
#[derive(Clone, Copy)]
struct Mode<'a> {
    makes_chunks: bool,
    is_again: bool,
    options: &'a Options,
}

/// Whether `F` has the registers and the time for two trips' loads at once.
const fn is_light<F: Fold>() -> bool {
    !matches!(F::KERNELS, Kernels::General) && !F::WORK.is_heavy() && size_of::<Value<F>>() <= 4
}

/// Absorbs the first `len` of `values`, of which there is at least one.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn absorb_first<F: Fold, const N: usize>(
    state: &mut F::State,
    (mut values, len): ([Value<F>; N], u32),
    position: impl Fn(usize) -> i64,
    options: &Options,
) {
    let mut absorb = |batch: &mut [_], first| {
        F::absorb(state, batch, Positions { first, step: 1 }, options.typed())
    };
    if F::USES_POSITIONS {
        // Sorted rows take no even steps.
        for (index, value) in values.into_iter().enumerate() {
            if index as u32 >= len {
                return;
            }
            absorb(&mut [value], position(index));
        }
    } else if let Some(padding) = F::padding(values[0]) {
        // Lanes whose lengths differ then share their instructions.
        values = from_fn(
            |index| if index == 0 || (index as u32) < len { values[index] } else { padding },
        );
        absorb(&mut values[..N / 4], 0);
        if len > N as u32 / 4 {
            rarely();
            absorb(&mut values[N / 4..], 0);
        }
    } else {
        let len = len.min(N as u32) as usize;
        for size in [8, 4, 2, 1] {
            if size <= N && len & size != 0 {
                absorb(&mut values[..size], 0);
                values = from_fn(|index| values[(index + size) % N]);
            }
        }
    }
}

impl Params {
    /// Absorbs a portion of `len` rows from `row` on, with `LOADS` in flight.
    ///
    /// # Safety
    /// The rows are in the axis, or in the list if there is one.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<F: Fold, S: Machine, const LOADS: usize>(
        &self,
        simt: &S,
        (row, len): (u64, u32),
        Portion { start, member, member_bits }: Portion,
        state: &mut F::State,
        options: &Options,
    ) {
        let (job, step, is_listed) = (&self.sheet.job, self.sheet.row_step, self.list != UNSORTED);
        let widen = |stored: [_; LOADS]| F::Element::widen_each(stored, options.input);
        let mut row = row + u64::from(member);
        let mut left = opaque((len + (1 << member_bits) - 1 - member) >> member_bits);
        // Along the list, or along the column.
        let (first, stride) = match is_listed {
            true => (self.sheet.scratch().wrapping_add(self.list), 4),
            false => (start, step.data as u64),
        };
        let (mut next, gap) = (first.wrapping_add(row.wrapping_mul(stride)), stride << member_bits);
        let mut advance = || {
            let after = next.wrapping_add(gap);
            core::mem::replace(&mut next, after)
        };
        let position = |row: u64| job.first_position + step.times(row).index;
        // SAFETY: the caller's contract, and the list holds only numbers of rows.
        unsafe {
            while const { is_light::<F>() } && left >= 2 * LOADS as u32 && !is_listed {
                let trips: [[_; LOADS]; 2] = from_fn(|_| from_fn(|_| simt.load_input(advance())));
                for stored in trips {
                    let positions =
                        Positions { first: position(row), step: step.index << member_bits };
                    F::absorb(state, &mut widen(stored), positions, options.typed());
                    row += (LOADS as u64) << member_bits;
                }
                left -= 2 * LOADS as u32;
            }
            while left != 0 {
                let is_wanted = |turn: usize| turn == 0 || (turn as u32) < left;
                let mut rows: [u64; LOADS] = from_fn(|turn| row + ((turn as u64) << member_bits));
                let mut addresses: [Address; LOADS] = from_fn(|_| advance());
                if is_listed {
                    rows = from_fn(|turn| {
                        simt.load_ahead::<u32>(addresses[turn], is_wanted(turn)).into()
                    });
                    addresses = rows.map(|row| start.wrapping_add_signed(step.times(row).data));
                }
                let values =
                    widen(from_fn(|turn| simt.load_ahead(addresses[turn], is_wanted(turn))));
                absorb_first::<F, LOADS>(
                    state,
                    (values, left),
                    |turn| position(rows[turn]),
                    options,
                );
                row += (LOADS as u64) << member_bits;
                left = left.saturating_sub(LOADS as u32);
            }
        }
    }

    /// The tile or chunk of warp number `warp`, and this lane's column, if there are that many.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn item_and_column<S: Simt>(&self, simt: &S, warp: u32) -> (u64, u64) {
        // Worked out again when it is needed, and not held in registers.
        let (item, set) = self.column_sets.divide_small(opaque(warp));
        let lane = u64::from(set) * u64::from(WARP) + u64::from(simt.lane_id());
        (item.into(), lane >> self.sheet.job.team.lane_bits)
    }

    /// The address of each vector of a `T`, the state of `column` in the chunk that is number
    /// `chunk` of all levels.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn state_of<T>(&self, chunk: u64, column: u64) -> impl Fn(usize) -> Address {
        let place =
            (chunk * self.sheet.columns.count + column) * partial_bytes(size_of::<T>()) as u64;
        let start = self.sheet.scratch() + self.states + place;
        move |vector: usize| start + (vector * size_of::<Vector>()) as u64
    }

    /// Merges in a portion of the states of `chunks`, or of the higher chunks that they make up.
    ///
    /// # Safety
    /// One segment owns them all.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn merge_chunks<F: Fold, S: Simt>(
        &self,
        simt: &S,
        mut chunks: Range<u64>,
        (column, portion): (u64, Portion),
        state: &mut F::State,
    ) {
        let (mut level, mut first_of_level) = (0, 0);
        while !chunks.is_empty() {
            let higher = whole_within(&chunks, self.fan_bits, level + 1 < self.levels);
            let (head, covered) =
                (higher.start << self.fan_bits, (higher.end - higher.start) << self.fan_bits);
            let mut chunk = chunks.start + u64::from(portion.member);
            while chunk + covered < chunks.end {
                let number = first_of_level + chunk + if chunk < head { 0 } else { covered };
                let mut other = F::State::zeroed();
                // SAFETY: an earlier launch wrote the state of each chunk that has an owner.
                unsafe {
                    load_partial(simt, self.state_of::<F::State>(number, column), &mut other)
                };
                F::merge_into(state, &other);
                chunk += 1 << portion.member_bits;
            }
            first_of_level += self.shares.chunks >> (level * self.fan_bits);
            (chunks, level) = (higher, level + 1);
        }
    }

    /// The segment that all of `chunks` lie in, or [`NO_OWNER`].
    ///
    /// # Safety
    /// There are some, and they are in the axis.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn owner<S: Simt>(&self, simt: &S, chunks: &Range<u64>) -> u32 {
        // SAFETY: the caller's contract.
        let [first, last] = [chunks.start, chunks.end - 1].map(|chunk| unsafe {
            simt.load_input(self.sheet.scratch() + self.shares.owner(chunk))
        });
        if first == last { first } else { NO_OWNER }
    }

    /// Takes in a portion of `rows`, which are in `segment`.
    ///
    /// # Safety
    /// As [`read`](Self::read).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn reduce<F: Fold, S: Machine>(
        &self,
        simt: &S,
        (warp, segment, rows): (u32, u32, Range<u64>),
        portion: Portion,
        state: &mut F::State,
        options: &Options,
    ) {
        let bits = self.shares.bits as u32;
        // The rows before the chunks, those in them, and those after.
        let (mut row, mut len, mut after) = (rows.start, (rows.end - rows.start) as u32, 0);
        let mut covered = 0;
        // SAFETY: the caller's contract, and the chunks are among the rows.
        unsafe {
            if (rows.end - rows.start) >> bits != 0 {
                rarely();
                let chunks = whole_within(&rows, bits, self.levels > 0);
                if !chunks.is_empty() {
                    (len, after) = (
                        ((chunks.start << bits) - row) as u32,
                        (rows.end - (chunks.end << bits)) as u32,
                    );
                    covered = (chunks.end - chunks.start) as u32;
                    // Only offsets that fall let another segment own the chunks.
                    if self.owner(simt, &chunks) == segment {
                        let column =
                            self.item_and_column(simt, warp).1.min(self.sheet.columns.count - 1);
                        self.merge_chunks::<F, S>(simt, chunks, (column, portion), state);
                    }
                }
            }
            loop {
                if const { matches!(F::KERNELS, Kernels::General) } {
                    self.read::<F, S, 4>(simt, (row, len), portion, state, options);
                } else {
                    self.read::<F, S, 8>(simt, (row, len), portion, state, options);
                }
                if after == 0 {
                    return;
                }
                (row, len, after) = (row + u64::from(len) + (u64::from(covered) << bits), after, 0);
            }
        }
    }

    /// The chunks of the lowest level in number `chunk` of the level that this launch makes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn lowest_chunks(&self, chunk: u64) -> Range<u64> {
        let bits = self.levels * self.fan_bits;
        chunk << bits..(chunk + 1) << bits
    }

    /// The rows of `segment` that belong to the tile or chunk of warp number `warp`.
    ///
    /// # Safety
    /// The segment is one of that item's.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn rows_of<S: Machine>(
        &self,
        simt: &S,
        mode: Mode,
        warp: u32,
        segment: u32,
    ) -> Range<u64> {
        if mode.makes_chunks {
            let chunks = self.lowest_chunks(self.item_and_column(simt, warp).0);
            return chunks.start << self.shares.bits..chunks.end << self.shares.bits;
        }
        // SAFETY: there is one more offset than there are segments.
        unsafe { self.sheet.index.range(simt, segment, 1, self.sheet.rows) }
    }

    /// Writes the state of a chunk, or the result of a segment of so many `rows`, or a note that it is
    /// in doubt. `output` is that of the column's first group.
    ///
    /// # Safety
    /// No other thread does so for this item, segment and column.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn write<F: Fold, S: Simt>(
        &self,
        simt: &S,
        mode: Mode,
        (warp, segment, rows): (u32, u32, u64),
        output: i64,
        state: &F::State,
    ) {
        let (sheet, shares) = (&self.sheet, &self.shares);
        // SAFETY: the caller's contract, and this launch only adds to the flags.
        unsafe {
            if mode.makes_chunks {
                let (chunk, column) = self.item_and_column(simt, warp);
                let lower = (0..self.levels).map(|level| shares.chunks >> (level * self.fan_bits));
                store_partial(
                    simt,
                    self.state_of::<F::State>(lower.sum::<u64>() + chunk, column),
                    state,
                );
            } else if !sheet.emit::<F, S>(simt, (segment, output), rows, state, mode.options)
                && F::MAY_DOUBT
            {
                for flag in [shares.any_doubt(), shares.doubt(segment)] {
                    simt.atomic_add(sheet.scratch() + flag, 1);
                }
            }
        }
    }

    /// Does the work of warp number `warp`.
    ///
    /// # Safety
    /// As [`Kernel::run`], for every lane.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn work<F: Fold, S: Machine>(&self, simt: &S, mode: Mode, warp: u32) {
        let (sheet, shares, scratch) = (&self.sheet, &self.shares, self.sheet.scratch());
        let (bits, lane) = (sheet.job.team.lane_bits, simt.lane_id());
        let ((item, column), member) =
            (self.item_and_column(simt, warp), opaque(lane % (1 << bits)));
        // Lanes with no column repeat the last, to keep the others company.
        let place = sheet.columns.locate(column.min(sheet.columns.count - 1));
        let start = sheet.job.input.wrapping_add_signed(place.data);
        let output =
            if column < sheet.columns.count { sheet.job.first_output + place.index } else { -1 };
        let output =
            i64::from(opaque((output >> 32) as u32)) << 32 | i64::from(opaque(output as u32));
        // SAFETY: the search wrote the owners, the tiles and the flags, whose segments all exist.
        // Every lane takes the same turns.
        unsafe {
            let [mut first, end]: [u32; 2] = if mode.makes_chunks {
                let owner = self.owner(simt, &self.lowest_chunks(item));
                [owner, owner.saturating_add(1)]
            } else {
                [item, item + 1].map(|tile| simt.load_input(scratch + shares.first_segment(tile)))
            };
            // The members whose segments are long, and still to be shared.
            let mut long = 0_u32;
            while first < end {
                let is_shared = long != 0;
                let index = if is_shared { long.trailing_zeros() } else { member };
                let segment = first + index.min(end - 1 - first);
                let mut is_wanted = index < end - first;
                if mode.is_again {
                    is_wanted &= simt.load_input::<u32>(scratch + shares.doubt(segment)) != 0;
                }
                let rows = self.rows_of(simt, mode, warp, segment);
                let len = rows.end - rows.start;
                if is_shared {
                    long &= long - 1;
                } else if bits != 0 {
                    let is_long = is_wanted && len > SHORT;
                    long = simt.ballot(FULL_MASK, is_long && opaque(simt.lane_id()) == member);
                    is_wanted &= !is_long;
                }
                let (own, member_bits) = if is_shared { (member, bits) } else { (0, 0) };
                let mut state = F::identity();
                if is_wanted {
                    let portion = Portion { start, member: own, member_bits };
                    self.reduce::<F, S>(
                        simt,
                        (warp, segment, rows),
                        portion,
                        &mut state,
                        mode.options,
                    );
                }
                merge_lanes::<F, S>(simt, member_bits, &mut state);
                if is_wanted && own == 0 && output >= 0 {
                    self.write::<F, S>(simt, mode, (warp, segment, len), output, &state);
                }
                if long == 0 {
                    first = first.saturating_add(1 << bits);
                }
            }
        }
    }
}

/// The pieces of `2^bits` that lie wholly within `range`; or none, unless they `exist`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn whole_within(range: &Range<u64>, bits: u32, exist: bool) -> Range<u64> {
    let start = (range.start + ((1 << bits) - 1)) >> bits;
    start..if exist { (range.end >> bits).max(start) } else { start }
}

/// The kernel.
pub struct Segments;

impl Kernel for Segments {
    const KIND: Kind = Kind::Segments;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let (sheet, options) = (&params.sheet, &params.sheet.job.options);
        let is_again = !F::MAY_DOUBT && params.is_again.is_on();
        let mode = Mode { makes_chunks: params.makes_chunks.is_on(), is_again, options };
        let mut warp = (thread_in_grid(simt) / u64::from(WARP)) as u32;
        // SAFETY: the caller's contract. The flag was last written in an earlier launch.
        unsafe {
            if is_again {
                if simt.load_input::<u32>(sheet.scratch() + params.shares.any_doubt()) == 0 {
                    return;
                }
                if thread_in_grid(simt) == 0 && !mode.makes_chunks {
                    simt.atomic_add(sheet.job.doubts.tally, 1);
                }
            }
            let usual = &usual::<F>(options);
            let is_usual = const { is_light::<F>() }
                && !(mode.makes_chunks | is_again | options.skip_nan.is_on())
                && (usual.result, usual.keeps_state) == (options.result, options.keeps_state);
            while warp < params.warps as u32 {
                if is_usual {
                    let mode = Mode { makes_chunks: false, is_again: false, options: usual };
                    params.work::<F, S>(simt, mode, warp);
                } else {
                    params.work::<F, S>(simt, mode, warp);
                }
                warp += simt.grid_dim_x() * (BLOCK / WARP);
            }
        }
    }
}
