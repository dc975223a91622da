//! Finds the keys at some ranks of long outputs, one digit in each pass over their elements.
//!
//! Each rank has a search, which knows the high bits of its key: a *prefix*. A pass counts the keys that have each
//! prefix by their next digit, and the bin that holds the rank adds that digit to the prefix.

use std::ops::Range;

use rayon::prelude::*;
use warpfold_kernels::index::Offset;

use super::{Destination, Elements, LEAST_SHARED, Selection, tiles};
use crate::{Stopped, table};

/// Keys that are gathered at once, to be counted.
const GATHERED: usize = 2048;
/// Fewer bits would take too many passes, and more would miss the cache.
const DIGIT_BITS: Range<u32> = 4..17;

#[derive(Clone, Copy, Default)]
struct Search {
    /// The least key that has its prefix.
    low: u64,
    /// Among the keys that have it.
    rank: u64,
}

/// The state of one output.
#[derive(Clone)]
struct Output {
    /// Its elements that are not NaN, once the first pass has counted them.
    ranked: u64,
    /// For the ranks on either side of each quantile.
    searches: Vec<[Search; 2]>,
    /// Their distinct `low`s, rising. Each has a histogram.
    lows: Vec<u64>,
}

/// The searches of a tile of outputs.
pub(super) struct Sieve<'a> {
    selection: Selection<'a>,
    digit_bits: u32,
    /// The low bits of a key that are in no prefix yet.
    bits: u32,
    outputs: Vec<Output>,
    /// The histograms of one output after another.
    counts: Vec<u64>,
}

impl<'a> Sieve<'a> {
    /// The narrowest digit that takes the fewest passes, if the histograms of so many `outputs` may fill
    /// about so many `bytes`.
    pub fn digit_bits(selection: Selection, outputs: usize, bytes: usize) -> u32 {
        let bins = bytes / Self::output_bytes(selection, 0).max(1) / outputs.max(1);
        let most = bins.max(1).ilog2().clamp(DIGIT_BITS.start, DIGIT_BITS.end - 1);
        let width = Self::key_bits(selection);
        width.div_ceil(width.div_ceil(most))
    }

    /// The most bytes that the histograms of one output fill.
    pub fn output_bytes(selection: Selection, digit_bits: u32) -> usize {
        (2 * selection.q.len() * size_of::<u64>()) << digit_bits
    }

    fn key_bits(selection: Selection) -> u32 {
        8 * selection.ranking.input.size() as u32
    }

    pub fn new(selection: Selection<'a>, outputs: usize, digit_bits: u32) -> Self {
        let searches = vec![[Search::default(); 2]; selection.q.len()];
        Self {
            selection,
            digit_bits,
            bits: Self::key_bits(selection),
            outputs: vec![Output { ranked: 0, searches, lows: vec![0] }; outputs],
            counts: vec![0; outputs << digit_bits],
        }
    }

    /// Whether every key is known.
    pub fn is_done(&self) -> bool {
        self.bits == 0
    }

    /// Adds to this pass all that `elements` has of the outputs, which begin at `starts`.
    ///
    /// # Safety
    /// The elements are of the ranking's type.
    pub unsafe fn count(&mut self, elements: &Elements, starts: &[Offset]) -> Result<(), Stopped> {
        let count = table::count(elements.reduced);
        let mut counts = std::mem::take(&mut self.counts);
        // Another thread needs histograms of its own, which must be small beside its share.
        let worth = count * starts.len() as u64 / LEAST_SHARED.max(8 * counts.len() as u64);
        // SAFETY: the caller's contract, and each range is within the outputs.
        let tally =
            |range, counts: &mut [u64]| unsafe { self.tally(elements, starts, range, counts) };
        if worth < 2 {
            tally(0..count, &mut counts)?;
        } else {
            let share = count.div_ceil(worth.min(rayon::current_num_threads() as u64));
            let mut parts: Vec<_> =
                tiles(0..count, share).map(|range| (range, vec![0; counts.len()])).collect();
            parts.par_iter_mut().try_for_each(|(range, own)| tally(range.clone(), own))?;
            for (_, own) in parts {
                counts.iter_mut().zip(own).for_each(|(total, own)| *total += own);
            }
        }
        self.counts = counts;
        Ok(())
    }

