//! Scratch memory for the values of elements that cannot be read where they lie.

use warpfold_kernels::dtype::DType;

use crate::gather::{PANEL_PITCH, PANEL_ROW, Scattered};
use crate::isa::{Isa, LINE};
use crate::lanes::GROUP;
use crate::widen::{Stretch, Widening};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

/// Rows of values, [`PANEL_PITCH`] apart. They start as zeros.
pub struct Buffer {
    /// Values in a row of a panel.
    pub width: usize,
    values: Vec<Line>,
    /// Elements on their way to being widened.
    gathered: Vec<Line>,
    element_size: usize,
    is_native: bool,
    widen: unsafe fn(Stretch, DType, Isa),
    dtype: DType,
    isa: Isa,
}

impl Buffer {
    /// Room for so many `bytes` of values. Unless it `gathers`, it can only widen.
    pub fn new(widening: Widening, dtype: DType, isa: Isa, bytes: usize, gathers: bool) -> Self {
        let Widening { element_size, value_size, is_native, widen } = widening;
        let lines = |bytes: usize| vec![Line([0; LINE]); bytes.div_ceil(LINE)];
        let gathered = lines(if gathers && !is_native { bytes } else { 0 });
        let width = PANEL_ROW / value_size;
        Self { width, values: lines(bytes), gathered, element_size, is_native, widen, dtype, isa }
    }

    pub fn first_row(&self) -> *const u8 {
        self.values.as_ptr().cast()
    }

    /// Widens `count` elements into row number `row`, and returns that.
    ///
    /// # Safety
    /// The elements must be readable, and the buffer must have room for them.
    pub unsafe fn widen(&mut self, from: *const u8, count: usize, row: usize) -> *const u8 {
        // SAFETY: the caller's contract.
        unsafe {
            let to = self.values.as_mut_ptr().cast::<u8>().add(row * PANEL_PITCH);
            (self.widen)(Stretch { from, to, count }, self.dtype, self.isa);
            to
        }
    }

    /// Takes the values of `elements`, and returns their rows.
    ///
    /// # Safety
    /// As [`widen`](Self::widen), for a buffer that gathers.
    pub unsafe fn gather(&mut self, elements: Scattered) -> [*const u8; GROUP] {
        let lines = if self.is_native { &mut self.values } else { &mut self.gathered };
        let to = lines.as_mut_ptr().cast::<u8>();
        let mut rows = std::array::from_fn(|row| to.wrapping_add(row * PANEL_PITCH).cast_const());
        // SAFETY: the caller's contract; both sets of lines have the same room.
        unsafe {
            elements.gather(self.element_size, to, self.isa);
            if !self.is_native {
                for (index, row) in rows[..elements.rows.len()].iter_mut().enumerate() {
                    *row = self.widen(*row, elements.offsets.len(), index);
                }
            }
        }
        rows
    }
}
