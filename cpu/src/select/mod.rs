//! Medians and quantiles. The keys of short outputs are gathered, a few outputs at a time, and partitioned.
//! Long outputs are read once for each digit of a key, by a [`Sieve`].

mod elements;
mod passes;
mod sieve;

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use rayon::prelude::*;
use warpfold_kernels::index::Offset;
use warpfold_kernels::select::{Place, Ranking};

pub use self::elements::Elements;
pub use self::passes::Passes;
use self::sieve::Sieve;
use crate::output::Results;
use crate::{Stopped, in_default_float_mode};

/// The most keys that a thread gathers at once.
const MOST_GATHERED: u64 = 1 << 19;
/// Up to here, comparing every two keys costs less than the branches of partitioning.
const MOST_SORTED: usize = 24;
/// Elements that pay for handing a job to another thread.
const JOB: u64 = 1 << 16;
/// With fewer elements than this, no other thread is started.
const LEAST_SHARED: u64 = 1 << 18;
/// The bytes of histograms that one sieve may fill, so that they stay in a core's cache.
const SIEVE_BYTES: usize = 1 << 20;

/// What to select from each output.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// How keys are made, and what becomes of them.
    pub ranking: &'a Ranking,
    /// The quantiles, each from 0 to 1.
    pub q: &'a [f64],
    /// Ends the work early once it is set.
    pub stop: Option<&'a AtomicBool>,
}

impl Selection<'_> {
    fn places(&self, ranked: u64) -> impl Iterator<Item = Place> {
        self.q.iter().map(move |&q| self.ranking.place(q, ranked))
    }
}

/// Where the results of some `outputs` go: all those of one quantile, then those of the next.
#[derive(Clone, Copy)]
struct Destination<'a> {
    results: Results<'a>,
    outputs: u64,
    size: u32,
}

impl<'a> Destination<'a> {
    fn new(bytes: &'a mut [u8], outputs: u64, ranking: &Ranking) -> Self {
        Self { results: Results::new(bytes), outputs, size: ranking.result.size() as u32 }
    }

    /// Writes the `bits` of each quantile of the output with this `index`.
    ///
    /// # Safety
    /// No other thread writes that output.
    unsafe fn write(&self, index: i64, bits: impl Iterator<Item = u64>) {
        for (quantile, bits) in bits.enumerate() {
            let index = index as usize + quantile * self.outputs as usize;
            // SAFETY: the caller's contract.
            unsafe { self.results.store(index, bits, self.size) };
        }
    }
}

/// Writes the whole result of `selection`. With `always_sieves`, which is for tests, short outputs
/// are treated as long ones are.
///
/// # Safety
/// `elements` are of the ranking's type, as many in each output as it says, and as their type requires.
///
/// # Panics
/// If `output` is too short.
pub unsafe fn select(
    elements: &Elements,
    selection: Selection,
    always_sieves: bool,
    output: &mut [u8],
) -> Result<(), Stopped> {
    let (outputs, count) = (elements.outputs(), selection.ranking.count);
    let destination = Destination::new(output, outputs, selection.ranking);
    let width = elements.tile_width(count);
    let sieves = count > 0 && (always_sieves || count.saturating_mul(width) > MOST_GATHERED);
    let per_job = (JOB / count.max(1)).max(1).next_multiple_of(width);
    let job = |partitioner: &mut Partitioner, job: u64| {
        let mut tiles = tiles(job * per_job..outputs.min((job + 1) * per_job), width);
        in_default_float_mode(|| {
            tiles.try_for_each(|tile| {
                Stopped::check(selection.stop)?;
                let starts = elements.starts(tile);
                // SAFETY: the caller's contract, and each job has its own outputs.
                unsafe {
                    if !sieves {
                        partitioner.select(elements, selection, &starts, destination);
                        return Ok(());
                    }
                    let digit_bits = Sieve::digit_bits(selection, starts.len(), SIEVE_BYTES);
                    let mut sieve = Sieve::new(selection, starts.len(), digit_bits);
                    while !sieve.is_done() {
                        sieve.count(elements, &starts)?;
                        sieve.narrow();
                    }
                    sieve.write(&starts, destination);
                }
                Ok(())
            })
        })
    };
    let mut jobs = 0..outputs.div_ceil(per_job);
    if outputs * count.max(1) < LEAST_SHARED {
        let mut partitioner = Partitioner::default();
        return jobs.try_for_each(|index| job(&mut partitioner, index));
    }
    jobs.into_par_iter().try_for_each_init(Partitioner::default, job)
}

