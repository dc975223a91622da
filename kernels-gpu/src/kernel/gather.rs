//! Results of many fields, gathered in shared memory so that a warp stores whole sectors. If each
//! thread stored its own, every field would be a write of its own to L2.

use bytemuck::{Pod, Zeroable};

use super::Job;
use crate::BLOCK;
use crate::fold::Fold;
use crate::index::Divisor;
use crate::options::Options;
use crate::simt::Simt;

/// Bytes in a field.
pub const FIELD: u32 = 8;
/// The index of a thread that has no output.
const NO_OUTPUT: u64 = u64::MAX;

/// Whether kernels can gather for a fold with a state of so many bytes. Others have few fields.
pub const fn is_compiled(state_size: usize) -> bool {
    state_size > 64
}

/// The shared memory for so many `fields`: the index of each thread's output, and then its fields.
pub const fn shared_bytes(fields: u32) -> u32 {
    BLOCK * (fields + 1) * FIELD
}

/// Where a block gathers.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Gather {
    /// The fields of an output.
    pub fields: Divisor,
    /// In shared memory; 0 if nothing is gathered.
    pub offset: u64,
}

impl Gather {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn place_of(&self, field: u32) -> u32 {
        self.offset as u32 + (BLOCK + field) * FIELD
    }

    /// As [`Job::emit`], but the result waits for [`store`](Self::store).
    ///
    /// # Safety
    /// As that method, and there is room at the offset.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn emit<F: Fold, S: Simt>(
        &self,
        simt: &S,
        job: &Job,
        (index, state): (i64, &F::State),
        options: &Options,
    ) -> bool {
        let first = simt.thread_idx_x() * options.fields;
        // SAFETY: the caller's contract, and these places are this thread's.
        unsafe {
            let store = |field, _, bits| simt.store_shared(self.place_of(first + field), bits);
            job.emit_by::<F, S>(simt, (index, state), job.count, options, store)
        }
    }

    /// Stores what the threads have gathered, each for its `output` if it has one.
    ///
    /// # Safety
    /// The whole block calls it, and each output was emitted.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) unsafe fn store<S: Simt>(&self, simt: &S, job: &Job, output: Option<i64>) {
        let (thread, fields) = (simt.thread_idx_x(), self.fields.get() as u32);
        let index_of = |thread: u32| self.offset as u32 + thread * FIELD;
        // SAFETY: the caller's contract. The barriers keep the writes from the reads.
        unsafe {
            simt.store_shared(index_of(thread), output.map_or(NO_OUTPUT, |index| index as u64));
            simt.sync_threads();
            let mut number = thread;
            while number < BLOCK * fields {
                let (owner, field) = self.fields.divide_small(number);
                let index: u64 = simt.load_shared(index_of(owner));
                if index != NO_OUTPUT {
                    let place = index * u64::from(fields) + u64::from(field);
                    job.store(simt, place as i64, FIELD, simt.load_shared(self.place_of(number)));
                }
                number += BLOCK;
            }
            simt.sync_threads();
        }
    }
}
