//! Pieces of an input, reduced apart and merged in any order, give the whole's result.

use fastrand::Rng;
use warpfold::testing::{Strategy, partial_traced};
use warpfold::{DType, Device, Error, Op, Partial, Result, Tensor, TensorView};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::Flavour;
use crate::errors::refused;
use crate::reference::exact::Exact;
use crate::reference::format::{Format, Rounding};
use crate::request::{
    FLOAT_INPUTS, FLOAT_RESULTS, ROUNDED_OPS, Request, pick, planned, random_strategy,
};
use crate::ties::{Ties, Zone};
use crate::view::{ARRANGEMENTS, View};

/// A box of a case's elements.
#[derive(Clone, Debug)]
pub struct Piece {
    pub origin: Vec<usize>,
    pub view: View,
}

/// Cuts `case` up to `cuts` times across reduced axes. Now and then one more piece is empty.
pub fn cut(case: &Case, cuts: usize, rng: &mut Rng) -> Vec<Piece> {
    let rank = case.view.shape.len();
    let mut pieces = vec![Piece { origin: vec![0; rank], view: case.view.clone() }];
    for _ in 0..cuts {
        let index = rng.usize(..pieces.len());
        let before = &mut pieces[index];
        let can_be_cut =
            |&axis: &usize| case.request.reduces(axis, rank) && before.view.shape[axis] > 1;
        let axes: Vec<usize> = (0..rank).filter(can_be_cut).collect();
        let Some(axis) = rng.choice(axes).filter(|_| !case.view.shape.contains(&0)) else {
            continue;
        };
        let (at, mut after) = (rng.usize(1..before.view.shape[axis]), before.clone());
        before.view.shape[axis] = at;
        after.view.shape[axis] -= at;
        after.view.offset =
            after.view.offset.strict_add_signed(at as isize * after.view.strides[axis]);
        after.origin[axis] += at;
        pieces.push(after);
    }
    if let Some(axis) = (0..rank).find(|&axis| case.request.reduces(axis, rank) && rng.u8(..8) == 0)
    {
        let mut empty = pieces[0].clone();
        empty.view.shape[axis] = 0;
        pieces.push(empty);
    }
    pieces
}

/// Merges as a random tree, and sends some through bytes.
pub fn merge_at_random(mut partials: Vec<Partial>, rng: &mut Rng) -> Result<Tensor> {
    loop {
        let mut partial = partials.swap_remove(rng.usize(..partials.len()));
        if rng.bool() {
            partial = Partial::from_bytes(&partial.to_bytes())?;
        }
        match rng.choice(&mut partials) {
            Some(other) => other.merge(&partial)?,
            None => return partial.finish(),
        }
    }
}

impl Checker {
    /// Reduces each piece here or, now and then, on the CPU, and merges them.
    fn merged(
        &mut self,
        case: &Case,
        pieces: &[Piece],
        strategy: Strategy,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        let (reduction, mut partials) = (case.request.reduction(), Vec::new());
        for (index, Piece { origin, view }) in pieces.iter().enumerate() {
            let target = if index > 0 && rng.u8(..4) == 0 { Target::Cpu } else { self.target };
            let input = TensorView::new(case.bytes(), case.dtype, view.layout())?;
            let place = (&origin[..], &case.view.shape[..]);
            let (partial, trace) =
                partial_traced(&target.device(), input, &reduction, place, strategy)?;
            self.entries.extend(trace.entries);
            partials.push(partial);
        }
        merge_at_random(partials, rng)
    }

    /// Holds the merged partials of `case`, cut up to `cuts` times, to the reference.
    pub fn check_in_pieces(&mut self, case: &Case, cuts: usize, strategy: Strategy, rng: &mut Rng) {
        self.check_pieces(case, &cut(case, cuts, rng), strategy, rng);
    }

    fn check_pieces(&mut self, case: &Case, pieces: &[Piece], strategy: Strategy, rng: &mut Rng) {
        let outcome = self.merged(case, pieces, strategy, rng);
        let verdict = case.judge(outcome.as_ref(), case.expected().as_deref());
        let verdict = verdict.map_err(|why| format!("{why}\n  {case}\n  {pieces:?} {strategy:?}"));
        self.record(format!("partial {} of {}", case.request.op, case.dtype), verdict);
    }
}

