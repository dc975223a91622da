//! Cuts text into rows of cells. `csv_core` handles quotes.

use std::io::{self, BufRead, Read};

use csv_core::{ReadFieldResult, Terminator};

use super::cell::{Cell, is_spreadsheet_code};
use crate::files::error::Cause;

/// The most text in a row. With the next limit, it bounds the memory that parsing takes.
const BYTE_LIMIT: usize = 32 << 20;
const CELL_LIMIT: usize = 1 << 22;
/// Bytes and rows that a table's form is judged on.
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 200;

/// The delimiter that stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// The start of `text`, in whole lines. However long they are, it has a header and two rows.
pub(super) fn read_sample(text: &mut impl BufRead) -> Result<Vec<u8>, Cause> {
    let mut sample = Vec::new();
    text.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    let whole_lines = sample.iter().filter(|&&byte| byte == b'\n').count() as u64;
    for line in whole_lines + 1..=whole_lines + 3 {
        read_line(text, &mut sample, BYTE_LIMIT, line)?;
    }
    Ok(sample)
}

/// The first rows of `sample`, and the comment just above each.
pub(super) fn first_rows(sample: &[u8], delimiter: u8) -> Result<Vec<Row>, Cause> {
    let (mut rows, mut first) = (Rows::new(sample, delimiter), Vec::<Row>::new());
    while first.len() < SAMPLE_ROWS
        && let Some(row) = rows.next()?
    {
        first.pop_if(|above| above.is_comment && row.is_comment);
        first.push(row);
    }
    Ok(first)
}

fn read_line(
    text: &mut impl BufRead,
    out: &mut Vec<u8>,
    room: usize,
    line: u64,
) -> Result<usize, Cause> {
    let count = text.take(room as u64 + 1).read_until(b'\n', out)?;
    if count > room { Err(too_long(line)) } else { Ok(count) }
}

fn too_long(line: u64) -> Cause {
    let problem = format!(
        "the row is over the limit of {} MiB or {CELL_LIMIT} cells; \
         save the numbers in more rows, or as .npy",
        BYTE_LIMIT >> 20
    );
    Cause::Line { line, problem }
}

/// A line that is not blank, or several if a quoted cell spans them.
#[derive(Default)]
pub(super) struct Row {
    /// The number of its first line, from 1.
    pub line: u64,
    /// Whether it starts with `#`, which is then no part of its first cell.
    pub is_comment: bool,
    pub follows_blank_line: bool,
    /// Whether it starts with a quote and ends without one, as R writes a named row of numbers.
    pub has_quoted_name: bool,
    pub has_open_quote: bool,
    text: String,
    /// Where each cell ends in `text`.
    ends: Vec<u32>,
}

impl Row {
    /// A row whose every cell is empty.
    pub fn empty(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Without the spaces around it, and empty beyond the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        let start = column.checked_sub(1).map_or(0, |left| self.ends[left]);
        self.text[start as usize..end as usize].trim()
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|column| self.cell(column))
    }

    /// How many cells are not empty.
    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// Cells up to the last that is not empty.
    pub fn extent(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn has_number(&self) -> bool {
        self.cells().any(|cell| Cell::new(cell).is_numeral())
    }

    /// Whether it is a drawn line, such as `---|---`.
    pub fn is_ruled(&self) -> bool {
        self.cells().all(|cell| cell.bytes().all(|byte| b"-=+:".contains(&byte)))
            && self.cells().any(|cell| cell.len() > 2)
    }

    pub fn problem(&self, problem: String) -> Cause {
        Cause::Line { line: self.line, problem }
    }
}

pub(super) struct Rows<R> {
    text: R,
    delimiter: u8,
    splitter: csv_core::Reader,
    /// The last line that was read, and its number.
    bytes: Vec<u8>,
    line: u64,
}

impl<R: BufRead> Rows<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let mut builder = csv_core::ReaderBuilder::new();
        let splitter = builder.delimiter(delimiter).terminator(Terminator::Any(b'\n')).build();
        Self { text, delimiter, splitter, bytes: Vec::new(), line: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Row>, Cause> {
        let mut row = Row::default();
        let mut line = loop {
            let Some(line) = self.next_line(BYTE_LIMIT)? else { return Ok(None) };
            // A hint for Excel, such as `sep=;`, is no row.
            let is_hint = self.line == 1 && line.starts_with("sep=");
            if !is_hint && !line.trim_matches([' ', '\n']).is_empty() {
                break line;
            }
            row.follows_blank_line = true;
        };
        row.line = self.line;
        row.has_quoted_name = line.starts_with('"') && !line.trim_end().ends_with('"');
        if let Some(comment) = self.comment(&line) {
            (row.is_comment, line) = (true, comment.to_owned());
        }
        let mut text = Vec::new();
        while !self.split(line.as_bytes(), &mut text, &mut row.ends)? {
            let room = BYTE_LIMIT.saturating_sub(text.len());
            match if row.is_comment { None } else { self.next_line(room)? } {
                Some(next) => line = next,
                None => {
                    self.splitter.reset();
                    row.ends.push(text.len() as u32);
                    row.has_open_quote = true;
                    break;
                }
            }
        }
        row.text = String::from_utf8(text).expect("only ASCII was taken out");
        Ok(Some(row))
    }

    fn next_line(&mut self, room: usize) -> Result<Option<String>, Cause> {
        self.bytes.clear();
        self.line += 1;
        if read_line(&mut self.text, &mut self.bytes, room, self.line)? == 0 {
            return Ok(None);
        }
        if !self.bytes.ends_with(b"\n") {
            self.bytes.push(b'\n');
        }
        let line = String::from_utf8_lossy(&self.bytes);
        Ok(Some(if self.delimiter == SPACES { line.replace('\t', " ") } else { line.into() }))
    }

    fn comment<'a>(&self, line: &'a str) -> Option<&'a str> {
        let line = line.trim_start_matches(' ');
        let comment = line.strip_prefix('#')?;
        let first_cell = line.split(char::from(self.delimiter)).next()?.trim();
        (!is_spreadsheet_code(first_cell)).then_some(comment)
    }

    /// Appends the cells of `line`, and says whether the row ends with it.
    fn split(
        &mut self,
        mut line: &[u8],
        text: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Result<bool, Cause> {
        let (mut end, mut is_whole) = (text.len(), false);
        text.resize(end + line.len(), 0);
        while !line.is_empty() {
            let (outcome, read, written) = self.splitter.read_field(line, &mut text[end..]);
            (line, end) = (&line[read..], end + written);
            let ReadFieldResult::Field { record_end } = outcome else { continue };
            is_whole = record_end;
            if self.delimiter != SPACES || end as u32 > ends.last().copied().unwrap_or(0) {
                ends.push(end as u32);
            }
            if ends.len() > CELL_LIMIT {
                return Err(too_long(self.line));
            }
        }
        text.truncate(end);
        Ok(is_whole)
    }
}

/// Turns CRLF and CR into LF.
pub(super) struct LineEnds<R> {
    text: R,
    after_return: bool,
}

impl<R> LineEnds<R> {
    pub fn new(text: R) -> Self {
        Self { text, after_return: false }
    }
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.text.read(out)?, 0);
            for index in 0..count {
                let byte = out[index];
                if !(std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n') {
                    out[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
