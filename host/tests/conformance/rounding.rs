//! The correctly rounded ops, on data that is built to make them round twice.

use fastrand::Rng;
use warpfold::DType::{self, *};
use warpfold::Op;
use warpfold::testing::Strategy;

use crate::case::Case;
use crate::checker::{Checker, Path, Target};
use crate::data::Flavour::*;
use crate::reference::accuracy::Allowed;
use crate::reference::format::Format;
use crate::request::{
    FLOAT_INPUTS, FLOAT_RESULTS, KERNELS, ROUNDED_OPS, Request, forced, pick, planned,
};
use crate::ties::{Ties, Zone};
use crate::view::View;

/// Rows or columns of `count` elements, for `op` to give as `result`.
fn batch(op: Op, result: DType, outputs: usize, count: usize, rng: &mut Rng) -> (View, Request) {
    let (shape, axis) = pick(&[([outputs, count], 1), ([count, outputs], 0)], rng);
    let request = Request::over(op, &[axis]);
    (View::dense(&shape), Request { out_dtype: Some(result), skip_nan: rng.bool(), ..request })
}

fn any_kernel(rng: &mut Rng) -> Strategy {
    forced(pick(&KERNELS, rng), pick(&[1, 1, 3], rng))
}

pub fn near_ties(checker: &mut Checker, rng: &mut Rng, op: Op) {
    for (input, result) in FLOAT_INPUTS.into_iter().flat_map(|a| FLOAT_RESULTS.map(|b| (a, b))) {
        let ties = Ties::new(op, input, result);
        let mut check = |checker: &mut Checker| {
            // Directed rounding settles most near-ties of bf16 squares, so it takes many to find a doubt.
            let rounds =
                if (checker.target, input, op) == (Target::Gpu, BF16, Op::SumSq) { 12 } else { 1 };
            for zone in [Zone::Anywhere, Zone::Anywhere, Zone::Subnormal, Zone::Top].repeat(rounds)
            {
                let (view, request) = batch(op, result, 40, pick(&[6, 17, 24, 70], rng), rng);
                let elements = |_, count, rng: &mut Rng| ties.near(zone, count, rng);
                let case = Case::built(input, view, request, &zone, rng, elements);
                checker.check(&case, &[planned(), any_kernel(rng)]);
            }
        };
        // A few of the other types' values have too little range to be inexact in `f64`, and a few
        // squares of bf16 too few bits to be inexact in two.
        match input {
            BF16 if result == F64 && matches!(op, Op::SumSq | Op::L2) => check(checker),
            BF16 | F32 | F64 => checker.takes(Path::Slow, format!("{input} to {result}"), check),
            _ => check(checker),
        }
    }
}

/// One hard output among easy ones, which a device that finishes many at once must still notice.
pub fn lone_near_ties(checker: &mut Checker, rng: &mut Rng) {
    let rounds = if checker.target == Target::Cpu { 40 } else { 2 };
    for (op, dtype) in ROUNDED_OPS.repeat(rounds).into_iter().flat_map(|op| [(op, F32), (op, F64)])
    {
        let zone = pick(&[Zone::Anywhere, Zone::Anywhere, Zone::Subnormal, Zone::Top], rng);
        let elements = |output: usize, count, rng: &mut Rng| match output % 17 {
            0 => Ties::new(op, dtype, dtype).near(zone, count, rng),
            _ => Positive.generate(dtype, count, rng),
        };
        let (view, request) = batch(op, dtype, 100, rng.usize(2..20), rng);
        checker.check(&Case::built(dtype, view, request, &zone, rng, elements), &[planned()]);
    }
}

/// The full range of exponents, cancellation, subnormals, overflow, infinities and NaN.
pub fn extreme_data(checker: &mut Checker, rng: &mut Rng, op: Op) {
    let flavours = [FullRange, Scaled, Cancelling, Doubtful, Subnormal, Huge, Sprinkled, NonFinite];
    for (input, flavour) in FLOAT_INPUTS.into_iter().flat_map(|a| flavours.map(|b| (a, b))) {
        let result = pick(&FLOAT_RESULTS, rng);
        let (view, request) = batch(op, result, 12, pick(&[2, 5, 33, 200], rng), rng);
        checker.check(&Case::generated(input, view, request, flavour, rng), &[any_kernel(rng)]);
    }
}

/// Skipped NaNs must not count in an exact mean, nor other outputs' infinities spoil it.
pub fn doubt_among_non_finite(checker: &mut Checker, rng: &mut Rng) {
    for (input, kernel) in [BF16, F32, F64].into_iter().flat_map(|a| KERNELS.map(|b| (a, b))) {
        let format = Format::of(input).expect("a float");
        let specials = [format.nan(), format.infinity(false), format.infinity(true)];
        let elements = |output: usize, count: usize, rng: &mut Rng| {
            let extra = rng.usize(1..5);
            let mut elements = Doubtful.generate(input, count - extra, rng);
            elements.extend((0..extra).map(|_| pick(&specials[..1 + output % 3], rng)));
            rng.shuffle(&mut elements);
            elements
        };
        let (view, request) = batch(Op::Mean, input, 9, 150, rng);
        let mut case = Case::built(input, view, request, &"holed and doubtful", rng, elements);
        case.request.skip_nan = true;
        checker.check_path(Path::Slow, &case, &[forced(kernel, 1), forced(kernel, 3)]);
        case.request.skip_nan = false;
        checker.check_path(Path::Fast, &case, &[forced(kernel, 1)]);
    }
}