    /// # Safety
    /// As [`count`](Self::count), and the outputs have the elements in `range`.
    unsafe fn tally(
        &self,
        elements: &Elements,
        starts: &[Offset],
        range: Range<u64>,
        counts: &mut [u64],
    ) -> Result<(), Stopped> {
        let (ranking, digit_bits) = (self.selection.ranking, self.digit_bits);
        let (open, shift) = (u64::MAX >> (64 - self.bits), self.bits.saturating_sub(digit_bits));
        let (greatest, per_output) = (ranking.order.greatest, GATHERED.div_ceil(starts.len()));
        let mut keys = vec![0; per_output * starts.len()];
        for part in tiles(range, per_output as u64) {
            self.selection.go_on()?;
            let (len, mut rest) = ((part.end - part.start) as usize, &mut *counts);
            // SAFETY: the caller's contract.
            unsafe { elements.gather(ranking, starts, part, &mut keys) };
            for (Output { lows, .. }, keys) in self.outputs.iter().zip(keys.chunks_exact(len)) {
                let own =
                    rest.split_off_mut(..lows.len() << digit_bits).expect("each has its bins");
                let digit = |key: u64| ((key & open) >> shift) as usize;
                let (first, last) = (lows[0], greatest.min(lows[lows.len() - 1] | open));
                let inside = keys.iter().filter(|&&key| key.wrapping_sub(first) <= last - first);
                if lows.len() == 1 {
                    inside.for_each(|&key| own[digit(key)] += 1);
                    continue;
                }
                for &key in inside {
                    if let Ok(histogram) = lows.binary_search(&(key & !open)) {
                        own[(histogram << digit_bits) + digit(key)] += 1;
                    }
                }
            }
        }
        Ok(())
    }

    /// Ends a pass.
    pub fn narrow(&mut self) {
        let (is_first, bins) = (self.bits == Self::key_bits(self.selection), 1 << self.digit_bits);
        self.bits = self.bits.saturating_sub(self.digit_bits);
        for histogram in self.counts.chunks_exact_mut(bins) {
            (1..bins).for_each(|bin| histogram[bin] += histogram[bin - 1]);
        }
        let mut rest = &self.counts[..];
        for Output { ranked, searches, lows } in &mut self.outputs {
            let sums = rest.split_off(..lows.len() * bins).expect("each has its bins");
            if is_first {
                *ranked = sums[bins - 1];
                for (pair, place) in searches.iter_mut().zip(self.selection.places(*ranked)) {
                    *pair = place.ranks().map(|rank| Search { low: 0, rank });
                }
            }
            for search in searches.as_flattened_mut() {
                let sums = &sums[lows.partition_point(|&low| low < search.low) * bins..][..bins];
                // With no keys at all, any bin will do.
                let digit = sums.partition_point(|&sum| sum <= search.rank) % bins;
                search.rank -= digit.checked_sub(1).map_or(0, |before| sums[before]);
                search.low += (digit as u64) << self.bits;
            }
            *lows = searches.as_flattened().iter().map(|search| search.low).collect();
            lows.sort_unstable();
            lows.dedup();
        }
        let histograms: usize = self.outputs.iter().map(|output| output.lows.len()).sum();
        self.counts.clear();
        self.counts.resize(if self.is_done() { 0 } else { histograms * bins }, 0);
    }

    /// Writes the results of the outputs, which have the indices of `starts`.
    ///
    /// # Safety
    /// As [`Destination::write`].
    pub unsafe fn write(&self, starts: &[Offset], destination: Destination) {
        for (start, Output { ranked, searches, .. }) in starts.iter().zip(&self.outputs) {
            let results = self.selection.places(*ranked).zip(searches).map(|(place, pair)| {
                self.selection.ranking.result(place, *ranked, pair.map(|search| search.low))
            });
            // SAFETY: the caller's contract.
            unsafe { destination.write(start.index, results) };
        }
    }
}
