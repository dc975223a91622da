//! The lab kernels against sums taken on the host.

use warpfold_emulator::{Grid, Memory, Thread, launch};
use warpfold_kernels::lab::{
    Params, SHARED_BYTES, THREADS, read,
    warp_sum::{Butterfly, SharedTree, ShuffleDown, WarpSum},
};

const GRID: Grid = Grid { blocks: 3, block: (THREADS, 1), shared_bytes: SHARED_BYTES };

fn random_words(count: usize) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..count).map(|_| rng.u32(..)).collect()
}

fn wrapped_sum(words: &[u32]) -> u32 {
    words.iter().copied().map(u64::from).sum::<u64>() as u32
}

fn outputs(input: &[u32], count: usize, kernel: impl Fn(&Thread, &Params)) -> Vec<u32> {
    let mut memory = Memory::new();
    let params = Params {
        input: memory.input(bytemuck::cast_slice(input), 0),
        words: input.len() as u64,
        output: memory.scratch(4 * count),
    };
    launch(&mut memory, GRID, |thread| kernel(thread, &params)).unwrap();
    crate::words(&memory, params.output, count)
}

#[test]
fn every_variant_sums_every_row() {
    fn check<W: WarpSum>(input: &[u32]) {
        let expected: Vec<_> = input.chunks(32).map(wrapped_sum).collect();
        let found = outputs(input, expected.len(), |t, params| unsafe { W::run(t, params) });
        assert_eq!(found, expected, "{} on {} words", std::any::type_name::<W>(), input.len());
    }
    for input in [0, 1, 32, 33, 256, 2000].map(random_words) {
        check::<ShuffleDown>(&input);
        check::<Butterfly>(&input);
        check::<SharedTree>(&input);
    }
}

#[test]
fn the_read_kernel_reads_each_whole_tile_once() {
    let whole = 7 * read::TILE_WORDS as usize;
    let input = random_words(whole + 5);
    let warps = (GRID.blocks * THREADS / 32) as usize;
    let sums = outputs(&input, warps, |t, params| unsafe { read::run(t, params) });
    assert_eq!(wrapped_sum(&sums), wrapped_sum(&input[..whole]));
}
