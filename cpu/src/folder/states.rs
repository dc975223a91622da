//! What every folder does alike with its outputs' states. It is compiled once for each fold.

use warpfold_kernels::fold::Fold;
use warpfold_kernels::options::Options;

use super::Tile;
use crate::isa::Isa;
use crate::output::{Output, Places};
use crate::plan::LaneMap;

pub struct States<F: Fold> {
    pub options: Options<F::Params>,
    pub isa: Isa,
    outputs: usize,
    /// Empty until the tile has taken something, so that short rows need no merge.
    states: Vec<F::State>,
}

impl<F: Fold> States<F> {
    pub fn new(options: Options, isa: Isa) -> Self {
        Self { options: *options.typed(), isa, outputs: 0, states: Vec::new() }
    }

    /// Takes in the state of a run of output `slot`. Slots come in order.
    #[inline(always)]
    pub fn take_run(&mut self, slot: usize, run: F::State) {
        match self.states.get_mut(slot) {
            Some(state) => *state = F::merge(*state, run),
            None => self.states.push(run),
        }
    }

    /// Takes in the state of each lane, and leaves `lanes` with anything.
    #[inline(never)]
    pub fn take_lanes(&mut self, lanes: &mut Vec<F::State>, map: &LaneMap) {
        if self.states.is_empty() && map.is_one_to_one {
            return std::mem::swap(&mut self.states, lanes);
        }
        let (isa, states) = (self.isa, self.all());
        isa.run(
            #[inline(always)]
            move || {
                for (index, &lane) in lanes.iter().enumerate() {
                    let slot = map.slots.get(index).index as usize;
                    states[slot] = F::merge(states[slot], lane);
                }
            },
        );
    }

    /// Finishes `states`, which need not be the tile's, into `places` from number `first` on.
    ///
    /// # Safety
    /// As [`Output::emit`].
    #[inline(never)]
    pub unsafe fn emit(&self, states: &[F::State], places: &Places, first: usize, output: &Output) {
        self.isa.run(
            #[inline(always)]
            // SAFETY: the caller's contract.
            move || unsafe { output.emit::<F>(states, places, first, &self.options) },
        );
    }

    fn all(&mut self) -> &mut [F::State] {
        if self.states.is_empty() {
            self.states.resize(self.outputs, F::identity());
        }
        &mut self.states
    }
}

impl<F: Fold> Tile for States<F> {
    fn start(&mut self, outputs: usize) {
        self.outputs = outputs;
        self.states.clear();
    }

    fn save(&mut self) -> Vec<u8> {
        bytemuck::cast_slice(self.all()).to_vec()
    }

    fn merge(&mut self, saved: &[u8]) {
        for (state, bytes) in self.all().iter_mut().zip(saved.chunks(size_of::<F::State>())) {
            *state = F::merge(*state, bytemuck::pod_read_unaligned(bytes));
        }
    }

    unsafe fn finish(&mut self, places: Places, output: &Output) {
        self.all();
        // SAFETY: the caller's contract.
        unsafe { self.emit(&self.states, &places, 0, output) }
    }
}
