//! Facts about warps and memory, each with the launch that shows it.

use std::rc::Rc;

use warpfold_emulator::{Space, Traffic};
use warpfold_kernels::{
    lab::{
        THREADS,
        lessons::{BANK_TURNS, TILE_BYTES},
    },
    simt::WARP,
};

use crate::{Emulated, Experiment, Stage};

/// Floats in the copy.
const COPIED: usize = 1 << 24;
const STRIDE: usize = 1024;

/// A title, and cases to set side by side.
pub struct Lesson {
    /// What it shows.
    pub title: &'static str,
    /// Times are compared with the first.
    pub cases: Vec<Case>,
}

/// A question with a known answer.
pub struct Case {
    /// What is launched.
    pub label: &'static str,
    /// The launch.
    pub experiment: Experiment,
    /// How to get the answer from it.
    pub reading: Reading,
    /// The answer, for a grid of one block where that is left open.
    pub known: &'static str,
}

/// Where an answer is found.
#[derive(Clone, Copy)]
pub enum Reading {
    /// In what the kernel wrote, on either machine.
    Output(fn(&[u32]) -> String),
    /// In the emulator's counts. A GPU shows it as time.
    Traffic(fn(&Traffic) -> String),
}

impl Reading {
    /// The emulator's answer.
    pub fn of(self, run: &Emulated) -> String {
        match self {
            Self::Output(read) => read(&run.output),
            Self::Traffic(read) => read(&run.traffic),
        }
    }
}

/// Every lesson. Those that are timed take a number of blocks.
pub const ALL: [fn(u32) -> Lesson; 4] = [|_| warps(), divergence, banks, |_| coalescing()];

/// Threads, lanes, votes and shuffles.
pub fn warps() -> Lesson {
    let places = |x: u32, y: u32| {
        let place = |thread: u32| {
            let lanes = (x * y - thread / WARP * WARP).min(WARP);
            let active = ((1u64 << lanes) - 1) as u32;
            [thread / WARP, thread % WARP, active, active & 0x5555_5555]
        };
        let expected: Vec<_> = (0..x * y).flat_map(place).collect();
        let stage = Stage::new("places", 1, expected.len()).block(x, y);
        Experiment {
            name: format!("places_{x}x{y}"),
            ..Experiment::single(stage, vec![], expected)
        }
    };
    let last: fn(&[u32]) -> String = |words| {
        let last = &words[words.len() - 4..];
        format!("{} warps, the last with {} lanes", last[0] + 1, last[2].count_ones())
    };
    let place: fn(&[u32]) -> String = |words| {
        let place = &words[4 * (2 * 16 + 8)..];
        format!("warp {}, lane {}", place[0], place[1])
    };
    let masks: fn(&[u32]) -> String = |words| format!("{:#010x}, {:#010x}", words[2], words[3]);
    let sums: fn(&[u32]) -> String = |words| format!("{}, {}", words[0], words[1]);
    let index_sums = vec![(0..32).sum(), (32..64).sum()];
    let index_sum =
        Experiment::single(Stage::new("index_sum", 1, 2).block(64, 1), vec![], index_sums);
    let cases = [
        ("a block of 100 threads", places(100, 1), last, "4 warps, the last with 4 lanes"),
        ("thread (8,2) of a 16x16 block", places(16, 16), place, "warp 1, lane 8"),
        ("active mask, ballot of even lanes", places(32, 1), masks, "0xffffffff, 0x55555555"),
        ("the same with 20 threads", places(20, 1), masks, "0x000fffff, 0x00055555"),
        ("shuffle sums of thread indices", index_sum, sums, "496, 1520"),
    ];
    let case = |(label, experiment, read, known)| Case {
        label,
        experiment,
        reading: Reading::Output(read),
        known,
    };
    Lesson { title: "Warps", cases: cases.map(case).into() }
}

