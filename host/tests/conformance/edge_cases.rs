//! Inputs of kinds that have broken other reduction libraries, with their values written out.

use fastrand::Rng;
use warpfold::DType::{self, *};
use warpfold::Op::{self, *};
use warpfold::testing::Strategy;

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::reference::accuracy::Allowed;
use crate::reference::format::{Format, mask};
use crate::request::{KERNELS, Request, each_kernel_and_split, planned};
use crate::view::View;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The bits of a `value` that `dtype` holds exactly.
fn encode(dtype: DType, value: f64) -> u64 {
    Format::of(dtype).map_or(value as i64 as u64 & mask(dtype), |format| format.truncate(value))
}

/// A buffer of `values`, seen through `view`.
fn viewed(dtype: DType, values: &[f64], view: View, request: Request) -> Case {
    let mut case = Case::zeroed(dtype, view, request, 0);
    values.iter().enumerate().for_each(|(index, &value)| case.set(index, encode(dtype, value)));
    case
}

fn flat(dtype: DType, values: &[f64], op: Op) -> Case {
    viewed(dtype, values, View::dense(&[values.len()]), Request::all(op))
}

fn rows(dtype: DType, values: &[f64], count: usize, op: Op) -> Case {
    viewed(dtype, values, View::dense(&[count, values.len() / count]), Request::over(op, &[1]))
}

fn skipping_nan(mut case: Case) -> Case {
    case.request.skip_nan = true;
    case
}

fn exactly(case: &Case, values: &[f64]) -> Vec<Allowed> {
    let dtype = case.request.result_dtype(case.dtype);
    values.iter().map(|&value| Allowed::Bits(encode(dtype, value))).collect()
}

fn every_strategy() -> Vec<Strategy> {
    [vec![planned()], each_kernel_and_split()].concat()
}

/// For inputs that one block, or small boxes, would take too long over.
fn each_kernel_as_planned(target: Target) -> Vec<Strategy> {
    let kernels = KERNELS.map(|kernel| Strategy { kernel: Some(kernel), ..planned() });
    match target {
        Target::Cpu => vec![planned()],
        Target::Emulator => every_strategy(),
        Target::Gpu => kernels.to_vec(),
    }
}

impl Checker {
    /// The reference must allow `values` too, so these cases test it as well.
    fn reference_allows(&mut self, case: &Case, values: &[f64]) {
        let dtype = case.request.result_dtype(case.dtype);
        let bytes =
            |&value: &f64| encode(dtype, value).to_le_bytes().into_iter().take(dtype.size());
        let written: Vec<u8> = values.iter().flat_map(bytes).collect();
        let verdict = case.judge_values(&written, &case.expected().expect("there are values"));
        self.record(format!("the reference, on {case}"), verdict);
    }

    fn gives(&mut self, case: Case, values: &[f64]) {
        self.reference_allows(&case, values);
        self.check_against(&case, Some(&exactly(&case, values)), &every_strategy());
    }
}

pub fn long_constant_columns(checker: &mut Checker, _: &mut Rng) {
    for (op, value, length, result) in [(Mean, 1.0, 1 << 25, 1.0), (Std, 77.0, 2_000_000, 0.0)] {
        let length = if checker.target == Target::Emulator { length / 1000 } else { length };
        let mut case = Case::zeroed(F32, View::dense(&[length, 2]), Request::over(op, &[0]), 0);
        case.fill(encode(F32, value));
        let strategies = each_kernel_as_planned(checker.target);
        checker.check_against(&case, Some(&exactly(&case, &[result; 2])), &strategies);
    }
}

pub fn narrow_floats_accumulate_wide(checker: &mut Checker, _: &mut Rng) {
    checker.gives(flat(BF16, &[1.0; 1000], Sum), &[1000.0]);
    checker.gives(flat(F16, &[300.0, 400.0], L2), &[500.0]);
    for (op, result) in [(Min, -448.0), (Max, 3.0), (Sum, -444.5)] {
        checker.gives(flat(F8E4M3, &[-448.0, 0.5, 3.0], op), &[result]);
    }
}

