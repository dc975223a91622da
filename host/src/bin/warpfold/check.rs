//! `--check`: how far someone's own result is from ours.

use std::fmt;
use std::path::Path;

use warpfold::files::ReadOptions;
use warpfold::{Device, Op, Reduction, Tensor};

use crate::element_type::{ElementType, shape_of};
use crate::failure::Failure;
use crate::float_format::FloatFormat;
use crate::input::{open_file, pick};
use crate::text::tuple;
use crate::value::Value;

pub struct Theirs {
    values: Tensor,
    /// The type in the file. `values` holds an 8-bit float as f32.
    dtype: ElementType,
}

impl Theirs {
    pub fn read(path: &Path, output: Option<&Path>) -> Result<Self, Failure> {
        let open = |header| open_file(path, &ReadOptions::new().header(header), output);
        // `--header` speaks of the input. A doubtful first row here is data, or else the shapes differ.
        let file = match open(None) {
            Err(error) if path.is_file() => open(Some(false)).or(Err(error)),
            outcome => outcome,
        }?;
        let stored = pick(&file, path, None, "--check takes a file with one")?;
        // Over no axes, either is a copy in C order.
        let copy = if stored.is_complex() { Op::Sum } else { Op::Max };
        let values = stored.reduce(&Device::cpu(), &Reduction::new(copy).axes([]))?;
        Ok(Self { values, dtype: ElementType::of_stored(&stored) })
    }

    /// Complex values are compared part by part, as if along one more axis.
    pub fn compare(&self, ours: &Tensor, max_ulp: u64) -> Result<Report, Failure> {
        if ours.is_complex() != self.dtype.is_complex {
            let (ours, theirs) = (ElementType::of_result(ours), self.dtype);
            let problem =
                format!("--check cannot compare a result of {ours} with a file of {theirs}");
            return Err(Failure::Input(problem));
        }
        let shape = ours.shape();
        if shape != self.values.shape() {
            return Ok(Report::OtherShape {
                ours: shape_of(ours).to_vec(),
                theirs: shape_of(&self.values).to_vec(),
            });
        }
        // Neither side can be blamed for digits that its type does not have.
        let unit = FloatFormat::of(ours.dtype()).map(|own| {
            FloatFormat::of(self.dtype.scalar)
                .filter(|other| other.precision < own.precision)
                .unwrap_or(own)
        });
        let limit = if unit.is_some() { max_ulp } else { 0 };
        let count = ours.bytes().len() / ours.dtype().size();
        let mut comparison = Comparison { unit, limit, count, failed: 0, worst: None };
        let mut greatest = 0;
        for index in 0..count {
            let (ours, theirs) = (Value::at(ours, index), Value::at(&self.values, index));
            let distance = distance(unit, ours, theirs);
            let severity = distance.map_or(u128::MAX, u128::from);
            comparison.failed += usize::from(severity > limit.into());
            if severity > greatest {
                greatest = severity;
                comparison.worst =
                    Some(Worst { index: unravel(index, shape), ours, theirs, distance });
            }
        }
        Ok(Report::Compared(comparison))
    }
}

/// In ulps of `unit`, or the plain difference of integers. `None` where neither has a meaning.
fn distance(unit: Option<FloatFormat>, ours: Value, theirs: Value) -> Option<u64> {
    match unit {
        Some(format) => format.ulps(ours.to_f64(), theirs.to_f64()),
        None => ours.to_integer()?.abs_diff(theirs.to_integer()?).try_into().ok(),
    }
}

/// The coordinates of element number `flat` in C order.
pub fn unravel(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (coordinate, length) in index.iter_mut().zip(shape).rev() {
        (flat, *coordinate) = (flat / length, flat % length);
    }
    index
}

pub enum Report {
    OtherShape { ours: Vec<usize>, theirs: Vec<usize> },
    Compared(Comparison),
}

pub struct Comparison {
    /// The type whose ulps are counted; `None` for integers and bools, which must be equal.
    pub unit: Option<FloatFormat>,
    pub limit: u64,
    pub count: usize,
    pub failed: usize,
    /// The first of the most distant elements; `None` if all are equal.
    pub worst: Option<Worst>,
}

pub struct Worst {
    pub index: Vec<usize>,
    pub ours: Value,
    pub theirs: Value,
    pub distance: Option<u64>,
}

impl Report {
    pub fn passed(&self) -> bool {
        matches!(self, Self::Compared(Comparison { failed: 0, .. }))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "check {}: ", if self.passed() { "passed" } else { "failed" })?;
        match self {
            Self::Compared(comparison) => comparison.fmt(out),
            Self::OtherShape { ours, theirs } => {
                write!(out, "their shape is {} and ours is {}", tuple(theirs), tuple(ours))?;
                if ours.iter().filter(|&&n| n != 1).eq(theirs.iter().filter(|&&n| n != 1)) {
                    write!(out, "; only axes of length 1 differ, so see --keepdims")?;
                }
                Ok(())
            }
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unit, limit, count, failed, worst } = self;
        write!(out, "{failed} of {count} elements differ")?;
        if let Some(format) = unit {
            write!(out, " by more than {limit} ulp of {}", format.dtype)?;
        }
        let Some(Worst { index, ours, theirs, distance }) = worst else {
            return write!(out, "; all are equal");
        };
        write!(out, "\nworst at {}: ours {ours}, theirs {theirs}", tuple(index))?;
        match (unit, distance) {
            (Some(_), Some(ulps)) => write!(out, ", {ulps} ulp apart"),
            _ => Ok(()),
        }
    }
}
