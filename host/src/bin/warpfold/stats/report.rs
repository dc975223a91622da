//! Prints statistics as a table or as JSON.

use std::io::{self, Write};

use serde_json::json;
use warpfold::Op;

use super::figures::Figures;
use super::{Found, Row, count_spoiled};
use crate::element_type::ElementType;
use crate::rows::{self, short};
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
        let words = [name, ElementType::of_stored(tensor).to_string(), rows::shape(tensor.shape())];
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

    rows::table(out, &lines, WORD_COLUMNS)?;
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

pub(super) fn json(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let objects = rows.iter().map(|Row { found, part, figures, first_nonfinite }| {
        let Found { file, name, tensor, .. } = found;
        let about = [
            ("name", json!(name)),
            ("dtype", json!(ElementType::of_stored(tensor).name())),
            ("shape", json!(tensor.shape())),
        ];
        let measures = figures.measures().map(|value| json!(value.map(Value::from)));
        let values = measures.into_iter().chain(figures.counts().map(|count| json!(count)));
        (about.into_iter())
            .chain(Op::Stats.fields().iter().copied().zip(values))
            .chain([(FIRST_NONFINITE, json!(first_nonfinite))])
            .chain(part.map(|part| ("part", json!(part))))
            .chain(file.map(|file| ("file", json!(file.to_string_lossy()))))
            .collect()
    });
    rows::json(out, objects)
}