pub fn nothing_overflows_midway(checker: &mut Checker, _: &mut Rng) {
    for (dtype, exponent) in [(F32, -90), (F32, 90), (F64, 600), (F64, -600)] {
        let scale = two_to(exponent);
        checker.gives(flat(dtype, &[3.0 * scale, 4.0 * scale], L2), &[5.0 * scale]);
    }
    checker.gives(flat(F64, &[f64::MAX, f64::MAX, -f64::MAX], Sum), &[f64::MAX]);
    checker.gives(flat(F64, &[f64::MAX; 2], Mean), &[f64::MAX]);
    checker.gives(flat(F64, &[-1000, -1000, 1000, 1000].map(two_to), Prod), &[1.0]);
    checker.gives(flat(F32, &[-two_to(70), two_to(70)], Std), &[two_to(70)]);
}

pub fn cancellation_loses_nothing(checker: &mut Checker, _: &mut Rng) {
    checker.gives(flat(F32, &[1.0, 2.0, 3.0, 4.0].map(|value| value + two_to(20)), Var), &[1.25]);
    checker
        .gives(flat(F32, &[two_to(25), 1.0, -two_to(25), 1.0].repeat(50_000), Sum), &[100_000.0]);
}

pub fn sums_are_rounded_once(checker: &mut Checker, _: &mut Rng) {
    checker.gives(flat(F32, &[two_to(100), 1.0, -two_to(100)], Sum), &[1.0]);
    checker.gives(flat(F32, &[two_to(24), 1.0, two_to(-60)], Sum), &[16_777_218.0]);
    let hidden = [two_to(200), 1.0, two_to(-200), -two_to(200), -1.0];
    checker.gives(flat(F64, &hidden, Sum), &[two_to(-200)]);
    checker.gives(flat(F64, &[two_to(53), 1.0, f64::from_bits(1)], Sum), &[two_to(53) + 2.0]);
    checker.gives(flat(F64, &[f64::from_bits(3), 0.0], Mean), &[f64::from_bits(2)]);
    // Overflow midway is no infinity, so it does not cancel a true one.
    checker.gives(flat(F64, &[f64::MAX, f64::MAX, -INF].repeat(40), Sum), &[-INF]);
}

/// The greatest element is 0, so the result is about the sum of the other terms.
pub fn small_exponentials_are_kept(checker: &mut Checker, rng: &mut Rng) {
    for (small, count) in
        [(-50.0_f64, 2), (-50.0, 9), (-14.0, 3), (-13.0, 2), (-40.0, 700), (-690.0, 70)]
    {
        let mut values = vec![small; count];
        values[rng.usize(..count)] = 0.0;
        let bits = (small.exp() * (count - 1) as f64).ln_1p().to_bits();
        let ulps = 4 + count as u64;
        let near = Allowed::Range { low: bits - ulps, high: bits + ulps, but_negative_zero: true };
        checker.check_against(&flat(F64, &values, LogSumExp), Some(&[near]), &every_strategy());
    }
}

