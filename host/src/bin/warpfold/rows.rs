//! Output with a row for each tensor, as a table or as JSON.

use std::io::{self, Write};

use ::console::{Alignment, measure_text_width, pad_str, style};

use crate::console::is_unsafe;

/// Whether all is well with it, and its cells.
pub type Line = (bool, Vec<String>);

/// Aligns `lines`, and marks those that are not well. The first so many columns are `words`, and
/// the others numbers.
pub fn table(out: &mut dyn Write, lines: &[Line], words: usize) -> io::Result<()> {
    let width = |column: usize| lines.iter().map(|line| measure_text_width(&line.1[column])).max();
    let widths: Vec<_> = (0..lines[0].1.len()).filter_map(width).collect();
    for (is_well, cells) in lines {
        let padded = cells.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let side = if column < words { Alignment::Left } else { Alignment::Right };
            pad_str(cell, width, side, None)
        });
        let text = padded.collect::<Vec<_>>().join("  ");
        let text = text.trim_end();
        if *is_well {
            writeln!(out, "  {text}")?;
        } else {
            writeln!(out, "{}", style(format!("! {text}")).red().bold())?;
        }
    }
    Ok(())
}

/// Four significant digits, or all those of a whole number below a million.
pub fn short(value: f64) -> String {
    match value.abs() {
        ..1e6 if value.fract() == 0.0 => format!("{value}"),
        size @ 1e-3..1e6 => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// A shape as a cell.
pub fn shape(shape: &[usize]) -> String {
    let lengths: Vec<_> = shape.iter().map(usize::to_string).collect();
    if lengths.is_empty() { "scalar".into() } else { lengths.join("x") }
}

/// An array with one object on each line, whose members keep their order.
pub fn json(
    out: &mut dyn Write,
    objects: impl Iterator<Item = Vec<(&'static str, serde_json::Value)>>,
) -> io::Result<()> {
    write!(out, "[")?;
    for (index, members) in objects.enumerate() {
        let members: Vec<_> =
            members.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        // JSON itself escapes only the first 32 control characters.
        let escape = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
        let members: String = members.join(",").chars().map(escape).collect();
        write!(out, "{}\n{{{members}}}", if index == 0 { "" } else { "," })?;
    }
    writeln!(out, "\n]")
}
