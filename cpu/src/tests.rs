//! What a test of results alone cannot see.

use std::any::TypeId;

use bytemuck::Zeroable;
use fastrand::Rng;
use warpfold_kernels::catalog::Op;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::{Element, F32, F64};
use warpfold_kernels::fold::{Count, Fold, Positions};
use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::math::{pow2, rounding};
use warpfold_kernels::operation::Request;
use warpfold_kernels::ops::{sum::Sum, var::Var};
use warpfold_kernels::options::{AnyParams, Flag, Options};
use warpfold_kernels::state::accumulator::{Accumulator, Term};
use warpfold_kernels::state::bracket::Bracket;
use warpfold_kernels::state::compensated::Compensated;
use warpfold_kernels::state::exact::ExactTotal;
use warpfold_kernels::state::total::{Float, TotalParams};

use crate::isa::Isa;
use crate::lanes::compensated::WideTotalLanes;
use crate::lanes::exact::ExactLanes;
use crate::lanes::narrow::TotalLanes;
use crate::lanes::{Ahead, GROUP, LANES, Lanes, MAX_DEPTH, MAX_RUN};
use crate::output::Results;
use crate::plan::{Direction, GRAIN, Plan};
use crate::table::{count, list};
use crate::{BuiltIn, OnCpu, Task, plain, reduce_with};

fn total_options() -> Options<TotalParams> {
    *Options::new(DType::F32, DType::F64, AnyParams::new(TotalParams::PLAIN)).typed()
}

/// The fold that `op` chooses, and its options.
fn chosen(op: Op, input: DType, result: DType) -> (TypeId, Options) {
    let choice = (op.operation().unwrap().fold)(&Request::new(input, result, 0.0, [0.0; 4]));
    let mut options = Options::new(input, result, choice.params);
    options.fields = op.fields().len().max(1) as u32;
    (choice.fold, options)
}

/// The brackets of `values` as a run and, if they fit, as one lane.
fn brackets<const SQUARES: bool>(values: &[f32]) -> Vec<Bracket>
where
    TotalLanes<SQUARES>:
        Lanes<Input = f32, Fold: Fold<State = Bracket, Element = F32, Params = TotalParams>>,
{
    let options = total_options();
    let positions = Positions { first: 0, step: 0 };
    let run = TotalLanes::<SQUARES>::run::<false>(
        values,
        positions,
        Ahead { start: std::ptr::null(), pace: 0 },
        options,
    );
    let mut lanes = TotalLanes::<SQUARES>::new([0.0; LANES], &options);
    lanes.absorb::<false>(values.iter().map(|&value| (0, [value; LANES])), &options);
    let lane = (values.len() <= MAX_DEPTH).then(|| lanes.state(3, values.len(), |_| 0, &options));
    [run].into_iter().chain(lane).collect()
}

#[test]
fn a_bracket_is_the_total_or_holds_it_strictly() {
    let (mut rng, mut exact, mut inexact) = (Rng::with_seed(1), 0, 0);
    for _ in 0..4000 {
        // Whole multiples of 2^lowest, whose sums fit in an i128.
        let (squares, lowest) = (rng.bool(), [-149, rng.i32(-149..20)][rng.usize(..2)]);
        let (digits, spread) = (rng.u32(0..=24), rng.u32(0..=if squares { 32 } else { 80 }));
        let (len, is_signed) = (1 + rng.usize(..MAX_RUN) / (1 << rng.u32(..10)), rng.bool());
        let wholes: Vec<i128> = (0..len)
            .map(|_| rng.i128(-i128::from(is_signed) << digits..=1 << digits) << rng.u32(..=spread))
            .collect();
        let values: Vec<f32> =
            wholes.iter().map(|&whole| (whole as f64 * pow2(lowest)) as f32).collect();
        let power = 1 + u32::from(squares);
        let total: i128 = wholes.iter().map(|whole| whole.pow(power)).sum();
        for bracket in if squares { brackets::<true>(&values) } else { brackets::<false>(&values) }
        {
            let [low, high] = [bracket.low, bracket.high].map(|x| x * pow2(-lowest * power as i32));
            if low == high {
                assert_eq!((low as i128, low.fract()), (total, 0.0));
                exact += 1;
            } else {
                assert!((low.floor() as i128) < total && total < high.ceil() as i128);
                let magnitude: i128 = wholes.iter().map(|whole| whole.pow(power).abs()).sum();
                assert!(high - low < magnitude as f64 * pow2(-33));
                inexact += 1;
            }
        }
    }
    assert!(exact > 1000 && inexact > 1000, "{exact} exact, {inexact} inexact");
}

