//! Finds the keys at some ranks of long outputs, one digit in each pass over their elements.
//!
//! Each rank has a search, which knows the high bits of its key: a *prefix*. A pass counts the keys that have each
//! prefix by their next digit, and the bin that holds the rank adds that digit to the prefix. Once the keys
//! that match take no more room than their counts would, a last pass keeps them.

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

impl Output {
    /// Adds a digit to each prefix, above so many `bits`, from `counts` in histograms of so many `bins`. Returns
    /// the most keys that have one of the new prefixes.
    fn narrow(&mut self, counts: &mut [u64], bins: usize, bits: u32) -> u64 {
        for histogram in counts.chunks_exact_mut(bins) {
            (1..bins).for_each(|bin| histogram[bin] += histogram[bin - 1]);
        }
        let (Self { searches, lows, .. }, mut most) = (self, 0);
        for search in searches.as_flattened_mut() {
            let sums = &counts[lows.partition_point(|&low| low < search.low) * bins..][..bins];
            // With no keys at all, any bin will do.
            let digit = sums.partition_point(|&sum| sum <= search.rank) % bins;
            let before = digit.checked_sub(1).map_or(0, |before| sums[before]);
            (search.low, search.rank) =
                (search.low + ((digit as u64) << bits), search.rank - before);
            most = most.max(sums[digit] - before);
        }
        *lows = searches.as_flattened().iter().map(|search| search.low).collect();
        lows.sort_unstable();
        lows.dedup();
        most
    }

    /// Ends each search, from all the `keys` that have one of the prefixes.
    fn pick(&mut self, keys: &mut [u64]) {
        keys.sort_unstable();
        for search in self.searches.as_flattened_mut() {
            let first = keys.partition_point(|&key| key < search.low);
            // There is none only if the output has no number.
            search.low = keys.get(first + search.rank as usize).copied().unwrap_or(0);
        }
    }
}

/// The searches of a tile of outputs.
pub(super) struct Sieve<'a> {
    selection: Selection<'a>,
    digit_bits: u32,
    /// The low bits of a key that are in no prefix yet.
    bits: u32,
    outputs: Vec<Output>,
    /// Whether this pass keeps the keys that match, and does not count them.
    keeps_keys: bool,
    /// For each output, what this pass has found: its histograms, or those keys.
    found: Vec<Vec<u64>>,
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
        let outputs = vec![Output { ranked: 0, searches, lows: vec![0] }; outputs];
        let bits = Self::key_bits(selection);
        let mut sieve =
            Self { selection, digit_bits, bits, outputs, keeps_keys: false, found: Vec::new() };
        sieve.found = sieve.nothing_found();
        sieve
    }

    fn nothing_found(&self) -> Vec<Vec<u64>> {
        let bins = if self.keeps_keys || self.is_done() { 0 } else { 1 << self.digit_bits };
        self.outputs.iter().map(|output| vec![0; output.lows.len() * bins]).collect()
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
        let mut found = std::mem::take(&mut self.found);
        // Another thread needs histograms of its own, which must be small beside its share.
        let bytes = found.iter().map(|own| size_of_val(&own[..]) as u64).sum();
        let worth = count * starts.len() as u64 / LEAST_SHARED.max(bytes);
        // SAFETY: the caller's contract, and each range is within the outputs.
        let tally = |range, found: &mut [_]| unsafe { self.tally(elements, starts, range, found) };
        if worth < 2 {
            tally(0..count, &mut found)?;
        } else {
            let share = count.div_ceil(worth.min(rayon::current_num_threads() as u64));
            let mut parts: Vec<_> =
                tiles(0..count, share).map(|range| (range, self.nothing_found())).collect();
            parts.par_iter_mut().try_for_each(|(range, own)| tally(range.clone(), own))?;
            for (_, part) in parts {
                for (all, own) in found.iter_mut().zip(part) {
                    match self.keeps_keys {
                        true => all.extend(own),
                        false => all.iter_mut().zip(own).for_each(|(total, own)| *total += own),
                    }
                }
            }
        }
        self.found = found;
        Ok(())
    }

    /// # Safety
    /// As [`count`](Self::count), and the outputs have the elements in `range`.
    unsafe fn tally(
        &self,
        elements: &Elements,
        starts: &[Offset],
        range: Range<u64>,
        found: &mut [Vec<u64>],
    ) -> Result<(), Stopped> {
        let (ranking, digit_bits) = (self.selection.ranking, self.digit_bits);
        let (open, shift) = (u64::MAX >> (64 - self.bits), self.bits.saturating_sub(digit_bits));
        let (greatest, per_output) = (ranking.order.greatest, GATHERED.div_ceil(starts.len()));
        let mut keys = vec![0; per_output * starts.len()];
        for part in tiles(range, per_output as u64) {
            Stopped::check(self.selection.stop)?;
            let len = (part.end - part.start) as usize;
            // SAFETY: the caller's contract.
            unsafe { elements.gather(ranking, starts, part, &mut keys) };
            let outputs = self.outputs.iter().zip(keys.chunks_exact(len));
            for ((Output { lows, .. }, keys), own) in outputs.zip(&mut *found) {
                let (first, last) = (lows[0], greatest.min(lows[lows.len() - 1] | open));
                let near = keys.iter().filter(|&&key| key.wrapping_sub(first) <= last - first);
                let digit = |key: u64| ((key & open) >> shift) as usize;
                let histogram_of = |key: u64| lows.binary_search(&(key & !open)).ok();
                if self.keeps_keys {
                    own.extend(near.filter(|&&key| histogram_of(key).is_some()));
                } else if let (&[_], own) = (&lows[..], &mut own[..]) {
                    near.for_each(|&key| own[digit(key)] += 1);
                } else {
                    for (key, histogram) in near.filter_map(|&key| Some((key, histogram_of(key)?)))
                    {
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
        self.bits = if self.keeps_keys { 0 } else { self.bits.saturating_sub(self.digit_bits) };
        let mut most = 0;
        for (output, mut found) in self.outputs.iter_mut().zip(std::mem::take(&mut self.found)) {
            if is_first {
                output.ranked = found.iter().sum();
                let places = self.selection.places(output.ranked);
                for (pair, place) in output.searches.iter_mut().zip(places) {
                    *pair = place.ranks().map(|rank| Search { low: 0, rank });
                }
            }
            match self.keeps_keys {
                true => output.pick(&mut found),
                false => most = most.max(output.narrow(&mut found, bins, self.bits)),
            }
        }
        self.keeps_keys = most <= bins as u64;
        self.found = self.nothing_found();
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
