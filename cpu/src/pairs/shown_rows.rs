//! A fold of columns under a mask that shows or hides whole rows, as in pooling over a sequence.
//! The rows that are shown go across the fold's lanes as they lie, and the others are never read.

use std::ops::Range;

use warpfold_kernels::index::Offset;

use super::PairTask;
use super::masked::with_counts;
use crate::Stopped;
use crate::buffer::Buffer;
use crate::folder::{Folder, Panel};
use crate::gather::PANEL_PITCH;
use crate::isa::Isa;
use crate::lanes::{GROUP, LANES, MAX_DEPTH};
use crate::plan::LaneMap;
use crate::recipe::Recipe;
use crate::table::{Table, list, locate};

pub(super) struct ShownRows<'a> {
    task: &'a PairTask<'a>,
    recipe: Recipe,
    folder: Box<dyn Folder>,
    buffer: Buffer,
    map: LaneMap,
    /// Where some rows are, in the input and in the mask.
    rows: [Vec<Offset>; 2],
}

impl<'a> ShownRows<'a> {
    /// `None` unless enough outputs lie side by side, and share their mask.
    pub fn new(recipe: Recipe, task: &'a PairTask<'a>, isa: Isa) -> Option<Self> {
        let [input, mask] = task.operands;
        let (columns, size) = (input.kept.first()?, recipe.element_size as i64);
        if columns.extent < LANES as u64 || columns.step.data != size || mask.kept[0].step.data != 0
        {
            return None;
        }
        let mut slots = Table::new();
        slots.extend(columns.extent, Offset { data: 0, index: 1 });
        Some(Self {
            task,
            recipe,
            folder: (recipe.folder)(task.options, isa),
            buffer: Buffer::new(recipe.values(), input.dtype, isa, GROUP * PANEL_PITCH, false),
            map: LaneMap { elements: Table::new(), slots, is_one_to_one: true },
            rows: Default::default(),
        })
    }

    /// As [`PairFolder::fold`](super::PairFolder::fold).
    ///
    /// # Safety
    /// Those elements of those outputs are readable, in both inputs.
    pub unsafe fn fold(
        &mut self,
        mut outputs: Range<u64>,
        elements: Range<u64>,
    ) -> Result<Vec<u8>, Stopped> {
        let (columns, mut saved) = (self.task.operands[0].kept[0].extent, Vec::new());
        while !outputs.is_empty() {
            let width = (columns - outputs.start % columns).min(outputs.end - outputs.start);
            let (width, mut count) = (self.buffer.width.min(width as usize), 0);
            self.folder.tile().start(width);
            for first in elements.clone().step_by(MAX_DEPTH) {
                Stopped::check(self.task.stop)?;
                // SAFETY: the caller's contract; these outputs are neighbours, and fit the buffer.
                count += unsafe {
                    self.list_shown(
                        outputs.start,
                        first..elements.end.min(first + MAX_DEPTH as u64),
                    );
                    self.take_rows(width)
                };
            }
            saved.extend(with_counts(&self.folder.tile().save(), &vec![count; width]));
            outputs.start += width as u64;
        }
        Ok(saved)
    }

    /// Lists those `elements` of `output` that its mask shows.
    ///
    /// # Safety
    /// Their mask is readable.
    unsafe fn list_shown(&mut self, output: u64, elements: Range<u64>) {
        let index = self.task.first_position.unwrap_or(0);
        for (operand, rows) in self.task.operands.iter().zip(&mut self.rows) {
            let origin = Offset { data: locate(operand.kept, output).data, index };
            rows.clear();
            list(operand.reduced, origin, elements.clone(), rows);
        }
        let ([rows, flags], mask) = (&mut self.rows, self.task.operands[1].first);
        // SAFETY: the caller's contract.
        let mut flags = flags.iter().map(|flag| unsafe { *mask.offset(flag.data as isize) });
        rows.retain(|_| flags.next() != Some(0));
        // Lanes give a tie to the earlier row.
        rows.sort_by_key(|row| row.index);
    }

    /// Takes `width` elements from each listed row into the outputs, and counts the rows.
    ///
    /// # Safety
    /// They are readable, and no more than a row of the buffer holds.
    unsafe fn take_rows(&mut self, width: usize) -> u64 {
        let (input, rows, map) = (self.task.operands[0].first, &self.rows[0], &self.map);
        let address = |row: &Offset| input.wrapping_offset(row.data as isize);
        // A folder reads whole sets of lanes, so other widths go through the padded buffer.
        let is_whole = self.recipe.is_native && width.is_multiple_of(self.recipe.lanes);
        for (offsets, first_row) in rows.chunks(GROUP).zip((0..).step_by(GROUP)) {
            let (mut values, mut ahead) = ([input; GROUP], [input; GROUP]);
            for (index, row) in offsets.iter().enumerate() {
                ahead[index] = address(rows.get(first_row + GROUP + index).unwrap_or(row));
                values[index] = address(row);
                if !(is_whole && values[index].addr().is_multiple_of(self.recipe.element_size)) {
                    // SAFETY: the caller's contract, and the buffer has a row for each.
                    values[index] = unsafe { self.buffer.widen(values[index], width, index) };
                }
            }
            let (rows, ahead) = (&values[..offsets.len()], &ahead);
            // SAFETY: each row has aligned values in whole sets, in place or in the buffer.
            unsafe {
                self.folder.across(Panel { rows, ahead, first_row, lanes: 0..width, offsets, map });
            }
        }
        if !rows.is_empty() {
            self.folder.settle(rows, map, width);
        }
        rows.len() as u64
    }
}
