//! The reductions listed in `cases.json`.

use serde::Deserialize;
use warpfold::{DType, Op, Reduction};

use crate::Result;

/// The motivating job, and one case for each way to walk a dense matrix.
const HEADLINES: [&str; 4] = ["l2-400x500x256", "flat-sum", "rows-4096", "cols-4096"];

/// A reduction of a dense tensor in C order.
pub struct Case {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub reduction: Reduction,
}

impl Case {
    pub fn is_headline(&self) -> bool {
        HEADLINES.contains(&self.name.as_str())
    }

    pub fn input_bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    op: String,
    dtype: String,
    shape: Vec<usize>,
    axes: Vec<isize>,
}

pub fn all() -> Result<Vec<Case>> {
    let listed: Vec<Listed> = serde_json::from_str(include_str!("../cases.json"))?;
    let case = |Listed { name, op, dtype, shape, axes }| {
        let op = Op::from_name(&op).ok_or(format!("{name}: unknown op {op}"))?;
        let dtype = DType::from_name(&dtype).ok_or(format!("{name}: unknown type {dtype}"))?;
        Ok(Case { name, dtype, shape, reduction: Reduction::new(op).axes(axes) })
    };
    listed.into_iter().map(case).collect()
}
