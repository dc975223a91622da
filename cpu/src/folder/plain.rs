//! A folder for any fold: each lane is one of the fold's own states, and takes its own `absorb`.

use warpfold_kernels::element::MAX_BATCH;
use warpfold_kernels::fold::{Fold, Positions, Value};
use warpfold_kernels::index::Offset;
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;

use super::states::States;
use super::{Folder, Panel, Tile};
use crate::isa::{Isa, prefetch};
use crate::lanes::{Ahead, GROUP};
use crate::output::{Output, Places};
use crate::plan::LaneMap;

struct Plain<F: Fold> {
    outputs: States<F>,
    lanes: Vec<F::State>,
}

/// A folder that runs `F` as it is written.
pub fn plain_folder<F: Fold>(options: Options, isa: Isa) -> Box<dyn Folder> {
    Box::new(Plain::<F> { outputs: States::new(options, isa), lanes: Vec::new() })
}

/// How many of `rows`, from the first, make one batch: positions in a batch take even steps.
fn batch_len<F: Fold>(rows: &[Offset]) -> usize {
    let steps = rows.windows(2).map(|pair| pair[1].index - pair[0].index);
    let is_even = |&step: &i64| !F::USES_POSITIONS || step == rows[1].index - rows[0].index;
    1 + steps.take_while(is_even).count()
}

impl<F: Fold> Folder for Plain<F> {
    fn tile(&mut self) -> &mut dyn Tile {
        &mut self.outputs
    }

    unsafe fn along(
        &mut self,
        slot: usize,
        values: *const u8,
        len: usize,
        mut positions: Positions,
        &(mut ahead): &Ahead,
    ) {
        // SAFETY: the caller's contract.
        let values: &[Value<F>] = unsafe { std::slice::from_raw_parts(values.cast(), len) };
        let ((batches, rest), options) = (values.as_chunks::<MAX_BATCH>(), self.outputs.options);
        let run = self.outputs.isa.run(
            #[inline(always)]
            move || {
                let mut state = F::identity();
                for &(mut batch) in batches {
                    prefetch(ahead.start, MAX_BATCH * ahead.pace);
                    ahead.start = ahead.start.wrapping_add(MAX_BATCH * ahead.pace);
                    F::absorb(&mut state, &mut batch, positions, &options);
                    positions.first += MAX_BATCH as i64 * positions.step;
                }
                for &value in rest {
                    F::absorb(&mut state, &mut [value], positions, &options);
                    positions.first += positions.step;
                }
                state
            },
        );
        self.outputs.take_run(slot, run);
    }

    unsafe fn across(&mut self, panel: Panel) {
        if panel.first_row == 0 {
            self.lanes.truncate(panel.lanes.start);
            self.lanes.resize(panel.lanes.end, F::identity());
        }
        let (states, options) = (&mut self.lanes[panel.lanes.clone()], self.outputs.options);
        panel.ahead.iter().for_each(|&row| prefetch(row, states.len() * size_of::<Value<F>>()));
        let mut first = 0;
        while first < panel.rows.len() {
            let offsets = &panel.offsets[first..];
            let rows = &panel.rows[first..][..batch_len::<F>(offsets)];
            let step = offsets.get(1).map_or(0, |next| next.index - offsets[0].index);
            self.outputs.isa.run(
                #[inline(always)]
                || {
                    for (lane, state) in states.iter_mut().enumerate() {
                        let position = panel.map.elements.get(panel.lanes.start + lane).index;
                        let mut batch = [Number::ZERO; GROUP];
                        for (value, row) in batch.iter_mut().zip(rows) {
                            // SAFETY: the caller's contract.
                            *value = unsafe { row.cast::<Value<F>>().add(lane).read() };
                        }
                        let positions = Positions { first: offsets[0].index + position, step };
                        F::absorb(state, &mut batch[..rows.len()], positions, &options);
                    }
                },
            );
            first += rows.len();
        }
    }

    fn settle(&mut self, _: &[Offset], map: &LaneMap, _: usize) {
        self.outputs.take_lanes(&mut self.lanes, map);
    }

    unsafe fn finish_lanes(&mut self, _: &[Offset], _: &LaneMap, places: Places, output: &Output) {
        // SAFETY: the caller's contract.
        unsafe { self.outputs.emit(&self.lanes, &places, 0, output) }
    }
}