#[test]
fn ties_are_exact() {
    let mut values = [0.0; 70];
    values[..2].copy_from_slice(&[4096.0, 1.0]);
    let mut all = brackets::<true>(&values);
    values[0] = 16_777_216.0;
    all.extend(brackets::<false>(&values));
    for bracket in all {
        assert_eq!([bracket.low, bracket.high], [16_777_217.0; 2]);
    }
}

/// A full lane of large values, which leave as much rounding error as can be, and small ones at
/// each distance below them.
fn check_exact_lanes<E: Element<Value: Term<SQUARES>>, const SQUARES: bool>(rng: &mut Rng) {
    let (options, fields) = (total_options(), E::Value::INFINITE_FIELD);
    let point = if E::SIZE == 8 { 52 } else { 23 };
    for gap in 0..100 {
        let top = [rng.u32(gap..fields), fields / 2, fields - 1, gap][rng.usize(..4)];
        let mut value = |field: u32| {
            E::widen(u64::from(field) << point | rng.u64(1 << (point - 1)..1 << point), DType::F32)
        };
        let field = |row| top - [0, 0, gap.min(21), gap][row % 4];
        let rows: Vec<[E::Value; LANES]> =
            (0..MAX_DEPTH).map(|row| [(); LANES].map(|()| value(field(row)))).collect();
        let mut lanes = ExactLanes::<E, SQUARES>::new(rows[0], &options);
        for group in rows.chunks(GROUP) {
            lanes.absorb::<false>(group.iter().map(|&row| (0, row)), &options);
        }
        for lane in 0..LANES {
            let mut difference = Accumulator::<E::Value, SQUARES>::zeroed();
            rows.iter().for_each(|row| difference.add(row[lane]));
            difference.digits.as_mut().iter_mut().for_each(|digit| *digit = -*digit);
            difference.add_all(&lanes.state(lane, MAX_DEPTH, |_| 0, &options));
            // Each merge passes the carries up one place.
            let merge = |total, _| ExactTotal::<E, SQUARES>::merge(total, Zeroable::zeroed());
            let digits = (0..4).fold(difference, merge).digits;
            assert!(digits.as_ref().iter().all(|&digit| digit == 0), "{top} {gap}");
        }
    }
}

#[test]
fn exact_lanes_lose_no_bit_at_any_span() {
    let mut rng = Rng::with_seed(4);
    check_exact_lanes::<F32, false>(&mut rng);
    check_exact_lanes::<F32, true>(&mut rng);
    check_exact_lanes::<F64, false>(&mut rng);
    check_exact_lanes::<F64, true>(&mut rng);
}

/// As [`a_bracket_is_the_total_or_holds_it_strictly`], for the lanes of `f64`.
fn check_compensated_lanes<const SQUARES: bool>(rng: &mut Rng)
where
    f64: Term<SQUARES>,
{
    let (options, positions) = (total_options(), Positions { first: 0, step: 0 });
    let (mut exact, mut inexact) = (0, 0);
    for _ in 0..2000 {
        // Whole numbers whose total fits in an i128. Those of one sign leave the most error.
        let (bits, len) =
            (if SQUARES { 57 } else { 114 }, 1 + rng.usize(..MAX_RUN) / (1 << rng.u32(..10)));
        let digits = rng.u32(1..=53);
        let (spread, is_signed) = (rng.u32(..=bits - digits), rng.bool());
        let mut whole = |_| {
            let shift = [0, spread, spread, rng.u32(..=spread)][rng.usize(..4)];
            rng.i128(-i128::from(is_signed) << digits..1 << digits) << shift
        };
        let values: Vec<f64> = (0..len).map(&mut whole).map(|whole| whole as f64).collect();
        let total: i128 =
            values.iter().map(|&value| (value as i128).pow(1 + u32::from(SQUARES))).sum();
        let ahead = Ahead { start: std::ptr::null(), pace: 0 };
        let run = WideTotalLanes::<F64, SQUARES>::run::<false>(&values, positions, ahead, options);
        let mut lanes = WideTotalLanes::<F64, SQUARES>::new([0.0; LANES], &options);
        lanes.absorb::<false>(values.iter().map(|&value| (0, [value; LANES])), &options);
        let lane = (len <= MAX_DEPTH).then(|| lanes.state(3, len, |_| 0, &options));
        for Compensated { sum, rest } in [run].into_iter().chain(lane) {
            let bounds = rest.low.ceil() as i128..=rest.high.floor() as i128;
            assert!(bounds.contains(&(total - sum as i128)), "{len} of {digits} and {spread} bits");
            *if rest.low == rest.high { &mut exact } else { &mut inexact } += 1;
        }
    }
    assert!(exact > 100 && inexact > 100, "{exact} exact, {inexact} inexact");
}

