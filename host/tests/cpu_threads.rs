//! The CPU's threads: they ignore the floating-point mode that they were left in, and stop when asked.

#![cfg(target_arch = "x86_64")]

use std::arch::asm;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use warpfold::ndarray::Array2;
use warpfold::{Device, Error, Op, Reduction};

/// Flush results and operands to zero, and round towards zero, with every exception masked.
const HOSTILE: u32 = 0xffc0;

fn controls() -> u32 {
    let mut mode = 0_u32;
    // SAFETY: it writes four bytes to `mode`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode) };
    mode & 0xffc0
}

fn turn_hostile() {
    // SAFETY: these threads do no arithmetic of their own afterwards.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &HOSTILE) };
}

#[test]
fn every_thread_computes_in_the_default_mode_and_gets_its_own_back() {
    let tiny = Array2::from_shape_fn((1024, 1024), |(row, column)| {
        f32::from_bits((512 + row * column % 7) as u32)
    });
    let results = || {
        let (cpu, mut results) = (Device::cpu(), Vec::new());
        for op in [Op::Sum, Op::Mean, Op::Std, Op::CountNonzero, Op::ArgMax] {
            for axes in [&[0][..], &[1], &[0, 1]] {
                let reduction = Reduction::new(op).over(axes);
                results.push(cpu.reduce(&tiny, &reduction).unwrap());
                results.push(cpu.partial(&tiny, &reduction).unwrap().finish().unwrap());
            }
        }
        results
    };
    let expected = results();
    assert!(expected.iter().all(|result| result.bytes().iter().any(|&byte| byte != 0)));

    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).start_handler(|_| turn_hostile());
    let pool = pool.build().unwrap();
    assert!(pool.install(results) == expected);
    assert_eq!(pool.broadcast(|_| controls()), [HOSTILE; 3]);
}

#[test]
fn a_stopped_cpu_gives_an_error() {
    let stopped = Device::cpu_until(Arc::new(AtomicBool::new(true)));
    for rows in [1, 1024] {
        let outcome = stopped.reduce(&Array2::<f32>::ones((rows, 1024)), &Reduction::new(Op::Sum));
        assert!(matches!(outcome, Err(Error::Interrupted)));
    }
}
