//! Masks, weights, and the ops of two inputs.

use fastrand::Rng;
use warpfold::testing::{Kernel, Strategy};
use warpfold::{DType, Error, Layout, Op, Reduction, Second, Tensor, TensorView};

use crate::checker::{Checker, Path, Target};
use crate::data::{FLAVOURS, Flavour};
use crate::errors::refused;
use crate::paired::{Paired, Role};
use crate::reference::takes_any_float;
use crate::request::{KERNELS, Request, forced, pick, planned, random_strategy};
use crate::view::{ARRANGEMENTS, View, random_shape};

const WEIGHTED: [Op; 5] = [Op::Sum, Op::Mean, Op::Var, Op::Std, Op::LogSumExp];
const OF_PAIRS: [Op; 4] = [Op::Dot, Op::Cosine, Op::Distance, Op::Diff];
const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
const MASKS: [DType; 4] = [DType::Bool, DType::Bool, DType::U8, DType::I8];

impl Role {
    fn ops(self) -> &'static [Op] {
        match self {
            Self::Mask => Op::ALL,
            Self::Weights => &WEIGHTED,
            Self::Other => &OF_PAIRS,
        }
    }

    /// `dtype`, and the type of second input that has the fastest kernels.
    fn alike(self, dtype: DType) -> [DType; 2] {
        [dtype, if self == Self::Mask { DType::Bool } else { dtype }]
    }
}

fn every_use() -> impl Iterator<Item = (Role, Op)> {
    let roles = [Role::Mask, Role::Weights, Role::Other].into_iter();
    roles.flat_map(|role| role.ops().iter().map(move |&op| (role, op)))
}

/// A dense view of `shape`, and one that is dense but for the axes in `repeated`.
fn dense(shape: &[usize], repeated: &[usize]) -> [View; 2] {
    let extent = |axis| if repeated.contains(&axis) { 1 } else { shape[axis] };
    let mut second = View::dense(&(0..shape.len()).map(extent).collect::<Vec<_>>());
    repeated.iter().for_each(|&axis| second.strides[axis] = 0);
    [View::dense(shape), View { shape: shape.to_vec(), ..second }]
}

/// Every use of a second input with `dtypes`, to each class of result and under each kernel.
pub fn every_op_with_a_second(checker: &mut Checker, rng: &mut Rng, class: &str, dtypes: &[DType]) {
    for (&dtype, (role, op)) in
        dtypes.iter().flat_map(|dtype| every_use().map(move |it| (dtype, it)))
    {
        let mut results = vec![None];
        if takes_any_float(op, dtype) {
            results.push(Some(if dtype.size() == 8 || !dtype.is_float() {
                DType::F32
            } else {
                DType::F64
            }));
        }
        for (out_dtype, (axis, kernel)) in results
            .into_iter()
            .flat_map(|result| [(1, Kernel::Rows), (0, Kernel::Boxes)].map(|walk| (result, walk)))
        {
            let request = Request::over(op, &[axis]).with_random_options(dtype, rng);
            let shape = if axis == 1 { [3, 16 * rng.usize(5..20)] } else { [rng.usize(20..50), 8] };
            let views = dense(&shape, pick(&[&[][..], &[], &[0], &[1]], rng));
            let flavour = if op == Op::Prod { Flavour::NearOne } else { Flavour::Plain };
            let request = Request { out_dtype, ..request };
            let draw = || {
                Paired::new(role, role.alike(dtype), views.clone(), request.clone(), flavour, rng)
            };
            let paired = std::iter::repeat_with(draw)
                .find(Paired::is_aligned)
                .expect("the search is endless");
            let parts = rng.u32(1..=2);
            checker
                .check_pairs(&paired, &[forced(kernel, parts), forced(Kernel::Strided, 3 - parts)]);
            if axis == 1 {
                checker.check_pairs_in_pieces(&paired, 1, rng);
            }
        }
    }
    checker.require_entries(class, &["pairs", "pair_rows", "pair_columns"]);
}

