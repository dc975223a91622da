//! The library's own kernels, on a plan or two of each family.

use warpfold::{
    DType, Device, Layout, Op, Reduction, TensorView,
    testing::{Kernel, Strategy, Trace, Tuning, reduce_traced},
};

use crate::{Result, random_words, variants::COUNTED_WORDS};

/// A reduction of a matrix of 4-byte elements along one axis, with its plan forced so that the
/// emulator and any card run the same one.
pub struct Job {
    /// Its name on the command line.
    pub name: &'static str,
    op: Op,
    dtype: DType,
    shape: [usize; 2],
    axis: isize,
    kernel: Kernel,
    parts: u32,
    /// The outputs in a box, if the planner is not to choose.
    box_outputs: Option<u64>,
    /// Whether huge terms cancel in each row, which forces the exact slow path.
    cancels: bool,
}

const fn job(
    name: &'static str,
    op: Op,
    shape: [usize; 2],
    axis: isize,
    kernel: Kernel,
    parts: u32,
) -> Job {
    Job {
        name,
        op,
        dtype: DType::F32,
        shape,
        axis,
        kernel,
        parts,
        box_outputs: None,
        cancels: false,
    }
}

/// The sum that the variants take.
pub const FLAT_SUM: Job =
    Job { dtype: DType::U32, ..job("production", Op::Sum, [1, COUNTED_WORDS], 1, Kernel::Rows, 4) };

/// Every job.
pub const ALL: [Job; 11] = [
    FLAT_SUM,
    job("rows_l2", Op::L2, [64, 4096], 1, Kernel::Rows, 1),
    job("rows_split_argmax", Op::ArgMax, [2, 1 << 17], 1, Kernel::Rows, 16),
    job("tiles_columns_sum", Op::Sum, [1024, 256], 0, Kernel::Boxes, 4),
    Job {
        box_outputs: Some(16),
        ..job("tiles_narrow_sum", Op::Sum, [1024, 256], 0, Kernel::Boxes, 4)
    },
    job("short_odd_rows_max", Op::Max, [16384, 17], 1, Kernel::Boxes, 1),
    job("short_even_rows_max", Op::Max, [32768, 6], 1, Kernel::Boxes, 1),
    job("strided_columns_sum", Op::Sum, [1024, 256], 0, Kernel::Strided, 4),
    job("strided_rows_min", Op::Min, [256, 1024], 1, Kernel::Strided, 1),
    job("small_split_sum", Op::Sum, [2, 1 << 15], 1, Kernel::Small, 8),
    Job { cancels: true, ..job("redo_sum", Op::Sum, [2, 1 << 16], 1, Kernel::Rows, 4) },
];

impl Job {
    /// Bytes in its input.
    pub fn input_bytes(&self) -> u64 {
        4 * (self.shape[0] * self.shape[1]) as u64
    }

    /// Runs it on `device`. It fails unless the result has the same bits as the CPU's.
    pub fn run(&self, device: &Device) -> Result<Trace> {
        let mut words = random_words(self.shape[0] * self.shape[1]);
        if self.dtype == DType::F32 {
            words.iter_mut().for_each(|word| *word = f32::from(*word as i8).to_bits());
        }
        if self.cancels {
            for row in words.chunks_mut(self.shape[1]) {
                (row[0], row[self.shape[1] - 1]) = (1e30_f32.to_bits(), (-1e30_f32).to_bits());
            }
        }
        let layout = Layout::c_order(&self.shape)?;
        let view = || TensorView::new(bytemuck::cast_slice(&words), self.dtype, layout.clone());
        let reduction = Reduction::new(self.op).axes([self.axis]);
        // With few multiprocessors, a small input is planned as a large one is on a real chip.
        let tuning = Tuning {
            multiprocessors: Some(2),
            box_outputs: self.box_outputs,
            small_input_bytes: 0,
            lone_tile_bytes: 0,
            ..Tuning::default()
        };
        let strategy = Strategy {
            kernel: Some(self.kernel),
            parts: Some(self.parts),
            tuning,
            ..Strategy::default()
        };
        let (result, trace) = reduce_traced(device, view()?, &reduction, strategy)?;
        if result.bytes() != Device::cpu().reduce(view()?, &reduction)?.bytes() {
            return Err(format!("{}: {device} and the CPU disagree", self.name).into());
        }
        if self.cancels != (trace.recomputed > 0) {
            return Err(
                format!("{}: took the slow path {} times", self.name, trace.recomputed).into()
            );
        }
        Ok(trace)
    }
}
