//! A folder for a fold that has [`Lanes`] of its own, which become vector instructions.

use bytemuck::Zeroable;
use warpfold_kernels::fold::{Fold, Positions};
use warpfold_kernels::index::Offset;
use warpfold_kernels::options::Options;

use super::states::States;
use super::{Folder, Panel, Tile};
use crate::isa::{Isa, prefetch};
use crate::lanes::{Ahead, Lanes, OptionsOf, Row, State};
use crate::output::{Output, Places};
use crate::plan::LaneMap;

/// Lanes that start a cache line, so that none of their vectors straddles two.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Set<L>(L);

struct Vector<L: Lanes<N>, const N: usize> {
    outputs: States<L::Fold>,
    sets: Vec<Set<L>>,
    settled: Vec<State<L, N>>,
    reversed: Vec<L::Input>,
}

/// A folder that works with lanes `L`.
pub fn vector_folder<L: Lanes<N>, const N: usize>(options: Options, isa: Isa) -> Box<dyn Folder> {
    let (sets, settled, reversed) = Default::default();
    Box::new(Vector::<L, N> { outputs: States::new(options, isa), sets, settled, reversed })
}

/// # Safety
/// As [`Folder::across`].
#[inline(always)]
unsafe fn fold_panel<L: Lanes<N>, const N: usize, const SKIP: bool>(
    sets: &mut [Set<L>],
    panel: &Panel,
    options: OptionsOf<L, N>,
) {
    let (bytes, panel) = (size_of::<Row<L, N>>(), Panel { lanes: 0..0, ..*panel });
    for (Set(set), offset) in sets.iter_mut().zip((0..).step_by(bytes)) {
        // SAFETY: the caller's contract.
        let read = |row: *const u8| unsafe { row.add(offset).cast::<Row<L, N>>().read() };
        let rows = panel.rows.iter().zip(panel.ahead).enumerate().map(
            #[inline(always)]
            |(index, (&row, ahead))| {
                prefetch(ahead.wrapping_add(offset), bytes);
                ((panel.first_row + index) as u32, read(row))
            },
        );
        if L::COPIES_ITSELF {
            if panel.first_row == 0 {
                *set = L::new(read(panel.rows[0]), &options);
            }
            set.absorb::<SKIP>(rows, &options);
        } else {
            let mut lanes =
                if panel.first_row == 0 { L::new(read(panel.rows[0]), &options) } else { *set };
            lanes.absorb::<SKIP>(rows, &options);
            *set = lanes;
        }
    }
}

impl<L: Lanes<N>, const N: usize> Folder for Vector<L, N> {
    fn tile(&mut self) -> &mut dyn Tile {
        &mut self.outputs
    }

    unsafe fn along(
        &mut self,
        slot: usize,
        values: *const u8,
        len: usize,
        mut positions: Positions,
        ahead: &Ahead,
    ) {
        // SAFETY: the caller's contract.
        let mut values = unsafe { std::slice::from_raw_parts(values.cast(), len) };
        if positions.step < 0 {
            self.reversed.clear();
            self.reversed.extend(values.iter().rev());
            values = &self.reversed;
            positions = Positions {
                first: positions.first + (len as i64 - 1) * positions.step,
                step: -positions.step,
            };
        }
        let outputs = &mut self.outputs;
        outputs.isa.run(
            #[inline(always)]
            || {
                let options = outputs.options;
                let run = match L::COMPILES_SKIP && options.skip_nan.is_on() {
                    true => L::run::<true>(values, positions, *ahead, options),
                    false => L::run::<false>(values, positions, *ahead, options),
                };
                outputs.take_run(slot, run);
            },
        );
    }

    unsafe fn across(&mut self, panel: Panel) {
        let panel = &panel;
        let range = panel.lanes.start / N..panel.lanes.end.div_ceil(N);
        if self.sets.len() < range.end {
            self.sets.resize(range.end, Set(L::new(Zeroable::zeroed(), &self.outputs.options)));
        }
        let (skips_nan, sets, options) =
            (self.outputs.options.skip_nan.is_on(), &mut self.sets[range], &self.outputs.options);
        self.outputs.isa.run(
            #[inline(always)]
            // SAFETY: the caller's contract.
            move || unsafe {
                match L::COMPILES_SKIP && skips_nan {
                    true => fold_panel::<L, N, true>(sets, panel, *options),
                    false => fold_panel::<L, N, false>(sets, panel, *options),
                }
            },
        );
    }

    fn settle(&mut self, rows: &[Offset], map: &LaneMap, width: usize) {
        self.settled.resize(width, L::Fold::identity());
        into_states(&self.sets, rows, map, 0, &self.outputs, &mut self.settled);
        self.outputs.take_lanes(&mut self.settled, map);
    }

    unsafe fn finish_lanes(
        &mut self,
        rows: &[Offset],
        map: &LaneMap,
        places: Places,
        output: &Output,
    ) {
        let (sets, outputs, mut states) = (&self.sets, &self.outputs, [L::Fold::identity(); N]);
        outputs.isa.run(
            #[inline(always)]
            || {
                let (options, depth) = (outputs.options, rows.len());
                for (set, first) in sets.iter().zip((0..places.len).step_by(N)) {
                    // SAFETY: the caller's contract.
                    let sink = unsafe { output.sink(&places, first) };
                    if !options.keeps_state.is_on() && set.0.finish(depth, &options, sink) {
                        continue;
                    }
                    let states = &mut states[..N.min(places.len - first)];
                    into_states(std::slice::from_ref(set), rows, map, first, outputs, states);
                    // SAFETY: the caller's contract.
                    unsafe { outputs.emit(states, &places, first, output) };
                }
            },
        );
    }
}

/// Writes the state of each of the first lanes of `sets`, which have taken `rows`. They start at
/// lane `first` of `map`.
#[inline(never)]
fn into_states<L: Lanes<N>, const N: usize>(
    sets: &[Set<L>],
    rows: &[Offset],
    map: &LaneMap,
    first: usize,
    outputs: &States<L::Fold>,
    states: &mut [State<L, N>],
) {
    let options = outputs.options;
    outputs.isa.run(
        #[inline(always)]
        move || {
            for ((states, Set(set)), first) in
                states.chunks_mut(N).zip(sets).zip((first..).step_by(N))
            {
                for (lane, state) in states.iter_mut().enumerate() {
                    let position =
                        |row: u32| rows[row as usize].index + map.elements.get(first + lane).index;
                    *state = set.state(lane % N, rows.len(), position, &options);
                }
            }
        },
    );
}
