//! Hands rows of the input to a table of cells or to lanes, as the values that those take.

use std::ops::Range;

use warpfold_kernels::fold::Positions;
use warpfold_kernels::index::Offset;

use super::Job;
use crate::cells::{Batch, Cells};
use crate::folder::Folder;
use crate::lanes::{Ahead, MAX_RUN};
use crate::recipe::Recipe;
use crate::walk::RUN_LEAD;
use crate::widen::Stretch;

/// The most rows in a batch, and the most values that are copied at once.
pub const BATCH: usize = 1024;

/// The numbers of all the rows of a batch.
pub static IN_ORDER: [u32; BATCH] = {
    let (mut numbers, mut number) = ([0; BATCH], 0);
    while number < BATCH {
        numbers[number] = number as u32;
        number += 1;
    }
    numbers
};

/// A table of cells for the columns of one tile.
pub struct Feeder<'a> {
    job: &'a Job<'a>,
    recipe: Recipe,
    pub cells: Box<dyn Cells>,
    pub columns: Vec<Offset>,
    /// Whether a row's elements lie side by side.
    is_contiguous: bool,
    /// Whether they are also aligned values already.
    is_in_place: bool,
    /// Elements that lay apart, and then their values.
    buffer: Vec<u128>,
}

impl<'a> Feeder<'a> {
    pub fn new(job: &'a Job, recipe: Recipe) -> Self {
        let cells = (recipe.cells.new)(job.task.options, job.isa);
        let (columns, buffer) = Default::default();
        Self { job, recipe, cells, columns, is_contiguous: false, is_in_place: false, buffer }
    }

    /// Turns to tile number `tile`.
    pub fn turn_to(&mut self, tile: u64) {
        let (task, size) = (self.job.task, self.recipe.element_size as i64);
        self.job.list_tile(tile, &mut self.columns);
        self.is_contiguous =
            self.columns.windows(2).all(|pair| pair[1].data - pair[0].data == size);
        let first = task.input.addr() as i64 + task.first_row.data + self.columns[0].data;
        let is_aligned = (first | task.row_step.data) & (size - 1) == 0;
        self.is_in_place = self.is_contiguous && is_aligned && self.recipe.is_native;
    }

    /// Empties the table, and gives it so many slots.
    pub fn start(&mut self, slots: usize) {
        self.cells.start(slots, self.columns.len());
    }

    /// Takes into `slots` the rows that lie these rising `numbers` past row `first`.
    ///
    /// # Safety
    /// The task must have those rows.
    pub unsafe fn feed(&mut self, first: u64, numbers: &[u32], slots: &[u32]) {
        let (task, width) = (self.job.task, self.columns.len());
        let (origin, step) = (task.first_row + task.row_step.times(first), task.row_step);
        let start = task.input.wrapping_offset(origin.data as isize);
        let batch = Batch {
            slots,
            numbers,
            positions: Positions { first: origin.index, step: step.index },
            places: numbers,
            values: start.wrapping_offset(self.columns[0].data as isize),
            pitch: step.data as isize,
        };
        if self.is_in_place {
            // SAFETY: the caller's contract.
            return unsafe { self.cells.absorb(batch) };
        }
        let (depth, pitch) = (BATCH / width, (width * self.recipe.value_size) as isize);
        for (numbers, slots) in numbers.chunks(depth).zip(slots.chunks(depth)) {
            // SAFETY: the caller's contract; the copy has the values of each row in turn.
            unsafe {
                let values = self.copy(start, numbers);
                self.cells.absorb(Batch {
                    slots,
                    numbers,
                    places: &IN_ORDER,
                    values,
                    pitch,
                    ..batch
                });
            }
        }
    }

    /// Takes `rows` of the tile's one column into the first output of `folder`.
    ///
    /// # Safety
    /// The task must have those rows, and the folder must be from the same recipe.
    pub unsafe fn feed_run(&mut self, rows: Range<u64>, folder: &mut dyn Folder) {
        let (task, size) = (self.job.task, self.recipe.element_size);
        let is_in_place = self.is_in_place && task.row_step.data == size as i64;
        let most = if is_in_place { MAX_RUN } else { BATCH };
        for first in rows.clone().step_by(most) {
            let (origin, step) = (task.first_row + task.row_step.times(first), task.row_step.index);
            let start = task.input.wrapping_offset(origin.data as isize);
            let element = start.wrapping_offset(self.columns[0].data as isize);
            let len = (rows.end - first).min(most as u64) as usize;
            let ahead = Ahead { start: element.wrapping_add(RUN_LEAD), pace: size };
            // SAFETY: the caller's contract.
            unsafe {
                let values = if is_in_place { element } else { self.copy(start, &IN_ORDER[..len]) };
                folder.along(0, values, len, Positions { first: origin.index, step }, &ahead);
            }
        }
    }

    /// The values of the rows that lie these `numbers` past the one at `start`.
    ///
    /// # Safety
    /// The task must have those rows, and they may have at most [`BATCH`] elements in the tile.
    unsafe fn copy(&mut self, start: *const u8, numbers: &[u32]) -> *const u8 {
        let (job, size, step) = (self.job, self.recipe.element_size, self.job.task.row_step.data);
        let (width, count) = (self.columns.len(), self.columns.len() * numbers.len());
        self.buffer.resize(self.buffer.len().max(2 * count), 0);
        let (gathered, to) = self.buffer.split_at_mut(count);
        let (gathered, to) = (gathered.as_mut_ptr().cast::<u8>(), to.as_mut_ptr().cast::<u8>());
        let row = |number: u32| start.wrapping_offset((i64::from(number) * step) as isize);
        let is_one_run = self.is_contiguous
            && step == (width * size) as i64
            && (numbers[numbers.len() - 1] - numbers[0]) as usize == numbers.len() - 1;
        let rows = numbers.iter().map(|&number| row(number));
        // SAFETY: the caller's contract; no element or value is larger than a word of the buffer.
        unsafe {
            let mut from = gathered.cast_const();
            match size {
                _ if is_one_run => from = row(numbers[0]).offset(self.columns[0].data as isize),
                1 => gather::<u8>(rows, &self.columns, gathered),
                2 => gather::<u16>(rows, &self.columns, gathered),
                4 => gather::<u32>(rows, &self.columns, gathered),
                _ => gather::<u64>(rows, &self.columns, gathered),
            }
            (self.recipe.widen)(Stretch { from, to, count }, job.task.options.input, job.isa);
        }
        to
    }
}

/// Copies these `columns` of each of `rows`, in turn.
///
/// # Safety
/// The elements must be readable, and `to` aligned, with room for them all.
unsafe fn gather<T>(rows: impl Iterator<Item = *const u8>, columns: &[Offset], to: *mut u8) {
    let mut to = to.cast::<T>();
    for row in rows {
        for column in columns {
            // SAFETY: the caller's contract.
            unsafe {
                to.write(row.wrapping_offset(column.data as isize).cast::<T>().read_unaligned());
                to = to.add(1);
            }
        }
    }
}
