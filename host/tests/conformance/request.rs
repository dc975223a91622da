//! A reduction as plain data, so that the reference need not ask the product what it means.

use fastrand::Rng;
use warpfold::testing::{Kernel, Strategy, Tuning};
use warpfold::{DType, Op, Reduction};

use crate::reference::{natural_dtype, takes_any_float};

pub const KERNELS: [Kernel; 3] = [Kernel::Rows, Kernel::Boxes, Kernel::Strided];
pub const FLOAT_RESULTS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
pub const FLOAT_INPUTS: [DType; 6] =
    [DType::F8E4M3, DType::F8E5M2, DType::F16, DType::BF16, DType::F32, DType::F64];
/// The ops that are correctly rounded from and to those types.
pub const ROUNDED_OPS: [Op; 5] = [Op::Sum, Op::Mean, Op::L1, Op::SumSq, Op::L2];

#[derive(Clone, Debug)]
pub struct Request {
    pub op: Op,
    /// `None` is all of them.
    pub axes: Option<Vec<isize>>,
    pub keepdims: bool,
    pub ddof: f64,
    pub skip_nan: bool,
    pub last_index: bool,
    pub out_dtype: Option<DType>,
}

impl Request {
    pub fn all(op: Op) -> Self {
        Self {
            op,
            axes: None,
            keepdims: false,
            ddof: 0.0,
            skip_nan: false,
            last_index: false,
            out_dtype: None,
        }
    }

    pub fn over(op: Op, axes: &[isize]) -> Self {
        Self { axes: Some(axes.to_vec()), ..Self::all(op) }
    }

    /// Any axes of a tensor of rank `rank`, in any order and counted from either end.
    pub fn over_random_axes(op: Op, rank: usize, rng: &mut Rng) -> Self {
        if rng.u8(..8) == 0 {
            return Self::all(op);
        }
        let rank = rank as isize;
        let spelling =
            |axis| [None, None, Some(axis), Some(axis - rank), Some(axis)][rng.usize(..5)];
        let mut axes: Vec<_> = (0..rank).filter_map(spelling).collect();
        rng.shuffle(&mut axes);
        Self::over(op, &axes)
    }

    /// Options are set whether or not they concern the op, which must then ignore them.
    pub fn with_random_options(self, input: DType, rng: &mut Rng) -> Self {
        let natural = natural_dtype(self.op, input);
        let asked =
            if takes_any_float(self.op, input) { pick(&FLOAT_RESULTS, rng) } else { natural };
        Self {
            keepdims: rng.bool(),
            ddof: pick(&[0.0, 0.0, 0.0, 1.0, 1.0, 0.5, 2.0, 33.0], rng),
            skip_nan: rng.u8(..3) == 0,
            last_index: rng.bool(),
            out_dtype: (rng.u8(..3) == 0).then_some(asked),
            ..self
        }
    }

    pub fn reduces(&self, axis: usize, rank: usize) -> bool {
        let names_it = |&named: &isize| named.rem_euclid(rank as isize) == axis as isize;
        self.axes.as_ref().is_none_or(|axes| axes.iter().any(names_it))
    }

    pub fn result_dtype(&self, input: DType) -> DType {
        self.out_dtype.unwrap_or(natural_dtype(self.op, input))
    }

    /// The length of a fused op's trailing axis.
    pub fn fields(&self) -> Option<usize> {
        match self.op {
            Op::MinMax | Op::MeanVar => Some(2),
            Op::Diff => Some(5),
            Op::Stats => Some(9),
            _ => None,
        }
    }

    pub fn result_shape(&self, shape: &[usize]) -> Vec<usize> {
        let extent = |axis| match self.reduces(axis, shape.len()) {
            true => self.keepdims.then_some(1),
            false => Some(shape[axis]),
        };
        (0..shape.len()).filter_map(extent).chain(self.fields()).collect()
    }

    pub fn reduction(&self) -> Reduction {
        let mut reduction = Reduction::new(self.op)
            .keepdims(self.keepdims)
            .ddof(self.ddof)
            .skip_nan(self.skip_nan)
            .last_index(self.last_index);
        if let Some(axes) = &self.axes {
            reduction = reduction.axes(axes.iter().copied());
        }
        if let Some(dtype) = self.out_dtype {
            reduction = reduction.out_dtype(dtype);
        }
        reduction
    }
}

pub fn pick<T: Copy>(choices: &[T], rng: &mut Rng) -> T {
    choices[rng.usize(..choices.len())]
}

/// Whatever the planner chooses. Cases are drawn at random, so what is forced on top of this may
/// not apply to all of them. `every_op` makes sure that each entry does run.
pub fn planned() -> Strategy {
    Strategy { may_fall_back: true, ..Strategy::default() }
}

/// `kernel` over `parts` blocks, with small boxes and a narrow merge tree if that is more than one.
pub fn forced(kernel: Kernel, parts: u32) -> Strategy {
    let box_bytes = (parts > 1).then_some(512);
    // A small input has boxes as large as a large one's only if there is no chip to fill.
    let multiprocessors = (kernel == Kernel::Boxes).then_some(1);
    let tuning = Tuning { multiprocessors, ..Tuning::default() };
    Strategy {
        kernel: Some(kernel),
        parts: Some(parts),
        fan_in: Some(4),
        box_bytes,
        tuning,
        ..planned()
    }
}

/// `strategy`, with none of the short cuts for small inputs.
pub fn as_if_large(strategy: Strategy) -> Strategy {
    Strategy {
        tuning: Tuning { small_input_bytes: 0, lone_tile_bytes: 0, ..strategy.tuning },
        ..strategy
    }
}

/// Each kernel whole, and split into a merge tree of two levels.
pub fn each_kernel_and_split() -> Vec<Strategy> {
    KERNELS.into_iter().flat_map(|kernel| [forced(kernel, 1), forced(kernel, 5)]).collect()
}

pub fn random_strategy(rng: &mut Rng) -> Strategy {
    Strategy {
        kernel: (rng.u8(..4) != 0).then(|| pick(&KERNELS, rng)),
        parts: rng.bool().then(|| pick(&[1, 2, 2, 3, 3, 4, 5, 7, 17], rng)),
        fan_in: rng.bool().then(|| pick(&[4, 5, 16], rng)),
        box_bytes: rng.bool().then(|| pick(&[256, 512, 1000, 4096, 4096], rng)),
        ..planned()
    }
}
