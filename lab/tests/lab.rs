//! The variants, lessons and planted faults give their known answers.

use std::rc::Rc;

use warpfold::Device;
use warpfold_emulator::{Action, Counts, Memory, Space};
use warpfold_kernels::lab::read::TILE_WORDS;
use warpfold_lab::{
    Card, Entry, Experiment, Kernel, Stage, faults,
    lessons::{self, Lesson},
    production, random_words, variants, wrapping_sum,
};

/// Every variant on sizes around a warp, a block and a tile, and the guide's example.
fn sums() -> Vec<Experiment> {
    let sizes = [0, 1, 33, 256, 257, 3 * TILE_WORDS as usize + 5];
    let sums = sizes.into_iter().flat_map(|words| variants::sums(&Rc::new(random_words(words)), 2));
    let example = Experiment::single(
        Stage::new("example", 4, 1).zeroed(),
        Vec::from_iter(0..1000),
        vec![500],
    );
    sums.chain(variants::warp_steps(2)).chain([example]).collect()
}

fn learn(lesson: Lesson) {
    for case in lesson.cases {
        let run = case.experiment.emulate_cleanly().unwrap();
        assert_eq!(case.reading.of(&run), case.known, "{}", case.label);
    }
}

#[test]
fn warps_have_their_known_places_masks_and_sums() {
    learn(lessons::warps());
}

#[test]
fn a_strided_copy_takes_eight_times_the_sectors() {
    learn(lessons::coalescing());
}

#[test]
fn a_divergent_warp_takes_the_turns_of_its_slowest_lane() {
    learn(lessons::divergence(1));
}

#[test]
fn banks_conflict_as_known() {
    learn(lessons::banks(1));
}

#[test]
fn every_variant_is_clean_and_right() {
    for experiment in sums() {
        experiment.emulate_cleanly().unwrap();
    }
}

#[test]
fn the_trees_differ_as_their_names_say() {
    let trees = variants::sums(&Rc::new(random_words(256)), 1);
    let [divergent, conflicting, sequential] = [0, 1, 2].map(|tree| {
        let loads = trees[tree].emulate_cleanly().unwrap().traffic.loads(Space::Shared);
        (loads.requests, loads.degree)
    });
    // Two loads for each warp that has work at a level.
    let (spread, packed) = (2 * (5 * 8 + 4 + 2 + 1), 2 * (4 + 2 + 6));
    assert_eq!([divergent, conflicting, sequential], [(spread, 1), (packed, 8), (packed, 1)]);
}

#[test]
fn the_read_kernel_reads_each_whole_tile_once() {
    let whole = 7 * TILE_WORDS as usize;
    let read = Experiment::single(Stage::new("read", 3, 3 * 8), random_words(whole + 5), vec![]);
    assert_eq!(wrapping_sum(&read.emulate().unwrap().output), wrapping_sum(&read.input[..whole]));
}

#[test]
fn each_fault_is_caught_at_its_source_and_its_twin_passes() {
    for planted in faults::all() {
        let findings = planted.faulty.emulate().unwrap().findings;
        let kinds: Vec<_> = faults::kinds(&findings).into_iter().map(|(kind, _)| kind).collect();
        assert_eq!(kinds, planted.verdict, "{}", planted.faulty.name);
        for finding in findings {
            assert!(
                finding.violation.sites().0.unwrap().file().ends_with("faults.rs"),
                "{finding}"
            );
        }
        planted.mended.emulate_cleanly().unwrap();
    }
}

#[test]
fn narrow_pointers_are_refused() {
    let (entry, grid) = (Entry::named("no_bounds_mended").unwrap(), Stage::new("", 1, 0).grid);
    let refusal = entry.check(&mut Memory::new(), grid, &faults::NARROW_PARAMS).unwrap_err();
    assert_eq!(refusal.to_string(), "the kernel takes 24 bytes of parameters, but was given 12");
}

#[test]
fn production_kernels_cost_the_sectors_and_conflicts_that_their_layouts_need() {
    for job in production::ALL {
        let traffic = job.run(&Device::emulator()).unwrap().traffic;
        let of_input = traffic.lines().iter().filter(|line| line.action == Action::CachedRead);
        let input: Counts = of_input.map(|line| line.counts).sum();
        let conflicts =
            traffic.loads(Space::Shared).conflicts + traffic.stores(Space::Shared).conflicts;
        let sectors = job.input_bytes() / 32;
        let expected = match job.name {
            // The slow path reads the input again.
            "redo_sum" => (2 * sectors, 0),
            // A box keeps the rows' pitch of 6 words, so each load of 32 words takes two passes.
            "short_even_rows_max" => (sectors, job.input_bytes() / (4 * 32)),
            // Two lanes share each column, and the two rows that a warp reads overlap in the banks.
            "tiles_columns_sum" => (sectors, job.input_bytes() / (4 * 32)),
            // Boxes are 16 columns wide. Copies and loads then both take two passes.
            "tiles_narrow_sum" => (sectors, 2 * job.input_bytes() / (4 * 32)),
            _ => (sectors, 0),
        };
        assert_eq!((input.sectors, conflicts), expected, "{}:\n{traffic}", job.name);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_gives_the_known_answers() {
    let card = Card::open().unwrap();
    let cases = lessons::ALL.into_iter().flat_map(|make| make(3).cases);
    for experiment in cases.map(|case| case.experiment).chain(sums()) {
        // SAFETY: the emulator passes these launches in the tests above.
        experiment.verify(&unsafe { card.run(&experiment) }.unwrap()).unwrap();
    }
    let kernel = Kernel::compile(Entry::named("no_bounds_mended").unwrap()).unwrap();
    // SAFETY: the launch is refused.
    let outcome =
        unsafe { kernel.launch(&card.stream, Stage::new("", 1, 0).grid, &faults::NARROW_PARAMS) };
    assert!(outcome.unwrap_err().to_string().contains("24 bytes of parameters"));
}

#[test]
#[ignore = "needs a GPU"]
fn mended_twins_and_production_kernels_are_right_under_a_sanitizer() {
    let card = Card::open().unwrap();
    for faults::Planted { mended, .. } in faults::all() {
        // SAFETY: the emulator passes these launches in the tests above.
        mended.verify(&unsafe { card.run(&mended) }.unwrap()).unwrap();
    }
    for job in production::ALL {
        job.run(&Device::gpu(0).unwrap()).unwrap();
    }
}
