//! Prints how two files differ, as a table or as JSON.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use warpfold::Op;
use warpfold::files::StoredTensor;

use super::{Figures, Row};
use crate::console::printable;
use crate::element_type::ElementType;
use crate::rows::{self, short};
use crate::text::tuple;
use crate::value::Value;

/// `paths` are those of the two files.
pub(super) fn table(out: &mut dyn Write, rows: &[Row], paths: [&Path; 2]) -> io::Result<()> {
    let titles = ["name", "dtype", "shape"].iter().chain(Op::Diff.fields());
    let mut lines = vec![(true, titles.map(|&title| title.to_owned()).collect())];
    for row in rows {
        let (Some([a, b]), Some(figures)) = (row.pair(), &row.figures) else { continue };
        let Figures { max_abs, at, rel_l2, cosine, differing } = figures;
        let mut types = [a, b].map(|tensor| ElementType::of_stored(tensor).name()).to_vec();
        types.dedup();
        let cells = vec![
            printable(&row.name),
            types.join("/"),
            rows::shape(a.shape()),
            short(*max_abs),
            at.as_deref().map_or("-".into(), tuple),
            short(*rel_l2),
            // Those of interest are very near 1.
            if cosine.is_nan() { "-".into() } else { format!("{cosine:.8}") },
            differing.to_string(),
        ];
        lines.push((row.is_same(), cells));
    }
    if lines.len() > 1 {
        rows::table(out, &lines, 3)?;
    }
    let about = |tensor: &StoredTensor, side: usize| {
        let (dtype, shape) = (ElementType::of_stored(tensor), rows::shape(tensor.shape()));
        format!("{dtype} {shape} in {}", paths[side].display())
    };
    for Row { name, tensors, .. } in rows.iter().filter(|row| row.figures.is_none()) {
        let sides =
            tensors.iter().zip(0..).filter_map(|(it, side)| Some(about(it.as_ref()?, side)));
        let text = match &sides.collect::<Vec<_>>()[..] {
            [only] => format!("{name}: {only} only"),
            both => format!("{name}: {}", both.join(", but ")),
        };
        rows::table(out, &[(false, vec![printable(&text)])], 1)?;
    }
    let differing = rows.iter().filter(|row| !row.is_same()).count();
    writeln!(out, "\n{differing} of {} tensors differ", rows.len())
}

pub(super) fn json(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let objects = rows.iter().map(|Row { name, tensors, figures }| {
        let [a, b] = tensors.each_ref().map(|tensor| {
            let about =
                |it| json!({ "dtype": ElementType::of_stored(it).name(), "shape": it.shape() });
            json!(tensor.as_ref().map(about))
        });
        let values = figures.as_ref().map_or_else(Default::default, |figures| {
            let [max_abs, rel_l2, cosine] =
                [figures.max_abs, figures.rel_l2, figures.cosine].map(|it| json!(Value::from(it)));
            [max_abs, json!(figures.at), rel_l2, cosine, json!(figures.differing)]
        });
        let fields = Op::Diff.fields().iter().copied().zip(values);
        [("name", json!(name))].into_iter().chain(fields).chain([("a", a), ("b", b)]).collect()
    });
    rows::json(out, objects)
}