pub fn fused_ops_by_hand(checker: &mut Checker, _: &mut Rng) {
    for dtype in [F8E5M2, F16, BF16, F32, F64] {
        let holed = [NAN, -7.0, INF, 1.0, -INF];
        checker.gives(
            flat(dtype, &holed.repeat(2), Stats),
            &[-7.0, 1.0, 7.0, -3.0, 4.0, 10.0, 2.0, 4.0, 0.0],
        );
        checker.gives(
            flat(dtype, &[0.0, -0.0], Stats),
            &[-0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0],
        );
        checker
            .gives(flat(dtype, &[NAN, INF], Stats), &[NAN, NAN, 0.0, NAN, NAN, 0.0, 1.0, 1.0, 0.0]);
        checker.gives(flat(dtype, &holed, MinMax), &[NAN, NAN]);
        checker.gives(skipping_nan(flat(dtype, &holed, MinMax)), &[-INF, INF]);
        checker.gives(flat(dtype, &holed[1..4], MeanVar), &[INF, NAN]);
        checker.gives(skipping_nan(flat(dtype, &[NAN, -7.0, 1.0], MeanVar)), &[-3.0, 16.0]);
    }
    // Each distance from the outlier is rounded the same way.
    let mut skewed = vec![0.0101; 10_000];
    skewed[0] = 1.0;
    checker.check(&flat(F64, &skewed, Stats), &every_strategy());

    let large = 32_768.0;
    let stats = [large, large, large, large, 0.0, 4.0 * large, 0.0, 0.0, 0.0];
    checker.gives(flat(F16, &[large; 16], Stats), &stats);
}

pub fn ties_go_by_logical_order(checker: &mut Checker, _: &mut Rng) {
    let mut values = vec![0.0; 100_003];
    for index in [37, 4100, 100_002] {
        values[index] = 9.0;
    }
    for (last_index, index) in [(false, 37.0), (true, 100_002.0)] {
        let request = Request { last_index, ..Request::all(ArgMax) };
        checker.gives(viewed(F32, &values, View::dense(&[values.len()]), request), &[index]);
    }
    let fortran = |request| {
        let view = View { shape: vec![2, 3], strides: vec![1, 2], offset: 0 };
        viewed(I32, &[1.0, 2.0, 9.0, 4.0, 5.0, 6.0], view, request)
    };
    checker.gives(fortran(Request::over(Sum, &[1])), &[15.0, 12.0]);
    checker.gives(fortran(Request::all(ArgMax)), &[1.0]);
}

pub fn nans_and_infinities(checker: &mut Checker, _: &mut Rng) {
    for dtype in [F16, BF16, F32, F64] {
        let holed = |op| flat(dtype, &[2.0, NAN, 7.0, NAN], op);
        checker.gives(holed(Max), &[NAN]);
        checker.gives(holed(ArgMax), &[1.0]);
        checker.gives(holed(ArgMin), &[1.0]);
        checker.gives(skipping_nan(holed(ArgMax)), &[2.0]);
        checker.gives(skipping_nan(flat(dtype, &[NAN, -INF], ArgMax)), &[1.0]);
        checker.gives(flat(dtype, &[-INF; 70], Max), &[-INF]);
        checker.gives(flat(dtype, &[-INF; 70], ArgMax), &[0.0]);

        let logits = [-INF, -INF, INF, 1.0, -INF, 3.0, 200.0, 200.0];
        checker.gives(rows(dtype, &logits[..6], 3, LogSumExp), &[-INF, INF, 3.0]);
        let all = rows(dtype, &logits, 4, LogSumExp);
        checker.reference_allows(&all, &[-INF, INF, 3.0, 200.693_147_180_559_95]);
        checker.check(&all, &every_strategy());
    }
}

pub fn signed_zeros(checker: &mut Checker, _: &mut Rng) {
    let negatives: Vec<f64> = (1..=26).map(|value| -f64::from(value)).collect();
    checker.gives(rows(I32, &negatives, 2, Max), &[-1.0, -14.0]);
    for dtype in [F32, F64] {
        checker.gives(rows(dtype, &negatives, 2, Max), &[-1.0, -14.0]);
        let zeros = |op| rows(dtype, &[0.0, -0.0, -0.0, 0.0, -0.0, -0.0], 3, op);
        checker.gives(zeros(Min), &[-0.0; 3]);
        checker.gives(zeros(Max), &[0.0, 0.0, -0.0]);
        checker.gives(zeros(ArgMin), &[0.0; 3]);
        checker.gives(zeros(ArgMax), &[0.0; 3]);
        checker.gives(zeros(Sum), &[0.0; 3]);
        checker.gives(flat(dtype, &[1.0, -1.0], Sum), &[0.0]);
    }
}

