//! Outputs whose rounding is in doubt are found and recomputed, wherever they are.

use fastrand::Rng;
use warpfold::testing::{Kernel, Strategy};
use warpfold::{DType, Op};

use crate::case::Case;
use crate::checker::{Checker, Path, Target};
use crate::data::Flavour;
use crate::reference::format::Format;
use crate::request::{Request, as_if_large, forced, pick, planned};
use crate::view::{Arrangement, View};

/// Which outputs have data that the fast path cannot sum.
#[derive(Clone, Copy, Debug)]
pub enum Doubt {
    Nowhere,
    Only(usize),
    EveryThird,
    Everywhere,
}

/// Each output has a sum of its own, so one that is recomputed from the wrong elements shows.
pub fn doubtful(dtype: DType, view: View, request: Request, doubt: Doubt, rng: &mut Rng) -> Case {
    let elements = |output: usize, count, rng: &mut Rng| {
        let is_doubtful = match doubt {
            Doubt::Nowhere => false,
            Doubt::Only(only) => output == only,
            Doubt::EveryThird => output.is_multiple_of(3),
            Doubt::Everywhere => true,
        };
        if is_doubtful { Flavour::Doubtful } else { Flavour::Positive }.generate(dtype, count, rng)
    };
    Case::built(dtype, view, request, &doubt, rng, elements)
}

/// Shapes with few and many outputs, and with kept and reduced axes that are flipped and permuted.
fn check_layouts(
    checker: &mut Checker,
    rng: &mut Rng,
    strategies: &[Strategy],
    most_launches: usize,
) {
    use Arrangement::*;
    let layouts: [(&[usize], &[isize], Arrangement); 10] = [
        (&[5003], &[0], Dense),
        (&[3, 2100], &[1], Reversed),
        (&[1100, 3], &[0], Dense),
        (&[301, 41], &[1], Dense),
        (&[41, 301], &[0], Padded),
        (&[5, 7, 64], &[2], Reversed),
        (&[64, 5, 7], &[0], Fortran),
        (&[4, 3, 50, 5], &[2], Transposed),
        (&[9, 4, 11, 3], &[0, 2], Reversed),
        (&[4, 9, 3, 11], &[1, 3], Gapped),
    ];
    let mut launches = 0;
    for (shape, axes, arrangement) in layouts {
        let request = Request::over(pick(&[Op::Sum, Op::Mean], rng), axes);
        let outputs: usize = request.result_shape(shape).iter().product();
        let one = pick(&[outputs - 1, rng.usize(..outputs)], rng);
        for doubt in [Doubt::Only(one), pick(&[Doubt::Everywhere, Doubt::EveryThird], rng)] {
            let dtype = pick(&[DType::F32, DType::F64, DType::BF16], rng);
            let view = View::arranged(shape, arrangement, rng);
            let case = doubtful(dtype, view, request.clone(), doubt, rng);
            for &strategy in strategies {
                checker.check_path(Path::Slow, &case, &[strategy]);
                launches = launches.max(checker.last.entries.len());
            }
        }
    }
    let is_right = checker.target == Target::Cpu || launches == most_launches;
    checker.record(
        format!("{most_launches} launches"),
        is_right.then_some(()).ok_or(format!("{launches}")),
    );
}

pub fn small_inputs_take_one_launch(checker: &mut Checker, rng: &mut Rng) {
    check_layouts(checker, rng, &[Strategy { parts: Some(3), ..planned() }, planned()], 1);
}

/// A tile that is small, or not split, is recomputed by the block that finishes it.
pub fn most_tiles_take_one_launch(checker: &mut Checker, rng: &mut Rng, kernel: Kernel) {
    check_layouts(checker, rng, &[as_if_large(forced(kernel, 1)), forced(kernel, 5)], 1);
}

pub fn large_split_tiles_take_two(checker: &mut Checker, rng: &mut Rng, kernel: Kernel) {
    check_layouts(checker, rng, &[as_if_large(forced(kernel, 5))], 2);
}