pub fn any_split_of_any_op(checker: &mut Checker, rng: &mut Rng) {
    let rounds = if checker.target == Target::Cpu { 60 } else { 8 };
    for &op in Op::ALL.iter().flat_map(|op| std::iter::repeat_n(op, rounds)) {
        let case = Case::random(op, pick(&[64, 500, 2000], rng), rng);
        checker.check_in_pieces(&case, rng.usize(..5), random_strategy(rng), rng);
    }
}

/// The data is gone when partials merge, so no doubt may be left in them.
pub fn near_ties_in_pieces(checker: &mut Checker, rng: &mut Rng) {
    for (op, input) in ROUNDED_OPS.into_iter().flat_map(|op| FLOAT_INPUTS.map(|dtype| (op, dtype)))
    {
        for zone in [Zone::Anywhere, pick(&[Zone::Subnormal, Zone::Top], rng)] {
            let result = pick(&FLOAT_RESULTS, rng);
            let request = Request { out_dtype: Some(result), ..Request::over(op, &[0, 2]) };
            let view = View::arranged(&[3, 12, pick(&[6, 90], rng)], pick(&ARRANGEMENTS, rng), rng);
            let elements =
                |_, count, rng: &mut Rng| Ties::new(op, input, result).near(zone, count, rng);
            let case = Case::built(input, view, request, &zone, rng, elements);
            checker.check_in_pieces(&case, 3, random_strategy(rng), rng);
        }
    }
}

/// Pieces long enough to be summed a block at a time, with one sign and with both.
pub fn long_pieces(checker: &mut Checker, rng: &mut Rng) {
    use Flavour::*;
    let length = if checker.target == Target::Emulator { 1500 } else { 9001 };
    for flavour in [Plain, Offset, Scaled, FullRange, Doubtful, Huge, Subnormal, Zeros, Sprinkled] {
        for op in
            [Op::Mean, pick(&[Op::Sum, Op::L1], rng), pick(&[Op::L2, Op::SumSq], rng), Op::Stats]
        {
            let dtype = pick(&[DType::F32, DType::F64, DType::F64, DType::BF16, DType::F16], rng);
            let (shape, axis) = pick(&[([2, length], 1), ([length / 9, 18], 0)], rng);
            let request = Request { skip_nan: rng.bool(), ..Request::over(op, &[axis]) };
            let case = Case::generated(dtype, View::dense(&shape), request, flavour, rng);
            checker.check_in_pieces(&case, 1, random_strategy(rng), rng);
        }
    }
}

/// Pieces of a few elements each, with more outputs than are unpacked at once.
pub fn thin_pieces_of_many_outputs(checker: &mut Checker, rng: &mut Rng) {
    let scale = if checker.target == Target::Emulator { 1 } else { 8 };
    for (op, dtype, shape) in [
        (Op::Mean, DType::F32, [5 * scale, 23, 131]),
        (Op::L2, DType::F64, [scale, 70, 113]),
        (Op::MeanVar, DType::F64, [2 * scale, 40, 90]),
        (Op::Var, DType::F16, [3, 20, 50]),
    ] {
        let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
        let request = Request { skip_nan: true, keepdims: rng.bool(), ..Request::over(op, &[1]) };
        let case = Case::generated(dtype, view, request, Flavour::Assorted, rng);
        checker.check_in_pieces(&case, 12, planned(), rng);
    }
}

/// Each piece is summed without loss, but their merger may round, cancel or overflow.
pub fn exact_pieces_of_distant_sizes(checker: &mut Checker, rng: &mut Rng) {
    const PIECES: usize = 6;
    const LENGTH: usize = 16;
    let piece = |index| Piece {
        origin: vec![index * LENGTH],
        view: View { offset: index * LENGTH, ..View::dense(&[LENGTH]) },
    };
    let pieces: Vec<_> = (0..PIECES).map(piece).collect();
    for _ in 0..if checker.target == Target::Cpu { 3000 } else { 30 } {
        let dtype = pick(&[DType::F16, DType::BF16, DType::F32, DType::F64, DType::F64], rng);
        let format = Format::of(dtype).unwrap();
        let one = format.round(&Exact::power_of_two(0), Rounding::NearestEven);
        let sizes = [1, one, format.max(), rng.u64(..format.max()), rng.u64(..format.max())];
        let elements = |_, count, rng: &mut Rng| {
            let mut elements = vec![0; count];
            for piece in elements.chunks_mut(LENGTH) {
                let rare = rng.choice([format.infinity(false), format.nan()]);
                let size = rare.filter(|_| rng.u8(..30) == 0).unwrap_or(pick(&sizes, rng));
                piece[rng.usize(..LENGTH)] = format.sign(rng.bool()) | size;
            }
            elements
        };
        let op = pick(&ROUNDED_OPS, rng);
        let out_dtype = Some(pick(&FLOAT_RESULTS, rng));
        let request = Request { skip_nan: rng.bool(), out_dtype, ..Request::all(op) };
        let view = View::dense(&[PIECES * LENGTH]);
        let case = Case::built(dtype, view, request, &"one number a piece", rng, elements);
        checker.check_pieces(&case, &pieces, planned(), rng);
    }
}

