//! The values of one input, for a window of the elements of a few outputs.

use std::ops::Range;

use warpfold_kernels::index::{Axis, Offset};

use super::Operand;
use crate::buffer::Buffer;
use crate::gather::{PANEL_PITCH, PANEL_ROW, Scattered};
use crate::isa::{Isa, LINE};
use crate::lanes::GROUP;
use crate::table::{count, list, locate};
use crate::widen::Widening;

pub(super) struct Reader<'a> {
    operand: Operand<'a>,
    widening: Widening,
    buffer: Buffer,
    /// Where the tile's outputs are.
    outputs: Vec<Offset>,
    /// Where the elements of a window are from its first: if it is in one run, and if not.
    in_run: Vec<i64>,
    listed: Vec<i64>,
    /// Where the window is from an output's first element, and its length.
    window: (i64, usize),
}

impl<'a> Reader<'a> {
    /// The longest window.
    pub fn widest(widening: Widening) -> usize {
        PANEL_ROW / widening.value_size
    }

    /// A reader of windows of up to `window` elements.
    pub fn new(operand: Operand<'a>, widening: Widening, window: usize, isa: Isa) -> Self {
        let stride = operand.reduced.first().map_or(0, |run| run.step.data);
        let rows = count(operand.kept).min(GROUP as u64) as usize;
        Self {
            operand,
            widening,
            buffer: Buffer::new(widening, operand.dtype, isa, rows * PANEL_PITCH, true),
            outputs: Vec::new(),
            in_run: (0..window as i64).map(|index| index * stride).collect(),
            listed: Vec::new(),
            window: (0, 0),
        }
    }

    /// Starts the tile of these `outputs`.
    pub fn start(&mut self, outputs: Range<u64>) {
        self.outputs.clear();
        list(self.operand.kept, Offset::default(), outputs, &mut self.outputs);
    }

    /// Moves the window to these `elements`.
    pub fn look_at(&mut self, elements: Range<u64>) {
        let reduced = self.operand.reduced;
        let run = reduced.first().unwrap_or(&Axis::UNIT).extent;
        let (first, len) = (locate(reduced, elements.start).data, elements.end - elements.start);
        self.window = (first, len as usize);
        self.listed.clear();
        if elements.start % run + len > run {
            let mut offsets = Vec::with_capacity(len as usize);
            list(reduced, Offset { data: -first, index: 0 }, elements, &mut offsets);
            self.listed.extend(offsets.iter().map(|offset| offset.data));
        }
    }

    /// The window's values, for each of up to [`GROUP`] of the tile's outputs.
    ///
    /// # Safety
    /// Their elements are readable.
    pub unsafe fn read(&mut self, slots: Range<usize>) -> [*const u8; GROUP] {
        let ((first, len), size) = (self.window, self.widening.element_size);
        let (outputs, mut rows) = (&self.outputs[slots], [self.operand.first; GROUP]);
        for (row, output) in rows.iter_mut().zip(outputs) {
            *row = row.wrapping_offset((first + output.data) as isize);
        }
        // What is broadcast is read once.
        let is_shared = outputs.iter().all(|output| output.data == outputs[0].data);
        let distinct = if is_shared { 1 } else { outputs.len() };
        let offsets = if self.listed.is_empty() { &self.in_run[..len] } else { &self.listed };
        if self.listed.is_empty() && offsets.get(1) == Some(&(size as i64)) {
            for (index, row) in rows[..distinct].iter_mut().enumerate() {
                if !(self.widening.is_native && row.addr().is_multiple_of(size)) {
                    // SAFETY: the caller's contract, and the buffer has a row for each.
                    *row = unsafe { self.buffer.widen(*row, len, index) };
                }
            }
        } else if self.listed.is_empty() && offsets.get(1) == Some(&0) {
            let first = Scattered { rows: &rows[..distinct], offsets: &[0], ahead: rows[0] };
            // SAFETY: as above, and each of those rows has room for a window.
            unsafe {
                rows = self.buffer.gather(first);
                for row in &rows[..distinct] {
                    repeat(row.cast_mut(), self.widening.value_size, len);
                }
            }
        } else {
            let ahead = rows[0].wrapping_add(2 * LINE);
            // SAFETY: as above.
            rows = unsafe {
                self.buffer.gather(Scattered { rows: &rows[..distinct], offsets, ahead })
            };
        }
        if is_shared { [rows[0]; GROUP] } else { rows }
    }
}

/// Fills `row` with `len` copies of its first value, which has `size` bytes.
///
/// # Safety
/// It is aligned for them, and writable.
unsafe fn repeat(row: *mut u8, size: usize, len: usize) {
    unsafe fn fill<T: Copy>(row: *mut u8, len: usize) {
        // SAFETY: the contract of `repeat`.
        let row = unsafe { std::slice::from_raw_parts_mut(row.cast::<T>(), len) };
        row.fill(row[0]);
    }
    // SAFETY: the caller's contract.
    unsafe {
        match size {
            1 => fill::<u8>(row, len),
            2 => fill::<u16>(row, len),
            4 => fill::<u32>(row, len),
            8 => fill::<u64>(row, len),
            _ => fill::<u128>(row, len),
        }
    }
}
