//! Groups by ids, with no sort. Each output has a few [cells](crate::fold::Table), which elements
//! change by integer atomics. Those commute, so the result does not depend on their order.
//!
//! A block gathers what it would send to the cells that it meets first, in shared memory. That takes in
//! all the traffic of a few groups, and that of the commonest among many.

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Sheet, of_lane, thread_in_grid};
use crate::BLOCK;
use crate::collective::shuffle_wide;
use crate::element::Element;
use crate::fold::Fold;
use crate::index::Divisor;
use crate::kernel::{Kernel, Kind};
use crate::math::{from_fn, opaque, rarely};
use crate::simt::{Address, FULL_MASK, Machine, Vector, WARP};

/// Rows that a thread has in flight at once.
const LOADS: usize = 8;
/// Rows that a block takes at once.
pub const TRIP: u64 = LOADS as u64 * BLOCK as u64;
/// Cells that a block can gather.
const SLOTS: u32 = 4096;
/// Slots in which a cell may be.
const PROBES: u32 = 3;
/// The slots' amounts, with all low halves first if they add; and then their tags, each 0 or one more
/// than the number of a cell.
pub const SHARED_BYTES: u32 = SLOTS * 12;
/// So many lanes with one cell would take longer in turn than combining their amounts does.
const CROWD: u32 = 8;

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u64)]
pub enum Step {
    /// Sets every cell to zero.
    Clear,
    /// Reads the input.
    Deposit,
    /// Writes the result, with a thread for each output.
    Collect,
}

/// The kernel's parameters. The scratch memory holds each column's cells: the first of every group,
/// then the second, and so on, which keeps those in use together. The last counts the rows.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// What to do.
    pub step: Step,
    /// Rows for each block: whole trips.
    pub share: u64,
    /// Vectors that the cells take.
    pub vectors: u64,
    /// How many columns.
    pub columns: Divisor,
    /// How many groups. A column has under 2^32 cells.
    pub groups: Divisor,
    /// The input and the result.
    pub sheet: Sheet,
}

impl Params {
    /// Where the cells of `column` start.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn cells_of<F: Fold>(&self, column: u64) -> Address {
        self.sheet.scratch() + column * u64::from(F::TABLE.cells + 1) * self.groups.get() * 8
    }

    /// Whether the rows of each group are counted.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn counts<F: Fold>(&self) -> bool {
        self.sheet.vacancy.fills.is_on() || F::needs_count(self.sheet.job.options.typed())
    }
}

/// Adds `amount` to the cell at `address`, or raises the cell to it.
///
/// # Safety
/// As [`Machine::add_wide`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn send<F: Fold, S: Machine>(simt: &S, address: Address, amount: u64) {
    // SAFETY: the caller's contract.
    unsafe {
        if F::TABLE.adds {
            simt.add_wide(address, amount)
        } else {
            simt.raise_wide(address, amount)
        }
    }
}

/// What all the lanes' amounts come to. Those that add are under 2^47 in magnitude.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn combine<F: Fold, S: Machine>(simt: &S, amount: u64) -> u64 {
    if F::TABLE.adds {
        let [low, high] = [amount as u32 % (1 << 24), (amount >> 24) as u32]
            .map(|part| simt.redux_add(FULL_MASK, part));
        return (i64::from(low) + (i64::from(high as i32) << 24)) as u64;
    }
    (0..WARP.ilog2()).fold(amount, |own, bit| own.max(shuffle_wide(simt, own, 1 << bit)))
}

/// The lanes whose `value` is that of the first.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn like_first<S: Machine>(simt: &S, value: u32) -> u32 {
    simt.ballot(FULL_MASK, value == of_lane(simt, value, 0))
}

/// This lane's amount, once the first lane has taken over those of all that share its `cell`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn thin_out<F: Fold, S: Machine>(simt: &S, cell: u32, amount: u64) -> u64 {
    // By a mask, since LLVM would give each side of a test its own copy of the shuffles.
    let mask = u64::from(opaque(like_first(simt, cell) >> simt.lane_id() & 1)).wrapping_neg();
    let all = combine::<F, S>(simt, amount & mask);
    if opaque(simt.lane_id()) == 0 { all } else { amount & !mask }
}

/// Gives `amount`, unless it is zero, to number `cell` of those at `cells`.
///
/// # Safety
/// The cell exists if there is an amount, and only atomics touch the slots.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn put<F: Fold, S: Machine>(simt: &S, cells: Address, cell: u32, amount: u64) {
    if amount == 0 {
        return;
    }
    // SAFETY: the caller's contract.
    unsafe {
        let (tag, mut slot, mut probes) = (cell + 1, cell % SLOTS, PROBES);
        let mut held: u32 = simt.peek_shared(SLOTS * 8 + slot * 4);
        while held != tag {
            rarely();
            if held == 0 {
                let before = simt.claim_shared(SLOTS * 8 + slot * 4, tag);
                held = if before == 0 { tag } else { before };
            } else if probes > 1 {
                let step = cell.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOTS.ilog2()) | 1;
                (slot, probes) = ((slot + step) % SLOTS, probes - 1);
                held = simt.peek_shared(SLOTS * 8 + slot * 4);
            } else {
                return send::<F, S>(simt, cells + u64::from(cell) * 8, amount);
            }
        }
        if F::TABLE.adds {
            // Shared memory adds only 32 bits at once. The low half has a sign, so that a small amount
            // of either sign leaves the high half alone.
            let low = amount as i32;
            let overflows = (simt.add_shared(slot * 4, low as u32) as i32).overflowing_add(low).1;
            let carry = if overflows { low >> 31 | 1 } else { 0 };
            let high = ((amount >> 32) as i32).wrapping_sub(low >> 31).wrapping_add(carry);
            if high != 0 {
                simt.add_shared((SLOTS + slot) * 4, high as u32);
            }
        } else if simt.peek_shared::<u64>(slot * 8) < amount {
            simt.raise_shared(slot * 8, amount);
        }
    }
}

