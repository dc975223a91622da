//! Medians and quantiles.

use fastrand::Rng;
use warpfold::testing::reduce_streamed;
use warpfold::{
    DType, Device, Error, Groups, Layout, Method, Op, Over, Reduction, Second, TensorView,
};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::{FLAVOURS, Flavour};
use crate::errors::refused;
use crate::ranked::Ranked;
use crate::reference::format::Format;
use crate::request::{Request, pick};
use crate::view::{ARRANGEMENTS, View, boundaries, random_shape};

/// Whatever the planner chooses.
const PLANNED: Option<u32> = None;
/// Passes by one block for each tile, and by several.
const PASSES: [Option<u32>; 2] = [Some(1), Some(3)];

/// Each method on `dtypes`, which have one width, under each kernel.
pub fn every_method(checker: &mut Checker, rng: &mut Rng, dtypes: &[DType]) {
    for (&dtype, &method) in dtypes.iter().flat_map(|it| Method::ALL.iter().map(move |m| (it, m))) {
        // A thread holds half as many keys of 64 bits.
        let wide = rng.usize(34..57) / dtype.size().div_ceil(4);
        let counts = [rng.usize(2..17), wide, 16 * rng.usize(4..20)].map(|count| (count, PLANNED));
        for (count, parts) in
            counts.into_iter().chain([(pick(&[96, 101], rng), pick(&PASSES, rng))])
        {
            let (shape, axis) = pick(&[([2, count], 1), ([count, 3], 0)], rng);
            let flavour = pick(&[Flavour::FullRange, Flavour::Assorted], rng);
            let mut ranked = Ranked::dense(dtype, &shape, &[axis], flavour, rng);
            ranked.rules.method = method;
            checker.check_ranked(&ranked, &[parts]);
        }
    }
    let kernels = ["network", "wide_network", "resident", "passes"];
    let entries = kernels.map(|kernel| format!("select{}_{kernel}", 8 * dtypes[0].size()));
    checker.require_entries("", &entries.each_ref().map(String::as_str));
}

pub fn hard_quantiles(checker: &mut Checker, rng: &mut Rng) {
    for flavour in FLAVOURS {
        for _ in 0..checker.rounds(2) {
            let dtype = pick(&[DType::BF16, DType::F32, DType::F64, pick(DType::ALL, rng)], rng);
            let ranked = Ranked::dense(dtype, &[40, pick(&[2, 7, 16], rng)], &[1], flavour, rng);
            checker.check_ranked(&ranked, &[PLANNED]);
            let ranked =
                Ranked::dense(dtype, &[2, pick(&[40, 70, 333, 1100], rng)], &[1], flavour, rng);
            checker.check_ranked(&ranked, &[PLANNED, pick(&PASSES, rng)]);
        }
    }
}

/// Lengths around the limits of every team and kernel, with a tile of outputs and a part of another.
pub fn quantiles_of_every_length(checker: &mut Checker, rng: &mut Rng) {
    for count in boundaries(16_384).into_iter().chain([28, 29, 56, 57, 6144, 6145, 13_312, 13_313])
    {
        for _ in 0..checker.rounds(1) {
            let dtype = pick(&[DType::U8, DType::F16, DType::F32, DType::I32, DType::F64], rng);
            let outputs = 8200 / count.max(4) + 1;
            let (shape, axis) = pick(&[([outputs, count], 1), ([count, outputs], 0)], rng);
            let ranked = Ranked::dense(dtype, &shape, &[axis], Flavour::Sprinkled, rng);
            checker.check_ranked(&ranked, &[PLANNED]);
        }
    }
}

/// Any axes of any view, of at most about `most` elements and `outputs`.
fn random_case(most: usize, outputs: usize, rng: &mut Rng) -> Ranked {
    let shape = random_shape(most, rng);
    let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
    let request =
        std::iter::repeat_with(|| Request::over_random_axes(Op::Median, shape.len(), rng))
            .find(|request| request.result_shape(&shape).iter().product::<usize>() <= outputs)
            .expect("the search is endless");
    Ranked::new(Case::generated(pick(DType::ALL, rng), view, request, Flavour::Assorted, rng), rng)
}

pub fn random_quantiles(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..checker.rounds(150) {
        checker.check_ranked(&random_case(pick(&[64, 500, 4000], rng), 300, rng), &[PLANNED]);
    }
    for _ in 0..checker.rounds(30) {
        checker.check_ranked(&random_case(6000, 6, rng), &[pick(&PASSES, rng)]);
    }
    // Whole vectors, in several runs.
    for dtype in [DType::I8, DType::BF16, DType::F32, DType::F64] {
        let ranked = Ranked::dense(dtype, &[5, 2, 48], &[0, 2], Flavour::FullRange, rng);
        checker.check_ranked(&ranked, &[PLANNED, PASSES[1]]);
    }
}

