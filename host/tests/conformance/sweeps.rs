//! Generated cases. Each sweep covers one or two dimensions in full and draws the rest at random.

use fastrand::Rng;
use warpfold::testing::{Kernel, Strategy};
use warpfold::{DType, Op};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::{FLAVOURS, Flavour};
use crate::reference::takes_any_float;
use crate::request::{
    FLOAT_RESULTS, KERNELS, Request, as_if_large, forced, pick, planned, random_strategy,
};
use crate::view::{ARRANGEMENTS, Arrangement, View, boundaries};

/// One type of each size, whose sums are exact.
const SIZES: [DType; 4] = [DType::U8, DType::I16, DType::U32, DType::I64];

/// Checks that each element reaches its own output once, and under its own index.
fn check_walk(
    checker: &mut Checker,
    rng: &mut Rng,
    dtype: DType,
    view: &View,
    axes: &[isize],
    strategies: &[Strategy],
) {
    for (op, flavour) in [(Op::Sum, Flavour::Positive), (Op::ArgMax, Flavour::Scaled)] {
        let request = Request::over(op, axes).with_random_options(dtype, rng);
        checker.check(&Case::generated(dtype, view.clone(), request, flavour, rng), strategies);
    }
}

/// Every op on `dtypes`, to each class of result and under each kernel. That reaches every plain
/// entry of their element `class`.
pub fn every_op(checker: &mut Checker, rng: &mut Rng, class: &str, dtypes: &[DType]) {
    for (&dtype, &op) in dtypes.iter().flat_map(|dtype| Op::ALL.iter().map(move |op| (dtype, op))) {
        let mut results = vec![None];
        if takes_any_float(op, dtype) {
            let other =
                if dtype.size() == 8 || !dtype.is_float() { DType::F32 } else { DType::F64 };
            results.extend([Some(other), Some(pick(&[DType::F16, DType::BF16], rng))]);
        }
        for out_dtype in results {
            let request = Request::over(op, &[1]).with_random_options(dtype, rng);
            let view = View::dense(&[2, 600 / dtype.size() + rng.usize(..40)]);
            let flavour = if op == Op::Prod { Flavour::NearOne } else { Flavour::Plain };
            let case = Case::generated(dtype, view, Request { out_dtype, ..request }, flavour, rng);
            // With boxes, one part is the short kernel and two the columns kernel.
            let parts = rng.u32(1..=2);
            checker.check(&case, &KERNELS.map(|kernel| forced(kernel, parts)));
            checker.check(&case, &[forced(Kernel::Boxes, 3 - parts), forced(Kernel::Small, 1)]);
            if matches!(op, Op::Sum | Op::L2 | Op::MeanVar | Op::Stats) {
                checker.check(&case, &[as_if_large(forced(Kernel::Boxes, 2))]);
                checker.check_in_pieces(&case, 0, forced(pick(&KERNELS, rng), rng.u32(1..=2)), rng);
            }
        }
    }
    checker.require_entries(class, &["rows", "short", "columns", "strided", "small", "recompute"]);
}

/// Every op on every flavour of data.
pub fn every_flavour(checker: &mut Checker, rng: &mut Rng, dtypes: &[DType]) {
    let rounds = if checker.target == Target::Cpu { 3 } else { 1 };
    for (&op, flavour) in Op::ALL.iter().flat_map(|op| FLAVOURS.map(|flavour| (op, flavour))) {
        for _ in 0..rounds {
            let (dtype, count) = (pick(dtypes, rng), pick(&[1, 2, 3, 4, 7, 18, 67, 300], rng));
            let (shape, axis) = pick(&[([8, count], 1), ([count, 8], 0)], rng);
            let request = Request::over(op, &[axis]).with_random_options(dtype, rng);
            let case = Case::generated(dtype, View::dense(&shape), request, flavour, rng);
            checker.check(&case, &[forced(pick(&KERNELS, rng), pick(&[1, 1, 2], rng))]);
        }
    }
}

