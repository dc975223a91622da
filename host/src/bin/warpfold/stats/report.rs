//! Prints statistics as a table or as JSON.

use std::io::{self, Write};

use ::console::{Alignment, measure_text_width, pad_str, style};
use serde_json::json;
use warpfold::Op;

use super::Found;
use super::figures::Figures;
use crate::console::is_unsafe;
use crate::text::name_list;
use crate::value::Value;

/// The name, the type and the shape are words. The other columns are numbers.
const WORD_COLUMNS: usize = 3;

pub(super) fn table(out: &mut dyn Write, rows: &[(&Found, Figures)]) -> io::Result<()> {
    let line = |words: [String; WORD_COLUMNS], figures: &Figures| {
        let measures = figures.measures().map(|value| value.map_or("-".into(), short));
        let counts = figures.counts().map(|count| count.to_string());
        (figures.is_finite(), [&words[..], &measures, &counts].concat())
    };
    let titles = ["name", "dtype", "shape"].iter().chain(Op::Stats.fields());
    let mut lines = vec![(true, titles.map(|&title| title.to_owned()).collect::<Vec<_>>())];
    for (found @ Found { tensor, .. }, figures) in rows {
        let lengths: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
        let shape = if lengths.is_empty() { "scalar".into() } else { lengths.join("x") };
        lines.push(line([found.label(), tensor.dtype().to_string(), shape], figures));
    }
    let total = Figures::total(&rows.iter().map(|row| row.1).collect::<Vec<_>>());
    lines.push(line(["total".into(), String::new(), total.elements.to_string()], &total));

    let width = |column: usize| lines.iter().map(|line| measure_text_width(&line.1[column])).max();
    let widths: Vec<_> = (0..lines[0].1.len()).filter_map(width).collect();
    for (is_finite, cells) in &lines {
        let padded = cells.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let side = if column < WORD_COLUMNS { Alignment::Left } else { Alignment::Right };
            pad_str(cell, width, side, None)
        });
        let text = padded.collect::<Vec<_>>().join("  ");
        if *is_finite {
            writeln!(out, "  {text}")?;
        } else {
            writeln!(out, "{}", style(format!("! {text}")).red().bold())?;
        }
    }
    for (found, _) in rows {
        if let Some(names) = found.tensor.column_names() {
            writeln!(out, "\n  columns of {}: {}", found.label(), name_list(names))?;
        }
    }
    let spoiled = rows.iter().filter(|row| !row.1.is_finite()).count();
    if spoiled > 0 {
        let count = rows.len();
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
pub(super) fn json(out: &mut dyn Write, rows: &[(&Found, Figures)]) -> io::Result<()> {
    write!(out, "[")?;
    for (index, (Found { file, name, tensor, .. }, figures)) in rows.iter().enumerate() {
        let about = [
            ("name", json!(name)),
            ("dtype", json!(tensor.dtype().name())),
            ("shape", json!(tensor.shape())),
        ];
        let measures = figures.measures().map(|value| json!(value.map(Value::from)));
        let values = measures.into_iter().chain(figures.counts().map(|count| json!(count)));
        let members: Vec<_> = (about.into_iter())
            .chain(Op::Stats.fields().iter().copied().zip(values))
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
