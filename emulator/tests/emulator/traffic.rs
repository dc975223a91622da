//! Requests cost what NVIDIA's programming guide says they do.

use warpfold_emulator::{Counts, Memory, Space, Thread, launch};
use warpfold_kernels::simt::{Address, Simt, Vector, Word};

use crate::one_block;

/// The loads of one warp.
fn loads(space: Space, kernel: impl Fn(&Thread, Address)) -> Counts {
    let mut memory = Memory::new();
    let input = memory.input(&[0; 4096], 0);
    launch(&mut memory, one_block(32, 4096), |t| kernel(t, input)).unwrap().loads(space)
}

#[test]
fn sectors_follow_the_addresses_and_not_the_lanes() {
    let sectors = |offset: fn(u32) -> u32| {
        let load = |t: &Thread, input| {
            unsafe { t.load_input::<u32>(input + u64::from(offset(t.lane_id()))) };
        };
        loads(Space::Global, load).sectors
    };
    assert_eq!(sectors(|_| 0), 1);
    assert_eq!(sectors(|lane| 4 * (lane * 7 % 32)), 4);
    assert_eq!(sectors(|lane| 4 * lane + 4), 5);
    assert_eq!(sectors(|lane| 128 * lane), 32);
}

#[test]
fn banks_broadcast_and_serve_wide_accesses_in_parts() {
    fn cost<T: Word>(offset: fn(u32) -> u32) -> (u64, u64) {
        let counts =
            loads(Space::Shared, |t, _| _ = unsafe { t.load_shared::<T>(offset(t.lane_id())) });
        (counts.degree, counts.conflicts)
    }
    assert_eq!(cost::<u32>(|_| 0), (1, 0));
    assert_eq!(cost::<u32>(|lane| 128 * (lane % 2)), (2, 1));
    assert_eq!(cost::<u32>(|lane| 12 * lane), (1, 0));
    assert_eq!(cost::<u64>(|lane| 8 * lane), (1, 0));
    assert_eq!(cost::<u64>(|lane| 16 * lane), (2, 2));
    assert_eq!(cost::<Vector>(|lane| 16 * lane), (1, 0));
    assert_eq!(cost::<Vector>(|lane| 128 * lane), (8, 28));
}

#[test]
fn a_lane_that_sits_out_a_load_stays_in_step() {
    let counts = loads(Space::Global, |t, input| {
        for turn in 0..3 {
            let address = input + 16 * u64::from(t.lane_id());
            unsafe { t.stream_input(address, t.lane_id() / 16 == turn) };
        }
    });
    assert_eq!((counts.requests, counts.lanes, counts.sectors), (2, 32, 16));
}
