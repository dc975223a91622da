//! Faulty kernels get a fault that names the thread, the line and the cause.

use warpfold_emulator::{Fault, Grid, Memory, Thread, Violation, launch, launch_entry};
use warpfold_kernels::{
    entry::entries,
    index::Axes,
    simt::{Address, FULL_MASK, Simt, Vector},
};

use crate::one_block;

/// Runs 64 threads with 64 bytes each of input, output and shared memory.
fn violation(kernel: impl Fn(&Thread, Address, Address)) -> (u32, Violation) {
    let mut memory = Memory::new();
    let (input, output) = (memory.input(&[0; 64], 0), memory.zeroed(64));
    match launch(&mut memory, one_block(64, 64), |t| kernel(t, input, output)) {
        Err(Fault::Kernel { block: 0, thread, violation }) => (thread, violation),
        other => panic!("expected a kernel fault, got {other:?}"),
    }
}

#[test]
fn bad_accesses_are_named() {
    type Kernel = fn(&Thread, Address, Address);
    let cases: [(Kernel, &str); 11] = [
        (|t, input, _| _ = unsafe { t.load_input::<u8>(input + 64) }, "offset 64 in a buffer"),
        (|t, input, _| _ = unsafe { t.stream_input(input - 16, true) }, "offset -16 in a buffer"),
        (|t, _, output| unsafe { t.store_global(output + 64, 0u64) }, "out of bounds"),
        (|t, _, _| _ = unsafe { t.load_shared::<u32>(u32::MAX - 3) }, "out of bounds"),
        (|t, input, _| unsafe { t.copy_to_shared(64, input) }, "out of bounds"),
        (|t, input, _| _ = unsafe { t.load_input::<Vector>(input + 4) }, "misaligned"),
        (|t, _, _| unsafe { t.store_shared(4, 0f64) }, "misaligned"),
        (|t, input, _| unsafe { t.store_global(input, 0u8) }, "read-only input"),
        (|t, input, _| _ = unsafe { t.atomic_add(input, 1) }, "read-only input"),
        (|t, input, _| _ = unsafe { t.load_input::<u8>(input & 0xffff_ffff) }, "in no buffer"),
        (|t, _, _| _ = unsafe { t.load_global::<u8>(u64::MAX) }, "in no buffer"),
    ];
    for (kernel, cause) in cases {
        let message = violation(kernel).1.to_string();
        assert!(message.contains(cause) && message.contains(file!()), "{cause}: {message}");
    }
}

#[test]
fn an_unwanted_load_touches_nothing() {
    launch(&mut Memory::new(), one_block(1, 0), |t| _ = unsafe { t.stream_input(1, false) })
        .unwrap();
}

#[test]
fn a_thread_that_skips_a_barrier_is_named() {
    let line = line!() + 3;
    let (_, found) = violation(|t, _, _| {
        if t.thread_idx_x() != 40 {
            t.sync_threads();
        }
    });
    assert!(matches!(found, Violation::SkippedBarrier { site, absent: 40 } if site.line() == line));
}

#[test]
fn threads_at_different_barriers_do_not_meet() {
    let (_, found) = violation(|t, _, _| match t.thread_idx_x() {
        0..32 => t.sync_threads(),
        _ => _ = t.sync_threads_or(true),
    });
    assert!(matches!(found, Violation::Deadlock { absent: 32, .. }), "{found}");
}

#[test]
fn a_lane_that_skips_a_shuffle_is_named() {
    let found = violation(|t, _, _| {
        if t.thread_idx_x() != 37 {
            t.shuffle_xor(FULL_MASK, 0, 1);
        }
        t.sync_threads();
    });
    assert!(matches!(found, (32, Violation::Deadlock { absent: 37, .. })), "{found:?}");
}

#[test]
fn a_lane_must_be_in_its_own_mask() {
    let (thread, found) = violation(|t, _, _| _ = t.ballot(0xffff, true));
    assert!(matches!(found, Violation::NotInMask { mask: 0xffff, .. }));
    assert_eq!(thread % 32, 16);
}

#[test]
fn a_panic_is_a_fault_and_the_next_launch_works() {
    let found = violation(|t, _, _| {
        t.sync_threads();
        assert!(t.thread_idx_x() != 9, "unlucky");
        t.sync_threads();
    });
    assert!(matches!(&found, (9, Violation::Panic(message)) if message == "unlucky"), "{found:?}");
    launch(&mut Memory::new(), one_block(64, 0), |t| t.sync_threads()).unwrap();
}

#[test]
fn impossible_grids_are_refused() {
    let empty = Grid { blocks: 0, ..one_block(1, 0) };
    let huge = Grid { block: (1 << 16, 1 << 16), ..one_block(1, 0) };
    for grid in [empty, huge, one_block(0, 0), one_block(1025, 0), one_block(1, 1 << 20)] {
        assert!(matches!(launch(&mut Memory::new(), grid, |_| {}), Err(Fault::BadGrid(_))));
    }
}

#[test]
fn every_entry_is_found_by_name_and_takes_only_its_own_parameters() {
    let refusal =
        |name| launch_entry(&mut Memory::new(), name, one_block(1, 0), &[0; 4]).unwrap_err();
    assert!(matches!(refusal("nothing"), Fault::UnknownEntry(_)));
    for entry in entries() {
        let fault = refusal(entry.name);
        assert!(
            matches!(fault, Fault::ParameterSize { expected, given: 4 } if expected == entry.params_size),
            "{}: {fault}",
            entry.name
        );
    }
}

#[test]
fn parameters_cannot_claim_more_axes_than_they_hold() {
    let entry = entries().find(|entry| entry.name == "sum_F32_strided").unwrap();
    let mut params = vec![0; entry.params_size];
    // The parameters end with an `Axes`, whose fourth double word counts its inner axes.
    params[entry.params_size - size_of::<Axes>() + 24] = 16;
    let fault = launch_entry(&mut Memory::new(), entry.name, one_block(1, 0), &params).unwrap_err();
    assert!(matches!(fault, Fault::ParameterValue), "{fault}");
}
