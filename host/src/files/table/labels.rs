//! Tells a header that is made of numbers, such as pandas' `0,1,2` or years, from data.

use std::ops::RangeInclusive;

use super::cell::Cell;
use super::rows::{Row, SPACES};

const YEARS: RangeInclusive<i64> = 1900..=2100;

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Data,
    /// Data, with a note.
    ProbablyData,
    /// The user must say.
    Unsettled,
    Header,
}

/// Judges the `first` row of a table, whose `values` are its cells less labels and empty ones.
pub(super) fn judge(first: &Row, values: &[&str], below: &[&Row], delimiter: u8) -> Verdict {
    let Some(next) = below.first() else { return Verdict::Data };
    let corner = first.cells().take_while(|cell| cell.is_empty()).count();
    let has_corner = corner > 0 && !next.cell(0).is_empty() && corner + values.len() == first.len();
    let heads_index = has_corner && is_index(below);
    let labels: Option<Vec<i64>> = values.iter().map(|cell| cell.parse().ok()).collect();
    let Some(labels) = labels.filter(|all| !all.is_empty() && all.is_sorted_by(|a, b| a < b))
    else {
        return if heads_index { Verdict::Unsettled } else { Verdict::Data };
    };

    let under_last = next.cell(first.extent() - 1).parse::<f64>();
    let are_years = labels.iter().all(|label| YEARS.contains(label))
        && !under_last.is_ok_and(|value| YEARS.contains(&(value as i64)));
    let count = labels.len() as i64;
    let are_usual = are_years || labels.iter().copied().eq(0..count);
    let is_decimal = |cell: &str| Cell::new(cell).is_numeral() && cell.parse::<i64>().is_err();
    // Whole numbers often start so by chance: in one column, in a count that runs on, or in the
    // space-separated lists that pandas seldom writes.
    let is_common_data = !below.iter().any(|row| row.cells().any(is_decimal))
        && (count == 1 || next.cell(0).parse() == Ok(count) || delimiter == SPACES);
    if are_usual && heads_index {
        Verdict::Header
    } else if heads_index || are_usual && (has_corner || !is_common_data) {
        Verdict::Unsettled
    } else if are_usual || has_corner || count > 1 && next.cells().all(is_decimal) {
        Verdict::ProbablyData
    } else {
        Verdict::Data
    }
}

/// Whether the first column is text, or counts the rows from 0 or 1.
pub(super) fn is_index(rows: &[&Row]) -> bool {
    let counts_from = |start: usize| {
        rows.len() > start && rows.iter().zip(start..).all(|(row, n)| row.cell(0).parse() == Ok(n))
    };
    counts_from(0)
        || counts_from(1)
        || rows.iter().all(|row| matches!(Cell::new(row.cell(0)), Cell::Text))
}
