//! Ways to take the wrapping sum of `u32`s, from the textbook's first to the library's own.

use std::rc::Rc;

use warpfold_kernels::{
    lab::{THREADS, warp_sum::ROUNDS},
    simt::WARP,
};

use crate::{Experiment, Stage, random_words, wrapping_sum};

const BLOCK_SUMS: [&str; 6] =
    ["tree_divergent", "tree_conflicts", "tree_sequential", "shuffle_down", "butterfly", "redux"];
const WARP_STEPS: [&str; 4] =
    ["step_shared_tree", "step_shuffle_down", "step_butterfly", "step_redux"];

/// Words that the emulator sums when it counts.
pub const COUNTED_WORDS: usize = 1 << 16;

/// Each way to sum all of `input`. The two finishes use a grid of `blocks`.
pub fn sums(input: &Rc<Vec<u32>>, blocks: u32) -> Vec<Experiment> {
    let until_one_is_left = |kernel| {
        let (mut stages, mut words) = (Vec::new(), input.len());
        while stages.is_empty() || words > 1 {
            words = words.div_ceil(THREADS as usize).max(1);
            stages.push(Stage::new(kernel, words as u32, words));
        }
        (kernel, stages)
    };
    let partial_sums = |blocks| Stage::new("partial_sums", blocks, blocks as usize);
    let finishes = [
        ("atomic_finish", vec![Stage::new("atomic_finish", blocks, 1).zeroed()]),
        ("two_launch_finish", vec![partial_sums(blocks), partial_sums(1)]),
    ];
    let sum = wrapping_sum(input);
    let experiment = |(name, stages): (&str, _)| Experiment {
        name: name.to_owned(),
        stages,
        input: input.clone(),
        expected: vec![sum],
    };
    BLOCK_SUMS.map(until_one_is_left).into_iter().chain(finishes).map(experiment).collect()
}

/// Each way to sum over a warp, taken [`ROUNDS`] times by every warp of `blocks`.
pub fn warp_steps(blocks: u32) -> Vec<Experiment> {
    let input = Rc::new(random_words((blocks * THREADS) as usize));
    // Over all rounds, the low bits of `word ^ round` take every value once.
    let over_rounds = |word: &u32| {
        let rounds = u64::from(ROUNDS);
        rounds * u64::from(word - word % ROUNDS) + rounds * (rounds - 1) / 2
    };
    let of_warp = |words: &[u32]| words.iter().map(over_rounds).sum::<u64>() as u32;
    let expected: Vec<_> = input.chunks(WARP as usize).map(of_warp).collect();
    let step = |kernel| {
        Experiment::single(
            Stage::new(kernel, blocks, expected.len()),
            input.clone(),
            expected.clone(),
        )
    };
    WARP_STEPS.map(step).into()
}

/// Every variant, at a size that suits the emulator.
pub fn counted() -> Vec<Experiment> {
    [sums(&Rc::new(random_words(COUNTED_WORDS)), 4), warp_steps(1)].concat()
}
