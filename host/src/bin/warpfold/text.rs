//! Prints a result as NumPy's `print` lays it out.

use std::io::{self, Write};

use ::console::{Alignment, measure_text_width, pad_str};
use warpfold::{Op, Tensor};

use crate::console::printable;
use crate::element_type::shape_of;
use crate::value::Value;

// NumPy's default `threshold`, `edgeitems` and `linewidth`.
const THRESHOLD: usize = 1000;
const EDGE_ITEMS: usize = 3;
const LINE_WIDTH: usize = 75;
/// The most names that one line lists in full.
const LISTED_NAMES: usize = 50;

/// The fields of a fused op are printed one after another, each under its name.
pub fn write(out: &mut dyn Write, op: Op, result: &Tensor) -> io::Result<()> {
    let fields = op.fields();
    let Some((_, shape)) = result.shape().split_last().filter(|_| !fields.is_empty()) else {
        return write_array(out, shape_of(result), &|index| cell(result, index));
    };
    let width = fields.iter().map(|name| name.len() + 2).max().unwrap_or(0);
    for (field, &name) in fields.iter().enumerate() {
        match shape {
            [] => write!(out, "{:width$}", format!("{name}:"))?,
            _ => writeln!(out, "{name}:")?,
        }
        write_array(out, shape, &|index| field_at(op, result, index, field).to_string())?;
    }
    Ok(())
}

/// Prints a result whose last axis, fields aside, runs over the columns of a table. One value for
/// each column goes on a line after its name; with more, the names go above the array.
pub fn write_columns(
    out: &mut dyn Write,
    op: Op,
    result: &Tensor,
    names: &[String],
) -> io::Result<()> {
    let fields = op.fields().len().max(1);
    if result.shape().iter().product::<usize>() != names.len() * fields {
        writeln!(out, "columns: {}", name_list(names))?;
        return write(out, op, result);
    }
    let shown = shown_along(names.len(), names.len() > THRESHOLD);
    let label = |at: &Option<usize>| at.map_or("...".into(), |at| printable(&names[at]));
    let mut grid = vec![("", shown.iter().map(label).collect::<Vec<_>>())];
    for field in 0..fields {
        let value = |at| field_at(op, result, at, field).to_string();
        let values: Vec<_> = shown.iter().map(|at| at.map(value).unwrap_or_default()).collect();
        grid.push((op.fields().get(field).unwrap_or(&""), aligned(&values).collect()));
    }
    let mut lines = vec![String::new(); 1 + shown.len()];
    for (title, cells) in &grid {
        let cells = || std::iter::once(*title).chain(cells.iter().map(String::as_str));
        let width = cells().map(measure_text_width).max().unwrap_or(0) + 2;
        for (line, cell) in lines.iter_mut().zip(cells()) {
            line.push_str(&pad_str(cell, width, Alignment::Left, None));
        }
    }
    let mut lines = lines.iter().skip(usize::from(op.fields().is_empty()));
    lines.try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// The names of a table's columns, on one line.
pub fn name_list(names: &[String]) -> String {
    let shown = shown_along(names.len(), names.len() > LISTED_NAMES);
    let names = shown.iter().map(|at| at.map_or("...".into(), |at| printable(&names[at])));
    names.collect::<Vec<_>>().join(", ")
}

/// The value at `index`. A complex one is written as Python reads it: `1.0-2.5j`.
fn cell(result: &Tensor, index: usize) -> String {
    if !result.is_complex() {
        return Value::at(result, index).to_string();
    }
    let [real, imaginary] = [0, 1].map(|part| Value::at(result, 2 * index + part).to_string());
    format!("{real}{}{imaginary}j", if imaginary.starts_with('-') { "" } else { "+" })
}

/// One field of output `index`. An op that is not fused has just field 0.
fn field_at(op: Op, result: &Tensor, index: usize, field: usize) -> Value {
    let value = Value::at(result, index * op.fields().len().max(1) + field);
    let is_count = matches!(op.fields().get(field), Some(&("nan" | "inf" | "zero")));
    value.to_integer().filter(|_| is_count).map_or(value, Value::Integer)
}

fn write_array(
    out: &mut dyn Write,
    shape: &[usize],
    at: &dyn Fn(usize) -> String,
) -> io::Result<()> {
    if shape.contains(&0) {
        return writeln!(out, "[]");
    }
    let abbreviated = shape.iter().product::<usize>() > THRESHOLD;
    let shown: Vec<_> = shape.iter().map(|&length| shown_along(length, abbreviated)).collect();
    let indices = shape.iter().zip(&shown).fold(vec![0], |outer, (&length, inner)| {
        outer.iter().flat_map(|o| inner.iter().flatten().map(move |i| o * length + i)).collect()
    });
    let cells: Vec<_> = indices.iter().map(|&index| at(index)).collect();
    write_axes(out, &shown, 0, &mut aligned(&cells))?;
    writeln!(out)
}

/// A shape or an index, as Python writes a tuple.
pub fn tuple(items: &[usize]) -> String {
    let texts: Vec<_> = items.iter().map(usize::to_string).collect();
    format!("({}{})", texts.join(", "), if items.len() == 1 { "," } else { "" })
}

/// The indices to print along an axis, with `None` for the gap.
fn shown_along(length: usize, abbreviated: bool) -> Vec<Option<usize>> {
    if abbreviated && length > 2 * EDGE_ITEMS {
        let last = (length - EDGE_ITEMS..length).map(Some);
        (0..EDGE_ITEMS).map(Some).chain([None]).chain(last).collect()
    } else {
        (0..length).map(Some).collect()
    }
}

/// Pads the cells to one width, with their decimal points in line.
fn aligned(cells: &[String]) -> impl Iterator<Item = String> {
    let parts = cells.iter().map(|cell| cell.split_at(cell.find('.').unwrap_or(cell.len())));
    let (left, right) = parts.clone().fold((0, 0), |(left, right), (whole, fraction)| {
        (whole.len().max(left), fraction.len().max(right))
    });
    parts.map(move |(whole, fraction)| format!("{whole:>left$}{fraction:<right$}"))
}

/// Writes the block that spans the axes from `depth` on, taking its elements from `cells`.
fn write_axes(
    out: &mut dyn Write,
    shown: &[Vec<Option<usize>>],
    depth: usize,
    cells: &mut dyn Iterator<Item = String>,
) -> io::Result<()> {
    let rank = shown.len();
    let Some(indices) = shown.get(depth) else {
        return write!(out, "{}", cells.next().unwrap_or_default());
    };
    let indent = " ".repeat(depth + 1);
    write!(out, "[")?;
    if depth + 1 < rank {
        for (position, index) in indices.iter().enumerate() {
            if position > 0 {
                write!(out, "{}{indent}", "\n".repeat(rank - depth - 1))?;
            }
            match index {
                Some(_) => write_axes(out, shown, depth + 1, cells)?,
                None => write!(out, "...")?,
            }
        }
    } else {
        let mut line = String::new();
        for index in indices {
            let word = index.and_then(|_| cells.next()).unwrap_or_else(|| "...".to_owned());
            // Each line leaves room for every opening and closing bracket.
            if !line.is_empty() && line.len() + word.len() + 2 * rank > LINE_WIDTH {
                write!(out, "{}\n{indent}", line.trim_end())?;
                line.clear();
            }
            line.extend([&word, " "]);
        }
        line.pop();
        write!(out, "{line}")?;
    }
    write!(out, "]")
}
