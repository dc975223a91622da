//! The same request on the same device gives the same bits.

use fastrand::Rng;
use rayon::ThreadPoolBuilder;
use warpfold::{DType, Op};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::Flavour;
use crate::request::{KERNELS, Request, forced, pick, planned};
use crate::view::View;

/// The ops whose last bits could depend on the order of work, on inputs that are split up.
pub fn repeated_runs(checker: &mut Checker, rng: &mut Rng) {
    let target = checker.target;
    let pools =
        [1, 2, 7].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let length = if target == Target::Emulator { 2_001 } else { 200_001 };
    let ops = [
        (Op::Sum, Flavour::Cancelling),
        (Op::Prod, Flavour::NearOne),
        (Op::Var, Flavour::Plain),
        (Op::LogSumExp, Flavour::LogProbabilities),
    ];
    for (op, flavour) in ops {
        for (dtype, shape, axis) in [(DType::F32, [3, length], 1), (DType::F64, [length, 3], 0)] {
            let request = Request::over(op, &[axis]);
            let case = Case::generated(dtype, View::dense(&shape), request, flavour, rng);
            for strategy in [planned(), forced(pick(&KERNELS, rng), 17)] {
                let run = || target.reduce(&case, strategy).unwrap().0;
                let results = pools.each_ref().map(|pool| pool.install(run));
                let verdict = match results.iter().all(|result| *result == results[0]) {
                    true => Ok(()),
                    false => Err(format!("runs differ: {results:?}\n  {case}\n  {strategy:?}")),
                };
                checker.record(format!("{op} of {dtype}"), verdict);
            }
        }
    }
}
