//! Correct kernels get the answers that a GPU gives.

use std::cell::RefCell;

use warpfold_emulator::{Grid, Memory, Thread, launch};
use warpfold_kernels::simt::{FULL_MASK, Simt, Vector};

use crate::{one_block, words};

/// What each thread of a single block returns.
fn results<T>(mut memory: Memory, grid: Grid, kernel: impl Fn(&Thread) -> T) -> Vec<T> {
    let results = RefCell::new(Vec::new());
    launch(&mut memory, grid, |t| {
        let result = kernel(t);
        results.borrow_mut().push(((t.thread_idx_y(), t.thread_idx_x()), result));
    })
    .unwrap();
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

fn per_thread<T>(threads: u32, kernel: impl Fn(&Thread) -> T) -> Vec<T> {
    results(Memory::new(), one_block(threads, 4 * threads), kernel)
}

#[test]
fn warps_are_cut_from_a_block_along_x_first() {
    let grid = Grid { blocks: 1, block: (16, 16), shared_bytes: 0 };
    let seen = results(Memory::new(), grid, |t| {
        (t.lane_id(), t.shuffle_xor(FULL_MASK, t.thread_idx_y(), 16))
    });
    assert_eq!(seen.len(), 256);
    assert_eq!(seen[2 * 16 + 8], (8, 3));
}

#[test]
fn a_short_warp_votes_among_the_lanes_that_it_has() {
    let seen = per_thread(52, |t| (t.activemask(), t.ballot(FULL_MASK, t.lane_id() % 2 == 0)));
    assert_eq!(seen[..32], [(0xffff_ffff, 0x5555_5555); 32]);
    assert_eq!(seen[32..], [(0x000f_ffff, 0x0005_5555); 20]);
}

#[test]
fn shuffles_and_sums_stay_inside_their_warp() {
    let seen = per_thread(64, |t| {
        let index = t.thread_idx_x();
        (t.shuffle_down(FULL_MASK, index, 3), t.redux_add(FULL_MASK, index))
    });
    assert_eq!(
        [seen[0], seen[28], seen[29], seen[32]],
        [(3, 496), (31, 496), (29, 496), (35, 1520)]
    );
}

#[test]
fn branches_of_a_warp_meet_under_their_own_masks() {
    let seen = per_thread(32, |t| {
        let part = if t.lane_id() < 8 {
            t.redux_add(t.activemask(), 1)
        } else {
            t.redux_add(t.activemask(), 100)
        };
        (part, t.shuffle_xor(FULL_MASK, part, 16))
    });
    assert_eq!([seen[0], seen[8], seen[16]], [(8, 2400), (2400, 2400), (2400, 8)]);
}

#[test]
fn a_barrier_hands_over_shared_memory_and_a_vote() {
    let seen = per_thread(100, |t| unsafe {
        let index = t.thread_idx_x();
        t.store_shared(4 * index, index);
        let votes = (t.sync_threads_or(index == 99), t.sync_threads_or(false));
        (t.load_shared::<u32>(4 * (99 - index)), votes)
    });
    assert_eq!(seen, (0..100).rev().map(|index| (index, (true, false))).collect::<Vec<_>>());
}

#[test]
fn a_copy_is_undefined_until_it_is_awaited() {
    let mut memory = Memory::new();
    let input = memory.input(&[1; 16], 16);
    assert_eq!(input % 256, 16);
    let seen = results(memory, one_block(1, 16), |t| unsafe {
        t.store_shared::<Vector>(0, [0; 4]);
        t.copy_to_shared(0, input);
        let early = t.load_shared::<u32>(0);
        t.await_copies();
        (early, t.load_shared::<Vector>(0))
    });
    let (early, late) = seen[0];
    assert!(![0, 0x0101_0101].contains(&early));
    assert_eq!(late, [0x0101_0101; 4]);
}

#[test]
fn fresh_memory_holds_neither_zeros_nor_the_last_blocks_values() {
    let mut memory = Memory::new();
    let output = memory.scratch(8);
    assert!(!words(&memory, output, 2).contains(&0));
    launch(&mut memory, Grid { blocks: 2, ..one_block(1, 4) }, |t| unsafe {
        t.store_global(output + 4 * u64::from(t.block_idx_x()), t.load_shared::<u32>(0));
        t.store_shared(0, 0u32);
    })
    .unwrap();
    assert!(!words(&memory, output, 2).contains(&0));
}

#[test]
fn blocks_run_out_of_order_but_alike_on_every_run() {
    let tickets = || {
        let mut memory = Memory::new();
        let (counter, output) = (memory.zeroed(4), memory.scratch(4 * 20));
        launch(&mut memory, Grid { blocks: 20, ..one_block(1, 0) }, |t| unsafe {
            t.store_global(output + 4 * u64::from(t.block_idx_x()), t.atomic_add(counter, 1));
        })
        .unwrap();
        words(&memory, output, 20)
    };
    let mut first = tickets();
    assert_eq!(first, tickets());
    assert!(!first.is_sorted());
    first.sort();
    assert_eq!(first, (0..20).collect::<Vec<_>>());
}
