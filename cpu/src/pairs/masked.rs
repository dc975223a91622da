//! A fold of one input, given only the values that a mask shows. It keeps its own lanes.

use warpfold_kernels::fold::Positions;
use warpfold_kernels::options::Options;
use warpfold_kernels::state::masked::COUNT_BYTES;

use super::Taker;
use crate::folder::Folder;
use crate::gather::PANEL_ROW;
use crate::isa::Isa;
use crate::lanes::Ahead;
use crate::recipe::Recipe;

pub(super) struct Masked {
    folder: Box<dyn Folder>,
    value_size: usize,
    uses_positions: bool,
    isa: Isa,
    /// Values that each output has taken.
    counts: Vec<u64>,
    /// Room for the values of a window, side by side.
    shown: Vec<u128>,
}

impl Masked {
    pub fn new(recipe: &Recipe, options: Options, uses_positions: bool, isa: Isa) -> Self {
        Self {
            folder: (recipe.folder)(options, isa),
            value_size: recipe.value_size,
            uses_positions,
            isa,
            counts: Vec::new(),
            shown: vec![0; PANEL_ROW / size_of::<u128>()],
        }
    }
}

/// Copies the values that `mask` shows to `shown`, with no branch.
///
/// # Safety
/// Both have room for an aligned `T` for each byte of the mask.
unsafe fn compact<T>(values: *const u8, mask: &[u8], shown: *mut u8) {
    let mut next = shown.cast::<T>();
    for (index, &flag) in mask.iter().enumerate() {
        // SAFETY: the caller's contract; `next` has moved on no further than `index`.
        unsafe {
            next.write(values.cast::<T>().add(index).read());
            next = next.add(usize::from(flag != 0));
        }
    }
}

impl Taker for Masked {
    fn start(&mut self, outputs: usize) {
        self.counts = vec![0; outputs];
        self.folder.tile().start(outputs);
        // This gives each output a state, so that any may be passed over.
        self.folder.tile().merge(&[]);
    }

    unsafe fn take(&mut self, slot: usize, values: [*const u8; 2], len: usize, at: Positions) {
        // SAFETY: the caller's contract.
        let (values, mask) = (values[0], unsafe { std::slice::from_raw_parts(values[1], len) });
        let count = self.isa.run(
            #[inline(always)]
            || mask.iter().map(|&flag| u16::from(flag != 0)).sum::<u16>().into(),
        );
        self.counts[slot] += count as u64;
        let mut along = |values: *const u8, len: usize, at: Positions| {
            // SAFETY: each call below names values of the window, or their copies.
            unsafe { self.folder.along(slot, values, len, at, &Ahead { start: values, pace: 0 }) }
        };
        if count == len {
            along(values, len, at);
        } else if self.uses_positions {
            let mut start = 0;
            for run in mask.split(|&flag| flag == 0) {
                if !run.is_empty() {
                    let at = Positions { first: at.first + at.step * start as i64, ..at };
                    along(values.wrapping_add(start * self.value_size), run.len(), at);
                }
                start += run.len() + 1;
            }
        } else if count > 0 {
            let shown = self.shown.as_mut_ptr().cast();
            // SAFETY: the caller's contract, and a window is no longer than a row of a panel.
            unsafe {
                match self.value_size {
                    1 => compact::<u8>(values, mask, shown),
                    2 => compact::<u16>(values, mask, shown),
                    4 => compact::<u32>(values, mask, shown),
                    8 => compact::<u64>(values, mask, shown),
                    _ => compact::<u128>(values, mask, shown),
                }
            }
            along(shown, count, at);
        }
    }

    fn save(&mut self) -> Vec<u8> {
        with_counts(&self.folder.tile().save(), &self.counts)
    }
}

/// Each of `states`, followed by its count as in a kernel.
pub(super) fn with_counts(states: &[u8], counts: &[u64]) -> Vec<u8> {
    let mut counted = Vec::with_capacity(states.len() + counts.len() * COUNT_BYTES);
    for (state, count) in states.chunks(states.len() / counts.len()).zip(counts) {
        counted.extend(state);
        counted.extend(count.to_ne_bytes());
        counted.extend([0; COUNT_BYTES - size_of::<u64>()]);
    }
    counted
}