pub fn nothing_to_reduce(checker: &mut Checker, _: &mut Rng) {
    let empty = |op, axis| viewed(F32, &[], View::dense(&[3, 0]), Request::over(op, &[axis]));
    checker.gives(empty(Sum, 1), &[0.0; 3]);
    checker.gives(empty(Max, 0), &[]);
    checker.check_against(&empty(Max, 1), None, &every_strategy());

    let only_nans = |op| skipping_nan(flat(F32, &[NAN; 3], op));
    let results = [
        (&[Sum, L1, L2, SumSq, AbsMax, Any, CountNonzero][..], 0.0),
        (&[Prod, All], 1.0),
        (&[LogSum, LogSumExp], -INF),
        (&[Min, Max, Mean, Var, Std], NAN),
        // The checker takes this index to mean the error.
        (&[ArgMin, ArgMax], -1.0),
    ];
    for (ops, result) in results {
        ops.iter().for_each(|&op| checker.gives(only_nans(op), &[result]));
    }
}

pub fn integers_stay_exact(checker: &mut Checker, _: &mut Rng) {
    checker.gives(flat(I32, &[2_147_483_647.0; 3], Mean), &[2_147_483_647.0]);
    checker.gives(flat(I8, &[-128.0, 127.0], AbsMax), &[128.0]);
    let (case, sum) = (flat(I64, &[two_to(53), 1.0], Sum), Allowed::Bits(9_007_199_254_740_993));
    checker.check_against(&case, Some(&[sum]), &every_strategy());
}

pub fn views_match_their_dense_copies(checker: &mut Checker, _: &mut Rng) {
    let views = [
        (vec![5], vec![-1], 4, 16.0, 1.0),
        (vec![3, 5], vec![0, 1], 0, 48.0, 1.0),
        (vec![4], vec![1], 1, 13.0, 0.0),
    ];
    for (shape, strides, offset, sum, argmax) in views {
        let view = View { shape, strides, offset };
        let seen = |op| viewed(F32, &[3.0, 5.0, 1.0, 5.0, 2.0], view.clone(), Request::all(op));
        checker.gives(seen(Sum), &[sum]);
        checker.gives(seen(ArgMax), &[argmax]);
    }
}

/// The emulator takes a stand-in of 2^16 + 9 elements.
pub fn indices_pass_32_bits(checker: &mut Checker, _: &mut Rng) {
    let size: usize = if checker.target == Target::Emulator { 1 << 16 } else { 1 << 32 };
    let mut case = Case::zeroed(U8, View::dense(&[size + 9]), Request::all(Sum), 0);
    case.set(size / 2 + 1, 3);
    case.set(size + 5, 7);
    let strategies = each_kernel_as_planned(checker.target);
    for (op, result) in [(ArgMax, size as u64 + 5), (Sum, 10)] {
        case.request.op = op;
        checker.check_against(&case, Some(&[Allowed::Bits(result)]), &strategies);
    }
}

/// The count times the divisor, or the variance on the way to its root, would leave the range.
pub fn vast_ddof(checker: &mut Checker, _: &mut Rng) {
    let scales = [(I32, 20), (F32, 0), (F32, 120), (F64, 0), (F64, -290), (F64, 310), (F64, 1000)];
    for (dtype, exponent) in scales {
        for op in [Var, Std, MeanVar, Stats] {
            for ddof in [-f64::MAX, -1e308, -1e200, -1e39, -1e38, 1e308] {
                let values = [1.0, 1.0 + two_to(-20), 1.0].map(|value| value * two_to(exponent));
                let mut case = flat(dtype, &values, op);
                (case.request.ddof, case.request.out_dtype) = (ddof, Some(F64));
                checker.check(&case, &[planned()]);
            }
        }
    }
}
