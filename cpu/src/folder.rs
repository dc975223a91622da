//! The states of one tile's outputs, behind an interface that hides the fold.

use std::ops::Range;

use bytemuck::Zeroable;
use warpfold_kernels::fold::{Fold, Ranks, Value};
use warpfold_kernels::index::Offset;
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;

use crate::isa::{Isa, prefetch};
use crate::lanes::{Ahead, GROUP, LANES, Lanes, Row, State, fold_run};
use crate::output::{Output, Places};
use crate::plan::LaneMap;

/// Lanes work on a copy, which can stay in registers. Larger ones copy what they need themselves.
const MAX_COPIED_BYTES: usize = 1024;

/// Some lanes of up to [`GROUP`] rows.
pub struct Panel<'a> {
    /// Each row's value for the first lane.
    pub rows: &'a [*const u8],
    /// For each row, as many bytes that are worth prefetching.
    pub ahead: &'a [*const u8; GROUP],
    /// Rows that these lanes have taken since they were last settled.
    pub first_row: usize,
    /// Which lanes. It starts at a multiple of [`LANES`].
    pub lanes: Range<usize>,
}

/// A fold at work on one tile.
pub trait Folder {
    /// Starts a tile with this many outputs.
    fn start(&mut self, outputs: usize);

    /// Takes a run into output `slot`, while prefetching from `ahead`. Slots come in order.
    ///
    /// # Safety
    /// `values` must point to `len` aligned values.
    unsafe fn along(
        &mut self,
        slot: usize,
        values: *const u8,
        len: usize,
        ranks: Ranks,
        ahead: Ahead,
    );

    /// Takes a panel into its lanes.
    ///
    /// # Safety
    /// Each row must hold aligned values for the lanes, rounded up to a multiple of [`LANES`].
    unsafe fn across(&mut self, panel: Panel);

    /// Moves into the outputs what the first `width` lanes have taken, which was `rows`.
    fn settle(&mut self, rows: &[Offset], map: &LaneMap, width: usize);

    /// The outputs' states.
    fn save(&mut self) -> Vec<u8>;

    /// Merges in what [`save`](Self::save) gave for the same tile.
    fn merge(&mut self, saved: &[u8]);

    /// Writes the results.
    ///
    /// # Safety
    /// As [`Output::emit`].
    unsafe fn finish(&mut self, places: Places, output: &Output);

    /// As [`settle`](Self::settle) and then [`finish`](Self::finish), where each lane has taken
    /// the whole of one output.
    ///
    /// # Safety
    /// As [`Output::emit`].
    unsafe fn finish_lanes(
        &mut self,
        rows: &[Offset],
        map: &LaneMap,
        places: Places,
        output: &Output,
    );
}

/// Lanes that start a cache line, so that none of their vectors straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Set<L>(L);

struct FolderOf<L: Lanes> {
    options: Options,
    isa: Isa,
    outputs: usize,
    /// Empty until the tile has taken something, so that short rows need no merge.
    states: Vec<State<L>>,
    sets: Vec<Set<L>>,
    settled: Vec<State<L>>,
    reversed: Vec<L::Input>,
}

/// A folder that works with lanes `L`.
pub fn new_folder<L: Lanes>(options: Options, isa: Isa) -> Box<dyn Folder> {
    let (states, sets, settled, reversed) = Default::default();
    Box::new(FolderOf::<L> { options, isa, outputs: 0, states, sets, settled, reversed })
}

impl<L: Lanes> FolderOf<L> {
    #[inline(always)]
    fn states(&mut self) -> &mut [State<L>] {
        if self.states.is_empty() {
            self.states.resize(self.outputs, L::Fold::identity());
        }
        &mut self.states
    }

    #[inline(always)]
    fn skips_nan(&self) -> bool {
        Value::<L::Fold>::NAN.is_some() && self.options.skip_nan != 0
    }
}

/// # Safety
/// As [`Folder::across`].
#[inline(always)]
unsafe fn fold_panel<L: Lanes, const SKIP: bool>(
    sets: &mut [Set<L>],
    panel: &Panel,
    options: Options,
) {
    let bytes = size_of::<Row<L>>();
    for (Set(set), offset) in sets.iter_mut().zip((0..).step_by(bytes)) {
        // SAFETY: the caller's contract.
        let read = |row: *const u8| unsafe { row.add(offset).cast::<Row<L>>().read() };
        if panel.first_row == 0 {
            *set = L::new(read(panel.rows[0]), &options);
        }
        let rows = panel.rows.iter().zip(panel.ahead).enumerate().map(
            #[inline(always)]
            |(index, (&row, ahead))| {
                prefetch(ahead.wrapping_add(offset), bytes);
                ((panel.first_row + index) as u32, read(row))
            },
        );
        if size_of::<L>() > MAX_COPIED_BYTES {
            set.absorb::<SKIP>(rows, &options);
        } else {
            let mut lanes = *set;
            lanes.absorb::<SKIP>(rows, &options);
            *set = lanes;
        }
    }
}