/// Rows and columns whose length, and whose number, is at or beside a power of two.
pub fn boundary_sizes(checker: &mut Checker, rng: &mut Rng, kernel: Kernel) {
    for dtype in SIZES {
        // The longest span twice what a whole block reads at once, or a whole box.
        for size in boundaries(32_768 / dtype.size()) {
            let few = if size < 2000 { rng.usize(2..6) } else { 2 };
            let mut shapes = vec![([few, size], 1), ([size, few], 0)];
            if size < 1100 {
                shapes.extend([([size, few], 1), ([few, size], 0)]);
            }
            // The rows kernel takes no columns.
            shapes.retain(|&(_, axis)| axis == 1 || kernel != Kernel::Rows);
            if checker.target != Target::Cpu {
                shapes = vec![pick(&shapes, rng)];
            }
            for (shape, axis) in shapes {
                let view = View::dense(&shape).shifted(rng.usize(..2));
                let split = Strategy { box_bytes: Some(2048), ..forced(kernel, 3) };
                check_walk(checker, rng, dtype, &view, &[axis], &[forced(kernel, 1), split]);
            }
        }
    }
}

/// Every subset of the axes up to rank 4, in every arrangement.
pub fn axis_subsets(checker: &mut Checker, rng: &mut Rng, kernel: Kernel) {
    for rank in 0..=4 {
        for subset in 0..1 << rank {
            let axes: Vec<isize> = (0..rank).filter(|axis| subset >> axis & 1 == 1).collect();
            for arrangement in ARRANGEMENTS {
                let longest = [0, 300, 40, 12, 7][rank as usize];
                let shape: Vec<usize> = (0..rank).map(|_| rng.usize(2..=longest)).collect();
                let view = View::arranged(&shape, arrangement, rng);
                let (dtype, strategy) = (pick(&SIZES, rng), forced(kernel, rng.u32(1..=2)));
                check_walk(checker, rng, dtype, &view, &axes, &[strategy]);
            }
        }
    }
}

/// Axes that cannot be merged: alternately kept and reduced, or all of one kind and transposed.
pub fn high_ranks(checker: &mut Checker, rng: &mut Rng) {
    let strategies = KERNELS.map(|kernel| Strategy { kernel: Some(kernel), ..planned() });
    for rank in 5..=16 {
        let view = View::arranged(&vec![2; rank], Arrangement::Reversed, rng);
        let axes: Vec<isize> = (rng.isize(0..2)..rank as isize).step_by(2).collect();
        check_walk(checker, rng, DType::I16, &view, &axes, &strategies);
    }
    let view = View::arranged(&[2; 16], Arrangement::Fortran, rng);
    check_walk(checker, rng, DType::U32, &view, &Vec::from_iter(0..16), &strategies);
    check_walk(checker, rng, DType::U32, &view, &[], &strategies[1..]);
}

/// Rows and columns that start at each place in a vector.
pub fn every_alignment(checker: &mut Checker, rng: &mut Rng) {
    for dtype in SIZES {
        let per_vector = 16 / dtype.size();
        for offset in 0..per_vector {
            for length in [per_vector - 1, per_vector, 2 * per_vector + 1, 9 * per_vector] {
                let view = View::dense(&[5, length]).shifted(offset);
                let [rows, boxes, _] = KERNELS.map(|kernel| forced(kernel, 1));
                check_walk(checker, rng, dtype, &view, &[1], &[rows, boxes]);
                check_walk(checker, rng, dtype, &view, &[0], &[boxes]);
            }
        }
    }
}

/// Trees of one to four levels, full and not, for states of every size.
pub fn merge_trees(checker: &mut Checker, rng: &mut Rng) {
    for parts in [2, 3, 4, 5, 15, 16, 17, 65] {
        for op in [Op::Sum, Op::ArgMin, Op::Var, Op::LogSumExp, Op::Prod, Op::Max, Op::Stats] {
            let dtype = pick(&[DType::F32, DType::F64, DType::I64], rng);
            let (length, few) = (parts as usize * 130 + rng.usize(..9), rng.usize(1..4));
            let (shape, axis) = pick(&[([few, length], 1), ([length, few], 0)], rng);
            let request = Request::over(op, &[axis]).with_random_options(dtype, rng);
            let flavour = if op == Op::Prod { Flavour::NearOne } else { Flavour::Positive };
            let case = Case::generated(dtype, View::dense(&shape), request, flavour, rng);
            checker.check(&case, &KERNELS.map(|kernel| forced(kernel, parts)));
        }
    }
}