/// Ordinary data pays for a few words of each state, and a thin piece for its elements alone.
pub fn partials_are_small(checker: &mut Checker, rng: &mut Rng) {
    const OUTPUTS: usize = 200;
    for (op, dtype, count, most) in [
        (Op::Mean, DType::F32, 1, 4),
        (Op::Mean, DType::F32, 40, 24),
        (Op::Mean, DType::F32, 200, 20),
        (Op::L2, DType::F32, 40, 24),
        (Op::Sum, DType::F64, 2, 16),
        (Op::Sum, DType::F64, 40, 32),
        (Op::Sum, DType::F64, 200, 24),
        (Op::L2, DType::F64, 40, 40),
    ] {
        let (view, request) = (View::dense(&[count, OUTPUTS]), Request::over(op, &[0]));
        let case = Case::generated(dtype, view, request, Flavour::Plain, rng);
        let partial = checker.target.device().partial(case.tensor(), &case.request.reduction());
        let each = (partial.unwrap().to_bytes().len() - 100) / OUTPUTS;
        let verdict = (each <= most).then_some(()).ok_or(format!("{each} bytes an output"));
        checker.record(format!("{op} of {count} {dtype}"), verdict);
    }
}

fn of_zeros(device: &Device, dtype: DType, shape: &[usize], request: Request) -> Partial {
    let case = Case::zeroed(dtype, View::dense(shape), request, 0);
    device.partial(case.tensor(), &case.request.reduction()).unwrap()
}

pub fn mismatches_are_refused(checker: &mut Checker, _: &mut Rng) {
    let device = checker.target.device();
    let var = Request::over(Op::Var, &[1]);
    let mut ours = of_zeros(&device, DType::F32, &[2, 3], var.clone());
    let bytes = ours.to_bytes();
    for (dtype, shape, request) in [
        (DType::F32, [2, 3], Request::over(Op::Std, &[1])),
        (DType::F64, [2, 3], var.clone()),
        (DType::F32, [3, 3], var.clone()),
        (DType::F32, [2, 3], Request::over(Op::Var, &[0])),
        (DType::F32, [2, 3], Request { ddof: 1.0, ..var.clone() }),
        (DType::F32, [2, 3], Request { skip_nan: true, ..var.clone() }),
        (DType::F32, [2, 3], Request { out_dtype: Some(DType::F16), ..var.clone() }),
    ] {
        let outcome = ours.merge(&of_zeros(&device, dtype, &shape, request));
        refused!(checker, outcome, Error::PartialMismatch { .. });
    }
    assert_eq!(ours.to_bytes(), bytes, "a refused merge changes nothing");

    let argmax = || of_zeros(&device, DType::F32, &[3], Request::all(Op::ArgMax));
    refused!(checker, argmax().merge(&argmax()), Error::PartialMismatch { .. });
    let part = Case::zeroed(DType::F32, View::dense(&[2, 3]), var, 0);
    let outside = device.partial_at(part.tensor(), &part.request.reduction(), &[0, 2], &[2, 4]);
    refused!(checker, outside, Error::OutsideWhole { .. });

    for length in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[length] ^= 1;
        refused!(checker, Partial::from_bytes(&damaged), Error::BadPartial { .. });
        refused!(checker, Partial::from_bytes(&bytes[..length]), Error::BadPartial { .. });
    }
    refused!(checker, Partial::from_bytes(&[&bytes[..], &[0]].concat()), Error::BadPartial { .. });
    let release = env!("CARGO_PKG_VERSION").as_bytes();
    let place = bytes.windows(release.len()).position(|window| window == release);
    let mut of_another_release = bytes;
    of_another_release[place.expect("the bytes name their release")] ^= 1;
    refused!(checker, Partial::from_bytes(&of_another_release), Error::BadPartial { ref problem } if problem.contains("not written by"));
}
