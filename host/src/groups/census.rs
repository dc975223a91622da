//! Which groups a chunk has, and an index that names only those.

use super::index::each_integer;
use crate::TensorView;

/// The groups that have a row, in rising order, and how many each has.
#[derive(Clone, Default)]
pub(super) struct Census {
    pub groups: Vec<u32>,
    pub counts: Vec<u64>,
}

impl Census {
    /// That of checked `offsets`, and the offsets of its groups.
    pub fn of_offsets(offsets: &TensorView) -> (Self, Vec<u64>) {
        let (mut census, mut kept, mut number) = (Self::default(), Vec::new(), 0_u32);
        each_integer(offsets, |offset| {
            if kept.last() != Some(&offset) {
                if let Some(start) = kept.last() {
                    census.groups.push(number - 1);
                    census.counts.push(offset - start);
                }
                kept.push(offset);
            }
            number += 1;
        });
        (census, kept)
    }

    /// That of `ids` into so many `groups`, and for each row its group's place in it, or `u32::MAX`.
    pub fn of_ids(ids: &TensorView, groups: u64) -> (Self, Vec<u32>) {
        let mut places = Vec::with_capacity(ids.layout().len());
        each_integer(ids, |id| places.push(if id < groups { id as u32 } else { u32::MAX }));
        let mut census = Self::default();
        if groups <= places.len() as u64 {
            let mut table = vec![0; groups as usize];
            for &id in &places {
                table.get_mut(id as usize).into_iter().for_each(|count| *count += 1);
            }
            for (group, entry) in (0..).zip(&mut table).filter(|(_, count)| **count != 0) {
                census.counts.push(std::mem::replace(entry, census.groups.len() as u64));
                census.groups.push(group);
            }
            for id in &mut places {
                *id = table.get(*id as usize).map_or(u32::MAX, |&place| place as u32);
            }
        } else {
            let mut sorted: Vec<_> = places.iter().copied().filter(|&id| id != u32::MAX).collect();
            sorted.sort_unstable();
            (census.groups, census.counts) =
                sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64)).unzip();
            for id in &mut places {
                *id = census.groups.binary_search(id).map_or(u32::MAX, |place| place as u32);
            }
        }
        (census, places)
    }

    /// That of the rows of all.
    pub fn merged<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut pairs: Vec<_> = all.flat_map(Self::pairs).collect();
        pairs.sort_by_key(|&(group, _)| group);
        let total = |run: &[(u32, u64)]| (run[0].0, run.iter().map(|pair| pair.1).sum::<u64>());
        let (groups, counts) = pairs.chunk_by(|a, b| a.0 == b.0).map(total).unzip();
        Self { groups, counts }
    }

    /// Each group, with its count.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, u64)> {
        self.groups.iter().copied().zip(self.counts.iter().copied())
    }
}
