//! The output of `--json`. Elements are written as they are read, never gathered in a tree.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;
use warpfold::{Op, Tensor};

use crate::check::{Comparison, Report};
use crate::element_type::{ElementType, shape_of};
use crate::value::Value;

pub fn write(
    out: &mut dyn Write,
    op: Op,
    result: &Tensor,
    check: Option<&Report>,
) -> io::Result<()> {
    let mut serializer = serde_json::Serializer::new(&mut *out);
    let mut object = serializer.serialize_map(None)?;
    object.serialize_entry("op", op.name())?;
    object.serialize_entry("dtype", ElementType::of_result(result).name())?;
    object.serialize_entry("shape", shape_of(result))?;
    if !op.fields().is_empty() {
        object.serialize_entry("fields", op.fields())?;
    }
    object.serialize_entry("values", &Block { result, depth: 0, index: 0 })?;
    if let Some(report) = check {
        object.serialize_entry("check", &describe(report))?;
    }
    SerializeMap::end(object)?;
    writeln!(out)
}

fn describe(report: &Report) -> serde_json::Value {
    match report {
        Report::OtherShape { theirs, .. } => json!({ "passed": false, "their_shape": theirs }),
        Report::Compared(Comparison { unit, limit, count, failed, worst }) => json!({
            "passed": report.passed(),
            "ulp_of": unit.map(|format| format.dtype.name()),
            "max_ulp": limit,
            "compared": count,
            "failed": failed,
            "worst": worst.as_ref().map(|worst| json!({
                "index": worst.index,
                "ours": worst.ours,
                "theirs": worst.theirs,
                "ulps": worst.distance,
            })),
        }),
    }
}

/// Nested lists for the axes from `depth` on; `index` counts over the axes before, in C order.
struct Block<'a> {
    result: &'a Tensor,
    depth: usize,
    index: usize,
}

impl Serialize for Block<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { result, depth, index } = *self;
        match result.shape().get(depth) {
            None => Value::at(result, index).serialize(serializer),
            Some(&length) => serializer.collect_seq((0..length).map(|i| Block {
                result,
                depth: depth + 1,
                index: index * length + i,
            })),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Integer(value) => serializer.serialize_i128(value),
            // JSON has no such numbers. Python's `float` and JavaScript's `Number` read these names.
            Self::Float(value, _) if value.is_nan() => serializer.serialize_str("NaN"),
            Self::Float(f64::INFINITY, _) => serializer.serialize_str("Infinity"),
            Self::Float(f64::NEG_INFINITY, _) => serializer.serialize_str("-Infinity"),
            Self::Float(value, _) => serializer.serialize_f64(value),
        }
    }
}
