//! Turning the exact states of a group into its results, where no device has done so.

use super::Grouped;
use crate::computation::Computation;

#[derive(Clone, Copy)]
pub(crate) struct Finisher {
    /// By the fold that is never in doubt.
    pub exact: Computation,
    /// As [`Grouped::fill`].
    pub fill: Option<[u64; 2]>,
    /// The length of the whole axis, if the fold uses positions.
    pub whole_count: u64,
}

impl Finisher {
    pub fn new(Grouped { whole, fill, .. }: &Grouped) -> Self {
        Self { exact: whole.computation.partial(), fill: *fill, whole_count: whole.whole_count }
    }

    /// Writes the results of some `states` of a group of so many `rows`.
    pub fn finish(&self, states: &[u8], rows: u64, results: &mut [u8]) {
        let Computation { operation, options, .. } = &self.exact;
        let Some(fill) = self.fill.filter(|_| rows == 0) else {
            let count = if operation.gives_an_index { self.whole_count } else { rows };
            return self.exact.finish(states, count, results);
        };
        let size = options.result_size as usize;
        for (value, field) in results.chunks_mut(size).zip((0..options.fields).cycle()) {
            value.copy_from_slice(&fill[usize::from(field != 0)].to_le_bytes()[..size]);
        }
    }
}