/// None, and more than a launch takes: in any order, and with repeats.
pub fn many_quantiles(checker: &mut Checker, rng: &mut Rng) {
    for (shape, axis, parts) in [
        ([3, 9], 1, PLANNED),
        ([3, 70], 1, PLANNED),
        ([2, 500], 1, PASSES[1]),
        ([90, 5], 0, PASSES[0]),
    ] {
        for len in [0, 5, 19] {
            let mut ranked = Ranked::dense(DType::F32, &shape, &[axis], Flavour::Plain, rng);
            ranked.q = Some((0..len).map(|_| f64::from(rng.u8(..=20)) / 20.0).collect());
            checker.check_ranked(&ranked, &[parts]);
        }
    }
}

/// Two elements, with the quantile where their line crosses zero, or nearly.
pub fn hard_interpolation(checker: &mut Checker, rng: &mut Rng) {
    for dtype in [DType::F16, DType::F32, DType::F64, DType::I64] {
        for _ in 0..checker.rounds(8) {
            let q = pick(&[0.5, rng.f64(), rng.f64() / 1024.0, 1e-30 * rng.f64()], rng);
            let pair = |_, _, rng: &mut Rng| match Format::of(dtype) {
                Some(format) => {
                    let most = format.decode(format.max()).to_f64();
                    let gap = pick(&[most, 1.0, most.recip()], rng) * (0.5 + rng.f64() / 2.0);
                    vec![format.truncate(-q * gap), format.truncate((1.0 - q) * gap)]
                }
                None => {
                    let gap = rng.u64(..u64::MAX / 2) as f64;
                    [-q * gap, (1.0 - q) * gap].map(|end| end as i64 as u64 ^ rng.u64(..4)).into()
                }
            };
            let (view, request) = (View::dense(&[60, 2]), Request::over(Op::Median, &[1]));
            let mut ranked = Ranked::new(Case::built(dtype, view, request, &q, rng, pair), rng);
            (ranked.q, ranked.rules.method, ranked.rules.absolute) =
                (Some(vec![q]), Method::Linear, false);
            checker.check_ranked(&ranked, &[PLANNED]);
        }
    }
}

/// In chunks of whole outputs, and in passes over chunks.
pub fn streamed_quantiles(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..checker.rounds(40) {
        let ranked = random_case(pick(&[500, 20_000], rng), 100, rng);
        let (input, reduction, memory) =
            (ranked.case.tensor(), ranked.reduction(), pick(&[4096, 16_384], rng));
        let outcome = reduce_streamed(&checker.target.device(), &input, &reduction, memory);
        let usual = Device::cpu().reduce(&input, &reduction);
        checker.compare_ranked(&ranked, &usual, outcome, format!("in {memory} bytes"));
    }
}

/// The plans that the planner makes for a few megabytes.
pub fn large_quantiles(checker: &mut Checker, rng: &mut Rng) {
    for (dtype, shape, axes, flavour) in [
        (DType::F32, [1, 1, 1_200_000], &[2][..], Flavour::Plain),
        (DType::F64, [1, 1, 600_001], &[2], Flavour::Rising),
        (DType::BF16, [1, 20, 30_000], &[2], Flavour::Ties),
        (DType::F32, [1, 150, 4096], &[2], Flavour::Sprinkled),
        (DType::F32, [1, 365, 1500], &[1], Flavour::Sprinkled),
        (DType::I16, [1, 40_000, 19], &[1], Flavour::FullRange),
        (DType::U8, [300, 2, 1024], &[0, 2], Flavour::FullRange),
    ] {
        checker.check_ranked(&Ranked::dense(dtype, &shape, axes, flavour, rng), &[PLANNED]);
    }
}

/// Three values, each repeated 2^31 times by a stride of zero.
pub fn ranks_pass_32_bits(checker: &mut Checker, _: &mut Rng) {
    let layout = Layout::new(&[1 << 31, 3], &[0, 1], 0).unwrap();
    let input = TensorView::new(&[9, 200, 7], DType::U8, layout).unwrap();
    let reduction = Reduction::quantiles([0.33, 0.34, 0.66, 0.67]).method(Method::Lower);
    let got = checker.target.device().reduce(input, &reduction).map(|it| it.into_bytes());
    let is_right = got.as_ref().is_ok_and(|got| got == &[7, 9, 9, 200]);
    checker.record("ranks past 2^32".into(), is_right.then_some(()).ok_or(format!("{got:?}")));
}

