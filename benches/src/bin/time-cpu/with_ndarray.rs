//! The same reductions as a user of ndarray would write them: an axis at a time, on one thread.

use warpfold::Op;
use warpfold::ndarray::{Array1, Array2, ArrayView, ArrayView1, ArrayView3, Axis, NdFloat};

const MIDDLE: Axis = Axis(1);

/// Each group of neighbouring reduced axes, outermost first, as the middle axis of three. Arrays of
/// fixed rank are ndarray's fastest.
fn steps(shape: &[usize], axes: &[usize]) -> Vec<[usize; 3]> {
    let mut shape = shape.to_vec();
    let step = |group: &[usize]| {
        let (first, end) = (group[0], group[0] + group.len());
        let extents =
            [0..first, first..end, end..shape.len()].map(|part| shape[part].iter().product());
        shape[first..end].fill(1);
        extents
    };
    axes.chunk_by(|a, b| a + 1 == *b).map(step).collect()
}

/// Applies `first` to the outermost group, and `rest` to the others.
fn in_steps<T: NdFloat>(
    input: &[T],
    steps: &[[usize; 3]],
    first: impl Fn(ArrayView3<T>) -> Array2<T>,
    rest: impl Fn(ArrayView3<T>) -> Array2<T>,
) -> Vec<T> {
    let flat = |array: Array2<T>| array.into_raw_vec_and_offset().0;
    let start = flat(first(ArrayView3::from_shape(steps[0], input).expect("it fits")));
    steps[1..].iter().fold(start, |values, &shape| {
        flat(rest(ArrayView3::from_shape(shape, &values).expect("it fits")))
    })
}

/// Lane by lane where lanes are contiguous, and otherwise slice by slice.
fn fold<T: NdFloat>(x: ArrayView3<T>, start: T, step: impl Fn(T, T) -> T) -> Array2<T> {
    match x.len_of(Axis(2)) {
        1 => x.map_axis(MIDDLE, |lane| lane.fold(start, |a, &b| step(a, b))),
        _ => x.fold_axis(MIDDLE, start, |&a, &b| step(a, b)),
    }
}

fn argmax<T: NdFloat>(lane: ArrayView1<T>) -> T {
    let better =
        |best: (usize, T), (index, &value)| if value > best.1 { (index, value) } else { best };
    T::from(lane.iter().enumerate().fold((0, T::neg_infinity()), better).0).expect("a float")
}

fn log_sum_exp<T: NdFloat>(lane: ArrayView1<T>) -> T {
    let peak = lane.fold(T::neg_infinity(), |peak, &value| peak.max(value));
    peak + lane.mapv(|value| (value - peak).exp()).sum().ln()
}

/// The result in C order, with indices as floats; `None` for an op that is not written here.
pub fn reduce<T: NdFloat>(op: Op, input: &[T], shape: &[usize], axes: &[usize]) -> Option<Vec<T>> {
    let steps = steps(shape, axes);
    let count = T::from(axes.iter().map(|&axis| shape[axis]).product::<usize>())?;
    let sum = |x: ArrayView3<T>| match x.dim() {
        // A unit axis would send `sum_axis` down its slow path.
        (_, _, 1) => x.remove_axis(Axis(2)).sum_axis(MIDDLE).insert_axis(MIDDLE),
        (1, _, _) => x.remove_axis(Axis(0)).sum_axis(Axis(0)).insert_axis(Axis(0)),
        _ => x.sum_axis(MIDDLE),
    };
    let max = |x: ArrayView3<T>| fold(x, T::neg_infinity(), T::max);
    let squares = |x: ArrayView3<T>| match x.len_of(Axis(2)) {
        1 => x.map_axis(MIDDLE, |lane| lane.dot(&lane)),
        _ => fold(x, T::zero(), |sum, value| sum + value * value),
    };
    let mean = |values: &[T]| Array1::from(in_steps(values, &steps, sum, sum)) / count;
    let flat = |array: Array1<T>| array.into_raw_vec_and_offset().0;
    Some(match op {
        Op::Sum => in_steps(input, &steps, sum, sum),
        Op::Mean => flat(mean(input)),
        Op::L2 => in_steps(input, &steps, squares, sum).into_iter().map(T::sqrt).collect(),
        Op::Max => in_steps(input, &steps, max, max),
        Op::ArgMax if steps.len() == 1 => {
            in_steps(input, &steps, |x| x.map_axis(MIDDLE, argmax), sum)
        }
        Op::LogSumExp => {
            let step = |x: ArrayView3<T>| x.map_axis(MIDDLE, log_sum_exp);
            in_steps(input, &steps, step, step)
        }
        Op::Var => {
            let extent = |axis| if axes.contains(&axis) { 1 } else { shape[axis] };
            let centre =
                mean(input).into_shape_with_order(Vec::from_iter((0..shape.len()).map(extent)));
            let deviations = &ArrayView::from_shape(shape, input).ok()? - &centre.ok()?;
            flat(Array1::from(in_steps(deviations.as_slice()?, &steps, squares, sum)) / count)
        }
        _ => return None,
    })
}
