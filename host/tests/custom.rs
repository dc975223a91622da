//! Ops of a caller's own that use positions, arguments and an exact counterpart. They are defined
//! as `op!` does it, but with no PTX: `examples/own-fold` takes an op to a GPU.

use std::marker::PhantomData;
use std::panic::catch_unwind;

use warpfold::custom::element::X32;
use warpfold::custom::{
    Choice, Count, CustomOp, DType, Element, Fold, Operation, Options, Positions, check_fold,
};
use warpfold::ndarray::{Array1, ArrayD, ArrayViewD, Axis, Slice, array};
use warpfold::plumbing::{Emulated, Folds, OnCpu, launchers, plain};
use warpfold::testing::{Kernel, Strategy, Tuning, reduce_traced};
use warpfold::{Device, Groups, Op, Partial, Reduction};

macro_rules! op {
    ($op:ident = $operation:expr, $element:ident, $fold:ty) => {
        static $op: CustomOp = CustomOp::new($operation, {
            static EMULATED: [Emulated; 2] = launchers::<$fold>();
            static ON_CPU: [OnCpu; 2] = [plain::<$fold>(), plain::<<$fold as Fold>::Exact>()];
            static FOLDS: &Folds =
                &[&[warpfold::definition!(test, $element, $fold, &[], EMULATED, ON_CPU)]];
            FOLDS
        });
    };
}

/// The sum of each element times its position plus an argument. Unless `SURE`, it doubts odd sums.
struct Moment<E, const SURE: bool>(PhantomData<E>);

impl<E: Element<Value = i64>, const SURE: bool> Fold for Moment<E, SURE> {
    type Element = E;
    type State = i64;
    type Params = i64;
    type Exact = Moment<E, true>;
    const MAY_DOUBT: bool = !SURE;
    const USES_POSITIONS: bool = true;

    fn identity() -> i64 {
        0
    }

    fn absorb(sum: &mut i64, batch: &mut [i64], positions: Positions, options: &Options<i64>) {
        for (value, index) in batch.iter().zip(0..) {
            *sum += value * (positions.first + index * positions.step + options.params);
        }
    }

    fn merge(a: i64, b: i64) -> i64 {
        a + b
    }

    fn finish(&sum: &i64, _: u32, _: Count, _: &Options<i64>) -> Option<u64> {
        (SURE || sum % 2 == 0).then_some(sum as u64)
    }
}

const OPERATION: Operation = Operation::new(
    "moment",
    |_| DType::I64,
    |request| Choice::of::<Moment<X32, false>>(request.arguments[0] as i64),
);
op!(MOMENT = OPERATION, X32, Moment<X32, false>);
op!(TWO_FIELDS = OPERATION.with_fields(&["a", "b"]), X32, Moment<X32, false>);
op!(UNLISTED = Operation::new("unlisted", |_| DType::I64, |_| Choice::of::<Moment<X32, true>>(0)), X32, Moment<X32, false>);

fn moments(view: ArrayViewD<i32>, reduced: &[usize], from: i64) -> Vec<i64> {
    let kept = (0..view.ndim()).filter(|axis| !reduced.contains(axis));
    let count = reduced.iter().map(|&axis| view.shape()[axis]).product();
    let order: Vec<_> = kept.chain(reduced.iter().copied()).collect();
    let values: Vec<i64> = view.permuted_axes(order).iter().map(|&value| value.into()).collect();
    values
        .chunks(count)
        .map(|output| output.iter().zip(from..).map(|(x, at)| x * at).sum())
        .collect()
}

#[test]
fn every_element_comes_once_with_its_position_on_every_kernel() {
    let mut rng = fastrand::Rng::with_seed(1);
    let tuning = Tuning { small_input_bytes: 0, ..Tuning::default() };
    let forced = [Kernel::Rows, Kernel::Boxes, Kernel::Strided].map(|kernel| Strategy {
        kernel: Some(kernel),
        tuning,
        may_fall_back: true,
        ..Strategy::default()
    });
    let mut recomputed = 0;
    for shape in [[3, 5, 70], [40, 3, 7], [2, 300, 3]] {
        let x = ArrayD::from_shape_simple_fn(&shape[..], || rng.i32(-999..999));
        let flipped = x.slice_axis(Axis(1), Slice::new(0, None, -1)).permuted_axes(vec![2, 0, 1]);
        for (view, subset) in
            [x.view(), flipped].iter().flat_map(|view| (1..8).map(move |subset| (view, subset)))
        {
            let axes: Vec<_> = (0..3).filter(|axis| subset >> axis & 1 == 1).collect();
            let reduction = Reduction::custom(&MOMENT).arguments([7.0]).over(&axes);
            let emulated = forced
                .iter()
                .chain([&Strategy::default()])
                .map(|&it| (Device::emulator(), it))
                .collect::<Vec<_>>();
            for (device, strategy) in
                emulated.into_iter().chain([(Device::cpu(), Strategy::default())])
            {
                let (result, trace) =
                    reduce_traced(&device, view.view(), &reduction, strategy).unwrap();
                let (result, expected) =
                    (result.to_array::<i64>().unwrap(), moments(view.view(), &axes, 7));
                assert!(
                    result.iter().eq(&expected),
                    "{device} {:?} {axes:?} {trace:?}",
                    view.strides()
                );
                recomputed += trace.recomputed;
            }
        }
    }
    assert!(recomputed > 0);
}

