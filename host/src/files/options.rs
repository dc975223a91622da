//! What a caller can say about a file that the file does not.

use crate::DType;

/// How to read a file. The default suits any file that is not ambiguous.
///
/// Messages call these options by their names on the command line, such as `--header`.
///
/// ```
/// use warpfold::files::ReadOptions;
///
/// let text = "day,2020,2021\nMon,1.5,2\nTue,3,4\n".as_bytes();
/// let file = ReadOptions::new().header(true).columns(["2021"]).read("sales", text)?;
/// assert_eq!(file.tensor("sales")?.shape(), [2, 1]);
/// # Ok::<(), warpfold::files::FileError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) dtype: Option<DType>,
    pub(super) header: Option<bool>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) is_for_any_format: bool,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the elements where the file does not: a table, and the raw bytes that NumPy saves for
    /// 8-bit floats. It converts nothing: a tensor of another type is an error.
    pub fn dtype(self, dtype: impl Into<Option<DType>>) -> Self {
        Self { dtype: dtype.into(), ..self }
    }

    /// Says whether a table has a header. Other formats ignore it.
    pub fn header(self, has_header: impl Into<Option<bool>>) -> Self {
        Self { header: has_header.into(), ..self }
    }

    /// Formats other than tables then ignore [`columns`](Self::columns).
    #[doc(hidden)]
    pub fn for_any_format(self) -> Self {
        Self { is_for_any_format: true, ..self }
    }

    /// Reads only these columns of a table, in this order. Each is a name, a number from 1, or a
    /// range such as `2-5` or `2-`. It is an error for any other format.
    pub fn columns(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    pub(super) fn picks(&self, name: &str) -> bool {
        self.columns.iter().flatten().any(|pick| pick == name)
    }
}
