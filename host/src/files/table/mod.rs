//! Tables of numbers in text, as NumPy, pandas, R and spreadsheets save them. The first rows settle
//! the form, and then the text is parsed once.

mod cell;
mod columns;
mod delimiter;
mod kinds;
mod labels;
mod matrix;
mod notes;
mod outline;
mod rows;

use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::SpooledData;

use self::matrix::Matrix;
use self::notes::Notes;
use self::outline::Reading;
use self::rows::{LineEnds, Rows, first_rows, read_sample};
use super::ReadOptions;
use super::encoding::Encoding;
use super::error::Cause;
use crate::DType;

pub(super) struct Table {
    pub encoding: Encoding,
    pub numbers: SpooledData,
    /// One for each column, if there is a header.
    pub names: Option<Vec<String>>,
    pub notes: Vec<String>,
}

pub(super) fn read(bytes: impl Read, options: &ReadOptions) -> Result<Table, Cause> {
    let dtype = options.dtype.unwrap_or(DType::F64);
    if !matches!(dtype, DType::F64 | DType::F32 | DType::I64) {
        return Err(Cause::TableType(dtype));
    }
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    let mut text = BufReader::new(LineEnds::new(text));
    let sample = read_sample(&mut text)?;
    read_as(delimiter::choose(&sample)?, &sample, text, dtype, options)
}

fn read_as(
    delimiter: u8,
    sample: &[u8],
    rest: BufReader<impl Read>,
    dtype: DType,
    options: &ReadOptions,
) -> Result<Table, Cause> {
    let (first, mut notes) = (first_rows(sample, delimiter)?, Notes::default());
    let outline = match outline::find(&first, delimiter, options, &mut notes)? {
        Reading::Table(outline) => outline,
        Reading::OneColumn => return read_as(delimiter::NONE, sample, rest, dtype, options),
    };
    let pick = |picks: &Vec<_>| outline.header.pick(picks, outline.width, &mut notes);
    let picked = options.columns.as_ref().map(pick).transpose()?;
    let mut matrix = Matrix::new(outline, delimiter, dtype, picked);
    let mut rows = Rows::new(sample.chain(rest), delimiter);
    while let Some(row) = rows.next()? {
        matrix.take(&row)?;
    }
    matrix.finish(notes)
}