#[test]
fn a_compensated_total_holds_the_true_one() {
    let mut rng = Rng::with_seed(5);
    check_compensated_lanes::<false>(&mut rng);
    check_compensated_lanes::<true>(&mut rng);
}

/// A random view of up to `limit` elements.
struct View {
    bytes: Vec<u8>,
    start: usize,
    /// The kept axes, then the reduced.
    axes: [Vec<Axis>; 2],
    first_indices: [i64; 2],
}

impl View {
    fn new(rng: &mut Rng, dtype: DType, mut limit: u64) -> Self {
        let (mut axes, mut stride) = ([Vec::new(), Vec::new()], dtype.size() as i64);
        while limit >= 2 {
            let most = limit.min([4, 40, 300, 9000][rng.usize(..4)]);
            let extent = rng.u64(2..=most);
            stride *= if rng.u8(..8) == 0 { 2 } else { 1 };
            axes[rng.usize(..2)].push(Axis { extent, step: Offset { data: stride, index: 0 } });
            (stride, limit) = (stride * extent as i64, limit / extent);
        }
        let first_indices = axes.each_mut().map(|axes| {
            let (mut order, mut first, mut index) = (Vec::from_iter(axes), 0, 1);
            rng.shuffle(&mut order);
            for axis in order {
                axis.step.index = if rng.bool() { index } else { -index };
                first -= axis.step.index.min(0) * (axis.extent as i64 - 1);
                index *= axis.extent as i64;
            }
            first
        });
        let (start, nan_one_in) =
            (rng.usize(..4) / 3, [2, 500, u32::MAX, u32::MAX][rng.usize(..4)]);
        // Some `f64`s are scattered over the whole range, so that lanes change scale on the way.
        let (usual, stray_one_in) = [(0, u32::MAX), (-900, 3), (-900, 200), (0, 200)]
            [if dtype == DType::F64 { rng.usize(..4) } else { 0 }];
        let mut bytes = vec![0; start + stride as usize];
        for element in bytes[start..].chunks_mut(dtype.size()) {
            let value = if rng.u32(..nan_one_in) == 0 { f64::NAN } else { 0.5 + rng.f64() };
            let value = value
                * pow2(if rng.u32(..stray_one_in) == 0 { rng.i32(-1000..1000) } else { usual });
            let is_encodable = dtype.is_float() && dtype.size() > 1;
            let bits = if is_encodable { rounding::encode(value, dtype) } else { rng.u64(..) };
            element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        Self { bytes, start, axes, first_indices }
    }

    fn task(&self, options: Options, parts: Option<u32>) -> Task<'_> {
        let ([kept, reduced], [first_output, first_position]) = (&self.axes, self.first_indices);
        let input = self.bytes[self.start..].as_ptr();
        Task {
            input,
            kept,
            reduced,
            first_output,
            first_position,
            count: Count::new(count(reduced)),
            options,
            parts,
            stop: None,
        }
    }