/// Every use on every flavour of data, in the layouts that have kernels of their own.
pub fn hard_pairs(checker: &mut Checker, rng: &mut Rng, role: Role) {
    let rounds = checker.rounds(if role == Role::Mask { 1 } else { 4 });
    for (&op, flavour) in role.ops().iter().flat_map(|op| FLAVOURS.map(|flavour| (op, flavour))) {
        for _ in 0..rounds {
            let (dtype, count) = (pick(&FLOATS, rng), pick(&[1, 2, 3, 8, 16, 72, 304], rng));
            let (shape, axis) = pick(&[([4, count], 1), ([count, 4], 0)], rng);
            let request = Request::over(op, &[axis]).with_random_options(dtype, rng);
            let views = dense(&shape, pick(&[&[][..], &[], &[], &[0], &[1]], rng));
            let paired = Paired::new(role, role.alike(dtype), views, request, flavour, rng);
            checker.check_pairs(
                &paired,
                &[pick(&[planned(), forced(KERNELS[rng.usize(..3)], 2)], rng)],
            );
        }
    }
}

/// `op` on any two types and layouts, of at most about `most` elements.
fn random_pairs_of(role: Role, op: Op, most: usize, rng: &mut Rng) -> Paired {
    let mut dtype = || if rng.bool() { pick(&FLOATS, rng) } else { pick(DType::ALL, rng) };
    let dtypes = match (role, [dtype(), dtype()]) {
        (Role::Mask, [a, _]) => [a, pick(&MASKS, rng)],
        (_, [a, _]) if rng.bool() || op == Op::Diff => [a, a],
        (_, mixed) => mixed,
    };
    let shape = random_shape(most, rng);
    let mut views = [(); 2].map(|()| View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng));
    views[1].strides.iter_mut().filter(|_| rng.u8(..4) == 0).for_each(|stride| *stride = 0);
    let request = std::iter::repeat_with(|| Request::over_random_axes(op, shape.len(), rng))
        .find(|request| request.result_shape(&shape).iter().product::<usize>() <= most / 8 + 9)
        .expect("the search is endless");
    let request = request.with_random_options(role.common_type(dtypes), rng);
    Paired::new(role, dtypes, views, request, pick(&FLAVOURS, rng), rng)
}

pub fn random_pairs(checker: &mut Checker, rng: &mut Rng) {
    for (role, op) in every_use() {
        for _ in 0..checker.rounds(if role == Role::Mask { 5 } else { 20 }) {
            let paired = random_pairs_of(role, op, pick(&[64, 500, 3000], rng), rng);
            checker.check_pairs(&paired, &[random_strategy(rng)]);
        }
    }
}

pub fn pairs_in_pieces(checker: &mut Checker, rng: &mut Rng) {
    for (role, op) in every_use() {
        for _ in 0..checker.rounds(if role == Role::Mask { 2 } else { 5 }) {
            let paired = random_pairs_of(role, op, pick(&[64, 500], rng), rng);
            checker.check_pairs_in_pieces(&paired, rng.usize(..4), rng);
            checker.check_pairs_streamed(&paired, pick(&[1024, 4096], rng));
        }
    }
}

/// Lengths around those of a warp's and a block's work, with the second input broadcast each way.
pub fn pair_shapes(checker: &mut Checker, rng: &mut Rng) {
    let scale = if checker.target == Target::Emulator { 1 } else { 8 };
    for _ in 0..checker.rounds(60) {
        let (role, op) = pick(
            &[
                (Role::Mask, Op::Mean),
                (Role::Mask, Op::ArgMax),
                (Role::Weights, Op::Mean),
                (Role::Other, Op::Dot),
            ],
            rng,
        );
        let mut shape = [rng.usize(1..4), rng.usize(1..40), 8 * rng.usize(1..20)];
        shape[rng.usize(..3)] *= pick(&[1, scale], rng);
        let axes = pick(&[&[2][..], &[1], &[0], &[1, 2], &[0, 1], &[0, 2], &[0, 1, 2]], rng);
        let repeated: Vec<usize> = (0..3).filter(|_| rng.u8(..3) == 0).collect();
        let (dtypes, views) = (role.alike(pick(&FLOATS[..3], rng)), dense(&shape, &repeated));
        let paired = Paired::new(role, dtypes, views, Request::over(op, axes), Flavour::Plain, rng);
        checker
            .check_pairs(&paired, &[planned(), Strategy { kernel: None, ..random_strategy(rng) }]);
    }
}

