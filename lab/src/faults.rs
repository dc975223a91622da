//! Planted faults, each beside its mended twin.

use warpfold_emulator::{Finding, Space, Violation};
use warpfold_kernels::lab::faults::TILE;

use crate::{Experiment, Stage, random_words, wrapping_sum};

/// A kernel that the checker must catch, and one that it must pass.
pub struct Planted {
    /// With the fault.
    pub faulty: Experiment,
    /// The same launch without it.
    pub mended: Experiment,
    /// The [`kinds`] of finding that the fault must cause.
    pub verdict: &'static [&'static str],
}

/// The parameters as a program with 32-bit pointers would lay them out: input, words and output.
pub const NARROW_PARAMS: [u32; 3] = [0x1000, 100, 0x2000];

/// Every planted fault.
pub fn all() -> Vec<Planted> {
    let sum = |stage, words| {
        let input = random_words(words);
        let expected = vec![wrapping_sum(&input)];
        Experiment::single(stage, input, expected)
    };
    let norm = Experiment::single(
        Stage::new("in_place", 1, 1).block(4, 1),
        [3.0, 4.0, 12.0, 84.0].map(f32::to_bits).to_vec(),
        vec![85_f32.to_bits()],
    );
    vec![
        plant(
            sum(Stage::new("no_barrier", 1, 1).block(4, 1), 4),
            &["shared race", "uninitialised read"],
        ),
        plant(
            sum(Stage::new("fence_only", 64, 1).block(32, 1).zeroed(), 64 * 32),
            &["global race"],
        ),
        plant(norm, &["write to the input"]),
        plant(column_sums(500), &["skipped barrier", "uninitialised read"]),
        plant(vector_sum(100), &["out of bounds"]),
        plant(sum(Stage::new("absent_lane", 1, 1).block(20, 1), 20), &["absent lane used"]),
    ]
}

fn plant(faulty: Experiment, verdict: &'static [&'static str]) -> Planted {
    let mut mended = faulty.clone();
    mended.name += "_mended";
    mended.stages[0].kernel += "_mended";
    Planted { faulty, mended, verdict }
}

fn column_sums(rows: u32) -> Experiment {
    let columns = TILE.0 as usize;
    let input = random_words(rows as usize * columns);
    let column = |first: usize| input[first..].iter().step_by(columns).copied().collect::<Vec<_>>();
    let expected = (0..columns).map(|first| wrapping_sum(&column(first))).collect();
    let stage = Stage::new("early_return", rows.div_ceil(TILE.1), columns).block(TILE.0, TILE.1);
    Experiment::single(stage.zeroed(), input, expected)
}

fn vector_sum(len: usize) -> Experiment {
    let input = random_words(2 * len);
    let expected =
        (0..len).map(|index| wrapping_sum(&[input[index], input[len + index]])).collect();
    let stage = Stage::new("no_bounds", len.div_ceil(32) as u32, len).block(32, 1);
    Experiment::single(stage, input, expected)
}

/// The kinds of finding, in alphabetical order, each with how often it happened.
pub fn kinds(findings: &[Finding]) -> Vec<(&'static str, u64)> {
    let mut kinds = std::collections::BTreeMap::new();
    for finding in findings {
        let kind = match finding.violation {
            Violation::Race { access, .. } if access.space == Space::Shared => "shared race",
            Violation::Race { .. } => "global race",
            Violation::Uninitialised(_) => "uninitialised read",
            Violation::WriteToInput(_) => "write to the input",
            Violation::SkippedBarrier { .. } => "skipped barrier",
            Violation::OutOfBounds { .. } => "out of bounds",
            Violation::AbsentLane { .. } => "absent lane used",
            _ => "other",
        };
        *kinds.entry(kind).or_default() += finding.count;
    }
    kinds.into_iter().collect()
}
