//! The names of a table's columns, and which of them count.

use std::ops::Range;

use super::notes::Notes;
use super::rows::Row;
use crate::files::error::{Cause, listed};

/// The rows that name the columns. There may be none.
#[derive(Default)]
pub(super) struct Header<'a> {
    rows: Vec<&'a Row>,
    /// Columns at the left for which the rows have no cell: R writes none above its row names.
    shift: usize,
}

impl<'a> Header<'a> {
    pub fn new(rows: &[&'a Row], shift: usize) -> Self {
        Self { rows: rows.iter().copied().filter(|row| !row.is_ruled()).collect(), shift }
    }

    pub fn push(&mut self, row: &'a Row) {
        self.rows.push(row);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The first line.
    pub fn line(&self) -> Option<u64> {
        self.rows.first().map(|row| row.line)
    }

    /// A column's cell in each row, unless it is empty or what pandas puts in place of an empty one.
    fn parts(&self, column: usize) -> impl Iterator<Item = &'a str> {
        let cells = self.rows.iter().filter_map(move |row| {
            let cell = row.cell(column.checked_sub(self.shift)?).trim_matches('"');
            Some(if row.is_comment && column == 0 && cell.is_empty() { "#" } else { cell })
        });
        cells.filter(|cell| !cell.is_empty() && !cell.starts_with("Unnamed: "))
    }

    /// Empty if the column has none.
    pub fn name(&self, column: usize) -> String {
        self.parts(column).collect::<Vec<_>>().join(" ")
    }

    /// How many columns come before the first that has a name.
    pub fn unnamed_at_left(&self) -> usize {
        let width = self.rows.first().map_or(0, |row| self.shift + row.len());
        (0..width).position(|column| self.parts(column).next().is_some()).unwrap_or(0)
    }

    /// The columns, from 0, that the user's `picks` stand for.
    pub fn pick(
        &self,
        picks: &[String],
        width: usize,
        notes: &mut Notes,
    ) -> Result<Vec<usize>, Cause> {
        let mut columns = Vec::new();
        for pick in picks {
            let is_called =
                |&at: &usize| self.parts(at).any(|part| part == pick) || self.name(at) == *pick;
            let named: Vec<_> = (0..width).filter(is_called).collect();
            match (&named[..], numbered(pick, width)) {
                (&[column], numbered) => {
                    if numbered.is_some_and(|range| range != (column..column + 1)) {
                        let number = column + 1;
                        notes.add(format!("--columns {pick} is the name of column {number}"));
                    }
                    columns.push(column);
                }
                ([], Some(range)) => columns.extend(range),
                ([], None) => return Err(self.no_such_column(pick, width)),
                _ => {
                    let numbers = listed(named.iter().map(|column| column + 1));
                    let problem = format!("{pick:?} names columns {numbers}; pick by number");
                    return Err(Cause::Columns(problem));
                }
            }
        }
        if columns.is_empty() { Err(Cause::Columns("none is named".into())) } else { Ok(columns) }
    }

    fn no_such_column(&self, pick: &str, width: usize) -> Cause {
        let mut problem = format!("there is no column {pick:?}; they are numbered 1 to {width}");
        if !self.is_empty() {
            let names = (0..width).map(|column| format!("{:?}", self.name(column)));
            problem += &format!(", and named {}", listed(names));
        }
        Cause::Columns(problem)
    }
}

/// The columns, from 0, of a pick such as `2`, `2-5` or `2-`, which counts from 1.
pub(super) fn numbered(pick: &str, width: usize) -> Option<Range<usize>> {
    let (first, last) = pick.split_once('-').unwrap_or((pick, pick));
    let last = if last.is_empty() { width } else { last.parse().ok()? };
    let columns = first.parse::<usize>().ok()?.checked_sub(1)?..last;
    (!columns.is_empty() && last <= width).then_some(columns)
}