/// Every op, with an axis of length 0 that is reduced, kept or both.
pub fn empty_axes(checker: &mut Checker, rng: &mut Rng) {
    for &op in Op::ALL {
        for dtype in [DType::F32, DType::F64, pick(DType::ALL, rng), pick(&SIZES, rng)] {
            for (shape, axes) in
                [([3, 0], &[1][..]), ([3, 0], &[0]), ([0, 0], &[0]), ([0, 2], &[0, 1])]
            {
                let request = Request::over(op, axes).with_random_options(dtype, rng);
                let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
                let case = Case::generated(dtype, view, request, Flavour::Plain, rng);
                checker.check(&case, &[random_strategy(rng)]);
            }
        }
    }
}

/// So many outputs that a block takes them in several passes.
pub fn many_short_outputs(checker: &mut Checker, rng: &mut Rng) {
    let outputs = if checker.target == Target::Gpu { 300_007 } else { 20_011 };
    let strategies = KERNELS.map(|kernel| Strategy { kernel: Some(kernel), ..planned() });
    for (shape, axis) in [([outputs, 2], 1), ([3, outputs], 0)] {
        check_walk(checker, rng, DType::I16, &View::dense(&shape), &[axis], &strategies);
    }
}

/// Outputs of every length that the short kernel lists, and some more, along each axis and in every
/// arrangement. Options stay usual, or the planner would not take that path.
pub fn per_thread_outputs(checker: &mut Checker, rng: &mut Rng) {
    for length in (1..=9).chain([16, 17, 32, 48]) {
        for &op in Op::ALL {
            let (dtype, axis) = (pick(DType::ALL, rng), rng.usize(..3));
            let mut shape = [rng.usize(2..24), rng.usize(2..24), rng.usize(2..24)];
            shape[axis] = length;
            let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
            let request = Request { last_index: rng.bool(), ..Request::over(op, &[axis as isize]) };
            let case = Case::generated(dtype, view, request, pick(&FLAVOURS, rng), rng);
            checker.check(&case, &[forced(Kernel::Boxes, 1)]);
        }
    }
}

/// Results whose innermost axis is memory's outermost, in boxes that have to cut both.
pub fn transposed_results(checker: &mut Checker, rng: &mut Rng) {
    for dtype in SIZES {
        for (length, axis) in [(1, 1), (3, 0), (2, 1), (5, 2), (2, 3)] {
            let mut shape = vec![rng.usize(40..150), rng.usize(1..=2), rng.usize(20..60)];
            shape.insert(axis, length);
            let view = View::arranged(&shape, Arrangement::Fortran, rng);
            let strategies = [1024, 4096]
                .map(|bytes| Strategy { box_bytes: Some(bytes), ..forced(Kernel::Boxes, 1) });
            check_walk(checker, rng, dtype, &view, &[axis as isize], &strategies);
        }
    }
}

