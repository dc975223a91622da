//! Sorts the first rows of a table into titles, names and data.

use super::cell::{Cell, is_name};
use super::rows::Row;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Only separators.
    Empty,
    /// Text with nothing beside it in the columns of numbers.
    Title,
    /// Names and no numbers.
    Names,
    /// Names beside numbers, or cells such as `5kg`: damaged data, unless a header follows.
    Mixed,
    Data,
}

/// What the last rows of a sample show of the data.
pub(super) struct Body {
    /// For each column, whether it holds other text, and whether it holds names.
    text: Vec<[bool; 2]>,
    pub is_one_column: bool,
}

impl Body {
    pub fn new(rows: &[&Row]) -> Self {
        let numbered: Vec<_> = rows.iter().filter(|row| row.has_number()).collect();
        let last = &numbered[numbered.len() / 2..];
        let mut text = vec![[false; 2]; last.last().map_or(0, |row| row.len())];
        let width = text.len();
        for row in last.iter().filter(|row| row.len() == width) {
            for (seen, cell) in text.iter_mut().zip(row.cells()) {
                seen[usize::from(is_name(cell))] |= matches!(Cell::new(cell), Cell::Text);
            }
        }
        Self { text, is_one_column: last.iter().all(|row| row.filled() == 1) }
    }

    /// The cells of `row` that are not empty, less the text that is like the rest of its column.
    pub fn values<'a>(&self, row: &'a Row) -> impl Iterator<Item = &'a str> {
        let is_label = move |column: usize, cell| {
            row.len() == self.text.len() && self.text[column][usize::from(is_name(cell))]
        };
        let cells = row.cells().enumerate();
        cells
            .filter(move |&(column, cell)| match Cell::new(cell) {
                Cell::Empty => false,
                Cell::Text => !is_label(column, cell),
                _ => true,
            })
            .map(|(_, cell)| cell)
    }

    pub fn first_text<'a>(&self, row: &'a Row) -> Option<&'a str> {
        self.values(row).find(|cell| matches!(Cell::new(cell), Cell::Text))
    }

    pub fn kind(&self, row: &Row) -> Kind {
        let stands_alone = row.extent() == 1 && !self.is_one_column;
        if row.filled() == 0 {
            Kind::Empty
        } else if self.values(row).next().is_none() {
            Kind::Title
        } else if self.first_text(row).is_none() {
            Kind::Data
        } else if stands_alone && (row.len() == 1 || is_name(row.cell(0))) {
            Kind::Title
        } else if self.values(row).any(is_name)
            && !self.values(row).any(|cell| Cell::new(cell).is_numeral())
        {
            Kind::Names
        } else {
            Kind::Mixed
        }
    }
}
