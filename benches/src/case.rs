//! A case as `time-cases` and `fit-weights` read it from JSON.

use std::error::Error;

use serde::Deserialize;
use warpfold::testing::{Kernel, Strategy, Tuning};
use warpfold::{DType, Layout, Op, Reduction};

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A view of random data, a reduction, and any choices to force on the planner.
#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    op: String,
    dtype: String,
    pub shape: Vec<usize>,
    pub axes: Vec<isize>,
    strides: Option<Vec<isize>>,
    #[serde(default)]
    pub offset: usize,
    /// Fills an input of `f32` or `f64` with values whose sums all need the exact slow path.
    #[serde(default)]
    pub doubtful: bool,
    #[serde(default)]
    pub force: Forced,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forced {
    kernel: Option<String>,
    parts: Option<u32>,
    box_bytes: Option<u32>,
    box_outputs: Option<u64>,
    #[serde(default)]
    passed_over: usize,
    resident_blocks: Option<u32>,
    loads_per_thread: Option<u64>,
    loads_per_block_thread: Option<u64>,
}

impl Forced {
    pub fn strategy(&self) -> Strategy {
        let kernels =
            [("rows", Kernel::Rows), ("boxes", Kernel::Boxes), ("strided", Kernel::Strided)];
        let kernel = kernels.into_iter().find(|(name, _)| self.kernel.as_deref() == Some(name));
        let usual = Tuning::default();
        let tuning = Tuning {
            box_outputs: self.box_outputs,
            passed_over: self.passed_over,
            resident_blocks: self.resident_blocks,
            loads_per_thread: self.loads_per_thread.unwrap_or(usual.loads_per_thread),
            loads_per_block_thread: self
                .loads_per_block_thread
                .unwrap_or(usual.loads_per_block_thread),
            ..usual
        };
        Strategy {
            kernel: kernel.map(|(_, kernel)| kernel),
            parts: self.parts,
            fan_in: None,
            box_bytes: self.box_bytes,
            tuning,
            may_fall_back: false,
        }
    }
}

impl Case {
    pub fn request(&self) -> Result<(DType, Layout, Reduction)> {
        let op = Op::from_name(&self.op).ok_or("unknown op")?;
        let dtype = DType::from_name(&self.dtype).ok_or("unknown type")?;
        let dense = Layout::c_order(&self.shape)?;
        let strides = self.strides.as_deref().unwrap_or(dense.strides());
        let layout = Layout::new(&self.shape, strides, self.offset)?;
        Ok((dtype, layout, Reduction::new(op).axes(self.axes.clone())))
    }
}