/// # Safety
/// As [`Kernel::run`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn deposit<F: Fold, S: Machine>(simt: &S, params: &Params) {
    let (sheet, thread) = (&params.sheet, simt.thread_idx_x());
    let (job, groups, step) = (&sheet.job, sheet.groups, sheet.row_step);
    let (part, column) = params.columns.divide(simt.block_idx_x().into());
    let start = job.input.wrapping_add_signed(sheet.columns.locate(column).data);
    let (cells, mut first) = (params.cells_of::<F>(column), (part * params.share) as u32);
    let end = ((part + 1) * params.share).min(sheet.rows) as u32;
    // SAFETY: the rows are in the axis. Barriers part the atomics on slots from the plain accesses,
    // of which each thread has its own, and only atomics touch the cells.
    unsafe {
        for turn in 0..SHARED_BYTES / 16 / BLOCK {
            simt.store_shared::<Vector>((turn * BLOCK + thread) * 16, [0; 4]);
        }
        simt.sync_threads();
        while first < end {
            let row = |turn: usize| first + turn as u32 * BLOCK + thread;
            // Past the end it reads the last again, so that no branch stands between the loads.
            let rows: [u64; LOADS] = from_fn(|turn| row(turn).min(end - 1).into());
            let stored =
                rows.map(|row| simt.load_input(start.wrapping_add_signed(step.times(row).data)));
            let ids = sheet.index.groups(simt, rows, groups);
            let ids: [u32; LOADS] =
                from_fn(|turn| opaque(if row(turn) < end { ids[turn] } else { groups }));
            let values = F::Element::widen_each(stored, job.options.input);
            let crowd = |turn: usize| like_first(simt, ids[turn]).count_ones();
            let is_crowded = crowd(0).max(crowd(LOADS - 1)) >= CROWD;
            // The count comes last, as one more deposit.
            for number in 0..opaque(F::TABLE.deposits + u32::from(params.counts::<F>())) {
                for turn in 0..LOADS {
                    let position = (job.first_position + step.times(rows[turn]).index) as u64;
                    let deposit = match number == F::TABLE.deposits {
                        true => Some((F::TABLE.cells, 1)),
                        false => F::deposit(values[turn], position, number, job.options.typed()),
                    };
                    let Some((cell, amount)) = deposit else { break };
                    let (cell, mut amount) =
                        (cell * groups + ids[turn], if ids[turn] < groups { amount } else { 0 });
                    if is_crowded {
                        rarely();
                        amount = thin_out::<F, S>(simt, cell, amount);
                    }
                    put::<F, S>(simt, cells, cell, amount);
                }
            }
            first += TRIP as u32;
        }
        simt.sync_threads();
        let mut slot = thread;
        while slot < SLOTS {
            let half = |index: u32| i64::from(simt.load_shared::<u32>(index * 4) as i32);
            let amount = match F::TABLE.adds {
                true => (half(SLOTS + slot) << 32).wrapping_add(half(slot)) as u64,
                false => simt.load_shared(slot * 8),
            };
            if amount != 0 {
                let tag: u32 = simt.load_shared(SLOTS * 8 + slot * 4);
                send::<F, S>(simt, cells + u64::from(tag - 1) * 8, amount);
            }
            slot += BLOCK;
        }
    }
}

/// The kernel.
pub struct Table;

impl Kernel for Table {
    const KIND: Kind = Kind::Table;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let (sheet, mut index) = (&params.sheet, thread_in_grid(simt));
        // SAFETY: the caller's contract. A thread clears vectors of its own, or writes its own output.
        unsafe {
            if params.step == Step::Deposit {
                return deposit::<F, S>(simt, params);
            }
            if params.step == Step::Clear {
                while index < params.vectors {
                    simt.store_global::<Vector>(sheet.scratch() + index * 16, [0; 4]);
                    index += u64::from(simt.grid_dim_x()) * u64::from(BLOCK);
                }
                return;
            }
            let (column, group) = params.groups.divide(index);
            if column < sheet.columns.count {
                let first = params.cells_of::<F>(column) + group * 8;
                let cell =
                    |number: u32| simt.load_input(first + u64::from(number * sheet.groups) * 8);
                let rows = if params.counts::<F>() { cell(F::TABLE.cells) } else { sheet.rows };
                let state = F::collect(cell, sheet.job.options.typed());
                sheet.emit::<F, S>(
                    simt,
                    (group as u32, sheet.job.first_output + sheet.columns.locate(column).index),
                    rows,
                    &state,
                    &sheet.job.options,
                );
            }
        }
    }
}