#[test]
fn groups_give_positions_along_the_whole_axis() {
    let mut rng = fastrand::Rng::with_seed(2);
    let x = ArrayD::from_shape_simple_fn(&[300, 3][..], || rng.i32(-999..999));
    let offsets = array![0, 0, 7, 290, 300];
    let sorted = Array1::from_shape_fn(300, |row| {
        (1..4).find(|&i| (row as i32) < offsets[i + 1]).unwrap() as i32
    });
    let shuffled = Array1::from_shape_simple_fn(300, || rng.i32(0..4));
    let moment = Reduction::custom(&MOMENT).arguments([7.0]).over([0]);
    for device in [Device::cpu(), Device::emulator()] {
        for (groups, ids) in
            [(Groups::offsets(&offsets), &sorted), (Groups::ids(&shuffled).count(4), &shuffled)]
        {
            let mut expected = ArrayD::<i64>::zeros(&[4, 3][..]);
            for (at, &value) in x.indexed_iter() {
                expected[[ids[at[0]] as usize, at[1]]] += i64::from(value) * (at[0] as i64 + 7);
            }
            let result = device.reduce_groups(&x, groups, &moment).unwrap();
            assert_eq!(result.to_array::<i64>().unwrap(), expected, "{device}");
        }
    }
}

#[test]
fn partials_merge_but_do_not_travel() {
    let (cpu, moment) = (Device::cpu(), Reduction::custom(&MOMENT));
    let mut total = cpu.partial_at(&array![5, 1], &moment, &[0], &[3]).unwrap();
    total.merge(&cpu.partial_at(&array![3], &moment, &[2], &[3]).unwrap()).unwrap();
    assert_eq!(total.finish().unwrap().to_array::<i64>().unwrap().sum(), 7);
    let other = cpu.partial_at(&array![3], &moment.arguments([1.0]), &[2], &[3]).unwrap();
    assert!(total.merge(&other).unwrap_err().to_string().contains("different options"));
    assert!(Partial::from_bytes(&total.to_bytes()).unwrap_err().to_string().contains("custom op"));
}

#[test]
fn an_op_that_does_not_hold_together_is_refused_by_name() {
    let refusal = |reduction| warpfold::reduce(&array![1], &reduction).unwrap_err().to_string();
    assert!(refusal(Reduction::custom(&TWO_FIELDS)).contains("moment has several fields"));
    assert!(refusal(Reduction::custom(&UNLISTED)).contains("unlisted chooses a fold that"));
    assert!(refusal(Reduction::new(Op::Custom)).contains("Reduction::custom"));
    let floats = warpfold::reduce(&array![1_f32], &Reduction::custom(&MOMENT)).unwrap_err();
    assert_eq!(floats.to_string(), "moment is not compiled for an input of f32");
}

/// A fold that only has flags. `EXACT` is `MAY_DOUBT` of its `Exact`, which has no fields.
struct Flags<const MAY_DOUBT: bool, const HAS_FIELDS: bool, const EXACT: bool>;

impl<const MAY_DOUBT: bool, const HAS_FIELDS: bool, const EXACT: bool> Fold
    for Flags<MAY_DOUBT, HAS_FIELDS, EXACT>
{
    type Element = X32;
    type State = u32;
    type Params = ();
    type Exact = Flags<EXACT, false, EXACT>;
    const MAY_DOUBT: bool = MAY_DOUBT;
    const HAS_FIELDS: bool = HAS_FIELDS;

    fn identity() -> u32 {
        0
    }

    fn absorb(_: &mut u32, _: &mut [i64], _: Positions, _: &Options<()>) {}

    fn merge(a: u32, _: u32) -> u32 {
        a
    }

    fn finish(_: &u32, _: u32, _: Count, _: &Options<()>) -> Option<u64> {
        Some(0)
    }
}

/// `op!` makes this check as it is compiled.
#[test]
fn a_fold_must_suit_its_exact_counterpart() {
    let refusal = |check: fn()| *catch_unwind(check).unwrap_err().downcast::<&str>().unwrap();
    check_fold::<Flags<true, false, false>>();
    assert!(refusal(check_fold::<Flags<true, false, true>>).contains("MAY_DOUBT"));
    assert!(refusal(check_fold::<Flags<true, true, false>>).contains("HAS_FIELDS"));
}
