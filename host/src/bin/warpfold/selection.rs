//! The tensors of a file that `stats` and `diff` go through.

use std::path::Path;

use warpfold::files::StoredTensor;

use crate::args::Selection;
use crate::failure::Failure;
use crate::input::{check_type, open_file};

/// A name, and its tensor or why that cannot be read.
pub type Named = (String, Result<StoredTensor, Failure>);

impl Selection {
    pub fn wants(&self, name: &str) -> bool {
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// Every tensor of the file at `path`, wanted or not, in [`natural_order`].
    pub fn open(&self, path: &Path) -> Result<Vec<Named>, Failure> {
        let file = open_file(path, &self.table.options(self.dtype), None)?;
        let mut tensors: Vec<_> = file.tensors().collect();
        tensors.sort_by_cached_key(|&(name, _)| natural_order(name));
        let checked = tensors.into_iter().map(|(name, tensor)| {
            let place = format!("{}: tensor {name:?}", path.display());
            let check = |tensor| check_type(&tensor, self.dtype, &place).map(|()| tensor);
            (name.into(), tensor.map_err(Failure::from).and_then(check))
        });
        Ok(checked.collect())
    }

    /// Fails if patterns have left no tensor, since a mistyped one would then pass any check.
    pub fn check_found(&self, tensors: usize) -> Result<(), Failure> {
        let message = "no tensor's name matches; a pattern covers the whole name, as '*.bias' does";
        if tensors == 0 && !self.patterns.is_empty() {
            Err(Failure::Input(message.into()))
        } else {
            Ok(())
        }
    }
}

/// A key that puts `layer.2` before `layer.10`.
pub fn natural_order(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run)).collect()
}

/// Does `work` on the `readable` tensors, and then reports those that are `unreadable`.
pub fn with_unreadable(
    readable: usize,
    mut unreadable: Vec<Failure>,
    work: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    if readable > 0 || unreadable.is_empty() {
        match work() {
            // Status 2 outranks a failed check.
            Err(Failure::Check) if !unreadable.is_empty() => {}
            outcome => outcome?,
        }
    }
    let count = unreadable.len();
    if readable == 0 && count == 1 {
        return Err(unreadable.remove(0));
    }
    unreadable.into_iter().for_each(|failure| _ = failure.report());
    match count {
        0 => Ok(()),
        _ => Err(Failure::Input(format!(
            "{count} of {} tensors cannot be read; --match picks the tensors to read",
            count + readable
        ))),
    }
}