/// Columns whose mask shows or hides whole rows, at widths and depths around those of the CPU's tiles.
pub fn masks_of_rows(checker: &mut Checker, rng: &mut Rng) {
    let is_slow = checker.target == Target::Emulator;
    for &op in Op::ALL {
        for _ in 0..checker.rounds(if is_slow { 1 } else { 6 }) {
            let (depth, width) = match rng.bool() || is_slow {
                true => (rng.usize(1..12), pick(&[16, 17, 64, 100, 260], rng)),
                false => (pick(&[300, 515, 1100], rng), rng.usize(16..20)),
            };
            let (shape, axes) = ([rng.usize(1..4), depth, width], pick(&[&[1][..], &[0, 1]], rng));
            let dtype = if rng.bool() { pick(&FLOATS, rng) } else { pick(DType::ALL, rng) };
            let request = Request::over(op, axes).with_random_options(dtype, rng);
            let (dtypes, flavour) = ([dtype, pick(&MASKS, rng)], pick(&FLAVOURS, rng));
            let views = dense(&shape, pick(&[&[2][..], &[2], &[0, 2], &[1, 2]], rng));
            let paired = Paired::new(Role::Mask, dtypes, views, request, flavour, rng);
            checker.check_pairs(&paired, &[planned()]);
        }
    }
}

/// Sums that `f64` cannot round, with the second input all ones.
pub fn pairs_in_doubt(checker: &mut Checker, rng: &mut Rng) {
    for (role, op) in [
        (Role::Mask, Op::Sum),
        (Role::Weights, Op::Mean),
        (Role::Other, Op::Dot),
        (Role::Other, Op::Cosine),
    ] {
        for (shape, axis) in [([3, 1024], 1), ([300, 8], 0), ([1, 9001], 1)] {
            let (dtypes, request) = (role.alike(DType::F32), Request::over(op, &[axis]));
            let mut paired =
                Paired::new(role, dtypes, dense(&shape, &[]), request.clone(), Flavour::Plain, rng);
            let view = View::dense(&shape);
            paired.first =
                crate::case::Case::generated(DType::F32, view, request, Flavour::Doubtful, rng);
            paired.second.fill(if role == Role::Mask { 1 } else { 1_f32.to_bits().into() });
            for strategy in [planned(), forced(pick(&KERNELS, rng), 3)] {
                let what = format!("{op} of {shape:?} with {role:?}");
                checker
                    .takes(Path::Slow, what, |checker| checker.check_pairs(&paired, &[strategy]));
            }
        }
    }
}

/// The plans that the planner makes for a few megabytes.
pub fn large_pairs(checker: &mut Checker, rng: &mut Rng) {
    for (role, op, dtype, shape, axes, repeated) in [
        (Role::Mask, Op::Mean, DType::BF16, [24, 200, 256], &[1][..], &[2][..]),
        (Role::Mask, Op::Var, DType::F32, [1, 267, 4096], &[2], &[]),
        (Role::Mask, Op::Sum, DType::F32, [1, 4099, 264], &[1], &[]),
        (Role::Weights, Op::Mean, DType::F32, [20, 180, 360], &[1, 2], &[0, 2]),
        (Role::Other, Op::Dot, DType::BF16, [1, 3001, 512], &[1], &[]),
        (Role::Other, Op::Cosine, DType::F16, [1, 2003, 768], &[2], &[1]),
        (Role::Other, Op::Distance, DType::F32, [1, 1, 600_000], &[0, 1, 2], &[]),
        (Role::Other, Op::Diff, DType::F32, [1, 1, 300_001], &[0, 1, 2], &[]),
    ] {
        let (views, request) = (dense(&shape, repeated), Request::over(op, axes));
        let paired = Paired::new(role, role.alike(dtype), views, request, Flavour::Plain, rng);
        checker.check_pairs(&paired, &[planned()]);
        checker.check_pairs_streamed(&paired, 1 << 20);
    }
}

/// Each kernel for two inputs, whole and split.
pub fn pairs_family(checker: &mut Checker, rng: &mut Rng) {
    for (role, op, dtype) in [
        (Role::Mask, Op::Mean, DType::F32),
        (Role::Mask, Op::ArgMax, DType::BF16),
        (Role::Other, Op::Cosine, DType::F16),
    ] {
        for (axis, repeated) in [(1, &[][..]), (1, &[1]), (0, &[]), (0, &[1])] {
            let (views, request) = (dense(&[67, 264], repeated), Request::over(op, &[axis]));
            let paired =
                Paired::new(role, role.alike(dtype), views, request, Flavour::Doubtful, rng);
            checker.check_pairs(
                &paired,
                &[
                    planned(),
                    Strategy { kernel: None, ..forced(Kernel::Rows, 5) },
                    forced(Kernel::Strided, 2),
                ],
            );
        }
    }
}

