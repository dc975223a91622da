//! Carries the states of groups from one slab of rows to the next, where there is no room to sort
//! all the rows at once. After the last slab it writes the results.

use core::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Sheet, thread_in_grid};
use crate::collective::{merge_words, word, words};
use crate::fold::Fold;
use crate::index::Divisor;
use crate::kernel::{Kernel, Kind};
use crate::options::Flag;
use crate::simt::Machine;

/// The kernel's parameters. It has a thread for each output, and they count through the columns
/// first. The three tables are in that order, at places in the scratch memory.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The states of this slab.
    pub fresh: u64,
    /// The states of the slabs before it.
    pub carried: u64,
    /// How many rows each of those has taken, as a `u64`.
    pub counts: u64,
    /// How many columns.
    pub columns: Divisor,
    /// Whether nothing is carried yet.
    pub is_first: Flag,
    /// Whether it writes the results.
    pub is_last: Flag,
    /// The slab, whose index is the offsets of its groups.
    pub sheet: Sheet,
}

/// The kernel, for folds that are never in doubt.
pub struct Carry;

impl Kernel for Carry {
    const KIND: Kind = Kind::Carry;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let (sheet, output) = (&params.sheet, thread_in_grid(simt));
        let (group, column) = params.columns.divide(output);
        if group >= sheet.groups.into() {
            return;
        }
        let word_of = |table: u64, index: usize| {
            sheet.scratch() + table + output * size_of::<F::State>() as u64 + index as u64 * 4
        };
        let count = sheet.scratch() + params.counts + output * 8;
        // SAFETY: earlier launches wrote the offsets and this output's entries, which no other
        // thread touches.
        unsafe {
            let Range { start, end } = sheet.index.range(simt, group as u32, 1, sheet.rows);
            let (mut state, mut rows) = (F::identity(), end - start);
            if !params.is_first.is_on() {
                rows += simt.load_global::<u64>(count);
                merge_words::<F>(&mut state, |_, at| simt.load_global(word_of(params.carried, at)));
            }
            merge_words::<F>(&mut state, |_, at| simt.load_global(word_of(params.fresh, at)));
            if params.is_last.is_on() {
                let first = sheet.job.first_output + sheet.columns.locate(column).index;
                sheet.emit::<F, S>(simt, (group as u32, first), rows, &state, &sheet.job.options);
            } else {
                simt.store_global(count, rows);
                for at in words::<F::State>() {
                    simt.store_global(word_of(params.carried, at), word(&state, at));
                }
            }
        }
    }
}
