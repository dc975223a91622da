//! Where a table's titles and header end and its data starts, judged on its first rows.
//! docs/files.md gives the rule.

use std::ops::Range;

use super::cell::is_name;
use super::columns::{Header, numbered};
use super::delimiter::{has_fraction_digits, may_be_one_number};
use super::kinds::{Body, Kind};
use super::labels::{self, Verdict, is_index};
use super::notes::Notes;
use super::rows::{Row, SPACES};
use crate::files::ReadOptions;
use crate::files::error::Cause;

const ASK: &str = "pass --header yes if this line is a header, or --header no if it is data";

pub(super) struct Outline<'a> {
    pub header: Header<'a>,
    /// The line on which the data starts.
    pub start: u64,
    /// Cells in each row of data.
    pub width: usize,
}

pub(super) enum Reading<'a> {
    Table(Outline<'a>),
    /// What looked like a delimiter is part of the numbers.
    OneColumn,
}

pub(super) fn find<'a>(
    sample: &'a [Row],
    delimiter: u8,
    options: &ReadOptions,
    notes: &mut Notes,
) -> Result<Reading<'a>, Cause> {
    let mut top = Top::new(sample, delimiter, options)?;
    if top.is_one_column(notes)? {
        return Ok(Reading::OneColumn);
    }
    let mut header = top.fit_names()?;
    let (first, index) = (top.data[0], header.unnamed_at_left());
    let is_above_index = top.data.get(1).is_some_and(|next| !next.cell(0).is_empty());
    // The last comment above the data can name the columns, as numpy.savetxt's `header` does.
    let comment = sample.iter().rfind(|row| row.is_comment && row.line < first.line);
    let comment = comment.filter(|row| row.len() == first.len() && !row.has_number());
    if top.names.len() > 1 && (1..=index).contains(&first.extent()) {
        // Under several rows of names, pandas gives the index's own name a row.
        top.names.end += 1;
    } else if (top.names.is_empty() || index > 0 && first.cell(0).is_empty() && is_above_index)
        && top.is_first_row_a_header(comment.is_some(), notes)?
    {
        header.push(first);
        top.names.end = top.rows.partition_point(|row| row.line <= first.line);
    }
    if header.is_empty() {
        header = Header::new(comment.as_slice(), 0);
    }
    top.finish(header, notes).map(Reading::Table)
}

/// The first rows of a table.
struct Top<'a, 'b> {
    /// All but comments.
    rows: Vec<&'a Row>,
    /// Those that name the columns. Titles are above them and data below, even if there are none.
    names: Range<usize>,
    /// Those below that are not empty: at least one.
    data: Vec<&'a Row>,
    body: Body,
    delimiter: u8,
    options: &'b ReadOptions,
}

impl<'a, 'b> Top<'a, 'b> {
    fn new(sample: &'a [Row], delimiter: u8, options: &'b ReadOptions) -> Result<Self, Cause> {
        let rows: Vec<_> = sample.iter().filter(|row| !row.is_comment).collect();
        let body = Body::new(&rows);
        let kinds: Vec<_> =
            rows.iter().map(|row| body.kind(row)).take_while(|&kind| kind != Kind::Data).collect();
        // In a single column, `""` is a missing value.
        let is_filled = |row: &Row| row.filled() > 0 || row.len() == 1 && body.is_one_column;
        let is_title = |(row, kind): &(&&Row, &Kind)| **kind == Kind::Title || !is_filled(row);
        let titles = rows.iter().zip(&kinds).take_while(is_title).count();
        let mut names = rows_of_names(&rows, &kinds, &body, options).unwrap_or(titles..titles);
        // Markdown and SQL shells underline the header. In other tables, `---` is a cell's value.
        let may_be_underlined = !names.is_empty() && [b'|', SPACES].contains(&delimiter);
        if may_be_underlined && rows.get(names.end).is_some_and(|row| row.is_ruled()) {
            names.end += 1;
        }
        let below = || rows[names.end..].iter().copied();
        let mut data: Vec<_> = below().filter(|row| row.filled() > 0).collect();
        if data.is_empty() {
            data.push(below().find(|row| is_filled(row)).ok_or(Cause::NoNumbers)?);
        }
        Ok(Self { rows, names, data, body, delimiter, options })
    }