    fn reduce(
        &self,
        folds: &[OnCpu; 2],
        isa: Isa,
        options: Options,
        parts: Option<u32>,
    ) -> Vec<u64> {
        let size = options.result_size as usize;
        let mut output = vec![0; count(&self.axes[0]) as usize * options.fields as usize * size];
        // SAFETY: `new` made room for every element, and a distinct index for each output.
        unsafe {
            reduce_with(
                isa,
                folds.each_ref(),
                &self.task(options, parts),
                Results::new(&mut output),
            )
        }
        .unwrap();
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        output.chunks(size).map(bits).collect()
    }

    /// The results by the fold's own `absorb`, an element at a time.
    fn reduce_plainly<F: Fold>(&self, options: &Options) -> Vec<u64> {
        let [mut outputs, elements] = [0, 1].map(|kind| {
            let (axes, mut offsets) = (&self.axes[kind], Vec::new());
            list(
                axes,
                Offset { data: 0, index: self.first_indices[kind] },
                0..count(axes),
                &mut offsets,
            );
            offsets
        });
        outputs.sort_by_key(|output| output.index);
        let result = |output: &Offset| {
            let mut state = F::identity();
            for element in &elements {
                let (at, mut bits) = (self.start + (output.data + element.data) as usize, [0; 8]);
                bits[..F::Element::SIZE].copy_from_slice(&self.bytes[at..][..F::Element::SIZE]);
                let value = F::Element::widen(u64::from_le_bytes(bits), options.input);
                F::absorb(
                    &mut state,
                    &mut [value],
                    Positions { first: element.index, step: 0 },
                    options.typed(),
                );
            }
            let count = Count::new(elements.len() as u64);
            (0..options.fields)
                .map(move |field| F::finish(&state, field, count, options.typed()).unwrap())
        };
        outputs.iter().flat_map(result).collect()
    }
}

/// A built-in fold, for one class of element.
struct Subject {
    name: &'static str,
    /// The same fold for every class.
    siblings: Vec<TypeId>,
    inputs: &'static [DType],
    may_doubt: bool,
    compiled: &'static [OnCpu; 2],
    reduce_plainly: fn(&View, &Options) -> Vec<u64>,
}