/// The short kernel's per-thread path, for each fold that may doubt.
pub fn short_outputs_in_doubt(checker: &mut Checker, rng: &mut Rng) {
    for (op, length) in [Op::Sum, Op::Mean, Op::MeanVar, Op::Stats]
        .into_iter()
        .flat_map(|op| [5, 6, 7, 17, 40].map(|n| (op, n)))
    {
        let (view, request) = (View::dense(&[301, length]), Request::over(op, &[1]));
        let case = doubtful(
            pick(&[DType::F32, DType::F64, DType::BF16], rng),
            view,
            request,
            Doubt::EveryThird,
            rng,
        );
        checker.check_path(Path::Slow, &case, &[forced(Kernel::Boxes, 1)]);
    }
}

/// More doubtful outputs than there are threads to take one each, and one that blocks must share.
pub fn much_doubt(checker: &mut Checker, rng: &mut Rng) {
    let scale = if checker.target == Target::Gpu { 16 } else { 1 };
    for (shape, axis, doubt) in [
        ([3001 * scale, 17], 1, Doubt::Everywhere),
        ([40, 1001 * scale], 0, Doubt::EveryThird),
        ([2, 30_011 * scale], 1, Doubt::Only(1)),
    ] {
        for dtype in [DType::F32, DType::F64] {
            let request = Request::over(Op::Sum, &[axis]);
            let case = doubtful(dtype, View::dense(&shape), request, doubt, rng);
            let strategies = [as_if_large(planned()), as_if_large(forced(Kernel::Strided, 2))];
            checker.check_path(Path::Slow, &case, &strategies);
        }
    }
}

/// Each thread adds so many terms that fill a digit that it must carry, upwards and then downwards.
pub fn full_digits(checker: &mut Checker, _: &mut Rng) {
    // Mantissas of ones, whose lowest bit is the highest of a digit or the lowest.
    for (dtype, term, len) in
        [(DType::F32, (187 << 23) - 1, 1 << 17), (DType::F64, (1562 << 52) - 1, 1 << 19)]
    {
        let (format, request) = (Format::of(dtype).expect("a float"), Request::all(Op::Sum));
        let mut case = Case::zeroed(dtype, View::dense(&[len + 2]), request, 0);
        (0..len).for_each(|index| case.set(index, term | format.sign(index >= len / 2)));
        // The fast path loses these.
        let small = [(len / 2, format.truncate(1e-30)), (len / 2 + 1024, 1)];
        for ((index, bits), spare) in small.into_iter().zip(len..) {
            case.set(index, bits);
            case.set(spare, term | format.sign(true));
        }
        checker.check(&case, &[forced(Kernel::Rows, 1), as_if_large(forced(Kernel::Rows, 2))]);
        checker.check_in_pieces(&case, 0, forced(Kernel::Strided, 1), &mut Rng::with_seed(0));
    }
}

/// A few small cases of both slow paths.
pub fn recompute_family(checker: &mut Checker, rng: &mut Rng) {
    let strategies = [
        planned(),
        forced(Kernel::Strided, 3),
        forced(Kernel::Rows, 1),
        forced(Kernel::Boxes, 1),
        forced(Kernel::Boxes, 3),
        as_if_large(forced(Kernel::Boxes, 3)),
    ];
    for (shape, axis, doubt) in [
        ([2, 9001], 1, Doubt::Only(1)),
        ([301, 41], 1, Doubt::Everywhere),
        ([301, 41], 0, Doubt::EveryThird),
    ] {
        for dtype in [DType::F32, DType::F64] {
            let (view, request) = (View::dense(&shape).shifted(1), Request::over(Op::Sum, &[axis]));
            checker.check_path(
                Path::Slow,
                &doubtful(dtype, view, request, doubt, rng),
                &strategies,
            );
        }
    }
}
