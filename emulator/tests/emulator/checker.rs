//! The checker finds what no ordering protects, and nothing else.

use warpfold_emulator::{Action, Finding, Grid, Memory, Thread, Violation, check};
use warpfold_kernels::{
    collective::arrives_last,
    simt::{Address, FULL_MASK, Simt, Vector},
};

use crate::one_block;

/// Gives the kernel 256 zeros and 256 undefined bytes of global memory.
fn findings(blocks: u32, threads: u32, kernel: impl Fn(&Thread, Address, Address)) -> Vec<Finding> {
    let mut memory = Memory::new();
    let (zeros, scratch) = (memory.zeroed(256), memory.scratch(256));
    let grid = Grid { blocks, ..one_block(threads, 256) };
    check(&mut memory, grid, |t| kernel(t, zeros, scratch)).unwrap().findings
}

/// Each race as its earlier action, its later one, and its hazards.
fn races(findings: &[Finding]) -> Vec<(Action, Action, u64)> {
    let race = |finding: &Finding| match finding.violation {
        Violation::Race { access, earlier } => Some((earlier.action, access.action, finding.count)),
        _ => None,
    };
    findings.iter().filter_map(race).collect()
}

#[test]
fn each_kind_of_shared_race_is_found_unless_a_barrier_parts_it() {
    use Action::{Read, Write};
    for (first, second, expected) in
        [(Write, Read, 1), (Read, Write, 1), (Write, Write, 1), (Read, Read, 0)]
    {
        for barrier in [false, true] {
            let found = findings(1, 2, |t, _, _| unsafe {
                let act = |action, thread| match action {
                    _ if t.thread_idx_x() != thread => {}
                    Read => _ = t.load_shared::<Vector>(0),
                    _ => t.store_shared::<Vector>(0, [1; 4]),
                };
                act(Write, 0);
                t.sync_threads();
                act(first, 0);
                // A shuffle fixes the schedule, but orders no memory.
                t.shuffle_xor(FULL_MASK, 0, 1);
                if barrier {
                    t.sync_threads();
                }
                act(second, 1);
            });
            let expected = if barrier { 0 } else { expected };
            assert_eq!(races(&found), vec![(first, second, 1); expected]);
            assert_eq!(found.len(), expected);
        }
    }
}

#[test]
fn a_race_names_both_lines_and_threads_and_counts_every_reader() {
    let line = line!();
    let found = findings(1, 8, |t, zeros, _| unsafe {
        t.load_global::<u32>(zeros);
        if t.thread_idx_x() == 7 {
            t.store_global(zeros + 3, 1u8);
        }
    });
    let [Finding { thread: 7, violation: Violation::Race { access, earlier }, count: 7, .. }] =
        found[..]
    else {
        panic!("{found:?}")
    };
    assert_eq!((earlier.site.line(), access.site.line()), (line + 2, line + 4));
    assert!(earlier.thread < 7);
}

