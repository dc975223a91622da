//! What separates a table's cells.

use super::cell::{Cell, has_digit};
use super::rows::{Row, SPACES, first_rows};
use crate::files::error::Cause;

/// For a single column: numbers and names hold no tabs, so this cuts nothing.
pub(super) const NONE: u8 = b'\t';

/// The delimiter that cuts most of `sample` into numbers. Spaces are the last resort, since they
/// also occur inside cells.
pub(super) fn choose(sample: &[u8]) -> Result<u8, Cause> {
    for candidates in [&b",|;\t"[..], &[SPACES]] {
        let mut scores = Vec::new();
        for &delimiter in candidates {
            scores.extend(score(&first_rows(sample, delimiter)?).map(|score| (score, delimiter)));
        }
        // A tie goes to the later one: commas, too, occur inside cells.
        if let Some((_, delimiter)) = scores.into_iter().max_by_key(|&(score, _)| score) {
            return Ok(delimiter);
        }
    }
    Ok(NONE)
}

/// Counts the rows cut into only numbers, into some numbers, and at all. `None` if the delimiter
/// cuts nothing but titles.
fn score(rows: &[Row]) -> Option<[usize; 3]> {
    let rows = || rows.iter().filter(|row| !row.is_comment && row.filled() > 0);
    let cut = || rows().filter(|row| row.len() > 1);
    let is_numeric = |row: &&Row| row.cells().all(|cell| !matches!(Cell::new(cell), Cell::Text));
    let numeric = cut().filter(is_numeric).count();
    let has_digits = |row: &Row| row.cells().any(has_digit);
    let is_all_text = !rows().any(has_digits);
    let body = || rows().filter(|row| is_all_text || has_digits(row));
    let cuts_most = 2 * body().filter(|row| row.len() > 1).count() > body().count();
    (numeric > 0 || cuts_most)
        .then(|| [numeric, cut().filter(|row| row.has_number()).count(), cut().count()])
}

/// Whether the delimiter may be a decimal comma or separate thousands, as in `1,5E-03` or `1 234`.
pub(super) fn may_be_one_number(row: &Row, delimiter: u8) -> bool {
    let is_group = |text: &str| {
        text.split(['.', ',']).next().is_some_and(|whole| whole.len() == 3 && is_digits(whole))
    };
    let whole = row.cell(0).trim_start_matches(['-', '+', '\u{2212}']);
    let is_grouped = is_digits(whole) && whole.len() <= 3 && row.cells().skip(1).all(is_group);
    let is_decimal = row.len() == 2
        && whole.split('.').enumerate().all(|(at, part)| at == 0 || is_group(part))
        && row.cell(1).split(['e', 'E']).next().is_some_and(is_digits);
    row.len() == 1
        || match delimiter {
            b',' => is_grouped || is_decimal,
            SPACES => is_grouped,
            _ => false,
        }
}

/// Whether the second cell is like `05` or `25E-03`: digits as no program starts a number.
pub(super) fn has_fraction_digits(row: &Row) -> bool {
    let digits = row.cell(1).split(['e', 'E']).next().unwrap_or_default();
    is_digits(digits) && digits.len() > 1 && (digits.starts_with('0') || digits != row.cell(1))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