/// Cuts `range` into parts of `len`, and what is left.
fn tiles(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(len as usize).map(move |first| first..range.end.min(first + len))
}

/// What a thread keeps from one tile of short outputs to the next.
#[derive(Default)]
struct Partitioner {
    keys: Vec<u64>,
    /// How many elements of the latest output were ranked. The next usually has as many.
    ranked: Option<u64>,
    /// Where each quantile lies among those, and all the ranks that this takes, rising.
    places: Vec<Place>,
    ranks: Vec<usize>,
}

impl Partitioner {
    /// Writes the outputs that begin at `starts`.
    ///
    /// # Safety
    /// As [`select`] and [`Destination::write`].
    unsafe fn select(
        &mut self,
        elements: &Elements,
        selection: Selection,
        starts: &[Offset],
        destination: Destination,
    ) {
        let ranking = selection.ranking;
        // An output with no elements has one key, for rank 0 to lead to.
        let len = ranking.count.max(1) as usize;
        self.keys.resize(starts.len() * len, 0);
        // SAFETY: the caller's contract.
        unsafe { elements.gather(ranking, starts, 0..ranking.count, &mut self.keys) };
        for (start, keys) in starts.iter().zip(self.keys.chunks_exact_mut(len)) {
            let own = &keys[..ranking.count as usize];
            let ranked = own.iter().filter(|&&key| key <= ranking.order.greatest).count() as u64;
            if self.ranked.replace(ranked) != Some(ranked) {
                self.places.clear();
                self.places.extend(selection.places(ranked));
                self.ranks.clear();
                let ranks = self.places.iter().flat_map(|place| place.ranks());
                self.ranks.extend(ranks.map(|rank| rank as usize));
                self.ranks.sort_unstable();
                self.ranks.dedup();
            }
            if len <= MOST_SORTED {
                sort_few(keys)
            } else {
                settle(keys, 0, &self.ranks)
            }
            let result = |&place: &Place| {
                ranking.result(place, ranked, place.ranks().map(|rank| keys[rank as usize]))
            };
            // SAFETY: the caller's contract.
            unsafe { destination.write(start.index, self.places.iter().map(result)) };
        }
    }
}

/// An insertion sort with no branch on the keys.
fn sort_few(keys: &mut [u64]) {
    for sorted in 1..keys.len() {
        let mut greatest = keys[sorted];
        for key in &mut keys[..sorted] {
            (*key, greatest) = (greatest.min(*key), greatest.max(*key));
        }
        keys[sorted] = greatest;
    }
}

/// Moves the key of each of these rising `ranks` to its place. The first of `keys` is in that of rank `first`.
fn settle(keys: &mut [u64], first: usize, ranks: &[usize]) {
    let (lower, rest) = ranks.split_at(ranks.len() / 2);
    let Some((&rank, higher)) = rest.split_first() else { return };
    if rank - first + 1 == keys.len() && lower.is_empty() {
        // The usual second step of a median. Partitioning would branch on every key.
        let greatest = keys.iter().fold(0, |greatest, &key| key.max(greatest));
        return keys[rank - first] = greatest;
    }
    let (below, _, above) = keys.select_nth_unstable(rank - first);
    settle(below, first, lower);
    settle(above, rank + 1, higher);
}