#[test]
fn neighbouring_bytes_and_atomics_do_not_race() {
    let found = findings(3, 64, |t, zeros, scratch| unsafe {
        t.store_global(scratch + u64::from(64 * t.block_idx_x() + t.thread_idx_x()), 1u8);
        t.atomic_add(zeros, 1);
    });
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn a_hand_over_needs_each_of_its_barriers_and_fences() {
    for omitted in 0..5 {
        let found = findings(4, 64, |t, ticket, partials| unsafe {
            let (is_leader, mut is_last) = (t.thread_idx_x() == 0, false);
            if t.thread_idx_x() == 40 {
                t.store_global(partials + 4 * u64::from(t.block_idx_x()), 1u32);
            }
            if omitted != 1 {
                t.sync_threads();
            }
            if is_leader {
                if omitted != 2 {
                    t.device_fence();
                }
                is_last = t.atomic_add(ticket, 1) == 3;
                if omitted != 3 {
                    t.device_fence();
                }
            }
            let told = if omitted == 4 {
                t.ballot(FULL_MASK, is_last) != 0
            } else {
                t.sync_threads_or(is_last)
            };
            if told && (1..5).contains(&t.thread_idx_x()) {
                t.load_global::<u32>(partials + 4 * u64::from(t.thread_idx_x() - 1));
            }
        });
        assert_eq!(races(&found).is_empty(), omitted == 0, "without step {omitted}: {found:?}");
    }
}

#[test]
fn hand_overs_chain_but_vouch_for_nothing_written_after_them() {
    for writes_late in [false, true] {
        let found = findings(4, 2, |t, tickets, partials| unsafe {
            let block = u64::from(t.block_idx_x());
            let write =
                || t.store_global(partials + 8 * block + 4 * u64::from(t.thread_idx_x()), 1u32);
            write();
            if !arrives_last(t, tickets + 4 * (block / 2), 2) {
                if writes_late {
                    write();
                }
            } else if arrives_last(t, tickets + 8, 2) {
                t.load_global::<Vector>(partials + 16 * u64::from(t.thread_idx_x()));
            }
        });
        assert_eq!(found.is_empty(), !writes_late, "{found:?}");
    }
}

#[test]
fn a_ticket_is_reset_only_by_whoever_took_the_last() {
    for resetter in [1, 2] {
        let found = findings(3, 1, |t, ticket, _| unsafe {
            if t.atomic_add(ticket, 1) == resetter {
                t.store_global(ticket, 0u32);
            }
        });
        assert_eq!(races(&found).is_empty(), resetter == 2, "{found:?}");
    }
}

#[test]
fn the_read_only_cache_races_even_with_an_ordered_write() {
    let found = findings(1, 1, |t, zeros, _| unsafe {
        t.store_global(zeros, 1u32);
        t.load_input::<u32>(zeros);
    });
    assert_eq!(races(&found), [(Action::Write, Action::CachedRead, 1)]);
}

#[test]
fn reads_of_unwritten_bytes_are_found() {
    type Kernel = fn(&Thread, Address, Address);
    let kernels: [Kernel; 4] = [
        |t, _, scratch| _ = unsafe { t.load_global::<u8>(scratch) },
        |t, _, scratch| _ = unsafe { t.atomic_add(scratch, 1) },
        |t, _, _| unsafe {
            t.store_shared(0, 0u16);
            t.load_shared::<u32>(0);
        },
        |t, zeros, _| unsafe {
            t.store_shared(0, 0u32);
            t.copy_to_shared(0, zeros);
            t.sync_threads();
            t.load_shared::<u32>(0);
        },
    ];
    for kernel in kernels {
        let found = findings(1, 1, kernel);
        assert!(
            matches!(found[..], [Finding { violation: Violation::Uninitialised(_), .. }]),
            "{found:?}"
        );
    }
}

#[test]
fn a_copy_races_until_a_barrier_follows_its_wait() {
    for waits_first in [false, true] {
        let found = findings(1, 2, |t, zeros, _| unsafe {
            t.copy_to_shared(16 * t.thread_idx_x(), zeros);
            if waits_first {
                t.await_copies();
            }
            t.sync_threads();
            t.await_copies();
            t.load_shared::<u32>(16 * (1 - t.thread_idx_x()));
        });
        assert_eq!(races(&found).is_empty(), waits_first, "{found:?}");
    }
}

#[test]
fn a_value_from_an_absent_lane_matters_only_if_it_is_used() {
    for storing_lanes in [16, 20] {
        let found = findings(1, 20, |t, _, scratch| {
            let least = t.shuffle_down(FULL_MASK, 5, 4).min(5);
            if t.lane_id() < storing_lanes {
                unsafe { t.store_global(scratch + 4 * u64::from(t.lane_id()), least) }
            }
        });
        match found[..] {
            [] => assert_eq!(storing_lanes, 16),
            [
                Finding {
                    thread: 16,
                    violation: Violation::AbsentLane { lane: 20, .. },
                    count: 4,
                    ..
                },
            ] => {
                assert_eq!(storing_lanes, 20)
            }
            _ => panic!("{found:?}"),
        }
    }
}
