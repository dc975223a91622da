//! What a test of results alone cannot see.

use fastrand::Rng;
use warpfold_kernels::element::{Element, F32};
use warpfold_kernels::fold::bracket::Bracket;
use warpfold_kernels::fold::exact::{ExactTotal, SQUARE_DIGITS, SUM_DIGITS};
use warpfold_kernels::fold::{Fold, Ranks};
use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::math::{pow2, rounding};
use warpfold_kernels::options::{DType, Op, Options};

use crate::isa::Isa;
use crate::lanes::exact::ExactLanes;
use crate::lanes::narrow::TotalLanes;
use crate::lanes::{Ahead, GROUP, LANES, Lanes, MAX_DEPTH, MAX_RUN, fold_run};
use crate::plan::{GRAIN, count, list};
use crate::{Task, reduce_with};

fn options(op: Op, input: DType, count: u64) -> Options {
    Options {
        count,
        reciprocal: 1.0 / count as f64,
        ddof: 0.0,
        op,
        input,
        result: DType::F64,
        result_size: 8,
        skip_nan: 0,
        last_index: 0,
        fields: op.fields().len().max(1) as u32,
        keeps_state: 0,
    }
}

/// The brackets of `values` as a run and, if they fit, as one lane.
fn brackets<const SQUARES: bool>(values: &[f32]) -> Vec<Bracket>
where
    TotalLanes<SQUARES>: Lanes<Input = f32, Fold: Fold<State = Bracket, Element = F32>>,
{
    let options = options(Op::Sum, DType::F32, values.len() as u64);
    let ranks = Ranks { first: 0, step: 0 };
    let run = fold_run::<TotalLanes<SQUARES>, false>(
        values,
        ranks,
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
fn check_exact_lanes<const DIGITS: usize>(rng: &mut Rng) {
    let (options, ranks) = (options(Op::Sum, DType::F32, 0), Ranks { first: 0, step: 0 });
    let carried = |total| {
        ExactTotal::<F32, DIGITS>::merge(total, ExactTotal::<F32, DIGITS>::identity()).digits
    };
    for gap in 0..100 {
        let top = rng.u32(gap..255);
        let mut value = |field: u32| f32::from_bits(field << 23 | rng.u32(1 << 22..1 << 23));
        let field = |row| top - [0, 0, gap.min(21), gap][row % 4];
        let rows: Vec<[f32; LANES]> =
            (0..MAX_DEPTH).map(|row| [(); LANES].map(|()| value(field(row)))).collect();
        let mut lanes = ExactLanes::<DIGITS>::new(rows[0], &options);
        for group in rows.chunks(GROUP) {
            lanes.absorb::<false>(group.iter().map(|&row| (0, row)), &options);
        }
        for lane in 0..LANES {
            let mut total = ExactTotal::<F32, DIGITS>::identity();
            rows.iter().for_each(|row| {
                ExactTotal::<F32, DIGITS>::absorb(&mut total, &mut [row[lane]], ranks, &options)
            });
            assert_eq!(
                carried(lanes.state(lane, MAX_DEPTH, |_| 0, &options)),
                carried(total),
                "{top} {gap}"
            );
        }
    }
}

#[test]
fn exact_lanes_lose_no_bit_at_any_span() {
    let mut rng = Rng::with_seed(4);
    check_exact_lanes::<SUM_DIGITS>(&mut rng);
    check_exact_lanes::<SQUARE_DIGITS>(&mut rng);
}

/// A random view of up to `limit` elements.
struct View {
    bytes: Vec<u8>,
    start: usize,
    /// The kept axes, then the reduced.
    axes: [Vec<Axis>; 2],
    first_tags: [i64; 2],
}

impl View {
    fn new(rng: &mut Rng, dtype: DType, mut limit: u64) -> Self {
        let (mut axes, mut stride) = ([Vec::new(), Vec::new()], dtype.size() as i64);
        while limit >= 2 {
            let most = limit.min([4, 40, 300, 9000][rng.usize(..4)]);
            let extent = rng.u64(2..=most);
            stride *= if rng.u8(..8) == 0 { 2 } else { 1 };
            axes[rng.usize(..2)].push(Axis { extent, step: Offset { data: stride, tag: 0 } });
            (stride, limit) = (stride * extent as i64, limit / extent);
        }
        let first_tags = axes.each_mut().map(|axes| {
            let (mut order, mut first, mut tag) = (Vec::from_iter(axes), 0, 1);
            rng.shuffle(&mut order);
            for axis in order {
                axis.step.tag = if rng.bool() { tag } else { -tag };
                first -= axis.step.tag.min(0) * (axis.extent as i64 - 1);
                tag *= axis.extent as i64;
            }
            first
        });
        let (start, nan_one_in) =
            (rng.usize(..4) / 3, [2, 500, u32::MAX, u32::MAX][rng.usize(..4)]);
        let mut bytes = vec![0; start + stride as usize];
        for element in bytes[start..].chunks_mut(dtype.size()) {
            let value = if rng.u32(..nan_one_in) == 0 { f64::NAN } else { 0.5 + rng.f64() };
            let is_encodable = dtype.is_float() && dtype.size() > 1;
            let bits = if is_encodable { rounding::encode(value, dtype) } else { rng.u64(..) };
            element.copy_from_slice(&bits.to_le_bytes()[..dtype.size()]);
        }
        Self { bytes, start, axes, first_tags }
    }

    fn task(&self, options: Options, ways: Option<u32>) -> Task<'_> {
        let ([kept, reduced], [first_output, first_rank]) = (&self.axes, self.first_tags);
        let input = self.bytes[self.start..].as_ptr();
        Task { input, kept, reduced, first_output, first_rank, options, ways, stop: None }
    }

    fn reduce(&self, name: &str, isa: Isa, options: Options, ways: Option<u32>) -> Vec<u64> {
        let size = options.result_size as usize;
        let mut output = vec![0; count(&self.axes[0]) as usize * options.fields as usize * size];
        // SAFETY: `new` made room for every element, and a distinct tag for each output.
        unsafe { reduce_with(isa, name, &self.task(options, ways), &mut output) }.unwrap();
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        output.chunks(size).map(bits).collect()
    }

    /// The results by the fold's own tile step, an element at a time.
    fn reduce_plainly<F: Fold>(&self, options: &Options) -> Vec<u64> {
        let [mut outputs, elements] = [0, 1].map(|kind| {
            let (axes, mut offsets) = (&self.axes[kind], Vec::new());
            list(
                axes,
                Offset { data: 0, tag: self.first_tags[kind] },
                0..count(axes),
                &mut offsets,
            );
            offsets
        });
        outputs.sort_by_key(|output| output.tag);
        let result = |output: &Offset| {
            let mut state = F::identity();
            for element in &elements {
                let (at, mut bits) = (self.start + (output.data + element.data) as usize, [0; 8]);
                bits[..F::Element::SIZE].copy_from_slice(&self.bytes[at..][..F::Element::SIZE]);
                let value = F::Element::widen(u64::from_le_bytes(bits), options.input);
                F::absorb(&mut state, &mut [value], Ranks { first: element.tag, step: 0 }, options);
            }
            (0..options.fields).map(move |field| F::finish(&state, field, options).unwrap())
        };
        outputs.iter().flat_map(result).collect()
    }
}

fn check_fold(name: &str, reduce_plainly: fn(&View, &Options) -> Vec<u64>, rng: &mut Rng) {
    let (fold, element) =
        name.trim_start_matches("wide_").trim_start_matches("exact_").split_once('_').unwrap();
    let ops: &[Op] = match fold {
        "sum" => &[Op::Sum, Op::Mean, Op::L1],
        "squares" => &[Op::L2],
        "range" => &[Op::Min, Op::Max, Op::MinMax],
        "arg" => &[Op::ArgMin, Op::ArgMax],
        "count" => &[Op::All, Op::CountNonzero],
        _ => &[Op::from_name(fold).unwrap()],
    };
    let element = element.to_lowercase().replace("f8", "f8e4m3");
    for _ in 0..48 {
        let dtype = DType::from_name(&element.replace('x', ["u", "i"][rng.usize(..2)])).unwrap();
        let limit = 1 << rng.u32(..16);
        let view = View::new(rng, dtype, limit);
        let op = ops[rng.usize(..ops.len())];
        let is_narrow_total =
            dtype.is_float() && !name.starts_with("wide_") && matches!(fold, "sum" | "squares");
        let result = if is_narrow_total { DType::F32 } else { DType::F64 };
        let options = Options {
            skip_nan: rng.u32(..2),
            result,
            result_size: result.size() as u32,
            ..options(op, dtype, count(&view.axes[1]))
        };
        let ways = rng.bool().then(|| rng.u32(1..6));
        let results = view.reduce(name, Isa::best(), options, ways);
        let case = format!("{name} {:?} {options:?} {ways:?}", view.axes);
        assert!(results == view.reduce(name, Isa::PORTABLE, options, ways), "{case}");

        let tolerance = match op {
            _ if is_narrow_total => 0.0,
            Op::LogSumExp => 1e-6,
            Op::Var | Op::Prod | Op::L2 | Op::Stats => 1e-11,
            _ if dtype.is_float() && fold == "sum" => 1e-15,
            _ => 0.0,
        };
        for (ours, theirs) in results.into_iter().zip(reduce_plainly(&view, &options)) {
            let [a, b] = [ours, theirs].map(f64::from_bits);
            let is_close = (a - b).abs() < tolerance * b.abs().max(1.0);
            assert!(ours == theirs || is_close, "{ours:x} is not {theirs:x}: {case}");
        }
    }
}

#[test]
fn every_instruction_set_gives_the_same_bits_and_follows_the_fold() {
    let mut rng = Rng::with_seed(2);
    macro_rules! check {
        ($name:expr, $fold:ty, $kernels:tt) => {
            check_fold($name, View::reduce_plainly::<<$fold as Fold>::Exact>, &mut rng);
        };
    }
    warpfold_kernels::for_each_fold!(check);
}

#[test]
fn every_thread_count_gives_the_same_bits() {
    let mut rng = Rng::with_seed(3);
    let pools = [1, 3].map(|n| rayon::ThreadPoolBuilder::new().num_threads(n).build().unwrap());
    for _ in 0..48 {
        let view = View::new(&mut rng, DType::F32, 8 * GRAIN);
        let options = Options { skip_nan: 1, ..options(Op::Var, DType::F32, count(&view.axes[1])) };
        let reduce = || view.reduce("var_F32", Isa::best(), options, None);
        assert!(pools[0].install(reduce) == pools[1].install(reduce), "{:?}", view.axes);
    }
}
