//! Prints statistics as a table or as JSON.

use std::io::{self, Write};

use ::console::{Alignment, measure_text_width, pad_str, style};
use serde_json::json;
use warpfold::Op;

use super::figures::Figures;
use super::{Found, Row, count_spoiled};
use crate::console::is_unsafe;
use crate::element_type::ElementType;
use crate::text::{name_list, tuple};
use crate::value::Value;

/// The name, the type and the shape are words. The other columns are numbers.
const WORD_COLUMNS: usize = 3;
/// The last column, and its key in JSON.
const FIRST_NONFINITE: &str = "first_nonfinite";

pub(super) fn table(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let line = |words: [String; WORD_COLUMNS], figures: &Figures, first: Option<&[usize]>| {
        let measures = figures.measures().map(|value| value.map_or("-".into(), short));
        let counts = figures.counts().map(|count| count.to_string());
        let first = [first.map(tuple).unwrap_or_default()];
        (figures.is_finite(), [&words[..], &measures, &counts, &first].concat())
    };
    let (spoiled, count) = count_spoiled(rows);
    let last_title = if spoiled > 0 { &FIRST_NONFINITE } else { &"" };
    let titles = ["name", "dtype", "shape"].iter().chain(Op::Stats.fields()).chain([last_title]);
    let mut lines = vec![(true, titles.map(|&title| title.to_owned()).collect::<Vec<_>>())];
    for Row { found: found @ Found { tensor, .. }, part, figures, first_nonfinite } in rows {
        let name = found.label() + &part.map(|part| format!(".{part}")).unwrap_or_default();
        let lengths: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
        let shape = if lengths.is_empty() { "scalar".into() } else { lengths.join("x") };
        let words = [name, ElementType::of_stored(tensor).to_string(), shape];
        lines.push(line(words, figures, first_nonfinite.as_deref()));
    }
    // Position ids and masks would swamp the figures of the weights.
    let floats = rows.iter().filter(|row| row.found.tensor.dtype().is_float());
    let floats: Vec<_> = floats.map(|row| row.figures).collect();
    let left_out = rows.len() - floats.len();
    if !floats.is_empty() || left_out == 0 {
        let total = Figures::total(&floats);
        lines.push(line(["total".into(), String::new(), total.elements.to_string()], &total, None));
    }

    let width = |column: usize| lines.iter().map(|line| measure_text_width(&line.1[column])).max();
    let widths: Vec<_> = (0..lines[0].1.len()).filter_map(width).collect();
    for (is_finite, cells) in &lines {
        let padded = cells.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let side = if column < WORD_COLUMNS { Alignment::Left } else { Alignment::Right };
            pad_str(cell, width, side, None)
        });
        let text = padded.collect::<Vec<_>>().join("  ");
        let text = text.trim_end();
        if *is_finite {
            writeln!(out, "  {text}")?;
        } else {
            writeln!(out, "{}", style(format!("! {text}")).red().bold())?;
        }
    }
    if left_out > 0 && floats.is_empty() {
        writeln!(out, "  no total, since it leaves out integers and bools")?;
    } else if left_out > 0 {
        writeln!(
            out,
            "\n  the total leaves out integers and bools: {left_out} of {count} tensors"
        )?;
    }
    for Row { found, .. } in rows {
        if let Some(names) = found.tensor.column_names() {
            writeln!(out, "\n  columns of {}: {}", found.label(), name_list(names))?;
        }
    }
    if spoiled > 0 {
        writeln!(
            out,
            "\n! NaN or infinity in {spoiled} of {count} tensors; min to l2 leave them out"
        )?;
    }
    Ok(())
}

/// Four significant digits, or all those of a whole number below a million.
fn short(value: f64) -> String {
    match value.abs() {
        ..1e6 if value.fract() == 0.0 => format!("{value}"),
        size @ 1e-3..1e6 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// An array with one object on each line.
pub(super) fn json(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    write!(out, "[")?;
    for (index, Row { found, part, figures, first_nonfinite }) in rows.iter().enumerate() {
        let Found { file, name, tensor, .. } = found;
        let about = [
            ("name", json!(name)),
            ("dtype", json!(ElementType::of_stored(tensor).name())),
            ("shape", json!(tensor.shape())),
        ];
        let measures = figures.measures().map(|value| json!(value.map(Value::from)));
        let values = measures.into_iter().chain(figures.counts().map(|count| json!(count)));
        let members: Vec<_> = (about.into_iter())
            .chain(Op::Stats.fields().iter().copied().zip(values))
            .chain([(FIRST_NONFINITE, json!(first_nonfinite))])
            .chain(part.map(|part| ("part", json!(part))))
            .chain(file.map(|file| ("file", json!(file.to_string_lossy()))))
            .map(|(key, value)| format!("\"{key}\":{value}"))
            .collect();
        // JSON itself escapes only the first 32 control characters.
        let escape = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
        let members: String = members.join(",").chars().map(escape).collect();
        write!(out, "{}\n{{{members}}}", if index == 0 { "" } else { "," })?;
    }
    writeln!(out, "\n]")
}