/// Five short axes, of which any are reduced, in any order. Boxes are drawn from all that the planner
/// prices, so that what is tested does not hang on the prices.
pub fn interleaved_axes(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..12 {
        for op in [Op::Sum, Op::ArgMax, Op::ArgMin, Op::Var, Op::MinMax, Op::Any] {
            let mut shape = [2..5, 2..8, 2..14, 1..4, 20..90].map(|extents| rng.usize(extents));
            let mut axes = [0, 1, 2, 3, 4];
            rng.shuffle(&mut shape);
            rng.shuffle(&mut axes);
            let arrangement = pick(&[Arrangement::Transposed, Arrangement::Mixed], rng);
            let view = View::arranged(&shape, arrangement, rng);
            let reduced = &axes[..pick(&[1, 1, 2, 3, 4], rng)];
            let request = Request { last_index: rng.bool(), ..Request::over(op, reduced) };
            let (dtype, flavour) = (pick(DType::ALL, rng), pick(&FLAVOURS, rng));
            let case = Case::generated(dtype, view, request, flavour, rng);
            // The cheapest few mostly take the per-thread path, and a split forces the columns kernel.
            let strategies = [(1, 3), (1, 12), (1, 1000), (3, 1000)].map(|(parts, among)| {
                let mut strategy = forced(Kernel::Boxes, parts);
                strategy.box_bytes = pick(&[Some(512), Some(2048), None], rng);
                strategy.tuning.passed_over = rng.usize(..among);
                strategy
            });
            checker.check(&case, &strategies);
        }
    }
}

/// The small kernel at lengths around a block's batch, whole and split, in every arrangement.
pub fn small_inputs(checker: &mut Checker, rng: &mut Rng) {
    for length in [2, 255, 256, 257, 513, 769, 1023, 1024, 1025, 4100, 40_000] {
        for op in [Op::Sum, Op::L2, Op::Var, Op::LogSumExp, Op::Min, Op::ArgMax] {
            let (dtype, shape) = (pick(&FLOAT_RESULTS, rng), [rng.usize(1..=2), length]);
            let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
            let request = Request::over(op, &[1]).with_random_options(dtype, rng);
            let case = Case::generated(dtype, view, request, pick(&FLAVOURS, rng), rng);
            checker.check(&case, &[planned(), forced(Kernel::Small, pick(&[2, 3, 40], rng))]);
        }
    }
    let ran = checker.target == Target::Cpu
        || checker.entries.iter().any(|name| name.ends_with("_small"));
    checker.record("small".into(), if ran { Ok(()) } else { Err("never ran".into()) });
}

/// A seeded sample of everything at once.
pub fn random_cases(checker: &mut Checker, rng: &mut Rng, ops: &[Op]) {
    let cases = if checker.target == Target::Cpu { 400 } else { 100 };
    for _ in 0..cases {
        let case = Case::random(pick(ops, rng), pick(&[64, 500, 2000, 8000], rng), rng);
        checker.check(&case, &[random_strategy(rng), planned()]);
    }
}

/// One kernel with states of several sizes: aligned and not, split and not, along and across rows.
pub fn kernel_family(checker: &mut Checker, rng: &mut Rng, kernel: Kernel) {
    let folds = [
        (Op::Sum, DType::F32),
        (Op::ArgMax, DType::BF16),
        (Op::Var, DType::F64),
        (Op::Max, DType::U8),
        (Op::LogSumExp, DType::F16),
        (Op::Stats, DType::F32),
    ];
    let strategies = [forced(kernel, 1), forced(kernel, 5)];
    for (op, dtype) in folds {
        for (shape, axis, offset) in
            [([2, 4096], 1, 0), ([3, 2501], 1, 1), ([301, 17], 1, 3), ([301, 17], 0, 1)]
        {
            let (view, request) = (View::dense(&shape).shifted(offset), Request::over(op, &[axis]));
            if axis == 1 || kernel != Kernel::Rows {
                checker.check(
                    &Case::generated(dtype, view, request, Flavour::Plain, rng),
                    &strategies,
                );
            }
        }
    }
}

/// The largest states, written out whole.
pub fn partial_family(checker: &mut Checker, rng: &mut Rng) {
    for (op, dtype) in
        [Op::L2, Op::Stats].into_iter().flat_map(|op| [(op, DType::F32), (op, DType::F64)])
    {
        let (view, request) = (View::dense(&[3, 2501]).shifted(1), Request::over(op, &[1]));
        let case = Case::generated(dtype, view, request, Flavour::FullRange, rng);
        for kernel in KERNELS {
            checker.check_in_pieces(&case, 1, forced(kernel, 3), rng);
        }
    }
}