/// What a stride does to a copy.
pub fn coalescing() -> Lesson {
    let input: Rc<Vec<_>> = Rc::new((0..COPIED).map(|index| (index as f32).to_bits()).collect());
    let column = |first| input[first..].iter().step_by(STRIDE).copied();
    let transposed: Vec<_> = (0..STRIDE).flat_map(column).collect();
    // Sixteen words for each thread: with one, starting blocks would take much of the time.
    let blocks = COPIED as u32 / THREADS / 16;
    let copy = |kernel, expected| {
        Experiment::single(Stage::new(kernel, blocks, COPIED), input.clone(), expected)
    };
    let read = |traffic: &Traffic| {
        let (loads, stores) = (traffic.loads(Space::Global), traffic.stores(Space::Global));
        let (each_load, each_store) = (loads.sectors_per_request(), stores.sectors_per_request());
        format!("{each_load} a load ({} in all), {each_store} a store", loads.sectors)
    };
    let cases = [
        (
            "coalesced",
            copy("copy_coalesced", input.to_vec()),
            "4 a load (2097152 in all), 4 a store",
        ),
        (
            "loads at stride 1024",
            copy("copy_strided_reads", transposed),
            "32 a load (16777216 in all), 4 a store",
        ),
        (
            "stores as well",
            copy("copy_strided", input.to_vec()),
            "32 a load (16777216 in all), 32 a store",
        ),
    ];
    counted("Copying 2^24 floats: sectors", read, cases)
}

/// A warp takes as long as its slowest lane, however its lanes are split.
pub fn divergence(blocks: u32) -> Lesson {
    let read = |traffic: &Traffic| {
        let loads = traffic.loads(Space::Shared);
        let turns = loads.requests / u64::from(THREADS / WARP);
        format!("{turns} turns a warp, {:.1} lanes each", loads.lanes_per_request())
    };
    let halves = rereading("loop_halves", blocks, |lane| if lane < 16 { 10 } else { 200 });
    let parity = rereading("loop_parity", blocks, |lane| if lane % 2 == 0 { 10 } else { 200 });
    let cases = [
        (
            "every lane 100 turns",
            rereading("loop_uniform", blocks, |_| 100),
            "100 turns a warp, 32.0 lanes each",
        ),
        ("10 or 200, by halves", halves, "200 turns a warp, 16.8 lanes each"),
        ("10 or 200, by parity", parity, "200 turns a warp, 16.8 lanes each"),
    ];
    counted("Divergence", read, cases)
}

/// Which patterns collide in shared memory's banks.
pub fn banks(blocks: u32) -> Lesson {
    let read = |traffic: &Traffic| match traffic.loads(Space::Shared).degree {
        1 => "no conflict".to_owned(),
        degree => format!("{degree}-way"),
    };
    let pattern = |kernel| {
        let mut experiment = rereading(kernel, blocks, |_| BANK_TURNS);
        experiment.stages[0].grid.shared_bytes = TILE_BYTES;
        experiment
    };
    let cases = [
        ("a column of a 32x33 tile", pattern("banks_padded"), "no conflict"),
        ("a column of a 32x32 tile", pattern("banks_column"), "32-way"),
        ("the same, swizzled", pattern("banks_swizzled"), "no conflict"),
        ("words at stride 2", pattern("banks_stride_2"), "2-way"),
        ("neighbouring bytes", pattern("banks_bytes"), "no conflict"),
        ("bytes, with permuted threads", pattern("banks_permuted_bytes"), "no conflict"),
    ];
    counted("Banks", read, cases)
}

/// A kernel whose threads each add up their own index, as often as `turns` says for their lane.
fn rereading(kernel: &str, blocks: u32, turns: fn(u32) -> u32) -> Experiment {
    let of_block: Vec<_> = (0..THREADS).map(|thread| thread * turns(thread % WARP)).collect();
    let expected = of_block.repeat(blocks as usize);
    Experiment::single(Stage::new(kernel, blocks, expected.len()), vec![], expected)
}

fn counted<const N: usize>(
    title: &'static str,
    read: fn(&Traffic) -> String,
    cases: [(&'static str, Experiment, &'static str); N],
) -> Lesson {
    let case = |(label, experiment, known)| Case {
        label,
        experiment,
        reading: Reading::Traffic(read),
        known,
    };
    Lesson { title, cases: cases.map(case).into() }
}