    /// The row above the data, if it has a single cell.
    fn lone_name(&self) -> Option<&'a Row> {
        let above = self.rows[..self.names.end].last().copied();
        above.filter(|row| row.len() == 1 && self.options.header != Some(false))
    }

    fn has_quoted_row_names(&self) -> bool {
        self.data[0].has_quoted_name && !self.data[0].cell(0).contains(',')
    }

    fn is_one_column(&self, notes: &mut Notes) -> Result<bool, Cause> {
        let may_be = self.data.iter().any(|row| row.len() > 1)
            && self.data.iter().all(|row| may_be_one_number(row, self.delimiter))
            && !self.has_quoted_row_names();
        let Some(name) = self.lone_name().filter(|_| may_be) else {
            if may_be && self.names.end == 0 && self.data.iter().any(|row| has_fraction_digits(row))
            {
                let advice = "if it is one with decimal commas, put a name above it";
                notes.add(format!("read as several columns; {advice}"));
            }
            return Ok(false);
        };
        if self.options.header == Some(true) || self.options.picks(name.cell(0)) {
            return Ok(true);
        }
        Err(name.problem(format!(
            "\"{:.40}\" may be the header of one column with decimal commas or thousands \
             separators, or a title above several columns; pass --header yes or --header no",
            name.cell(0)
        )))
    }

    /// The rows of names as a header, if they have a cell for each column, or for each but the
    /// names of the rows.
    fn fit_names(&mut self) -> Result<Header<'a>, Cause> {
        let (first, width) = (self.data[0], self.data[0].len());
        let is_quoted = self.has_quoted_row_names();
        if self.names.is_empty() && self.lone_name().is_some() && width == 2 && is_quoted {
            self.names.start -= 1;
        }
        let names = &self.rows[self.names.clone()];
        let Some(top) = names.first() else { return Ok(Header::default()) };
        let extent = self.data.iter().map(|row| row.extent().min(width)).max().unwrap_or(0);
        let missing = extent.saturating_sub(top.len());
        // Between commas, a count in an extra cell may be the whole part of a decimal.
        let has_row_names =
            is_quoted || is_index(&self.data) && (self.delimiter != b',' || is_name(first.cell(0)));
        let is_sentence = top.extent() > width || missing > 1 && self.delimiter == SPACES;
        if self.options.header == Some(false) {
            let start = if is_sentence || missing > 0 { self.names.end } else { self.names.start };
            self.names = start..start;
        } else if !is_sentence && missing <= usize::from(has_row_names) {
            return Ok(Header::new(names, missing));
        } else if !is_sentence && self.options.columns.is_none() {
            return Err(first.problem(format!(
                "it has {extent} cells, and the header on line {} has {}; name every column, \
                 quote numbers that have decimal commas, or pick columns by number with --columns",
                top.line,
                top.len()
            )));
        }
        Ok(Header::default())
    }

    fn is_first_row_a_header(&self, has_comment: bool, notes: &mut Notes) -> Result<bool, Cause> {
        let (first, options) = (self.data[0], self.options);
        let values: Vec<_> = self.body.values(first).collect();
        let verdict = labels::judge(first, &values, &self.data[1..], self.delimiter);
        let has_names = has_comment || !self.names.is_empty();
        let is_picked_name = |cell| options.picks(cell) && numbered(cell, first.len()).is_none();
        let is_implied = !has_names && first.cells().any(is_picked_name);
        match (options.header.or(is_implied.then_some(true)), verdict, self.body.first_text(first))
        {
            (Some(true), Verdict::Data, None) => Ok(!has_names),
            (Some(answer), ..) => Ok(answer),
            (_, _, Some(text)) => {
                Err(first.problem(format!("\"{text:.40}\" is not a number; {ASK}")))
            }
            (_, Verdict::Data, _) => Ok(false),
            (_, Verdict::Header, _) => {
                notes.add(format!(
                    "line {}: read as a header; --header no makes it data",
                    first.line
                ));
                Ok(true)
            }
            (_, Verdict::Unsettled, _) if !has_comment => {
                let doubt = match values.first() {
                    Some(&"0") => "it counts from 0, as a header of column numbers does",
                    _ => "its numbers may be the names of the columns",
                };
                Err(first.problem(format!("{doubt}; {ASK}")))
            }
            _ => {
                notes.add(format!("line {}: read as data; {ASK}", first.line));
                Ok(false)
            }
        }
    }

    fn finish(self, header: Header<'a>, notes: &mut Notes) -> Result<Outline<'a>, Cause> {
        let (above, below) = self.rows.split_at(self.names.end);
        let start = below.first().ok_or(Cause::NoNumbers)?;
        let width = below.iter().find(|row| row.filled() > 0).unwrap_or(start).len();
        let could_be_data = |row: &&&Row| match row.filled() {
            0 => header.line().is_none_or(|line| line < row.line),
            _ => header.line() != Some(row.line) && (row.len() >= width || row.has_number()),
        };
        let skipped = above.iter().filter(could_be_data).map(|row| row.line);
        notes.lines(skipped.collect(), "not read as data, but as a title or part of the header");
        Ok(Outline { header, start: start.line, width })
    }
}

/// The header: of the last rows of names above the data, the fullest and those under it.
fn rows_of_names(
    rows: &[&Row],
    kinds: &[Kind],
    body: &Body,
    options: &ReadOptions,
) -> Option<Range<usize>> {
    let last = kinds.iter().rposition(|&kind| kind == Kind::Names)?;
    let starts_group = |&at: &usize| {
        rows[at].follows_blank_line
            || kinds[at - 1] == Kind::Empty
            || kinds[at - 1] != Kind::Names && !body.is_one_column
    };
    let group = (1..=last).rfind(starts_group).unwrap_or(0)..=last;
    let is_picked = |row: &Row| body.is_one_column && options.picks(row.cell(0));
    let names = group.rev().filter(|&at| kinds[at] == Kind::Names);
    let top = names.max_by_key(|&at| (rows[at].filled(), is_picked(rows[at])))?;
    // A word under the name of a single column, or beside a row's label, is damaged data.
    let is_subheading =
        |&at: &usize| !body.is_one_column && body.values(rows[at]).count() == rows[at].filled();
    Some(top..top + 1 + (top + 1..=last).take_while(is_subheading).count())
}
