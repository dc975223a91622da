//! What the start of a table shows: its delimiter, and where its numbers begin.

use super::cell::{Cell, has_digit};
use super::{Row, Rows};
use crate::files::error::Cause;

/// Rows of titles and headers that may come before the numbers.
const MOST_ROWS: usize = 100;

/// The delimiter that cuts most of `sample` into rows of numbers or, failing that, into cells.
pub(super) fn delimiter(sample: &[u8]) -> u8 {
    let score = |&delimiter: &u8| {
        let mut rows = Rows::new(sample, delimiter);
        let (mut numeric, mut cut) = (0, 0);
        for _ in 0..2 * MOST_ROWS {
            let Ok(Some(row)) = rows.next() else { break };
            if row.cells.len() > 1 {
                cut += 1;
                numeric += usize::from(kind(&row) == Kind::Numbers);
            }
        }
        (numeric, cut)
    };
    [b'|', b',', b';', b'\t'].into_iter().max_by_key(|d| (score(d), *d == b',')).unwrap_or(b',')
}

#[derive(PartialEq)]
enum Kind {
    Numbers,
    Words,
    /// Words beside numbers, or cells such as `5%`: damaged data, unless a header follows.
    Doubtful,
}

fn kind(row: &Row) -> Kind {
    let (mut numbers, mut words, mut figures) = (false, false, false);
    for text in &row.cells {
        match Cell::new(text) {
            Cell::Number(..) if has_digit(text) => numbers = true,
            Cell::Text if stands_for_a_number(text) => figures = true,
            Cell::Text => words = true,
            _ => {}
        }
    }
    match (numbers, words, figures) {
        (_, false, false) => Kind::Numbers,
        (false, true, _) => Kind::Words,
        _ => Kind::Doubtful,
    }
}

/// Whether `text` is a figure with no letters, or a spreadsheet's error such as `#DIV/0!`.
fn stands_for_a_number(text: &str) -> bool {
    has_digit(text) && !text.contains(char::is_alphabetic)
        || text.starts_with('#') && text.ends_with(['!', '?']) && !text.contains(' ')
}

/// The row of words just above the numbers, if any, and the first row of data.
pub(super) fn skip(rows: &mut Rows) -> Result<(Option<Row<'static>>, Row<'static>), Cause> {
    let (mut header, mut doubtful) = (None, None);
    for _ in 0..=MOST_ROWS {
        let Some(row) = rows.next()?.map(Row::into_owned) else { break };
        match kind(&row) {
            Kind::Numbers => {
                let is_title = |above: &Row| mentions_a_number(above) && row.cells.len() > 1;
                return Ok((header, doubtful.filter(|above| !is_title(above)).unwrap_or(row)));
            }
            // Under the name of a single column, `about 5` is damaged data and no second header.
            Kind::Words if header.is_some() && mentions_a_number(&row) => {
                doubtful = doubtful.or(Some(row))
            }
            Kind::Words => (header, doubtful) = (Some(row), None),
            Kind::Doubtful => doubtful = doubtful.or(Some(row)),
        }
    }
    // Reading a doubtful row as data fails, and names the cell at fault.
    Ok((header, doubtful.ok_or(Cause::NoNumbers)?))
}

fn mentions_a_number(row: &Row) -> bool {
    let [text] = &row.cells[..] else { return false };
    kind(row) == Kind::Words
        && text.split(' ').any(|word| matches!(Cell::new(word), Cell::Number(..)))
}

/// Refuses a first row of numbers that a comma may have cut in the wrong places.
pub(super) fn check_width(header: &Row, first: &Row, delimiter: u8) -> Result<(), Cause> {
    let (names, cells) = (header.cells.len(), first.filled());
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let may_be_decimal = delimiter == b',' && cells == 2 && is_digits(&first.cells[1]);
    // Any other single cell is a title.
    if names < cells && (names > 1 || may_be_decimal) && !header.cells[0].starts_with('#') {
        return Err(first.problem(format!(
            "it has {cells} cells, and the header on line {} has {names}; \
             name every column, and quote numbers that have decimal commas",
            header.line
        )));
    }
    Ok(())
}

/// Whether a row reads 0, 1, 2 and so on, as the header that pandas gives unnamed columns does.
pub(super) fn counts_columns(row: &Row) -> bool {
    let labels = &row.cells[usize::from(row.cells[0].is_empty())..];
    labels.len() > 2 && labels.iter().enumerate().all(|(index, text)| *text == index.to_string())
}