impl<L: Lanes> Folder for FolderOf<L> {
    fn start(&mut self, outputs: usize) {
        self.outputs = outputs;
        self.states.clear();
    }

    unsafe fn along(
        &mut self,
        slot: usize,
        values: *const u8,
        len: usize,
        mut ranks: Ranks,
        ahead: Ahead,
    ) {
        // SAFETY: the caller's contract.
        let mut values = unsafe { std::slice::from_raw_parts(values.cast(), len) };
        if ranks.step < 0 {
            self.reversed.clear();
            self.reversed.extend(values.iter().rev());
            values = &self.reversed;
            ranks = Ranks { first: ranks.first + (len as i64 - 1) * ranks.step, step: -ranks.step };
        }
        let (options, skips_nan) = (&self.options, self.skips_nan());
        let run = self.isa.run(
            #[inline(always)]
            move || match Value::<L::Fold>::NAN.is_some() && skips_nan {
                true => fold_run::<L, true>(values, ranks, ahead, *options),
                false => fold_run::<L, false>(values, ranks, ahead, *options),
            },
        );
        match self.states.get_mut(slot) {
            Some(state) => *state = L::Fold::merge(*state, run),
            None => self.states.push(run),
        }
    }

    unsafe fn across(&mut self, panel: Panel) {
        let range = panel.lanes.start / LANES..panel.lanes.end.div_ceil(LANES);
        if self.sets.len() < range.end {
            self.sets.resize(range.end, Set(L::new(Zeroable::zeroed(), &self.options)));
        }
        let (skips_nan, sets, options) = (self.skips_nan(), &mut self.sets[range], &self.options);
        self.isa.run(
            #[inline(always)]
            // SAFETY: the caller's contract.
            move || unsafe {
                match Value::<L::Fold>::NAN.is_some() && skips_nan {
                    true => fold_panel::<L, true>(sets, &panel, *options),
                    false => fold_panel::<L, false>(sets, &panel, *options),
                }
            },
        );
    }

    fn settle(&mut self, rows: &[Offset], map: &LaneMap, width: usize) {
        self.isa.run(
            #[inline(always)]
            move || {
                let (mut settled, options) = (std::mem::take(&mut self.settled), self.options);
                settled.resize(width, L::Fold::identity());
                for ((states, Set(set)), ranks) in
                    settled.chunks_mut(LANES).zip(&self.sets).zip(map.ranks.chunks(LANES))
                {
                    for (lane, state) in states.iter_mut().enumerate() {
                        let rank = |row: u32| rows[row as usize].tag + ranks[lane];
                        *state = set.state(lane % LANES, rows.len(), rank, &options);
                    }
                }
                if self.states.is_empty() && map.is_one_to_one {
                    std::mem::swap(&mut self.states, &mut settled);
                } else {
                    let states = self.states();
                    for (&lane, &slot) in settled.iter().zip(&map.slots) {
                        states[slot] = L::Fold::merge(states[slot], lane);
                    }
                }
                self.settled = settled;
            },
        );
    }

    unsafe fn finish_lanes(
        &mut self,
        rows: &[Offset],
        map: &LaneMap,
        places: Places,
        output: &Output,
    ) {
        let Options { input, result, fields, keeps_state, .. } = self.options;
        let keeps_kind = match input.is_float() {
            true => result.is_float() && result.size() == size_of::<Value<L::Fold>>(),
            false => !result.is_float(),
        };
        let (sets, options) = (&self.sets, self.options);
        let has_short_cut = keeps_kind && fields == 1 && keeps_state == 0;
        self.isa.run(
            #[inline(always)]
            move || {
                for ((Set(set), offsets), ranks) in
                    sets.iter().zip(places.offsets.chunks(LANES)).zip(map.ranks.chunks(LANES))
                {
                    let places = Places { offsets, ..places };
                    if has_short_cut && let Some(results) = set.results(rows.len(), &options) {
                        // SAFETY: the caller's contract.
                        unsafe { output.store_all(&results, places, &options) };
                        continue;
                    }
                    let mut states = [L::Fold::identity(); LANES];
                    for (lane, (state, rank)) in states.iter_mut().zip(ranks).enumerate() {
                        *state = set.state(
                            lane,
                            rows.len(),
                            |row| rows[row as usize].tag + rank,
                            &options,
                        );
                    }
                    // SAFETY: the caller's contract.
                    unsafe { output.emit::<L::Fold>(&states, places, &options) };
                }
            },
        );
    }

    fn save(&mut self) -> Vec<u8> {
        bytemuck::cast_slice(self.states()).to_vec()
    }

    fn merge(&mut self, saved: &[u8]) {
        for (state, bytes) in self.states().iter_mut().zip(saved.chunks(size_of::<State<L>>())) {
            *state = L::Fold::merge(*state, bytemuck::pod_read_unaligned(bytes));
        }
    }

    unsafe fn finish(&mut self, places: Places, output: &Output) {
        let (isa, options, states) = (self.isa, self.options, self.states());
        isa.run(
            #[inline(always)]
            // SAFETY: the caller's contract.
            move || unsafe { output.emit::<L::Fold>(states, places, &options) },
        );
    }
}
