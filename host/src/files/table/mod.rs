//! Numeric CSV and TSV, as spreadsheets save them. The text is parsed once, into a matrix that
//! moves to a temporary file when it grows large.

mod cell;
mod preamble;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::{SpooledData, SpooledTempFile};

use self::cell::{Cell, Marks};
use super::encoding::Encoding;
use super::error::Cause;
use crate::{DType, Layout};

/// Bytes of text that the delimiter is judged on.
const SAMPLE: u64 = 256 << 10;
/// Bytes of numbers that stay in memory.
const IN_MEMORY: usize = 16 << 20;

pub(super) fn read(file: &File, dtype: Option<DType>) -> Result<(Encoding, SpooledData), Cause> {
    let dtype = dtype.unwrap_or(DType::F64);
    if !matches!(dtype, DType::F64 | DType::F32 | DType::I64) {
        return Err(Cause::TableType(dtype));
    }
    let mut text = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    let mut sample = Vec::new();
    (&mut text).take(SAMPLE).read_to_end(&mut sample)?;
    let delimiter = preamble::delimiter(&sample);
    let mut rows = Rows::new(sample.chain(text), delimiter);

    let (header, first) = preamble::skip(&mut rows)?;
    let mut matrix = Matrix::new(dtype, first.cells.len(), delimiter);
    matrix.push(&first)?;
    if let Some(header) = &header {
        preamble::check_width(header, &first, delimiter)?;
        if header.cells.len() == first.cells.len() {
            header.mark_used(&mut matrix.is_used);
        }
    }
    let mut may_be_header = header.is_none() && preamble::counts_columns(&first);
    rows.keeps_quoted_blanks = first.cells.len() == 1;
    while let Some(row) = rows.next()? {
        if std::mem::take(&mut may_be_header) && row.cells.iter().any(|c| c.contains(['.', ','])) {
            let problem = "it counts from 0, as a header of column numbers does; \
                           remove it, or put a header above it if it is data";
            return Err(first.problem(problem.into()));
        }
        matrix.push(&row)?;
    }
    matrix.finish()
}

/// The rows that are not empty.
struct Rows<'a> {
    reader: csv::Reader<Box<dyn Read + 'a>>,
    record: ByteRecord,
    /// Whether a line of just `""` is a row: it is how a single column holds an empty cell.
    keeps_quoted_blanks: bool,
}

struct Row<'a> {
    line: u64,
    /// Without the spaces around them.
    cells: Vec<Cow<'a, str>>,
}

impl<'a> Rows<'a> {
    fn new(text: impl Read + 'a, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        let text = LineEnds { text, after_return: false }.chain(&b"\n"[..]);
        let reader = builder.from_reader(Box::new(text) as Box<dyn Read>);
        Self { reader, record: ByteRecord::new(), keeps_quoted_blanks: false }
    }

    fn next(&mut self) -> Result<Option<Row<'_>>, Cause> {
        while self.reader.read_byte_record(&mut self.record).map_err(io::Error::from)? {
            let bytes = self.record.as_slice();
            let is_blank_cell = self.keeps_quoted_blanks && bytes.is_empty();
            if is_blank_cell || !bytes.trim_ascii().is_empty() {
                let cells = self.record.iter().map(|cell| match str::from_utf8(cell) {
                    Ok(text) => text.trim().into(),
                    Err(_) => String::from_utf8_lossy(cell),
                });
                // The reader is now just past the end of the row's last line.
                return Ok(Some(Row {
                    line: self.reader.position().line() - 1,
                    cells: cells.collect(),
                }));
            }
        }
        Ok(None)
    }
}

/// Turns CRLF and CR into LF, which alone `csv` counts, so that messages name the right line.
struct LineEnds<R> {
    text: R,
    after_return: bool,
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

impl Row<'_> {
    fn into_owned(self) -> Row<'static> {
        let cells = self.cells.into_iter().map(|cell| cell.into_owned().into()).collect();
        Row { line: self.line, cells }
    }

    /// Cells up to the last that is not empty.
    fn filled(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn mark_used(&self, is_used: &mut [bool]) {
        is_used.iter_mut().zip(&self.cells).for_each(|(used, cell)| *used |= !cell.is_empty());
    }

    fn problem(&self, problem: String) -> Cause {
        Cause::Line { line: self.line, problem }
    }
}

struct Matrix {
    dtype: DType,
    rows: usize,
    /// For each column, whether it has a name or a value.
    is_used: Vec<bool>,
    marks: Marks,
    numbers: BufWriter<SpooledTempFile>,
}

impl Matrix {
    fn new(dtype: DType, width: usize, delimiter: u8) -> Self {
        let numbers = BufWriter::with_capacity(1 << 16, SpooledTempFile::new(IN_MEMORY));
        Self { dtype, rows: 0, is_used: vec![false; width], marks: Marks::new(delimiter), numbers }
    }

    fn push(&mut self, row: &Row) -> Result<(), Cause> {
        let width = self.is_used.len();
        let mut bytes = Vec::with_capacity(width * self.dtype.size());
        for (column, text) in (1..).zip(row.cells.iter().take(width)) {
            let blame = |why: &str| row.problem(format!("column {column}: \"{text:.40}\" {why}"));
            let cell = Cell::new(text);
            cell.encode(self.dtype, &mut bytes).map_err(blame)?;
            self.marks.see(text, row.line).map_err(|why| blame(&why))?;
        }
        if row.cells.len() < width || row.filled() > width {
            let cells = row.cells.len();
            return Err(
                row.problem(format!("it has {cells} cells, and the rows above have {width}"))
            );
        }
        row.mark_used(&mut self.is_used);
        self.rows += 1;
        self.numbers.write_all(&bytes).map_err(Cause::Spill)
    }

    fn finish(self) -> Result<(Encoding, SpooledData), Cause> {
        if let Some((line, problem)) = self.marks.doubt() {
            return Err(Cause::Line { line, problem });
        }
        // A spreadsheet pads a table with empty columns on either side.
        let first = self.is_used.iter().position(|&used| used).unwrap_or(0);
        let last = self.is_used.iter().rposition(|&used| used).unwrap_or(0);
        let strides = [self.is_used.len() as isize, 1];
        let layout = Layout::new(&[self.rows, last + 1 - first], &strides, first)?;
        let numbers = self.numbers.into_inner().map_err(|error| Cause::Spill(error.into()))?;
        Ok((Encoding::new(self.dtype, layout, false)?, numbers.into_inner()))
    }
}