fn matrix<'a>(values: &'a [f32], shape: &[usize]) -> TensorView<'a> {
    TensorView::new(bytemuck::cast_slice(values), DType::F32, Layout::c_order(shape).unwrap())
        .unwrap()
}

pub fn pairs_by_hand(checker: &mut Checker, _: &mut Rng) {
    let (device, inf, nan) = (checker.target.device(), f32::INFINITY, f32::NAN);
    let mut gives = |outcome: warpfold::Result<Tensor>, expected: &[f32]| {
        let got = outcome.map(|result| result.bytes().to_vec()).map_err(|error| error.to_string());
        let is_right = got.as_deref() == Ok(bytemuck::cast_slice(expected));
        checker.record(format!("{expected:?}"), is_right.then_some(()).ok_or(format!("{got:?}")));
    };
    let of = Reduction::new;
    let (rows, shown) = ([1.0, inf, 3.0, nan, 5.0, 1e30, 9.0, 0.0], [true, false, true, false]);
    for (op, expected) in [(Op::Mean, [2.0, 7.0]), (Op::Var, [1.0, 4.0])] {
        gives(
            device.reduce_pairs(matrix(&rows, &[2, 4]), Second::mask(&shown), &of(op).axes([1])),
            &expected,
        );
    }
    gives(
        device.reduce_pairs(&[inf, 2.0, 5.0], Second::weights(&[0.0_f32, 1.0, 2.0]), &of(Op::Mean)),
        &[4.0],
    );
    let nanmean = of(Op::Mean).skip_nan(true);
    gives(
        device.reduce_pairs(&[nan, 2.0, 5.0], Second::weights(&[7.0_f32, 1.0, 2.0]), &nanmean),
        &[4.0],
    );
    gives(
        device.reduce_pairs(&[1.0_f32, 2.0], Second::weights(&[1.0_f32, -1.0]), &of(Op::Mean)),
        &[nan],
    );
    for scale in [1.0, 2_f32.powi(100), f32::from_bits(512)] {
        let x = [scale, scale, 4.0 * scale];
        gives(device.reduce_pairs(&x, Second::other(&x), &of(Op::Cosine)), &[1.0]);
    }
    gives(
        device.reduce_pairs(
            &[3e5_f32, 4e5],
            Second::other(&[300_003_f32, 400_004.0]),
            &of(Op::Distance),
        ),
        &[5.0],
    );
    gives(
        device.reduce_pairs(&[4097_f32, -4096.0], Second::other(&[4097_f32, 4098.0]), &of(Op::Dot)),
        &[1.0],
    );
    // Each side is broadcast along one axis.
    let (column, row) = (matrix(&[1.0, 2.0], &[2, 1]), [10_f32, 20.0, 30.0]);
    gives(
        device.reduce_pairs(column, Second::other(&row), &of(Op::Dot).axes([0])),
        &[30.0, 60.0, 90.0],
    );
}

pub fn bad_pairs(checker: &mut Checker, _: &mut Rng) {
    let (device, x, of) = (checker.target.device(), [1.0_f32, 2.0, 3.0], Reduction::new);
    for (outcome, cause) in [
        (device.reduce(&x, &of(Op::Dot)), "needs a second input"),
        (device.reduce_pairs(&x, Second::other(&x), &of(Op::Sum)), "reads one input"),
        (device.reduce_pairs(&x, Second::weights(&x), &of(Op::Max)), "takes no weights"),
        (device.reduce_pairs(&x, Second::mask(&[true; 3]), &of(Op::Dot)), "with a mask"),
        (device.reduce_pairs(&x, Second::mask(&x), &of(Op::Sum)), "must hold bools"),
        (device.reduce_pairs(&x, Second::mask(&[true; 2]), &of(Op::Sum)), "cannot be broadcast"),
        (device.reduce_pairs(&x[..1], Second::weights(&x), &of(Op::Sum)), "cannot be broadcast"),
        (device.reduce_pairs(&x, Second::other(&x[..2]), &of(Op::Dot)), "broadcast together"),
        (device.reduce_pairs(&x, Second::other(&x), &of(Op::Distance).ord(3.0)), "ord must be"),
    ] {
        refused!(checker, outcome, Error::BadSecond { ref problem } if problem.contains(cause));
    }
}
