//! Selecting from outputs whose elements come in chunks, which can be had again.

use rayon::prelude::*;
use warpfold_kernels::index::Axis;

use super::{Destination, Elements, Selection, Sieve, tiles};
use crate::{Stopped, in_default_float_mode};

/// Outputs in each sieve.
const WIDTH: u64 = 16;

/// The searches of some outputs. Until it [is done](Self::is_done), it must be given every chunk to
/// [`count`](Self::count), and then [`narrow`](Self::narrow). Each chunk lists the outputs in the same order.
pub struct Passes<'a> {
    selection: Selection<'a>,
    sieves: Vec<Sieve<'a>>,
}

impl<'a> Passes<'a> {
    /// The bits to find in each pass, for so many `outputs` to take about so many `bytes`. Also the bytes that
    /// each then takes at most.
    pub fn digit(selection: Selection, outputs: usize, bytes: usize) -> (u32, usize) {
        let digit_bits = Sieve::digit_bits(selection, outputs, bytes);
        (digit_bits, Sieve::output_bytes(selection, digit_bits))
    }

    /// For one or more `outputs`, of one or more elements and quantiles.
    pub fn new(selection: Selection<'a>, outputs: u64, digit_bits: u32) -> Self {
        let sieve = |len: u64| Sieve::new(selection, len as usize, digit_bits);
        let sieves = tiles(0..outputs, WIDTH).map(|tile| sieve(tile.end - tile.start)).collect();
        Self { selection, sieves }
    }

    /// Whether it needs no more passes.
    pub fn is_done(&self) -> bool {
        self.sieves.iter().all(Sieve::is_done)
    }

    /// Adds a `chunk` to this pass.
    ///
    /// # Safety
    /// Its elements are of the ranking's type, and as their type requires.
    pub unsafe fn count(&mut self, chunk: &Elements) -> Result<(), Stopped> {
        self.sieves.par_iter_mut().enumerate().try_for_each(|(index, sieve)| {
            let first = index as u64 * WIDTH;
            // SAFETY: the caller's contract.
            unsafe { sieve.count(chunk, &chunk.starts(first..chunk.outputs().min(first + WIDTH))) }
        })
    }

    /// Ends a pass.
    pub fn narrow(&mut self) {
        in_default_float_mode(|| self.sieves.iter_mut().for_each(Sieve::narrow));
    }

    /// Writes the result. The outputs are numbered as by the [`Elements`] of any chunk.
    ///
    /// # Panics
    /// If `output` is too short.
    pub fn write(&self, kept: &[Axis], first_output: i64, output: &mut [u8]) {
        let chunk = Elements { input: std::ptr::null(), kept, reduced: &[], first_output };
        let destination = Destination::new(output, chunk.outputs(), self.selection.ranking);
        in_default_float_mode(|| {
            for (sieve, tile) in self.sieves.iter().zip(tiles(0..chunk.outputs(), WIDTH)) {
                // SAFETY: this thread alone has the output.
                unsafe { sieve.write(&chunk.starts(tile), destination) };
            }
        });
    }
}
