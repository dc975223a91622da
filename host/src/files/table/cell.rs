//! One cell of a table, and the decimal marks that a table's cells use.

use std::borrow::Cow;

use crate::DType;

/// How pandas, R, spreadsheets and databases write a missing value.
const MISSING: [&str; 6] = ["NA", "<NA>", "N/A", "#N/A", "#NA", "NULL"];

pub(super) enum Cell<'a> {
    Empty,
    Missing,
    /// Its value, and its text with a decimal point.
    Number(f64, Cow<'a, str>),
    Text,
}

impl<'a> Cell<'a> {
    pub fn new(text: &'a str) -> Self {
        if let Ok(value) = text.parse() {
            return Self::Number(value, text.into());
        }
        if text.is_empty() {
            return Self::Empty;
        }
        if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return Self::Missing;
        }
        let plain = text.replacen(',', ".", 1).replace('\u{2212}', "-");
        plain.parse().map_or(Self::Text, |value| Self::Number(value, plain.into()))
    }

    /// Whether it is a number in digits. `inf` and `nan` may also be names.
    pub fn is_numeral(&self) -> bool {
        matches!(self, Self::Number(_, text) if has_digit(text))
    }

    /// Appends the cell as an element of `dtype`, or says why it is none.
    pub fn encode(&self, dtype: DType, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let (value, text) = match self {
            Self::Number(value, text) => (*value, &**text),
            Self::Empty | Self::Missing => (f64::NAN, "NaN"),
            Self::Text => return Err("is not a number"),
        };
        let is_infinite = match dtype {
            DType::I64 => {
                out.extend(text.parse::<i64>().map_err(|_| "is not an i64")?.to_ne_bytes());
                false
            }
            // Parsed again, because rounding twice can give another value.
            DType::F32 => {
                let value: f32 = text.parse().map_err(|_| "is not an f32")?;
                out.extend(value.to_ne_bytes());
                value.is_infinite()
            }
            _ => {
                out.extend(value.to_ne_bytes());
                value.is_infinite()
            }
        };
        if is_infinite && has_digit(text) { Err("is too large for its type") } else { Ok(()) }
    }
}

pub(super) fn has_digit(text: &str) -> bool {
    text.contains(char::is_numeric)
}

/// Whether `text` reads as a name, and not as a value such as `5kg`, `<LOD`, `None` or `#DIV/0!`.
pub(super) fn is_name(text: &str) -> bool {
    text.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic)
        && !text.starts_with(['<', '>'])
        && !["None", "True", "False"].iter().any(|word| word.eq_ignore_ascii_case(text))
        && !is_spreadsheet_code(text)
}

/// Whether `text` is like `#DIV/0!`, `#NAME?`, `#N/A` or its translations, such as `#NV`.
pub(super) fn is_spreadsheet_code(text: &str) -> bool {
    let Some(code) = text.strip_prefix('#') else { return false };
    code.ends_with(['!', '?']) && !code.contains(' ')
        || code.starts_with(['N', 'n']) && (2..=3).contains(&code.len())
}

/// Watches for a point or a comma that may separate thousands: 1,234 must never be misread.
pub(super) struct Marks {
    /// The decimal mark that goes with the table's delimiter.
    usual: char,
    /// The first mark in the table, with its line and cell.
    first: Option<(char, u64, String)>,
    /// Whether some cell, such as 1,5, shows that the mark is decimal.
    is_proven: bool,
}

impl Marks {
    pub fn new(delimiter: u8) -> Self {
        Self { usual: if delimiter == b';' { ',' } else { '.' }, first: None, is_proven: false }
    }

    /// Takes note of a number.
    pub fn see(&mut self, text: &str, line: u64) -> Result<(), String> {
        let Some((whole, fraction)) = text.split_once(['.', ',']) else { return Ok(()) };
        let mark = char::from(text.as_bytes()[whole.len()]);
        let (first, first_line, first_text) =
            self.first.get_or_insert_with(|| (mark, line, text.to_owned()));
        if mark != *first {
            return Err(format!(
                "has another decimal mark than {first_text:?} on line {first_line}; \
                 use one mark, and no thousands separators"
            ));
        }
        if !self.is_proven {
            let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
            let is_group = fraction.len() == 3 && fraction.bytes().all(|b| b.is_ascii_digit());
            self.is_proven =
                !(is_group && (1..=3).contains(&whole.len()) && !whole.starts_with('0'));
        }
        Ok(())
    }

    /// The line and the problem, if the table's marks could all separate thousands.
    pub fn doubt(self) -> Option<(u64, String)> {
        let (mark, line, text) =
            self.first.filter(|first| first.0 != self.usual && !self.is_proven)?;
        let problem = format!(
            "the {mark:?} in {text:?} may separate thousands or decimals; \
             save the table with no thousands separators, and {:?} as its decimal mark",
            self.usual
        );
        Some((line, problem))
    }
}