/// Types of little range need many large terms before `f64` drops a small one. Here the large ones
/// sum to a midpoint, and the small ones cancel.
pub fn long_sums_of_short_floats(checker: &mut Checker, rng: &mut Rng) {
    const SMALL: usize = 4096;
    for (input, log2_large) in [(F16, 18), (F8E5M2, 26)] {
        if checker.target == Target::Emulator && input == F8E5M2 {
            continue;
        }
        let (format, large) = (Format::of(input).expect("a float"), 1_usize << log2_large);
        let request = Request { out_dtype: Some(F32), ..Request::all(Op::Sum) };
        let mut case = Case::zeroed(input, View::dense(&[large + SMALL + 4]), request, 0);
        case.fill(format.truncate(32_768.0));
        let pair = |_| [rng.u64(1..4); 2].into_iter().zip([false, true]);
        let mut small: Vec<_> = (0..SMALL / 2).flat_map(pair).collect();
        rng.shuffle(&mut small);
        for (index, (bits, negative)) in small.into_iter().enumerate() {
            case.set(index * (large / SMALL), bits | format.sign(negative));
        }
        for index in large..large + 4 {
            case.set(index, format.truncate((large >> 11) as f64));
        }
        let even = [Allowed::Bits((32_768.0 * large as f32).to_bits().into())];
        let check = |checker: &mut Checker| checker.check_against(&case, Some(&even), &[planned()]);
        checker.takes(Path::Slow, case.to_string(), check);
    }
}

pub fn exact_ties_stay_fast(checker: &mut Checker, rng: &mut Rng) {
    for (op, dtype) in ROUNDED_OPS.into_iter().flat_map(|a| FLOAT_RESULTS.map(|b| (a, b))) {
        // The square of a 54-bit midpoint has more bits than the fast path. The CPU proves that an `f64`
        // sum is exact from the sizes of its elements, and these lie too far apart.
        if dtype == F64 && (op == Op::L2 || checker.target == Target::Cpu) {
            continue;
        }
        let ties = Ties::new(op, dtype, dtype);
        for count in [2, 3, 12, 17] {
            let (view, request) = batch(op, dtype, 20, count, rng);
            let elements = |_, count, rng: &mut Rng| ties.exact(count, rng);
            let case = Case::built(dtype, view, request, &"exact ties", rng, elements);
            checker.check_path(Path::Fast, &case, &[planned(), any_kernel(rng)]);
        }
    }
}

/// Data less its mean, as `x - x.mean()` gives it; and plain data.
pub fn centred_data_stays_fast(checker: &mut Checker, rng: &mut Rng) {
    for (outputs, count) in [(60, 4), (60, 17), (20, 300), (4, 4096), (1, 30_001)] {
        let wide = [(Op::Sum, F64), (Op::Mean, F64)];
        let narrow = [(Op::Sum, F32), (Op::Mean, F32), (Op::Sum, BF16), (Op::Mean, F16)];
        for (op, dtype) in narrow.into_iter().chain(wide) {
            let format = Format::of(dtype).expect("a float");
            let centred = |_, count: usize, rng: &mut Rng| {
                let held = |value: f64| if dtype == F64 { value } else { (value as f32).into() };
                let bell = |_| held(rng.f64() + rng.f64() + rng.f64() - 1.5);
                let values: Vec<f64> = (0..count).map(bell).collect();
                let mean = held(values.iter().sum::<f64>() / count as f64);
                values.iter().map(|value| format.truncate(held(value - mean))).collect()
            };
            let (view, request) = batch(op, dtype, outputs, count, rng);
            let case = Case::built(dtype, view, request, &"centred", rng, centred);
            checker.check_path(Path::Fast, &case, &[planned(), any_kernel(rng)]);
        }
        // As in the gradient of a softmax, large terms cancel, and the rest are exact only in `f64`.
        let terms = [1.0, -1.0, 2_f64.powi(-20), 2_f64.powi(-45)]
            .map(|term| u64::from((term as f32).to_bits()));
        let sparse = |_, count, _: &mut Rng| {
            terms.into_iter().chain(std::iter::repeat(0)).take(count).collect()
        };
        let case = Case::built(
            F32,
            View::dense(&[outputs, count]),
            Request::over(Op::Sum, &[1]),
            &terms,
            rng,
            sparse,
        );
        // The CPU bounds its error by the sizes of the terms.
        if checker.target != Target::Cpu {
            checker.check_path(Path::Fast, &case, &[any_kernel(rng)]);
        }
        for (op, dtype) in ROUNDED_OPS.into_iter().flat_map(|op| [(op, F32), (op, F64)]) {
            let (view, request) = batch(op, dtype, outputs, count.min(4096), rng);
            let case = Case::generated(dtype, view, request, Plain, rng);
            checker.check_path(Path::Fast, &case, &[any_kernel(rng)]);
        }
    }
}