fn check_fold(fold: &Subject, rng: &mut Rng) {
    for _ in 0..48 {
        let dtype = fold.inputs[rng.usize(..fold.inputs.len())];
        let mut requests = Vec::new();
        for (&op, result) in Op::ALL.iter().flat_map(|op| [(op, DType::F32), (op, DType::F64)]) {
            let natural = (op.operation().unwrap().result)(dtype);
            let is_fixed = !natural.is_float() || op == Op::Stats;
            let (choice, options) = chosen(op, dtype, if is_fixed { natural } else { result });
            requests.extend(fold.siblings.contains(&choice).then_some((op, options)));
        }
        let (op, mut options) = requests[rng.usize(..requests.len())];
        options.skip_nan = (rng.bool() && op != Op::Stats).into();
        let limit = 1 << rng.u32(..16);
        let view = View::new(rng, dtype, limit);
        let parts = rng.bool().then(|| rng.u32(1..6));
        let results = view.reduce(fold.compiled, Isa::best(), options, parts);
        let case = format!("{op} by {} {:?} {options:?} {parts:?}", fold.name, view.axes);
        assert!(results == view.reduce(fold.compiled, Isa::PORTABLE, options, parts), "{case}");

        let is_single = options.result == DType::F32;
        let tolerance = match op {
            Op::LogSumExp | Op::LogSum => 1e-6,
            Op::Stats => 1e-11,
            Op::MeanVar if is_single => 2e-7,
            _ if fold.may_doubt || !options.result.is_float() => 0.0,
            Op::Min | Op::Max | Op::MinMax | Op::AbsMax => 0.0,
            _ if is_single => 2e-7,
            Op::Sum | Op::Mean | Op::L1 => 1e-15,
            _ => 1e-11,
        };
        for (ours, theirs) in results.into_iter().zip((fold.reduce_plainly)(&view, &options)) {
            let value = |bits| {
                if is_single { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
            };
            let theirs = theirs & u64::MAX >> (64 - 8 * options.result_size);
            let is_relative = dtype == DType::F64 && !matches!(op, Op::LogSum | Op::LogSumExp);
            let size = value(theirs).abs().max(if is_relative { 1e-300 } else { 1.0 });
            let is_close = (value(ours) - value(theirs)).abs() < tolerance * size;
            assert!(ours == theirs || is_close, "{ours:x} is not {theirs:x}: {case}");
        }
    }
}

#[test]
fn every_instruction_set_gives_the_same_bits_and_follows_the_fold() {
    let mut rng = Rng::with_seed(2);
    macro_rules! check {
        ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {$(
            let siblings = vec![$(TypeId::of::<$fold>()),*];
            // A fold of pairs has no lanes.
            $(if !<$fold>::IS_BINARY { check_fold(
                &Subject {
                    name: stringify!($name),
                    siblings: siblings.clone(),
                    inputs: <$fold as Fold>::Element::DTYPES,
                    may_doubt: <$fold>::MAY_DOUBT,
                    compiled: <$fold>::COMPILED,
                    reduce_plainly: View::reduce_plainly::<<$fold as Fold>::Exact>,
                },
                &mut rng,
            ); })*
        )*};
    }
    warpfold_kernels::with_folds!(check);
}

#[test]
fn plain_lanes_give_a_fold_its_positions() {
    type Arg = warpfold_kernels::ops::arg::Arg<warpfold_kernels::element::U8>;
    let mut rng = Rng::with_seed(5);
    for _ in 0..200 {
        let limit = 1 << rng.u32(..16);
        let view = View::new(&mut rng, DType::U8, limit);
        let (_, options) = chosen(Op::ArgMax, DType::U8, DType::I64);
        let parts = rng.bool().then(|| rng.u32(1..6));
        let results = view.reduce(&[plain::<Arg>(); 2], Isa::best(), options, parts);
        assert!(results == view.reduce_plainly::<Arg>(&options), "{:?}", view.axes);
    }
}

#[test]
fn every_thread_count_gives_the_same_bits() {
    let mut rng = Rng::with_seed(3);
    let pools = [1, 3].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for _ in 0..48 {
        let view = View::new(&mut rng, DType::F32, 8 * GRAIN);
        let (_, mut options) = chosen(Op::Var, DType::F32, DType::F64);
        options.skip_nan = Flag::ON;
        let reduce = || view.reduce(<Var>::COMPILED, Isa::best(), options, None);
        assert!(pools[0].install(reduce) == pools[1].install(reduce), "{:?}", view.axes);
    }
}

/// `rows` outputs of 100 `f32`s, with these steps in bytes.
fn matrix(values: &[f32], rows: u64, [row_step, step]: [i64; 2]) -> View {
    let kept = Axis { extent: rows, step: Offset { data: row_step, index: 1 } };
    let reduced = Axis { extent: 100, step: Offset { data: step, index: 0 } };
    let bytes = bytemuck::cast_slice(values).to_vec();
    View { bytes, start: 0, axes: [vec![kept], vec![reduced]], first_indices: [0; 2] }
}

#[test]
fn only_the_rows_in_doubt_are_recomputed() {
    let mut values = [0.0; 2000];
    for row in values.chunks_mut(100).step_by(2) {
        row[..3].copy_from_slice(&[1.0, pow2(-24) as f32, 1e-30]);
    }
    let (view, mut sums) = (matrix(&values, 20, [400, 4]), [0.0_f32; 20]);
    let task = view.task(chosen(Op::Sum, DType::F32, DType::F32).1, None);
    // SAFETY: the view is the values, and has an index for each row.
    let recomputed = unsafe {
        reduce_with(
            Isa::best(),
            <Sum>::COMPILED.each_ref(),
            &task,
            Results::new(bytemuck::cast_slice_mut(&mut sums)),
        )
    };
    assert_eq!(recomputed.unwrap(), 10);
    assert_eq!(sums, [[1.0_f32.next_up(), 0.0]; 10].as_flattened());
}

#[test]
fn a_broadcast_axis_is_no_run() {
    let view = matrix(&[0.0; 20], 20, [4, 0]);
    let task = view.task(chosen(Op::Sum, DType::F32, DType::F32).1, None);
    let plan = Plan::new(&task, &<Sum>::COMPILED[0].recipe(DType::F32));
    assert!(matches!(plan.direction, Direction::Across(_)));
}
