//! Offsets or ids that are read a piece at a time.

use std::ops::Range;

use super::super::{Chunk, Runs, Source};
use crate::groups::{Cut, Index, check_offsets, groups_named_by};
use crate::tensor::allocate;
use crate::{Groups, Tensor};

/// The most integers that are read at once to look them over.
const SURVEYED: usize = 1 << 20;

/// An index, and the source that holds it, which can seek.
pub(crate) struct Stored<'a, S> {
    pub source: &'a S,
    pub index: Index,
}

impl<S: Source> Stored<'_, S> {
    /// The integers in `range`.
    pub(super) fn read(&self, range: Range<usize>) -> Result<Tensor, S::Error> {
        let Index { dtype, layout } = &self.index;
        let chunk = Chunk { origin: vec![range.start], shape: vec![range.len()], is_last: true };
        let mut bytes = allocate(range.len() * dtype.size())?;
        Runs::new(layout, dtype.size(), &chunk, &[0]).read(self.source, 0, &mut bytes)?;
        Ok(Tensor::new(bytes, *dtype, chunk.shape)?)
    }

    /// Checks offsets against an axis of so many `rows`, or counts the groups that ids name if `cut`
    /// does not say. It takes about `memory` bytes.
    pub fn survey(
        self,
        mut cut: Cut,
        rows: usize,
        memory: usize,
    ) -> Result<Groups<Self>, S::Error> {
        let (len, piece) = (self.index.len(), (memory / 8).clamp(1, SURVEYED));
        let mut starts = (0..len).step_by(piece);
        if !cut.is_by_ids {
            for start in starts {
                // Each piece has the first offset of the next.
                let offsets = self.read(start..len.min(start + piece + 1))?;
                check_offsets(&(&offsets).into(), start, rows as u64)?;
            }
        } else if cut.count.is_none() {
            cut.count = Some(starts.try_fold(0, |count: usize, start| {
                let ids = self.read(start..len.min(start + piece))?;
                Ok::<_, S::Error>(count.max(groups_named_by(&(&ids).into())?))
            })?);
        }
        Ok(Groups { index: self, cut })
    }
}
