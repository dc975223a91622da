//! What gives the same bits: any op when it is run again, and the exact ones everywhere.

use fastrand::Rng;
use rayon::ThreadPoolBuilder;
use warpfold::{DType, Op};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::Flavour;
use crate::request::{
    FLOAT_INPUTS, KERNELS, ROUNDED_OPS, Request, forced, pick, planned, random_strategy,
};
use crate::ties::{Ties, Zone};
use crate::view::{Arrangement, View};

/// The ops whose last bits could depend on the order of work, on inputs that are split up.
pub fn repeated_runs(checker: &mut Checker, rng: &mut Rng) {
    let target = checker.target;
    let pools =
        [1, 2, 7].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    let length = if target == Target::Emulator { 2_001 } else { 100_001 };
    let ops = [
        (Op::Sum, Flavour::Cancelling),
        (Op::Prod, Flavour::NearOne),
        (Op::Var, Flavour::Plain),
        (Op::Stats, Flavour::Sprinkled),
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

/// The same rows on another device, in Fortran order, shuffled, alone and in a larger batch.
pub fn rearranged_rows(checker: &mut Checker, rng: &mut Rng) {
    const ROWS: usize = 6;
    let target = checker.target;
    let other = if target == Target::Cpu { Target::Emulator } else { Target::Cpu };
    for (op, dtype) in ROUNDED_OPS.into_iter().flat_map(|op| FLOAT_INPUTS.map(|dtype| (op, dtype)))
    {
        let (request, count) = (Request::over(op, &[1]), pick(&[17, 100, 515], rng));
        let ties = Ties::new(op, dtype, request.result_dtype(dtype));
        let row = |index: usize| match index % 3 {
            0 => ties.near(Zone::Anywhere, count, rng),
            1 => Flavour::Doubtful.generate(dtype, count, rng),
            _ => Flavour::Assorted.generate(dtype, count, rng),
        };
        let rows: Vec<Vec<u64>> = (0..ROWS).map(row).collect();
        let mut shuffled = rows.clone();
        shuffled.iter_mut().for_each(|row| rng.shuffle(row));

        let mut run = |target: Target, rows: &[Vec<u64>], arrangement| {
            let view = View::arranged(&[rows.len(), count], arrangement, rng);
            let elements = |output: usize, _, _: &mut Rng| rows[output].clone();
            let case = Case::built(dtype, view, request.clone(), &"given rows", rng, elements);
            target.reduce(&case, random_strategy(rng)).unwrap().0.bytes().to_vec()
        };
        let usual = run(target, &rows, Arrangement::Dense);
        let batch = run(target, &[&rows[..]; 7].concat(), Arrangement::Dense);
        let variants = [
            ("on another device", run(other, &rows, Arrangement::Dense)),
            ("in Fortran order", run(target, &rows, Arrangement::Fortran)),
            ("shuffled", run(target, &shuffled, Arrangement::Reversed)),
            (
                "alone",
                rows.chunks(1).flat_map(|row| run(target, row, Arrangement::Dense)).collect(),
            ),
            ("in a batch", batch[batch.len() - usual.len()..].to_vec()),
        ];
        for (how, bytes) in variants {
            let verdict =
                (bytes == usual).then_some(()).ok_or(format!("{bytes:x?}, not {usual:x?}"));
            checker.record(format!("{op} of {dtype} {how}"), verdict);
        }
    }
}