/// Each kernel that selects, for rows and for columns.
pub fn quantiles_family(checker: &mut Checker, rng: &mut Rng) {
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        for (shape, axis) in
            [([30, 7], 1), ([27, 9], 0), ([9, 50], 1), ([100, 70], 0), ([3, 2400], 1)]
        {
            let ranked = Ranked::dense(dtype, &shape, &[axis], Flavour::Sprinkled, rng);
            checker.check_ranked(&ranked, &[PLANNED, PASSES[0], PASSES[1]]);
        }
    }
}

pub fn quantiles_by_hand(checker: &mut Checker, _: &mut Rng) {
    let (target, inf, nan) = (checker.target, f32::INFINITY, f32::NAN);
    let mut gives = |input: TensorView, reduction: Reduction, expected: &[u8]| {
        let got = target.device().reduce(input, &reduction).map(|result| result.into_bytes());
        let is_right = got.as_ref().is_ok_and(|got| got == expected);
        checker.record(format!("{reduction:?}"), is_right.then_some(()).ok_or(format!("{got:?}")));
    };
    let median = || Reduction::new(Op::Median);
    let at_3_8 = |method| Reduction::quantiles([0.375, 0.625]).method(method);
    for (input, reduction, expected) in [
        (&[1.0, 2.0, inf][..], Reduction::quantiles([0.5, 0.75, 1.0]), &[2.0, inf, inf][..]),
        (&[3e38, 3e38], median(), &[3e38]),
        (&[-3e38, 3e38], median(), &[0.0]),
        (&[-inf, inf], median(), &[nan]),
        (&[5.0, -nan, 9.0, 5.0, 1.0], median(), &[nan]),
        (&[5.0, -nan, 9.0, 5.0, 1.0], median().skip_nan(true), &[5.0]),
        (&[nan], median().skip_nan(true), &[nan]),
        (&[], median(), &[nan]),
        (&[0.0, -0.0], Reduction::quantiles([0.0, 0.5, 1.0]), &[-0.0, 0.0, 0.0]),
        (&[-8.0, 1.0, 2.0], median().absolute(true), &[2.0]),
        (&[0.0, 1.0, 2.0, 4.0, 8.0], at_3_8(Method::Linear), &[1.5, 3.0]),
        (&[0.0, 1.0, 2.0, 4.0, 8.0], at_3_8(Method::Nearest), &[2.0, 2.0]),
    ] {
        gives(input.into(), reduction, bytemuck::cast_slice(expected));
    }
    let (wide, top) = ([i64::MIN + 1, i64::MAX - 2], [f64::MAX, -f64::MAX]);
    gives((&wide).into(), median(), &(-1_f64).to_ne_bytes());
    gives(wide[..0].into(), median(), &f64::NAN.to_ne_bytes());
    gives((&top).into(), Reduction::quantile(0.75), &(f64::MAX / 2.0).to_ne_bytes());
    gives((&[i8::MIN]).into(), median().method(Method::Lower).absolute(true), &[128]);
    if target != Target::Emulator {
        let ramp: Vec<i32> = (0..(1 << 24) + 4).collect();
        gives((&ramp).into(), Reduction::quantile(1.0), &16_777_219_f64.to_ne_bytes());
    }
}

pub fn bad_quantiles(checker: &mut Checker, _: &mut Rng) {
    let (device, x, median) = (checker.target.device(), [1_i32, 2], Reduction::new(Op::Median));
    for (outcome, cause) in [
        (device.reduce(&x, &Reduction::quantile(1.5)), "from 0 to 1, not 1.5"),
        (device.reduce(&x, &Reduction::quantiles([0.5, f64::NAN])), "from 0 to 1, not NaN"),
        (device.reduce(&x, &Reduction::new(Op::Quantile)), "needs q"),
        (device.reduce_pairs(&x, Second::mask(&[true; 2]), &median), "a mask"),
        (device.reduce_groups(&x, Groups::ids(&x), &median), "groups"),
        (device.reduce_list(&[(&x).into()], &median, Over::All), "lists"),
    ] {
        refused!(checker, outcome, Error::BadQuantile { ref problem } if problem.contains(cause));
    }
    refused!(checker, device.partial_at(&x, &median, &[0], &[2]), Error::BadQuantile { .. });
    let lower = median.method(Method::Lower);
    refused!(checker, device.reduce(&x[..0], &lower), Error::EmptyReduction { .. });
    refused!(checker, device.reduce(&x, &lower.out_dtype(DType::F32)), Error::BadOutDtype { .. });
}
