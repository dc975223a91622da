//! Collects a table's numbers. They move to a temporary file when they grow large.

use std::io::{BufWriter, Write};

use tempfile::SpooledTempFile;

use super::Table;
use super::cell::{Cell, Marks, has_digit, is_name};
use super::notes::{Lines, Notes};
use super::outline::Outline;
use super::rows::{Row, SPACES};
use crate::files::encoding::Encoding;
use crate::files::error::{Cause, listed};
use crate::{DType, Layout};

/// Bytes of numbers that stay in memory.
const IN_MEMORY: usize = 16 << 20;

pub(super) struct Matrix<'a> {
    outline: Outline<'a>,
    delimiter: u8,
    dtype: DType,
    /// The columns that are read, from 0, and whether the user chose them.
    columns: Vec<usize>,
    is_picked: bool,
    /// For each column of the text, whether it has a value.
    is_used: Vec<bool>,
    rows: usize,
    marks: Marks,
    numbers: BufWriter<SpooledTempFile>,
    /// Rows of only separators that no data has followed yet, and those that it has.
    waiting: Lines,
    all_missing: Lines,
    /// Skipped lines that could be data.
    blanks: Lines,
    comments: Lines,
}

impl<'a> Matrix<'a> {
    pub fn new(
        outline: Outline<'a>,
        delimiter: u8,
        dtype: DType,
        picked: Option<Vec<usize>>,
    ) -> Self {
        let Outline { ref header, width, .. } = outline;
        Self {
            delimiter,
            dtype,
            is_picked: picked.is_some(),
            columns: picked.unwrap_or_else(|| (header.unnamed_at_left()..width).collect()),
            is_used: vec![false; width],
            rows: 0,
            marks: Marks::new(delimiter),
            numbers: BufWriter::with_capacity(1 << 16, SpooledTempFile::new(IN_MEMORY)),
            waiting: Lines::default(),
            all_missing: Lines::default(),
            blanks: Lines::default(),
            comments: Lines::default(),
            outline,
        }
    }

    /// Takes each row of the text in turn.
    pub fn take(&mut self, row: &Row) -> Result<(), Cause> {
        let Outline { start, width, .. } = self.outline;
        if row.is_comment && row.len() == width && row.has_number() {
            self.comments.add(row.line);
        }
        if row.is_comment || row.line < start {
            return Ok(());
        }
        // Only here can a row of missing values look like a blank line.
        let is_inside = self.rows > 0 || !self.outline.header.is_empty();
        if row.follows_blank_line && (width == 1 || self.delimiter == SPACES) && is_inside {
            self.blanks.add(row.line - 1);
        }
        match (row.extent(), row.len(), width) {
            (0, 2.., 2..) => self.waiting.add(row.line),
            // In a single column, `""` is a missing value.
            (0, 1, 1) | (1.., _, _) => {
                let waiting = std::mem::take(&mut self.waiting);
                for _ in 0..waiting.count {
                    self.all_missing.add(waiting.first);
                    self.push(&Row::empty(waiting.first))?;
                }
                self.push(row)?;
                self.check_form(row)?;
            }
            _ => self.blanks.add(row.line),
        }
        Ok(())
    }

    fn push(&mut self, row: &Row) -> Result<(), Cause> {
        let mut bytes = Vec::with_capacity(self.columns.len() * self.dtype.size());
        for &column in &self.columns {
            let text = row.cell(column);
            let blame =
                |why: &str| row.problem(format!("column {}: \"{text:.40}\" {why}", column + 1));
            let cell = Cell::new(text);
            cell.encode(self.dtype, &mut bytes).map_err(|why| match cell {
                Cell::Text => blame(&format!("{why}; {}", self.advice(row, column))),
                _ => blame(why),
            })?;
            self.marks.see(text, row.line).map_err(|why| blame(&why))?;
        }
        for (column, is_used) in self.is_used.iter_mut().enumerate() {
            *is_used = *is_used || !row.cell(column).is_empty();
        }
        self.rows += 1;
        self.numbers.write_all(&bytes).map_err(Cause::Spill)
    }

    /// What to do about text in this cell.
    fn advice(&self, row: &Row, column: usize) -> String {
        let (text, name) = (row.cell(column), self.outline.header.name(column));
        let mend = "remove units and thousands separators, and write NaN for a missing value";
        match self.outline.width {
            1 if self.rows == 0 && is_name(text) && !has_digit(text) && !name.is_empty() => {
                format!("if it is the header and {name:?} is a title, pass --columns {text:?}")
            }
            1 => mend.into(),
            _ if name.is_empty() => format!("pick the other columns with --columns, or {mend}"),
            _ => format!("pick other columns than {name:?} with --columns, or {mend}"),
        }
    }

    fn check_form(&self, row: &Row) -> Result<(), Cause> {
        let (cells, width) = (row.len(), self.outline.width);
        if row.has_open_quote {
            return Err(row.problem("a quote is never closed".into()));
        }
        if cells < width || row.extent() > width {
            let problem = format!("it has {cells} cells, and the rows above have {width}");
            return Err(row.problem(problem));
        }
        Ok(())
    }

    pub fn finish(self, mut notes: Notes) -> Result<Table, Cause> {
        if let Some((line, problem)) = self.marks.doubt() {
            return Err(Cause::Line { line, problem });
        }
        let (header, columns) = (&self.outline.header, &self.columns);
        // A spreadsheet pads a table with empty columns on either side.
        let counts = |&column: &usize| {
            self.is_picked || self.is_used[column] || !header.name(column).is_empty()
        };
        let first = columns.iter().position(counts).unwrap_or(0);
        let last = columns.iter().rposition(counts).unwrap_or(0);
        let kept = columns.get(first..=last).ok_or(Cause::NoNumbers)?;

        if !self.is_picked {
            let left_out =
                (0..self.outline.width).filter(|at| !(kept[0]..=columns[last]).contains(at));
            let (index, empty): (Vec<_>, Vec<_>) = left_out.partition(|&at| self.is_used[at]);
            let empty = if header.is_empty() { empty } else { Vec::new() };
            for (skipped, what) in [(index, "an index, with no name"), (empty, "empty")] {
                if !skipped.is_empty() {
                    let plural = if skipped.len() > 1 { "s" } else { "" };
                    let numbers = listed(skipped.iter().map(|column| column + 1));
                    notes.add(format!(
                        "column{plural} {numbers}: left out as {what}; --columns 1- reads them all"
                    ));
                }
            }
        }
        notes.lines(self.all_missing, "only separators, read as a row of NaN");
        notes.lines(self.waiting, "only separators, skipped at the end; write NaN to make a row");
        notes.lines(self.blanks, "blank, skipped; write NaN for a missing value");
        notes.lines(self.comments, "skipped as a comment, though it holds numbers");

        let names = kept.iter().map(|&column| header.name(column));
        let layout = Layout::new(&[self.rows, kept.len()], &[columns.len() as isize, 1], first)?;
        let numbers = self.numbers.into_inner().map_err(|error| Cause::Spill(error.into()))?;
        Ok(Table {
            encoding: Encoding::new(self.dtype, layout, false)?,
            numbers: numbers.into_inner(),
            names: (!header.is_empty()).then(|| names.collect()),
            notes: notes.0,
        })
    }
}
