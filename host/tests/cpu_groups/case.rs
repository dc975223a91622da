//! Random requests for groups, and a comparison of their results.

use fastrand::Rng;
use warpfold::ndarray::{Array1, Array3, ArrayView3, Axis, s};
use warpfold::{DType, Device, Element, Groups, Op, Reduction, Tensor, TensorView};

/// The ops whose results may depend on the order of the elements.
const INEXACT: [Op; 7] =
    [Op::Var, Op::Std, Op::MeanVar, Op::Stats, Op::LogSumExp, Op::LogSum, Op::Prod];

/// A tensor whose middle axis is cut up.
pub struct Case<T> {
    stored: Array3<T>,
    steps: [isize; 3],
    order: [usize; 3],
    pub index: Array1<i32>,
    pub is_by_ids: bool,
    pub groups: usize,
}

impl<T: Element> Case<T> {
    pub fn new(rng: &mut Rng, mut element: impl FnMut(&mut Rng) -> T) -> Self {
        let shapes = [[1, 3000, 1], [1, 0, 2], [3, 300, 2], [1, 60, 70], [2, 9, 150], [5, 40, 1]];
        let (shape, mut order) = (rng.choice(shapes).unwrap(), [0, 1, 2]);
        rng.shuffle(&mut order[rng.clone().usize(..3)..]);
        let steps = [0; 3].map(|_| rng.choice([1, 1, 1, -1, 2_isize]).unwrap());
        let mut extents = [0; 3];
        (0..3).for_each(|axis| extents[order[axis]] = shape[axis] * steps[axis].unsigned_abs());
        let stored = Array3::from_shape_simple_fn(extents, || element(rng));
        let (rows, is_by_ids) = (shape[1] as i32, rng.bool());
        let groups = rng.choice([1, 3, 12, shape[1] / 20 + 1]).unwrap();
        let mut index: Vec<_> = match is_by_ids {
            true => (0..rows).map(|_| rng.i32(-1..=groups as i32)).collect(),
            false => (0..=groups).map(|_| rng.i32(0..=rows)).collect(),
        };
        if !is_by_ids {
            index.sort_unstable();
        }
        Self { stored, steps, order, index: index.into(), is_by_ids, groups }
    }

    pub fn view(&self) -> ArrayView3<'_, T> {
        let [a, b, c] = self.steps;
        self.stored.view().permuted_axes(self.order).slice_move(s![..;a, ..;b, ..;c])
    }

    pub fn groups(&self) -> Groups<TensorView<'_>> {
        let cut = if self.is_by_ids { Groups::ids } else { Groups::offsets };
        cut(TensorView::from(&self.index)).count(self.groups)
    }

    /// The rows of a group.
    pub fn rows(&self, group: usize) -> Vec<usize> {
        match self.is_by_ids {
            true => (0..self.index.len()).filter(|&row| self.index[row] == group as i32).collect(),
            false => (self.index[group] as usize..self.index[group + 1] as usize).collect(),
        }
    }
}

pub fn reduction(rng: &mut Rng, op: Op) -> Reduction {
    Reduction::new(op).axes([1]).skip_nan(rng.bool()).last_index(rng.bool())
}

/// Values whose sums cancel, and so are often in doubt.
pub fn hard_float(rng: &mut Rng) -> f64 {
    let sign = if rng.bool() { 1.0 } else { -1.0 };
    sign * match rng.u32(..2000) {
        0 => f64::NAN,
        1 => f64::INFINITY,
        2..100 => 1e18,
        100..200 => 1e-18 * rng.f64(),
        _ => rng.f64(),
    }
}

/// The results of one `group`, with length 1 along the axis.
pub fn of_group(result: &Tensor, group: usize) -> Tensor {
    let (mut shape, dtype) = (result.shape().to_vec(), result.dtype());
    let bytes = (shape[0], shape[1], shape[2..].iter().product::<usize>() * dtype.size());
    let bytes = ArrayView3::from_shape(bytes, result.bytes()).unwrap();
    shape[1] = 1;
    Tensor::new(bytes.index_axis(Axis(1), group).iter().copied().collect(), dtype, shape).unwrap()
}

#[track_caller]
pub fn assert_alike(reduction: &Reduction, ours: &Tensor, expected: &Tensor) {
    if ours == expected {
        return;
    }
    assert!(INEXACT.contains(&reduction.op()), "{reduction:?}: {ours:?} is not {expected:?}");
    let widen = Reduction::new(Op::Mean).axes([]).out_dtype(DType::F64);
    let [ours, expected] = [ours, expected]
        .map(|tensor| Device::cpu().reduce(tensor, &widen).unwrap().to_array::<f64>().unwrap());
    assert_eq!(ours.shape(), expected.shape());
    for (&a, &b) in ours.iter().zip(&expected) {
        let is_near =
            a == b || (a - b).abs() <= 1e-6 * b.abs().max(1.0) || (a.is_nan() && b.is_nan());
        assert!(is_near, "{reduction:?}: {a} is not {b}");
    }
}
