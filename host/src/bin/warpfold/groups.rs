//! `--offsets` and `--by`: the file that cuts the axis into groups.

use std::path::Path;

use warpfold::Groups;
use warpfold::files::StoredTensor;

use crate::args::GroupArgs;
use crate::failure::Failure;
use crate::input::{open_beside, pick};

pub struct Index {
    stored: StoredTensor,
    is_by_ids: bool,
    count: Option<usize>,
}

impl Index {
    /// `None` if there are no groups. `output` is where the result will be saved.
    pub fn open(args: &GroupArgs, output: Option<&Path>) -> Result<Option<Self>, Failure> {
        let Some(path) = args.path() else { return Ok(None) };
        let file = open_beside(path, output)?;
        let stored =
            pick(&file, path, args.index_tensor.as_deref(), "pick one with --index-tensor")?;
        Ok(Some(Self { stored, is_by_ids: args.by.is_some(), count: args.groups }))
    }

    pub fn groups(&self) -> Groups<&StoredTensor> {
        let cut = if self.is_by_ids { Groups::ids } else { Groups::offsets };
        self.count.into_iter().fold(cut(&self.stored), Groups::count)
    }
}
