//! The [`short`](super::short) kernel's path for outputs of few elements. Walking axes and testing
//! options would cost several times what adding does, so each output has one thread, its elements are
//! listed in shared memory, and the usual options are compiled in.

use bytemuck::{Pod, Zeroable};

use super::boxes::{Params, Size, load_batch};
use super::gather::{self, Gather};
use super::{Job, usual};
use crate::BLOCK;
use crate::fold::{Fold, Positions, Work};
use crate::index::Offset;
use crate::math::from_fn;
use crate::options::Options;
use crate::simt::{Simt, Vector};

/// Entries of the list in one vector. Each is an element's offset from that of position 0.
pub const GROUP: u32 = 4;
const ENTRY_BYTES: u32 = size_of::<Vector>() as u32 / GROUP;

/// Elements that a thread absorbs at once: more for a fold that does much for each batch.
pub const fn batch(work: Work) -> u32 {
    if work.batch > Work::LIGHT.batch { 2 * GROUP } else { GROUP }
}

/// Where the outputs of a box are, and their elements. [`Params::lines`] counts those by position.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PerThread {
    /// Elements in an output, or 0 if the outputs are not of this kind.
    pub len: u32,
    /// From the element with the lowest address to that of position 0.
    pub origin: u32,
    /// The offsets of positions 1 and 2. The `len % GROUP` first elements are not in the list.
    pub head: [u32; 2],
    /// A lane starts `lane >> stagger_shift` batches along the list and wraps round, so that outputs
    /// a power of two apart meet different banks.
    pub stagger_shift: u32,
    /// Outputs in a lap: whole coordinates of the box's outermost kept axis. A thread locates its
    /// outputs in the first lap alone, however many axes there are.
    pub lap: u32,
    /// From one lap to the next.
    pub lap_step: Offset,
    /// For results of many fields. It follows the list.
    pub gather: Gather,
}

impl PerThread {
    /// Shared memory that the list takes.
    pub fn list_bytes(&self) -> u32 {
        self.len / GROUP * GROUP * ENTRY_BYTES
    }

    /// That, and what gathering takes.
    pub fn shared_bytes(&self) -> u32 {
        let Gather { fields, offset } = self.gather;
        self.list_bytes() + if offset == 0 { 0 } else { gather::shared_bytes(fields.get() as u32) }
    }
}

/// Writes the list, which follows the box.
///
/// # Safety
/// The planner has filled in [`Params::per_thread`], and no thread is reading the list.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn list_elements<S: Simt>(simt: &S, params: &Params) {
    let head = params.per_thread.len % GROUP;
    let mut index = simt.thread_idx_x();
    while head + index < params.per_thread.len {
        let (offset, _) = params.lines.locate_small(head + index);
        // SAFETY: the planner left room for each entry, and this is this thread's.
        unsafe { simt.store_shared(params.buffer_bytes + index * ENTRY_BYTES, offset) };
        index += BLOCK;
    }
}

/// Absorbs the `N` elements that start at position `position`, of the output whose first is at `address`.
///
/// # Safety
/// The box has arrived and the list is written. They are the whole head, or whole groups of the list.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn absorb<F: Fold, S: Simt, const N: usize>(
    simt: &S,
    params: &Params,
    (address, position): (u32, u32),
    state: &mut F::State,
) {
    let (per_thread, options) = (&params.per_thread, usual::<F>(&params.job.options));
    let list = simt.shared_base() + params.buffer_bytes;
    let group = |index: u32| -> Vector {
        let entry = position - per_thread.len % GROUP + index * GROUP;
        // SAFETY: the caller's contract.
        unsafe { simt.load_shared_at(list + entry * ENTRY_BYTES) }
    };
    let offsets = match N as u32 / GROUP {
        0 => [[0, per_thread.head[0], per_thread.head[1], 0]; 2],
        1 => [group(0); 2],
        _ => [group(0), group(1)],
    };
    let addresses = from_fn(|index| address.wrapping_add(offsets.as_flattened()[index]));
    // SAFETY: the caller's contract.
    let mut batch = unsafe { load_batch::<F::Element, S, N>(simt, addresses, options.input) };
    F::absorb(state, &mut batch, Positions { first: position.into(), step: 1 }, options.typed());
}

/// The state of the output whose element of position 0 is at `address`.
///
/// # Safety
/// The box has arrived, and the list is written.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn read<F: Fold, S: Simt>(simt: &S, params: &Params, address: u32) -> F::State {
    let (len, batch) = (params.per_thread.len, const { batch(F::WORK) });
    let head = len % GROUP;
    let mut state = F::identity();
    // SAFETY: the caller's contract.
    unsafe {
        if head & 1 == 0 {
            if head != 0 {
                absorb::<F, S, 2>(simt, params, (address, 0), &mut state);
            }
        } else if head & 2 == 0 {
            absorb::<F, S, 1>(simt, params, (address, 0), &mut state);
        } else {
            absorb::<F, S, 3>(simt, params, (address, 0), &mut state);
        }
        if len < GROUP {
            return state;
        }
        let first = len % batch;
        if first != head {
            absorb::<F, S, { GROUP as usize }>(simt, params, (address, head), &mut state);
        }
        if len < batch {
            return state;
        }
        let start = first + (simt.lane_id() >> params.per_thread.stagger_shift) * batch;
        let mut position = start;
        loop {
            if const { self::batch(F::WORK) == GROUP } {
                absorb::<F, S, { GROUP as usize }>(simt, params, (address, position), &mut state);
            } else {
                absorb::<F, S, { 2 * GROUP as usize }>(
                    simt,
                    params,
                    (address, position),
                    &mut state,
                );
            }
            position = if position + batch == len { first } else { position + batch };
            if position == start {
                return state;
            }
        }
    }
}

/// [`Job::emit`], with a copy of its own for the smallest output, which has the least
/// time to spare.
///
/// # Safety
/// As that method.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn emit<F: Fold, S: Simt>(simt: &S, job: &Job, output: i64, state: &F::State) -> bool {
    let options = usual::<F>(&job.options);
    let smallest = match (F::HAS_FIELDS, F::USUAL_RESULT) {
        (true, Some(_)) if options.fields == 1 => Some(Options { fields: 1, ..options }),
        (false, None) if options.result_size == 1 => Some(Options { result_size: 1, ..options }),
        _ => None,
    };
    // SAFETY: the caller's contract.
    unsafe {
        match smallest {
            Some(smallest) => job.emit::<F, S>(simt, output, state, &smallest),
            None => job.emit::<F, S>(simt, output, state, &options),
        }
    }
}

/// Finishes this thread's outputs of a box, whose first is at `address` and has index
/// `first_output`. Tells whether any is in doubt.
///
/// # Safety
/// The whole block calls it. The box has arrived, and a barrier has passed since [`list_elements`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn finish_box<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    place: (u32, i64),
    kept: Size,
) -> bool {
    // SAFETY: the caller's contract.
    unsafe {
        if const { F::HAS_FIELDS && gather::is_compiled(size_of::<F::State>()) }
            && params.per_thread.gather.offset != 0
        {
            finish_laps::<F, S, true>(simt, params, place, kept)
        } else {
            finish_laps::<F, S, false>(simt, params, place, kept)
        }
    }
}

/// # Safety
/// As [`finish_box`], and the planner left room if it `GATHERS`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn finish_laps<F: Fold, S: Simt, const GATHERS: bool>(
    simt: &S,
    params: &Params,
    (address, first_output): (u32, i64),
    kept: Size,
) -> bool {
    let (job, per_thread) = (&params.job, &params.per_thread);
    let (mut first, mut is_doubtful) = (simt.thread_idx_x(), false);
    // To gather, the block goes on for as long as its first thread does.
    let lag = if GATHERS { first } else { 0 };
    while first - lag < per_thread.lap {
        let exists = !GATHERS || first < per_thread.lap;
        let (offset, in_box) = params.outputs.locate_small(if exists { first } else { 0 });
        let (mut address, mut output) =
            (address + per_thread.origin + offset, first_output + in_box);
        let exists = exists && params.crossing.holds(first, kept);
        let mut index = if exists || GATHERS { first } else { kept.outer };
        while index - lag < kept.outer {
            // SAFETY: the caller's contract. This is one of the box's outputs, and this thread's alone.
            unsafe {
                if const { GATHERS } {
                    let (exists, options) =
                        (exists && index < kept.outer, usual::<F>(&job.options));
                    let is_done = exists && {
                        let state = read::<F, S>(simt, params, address);
                        per_thread.gather.emit::<F, S>(simt, job, (output, &state), &options)
                    };
                    is_doubtful |= exists && !is_done;
                    per_thread.gather.store(simt, job, is_done.then_some(output));
                } else {
                    is_doubtful |=
                        !emit::<F, S>(simt, job, output, &read::<F, S>(simt, params, address));
                }
            }
            address = address.wrapping_add(per_thread.lap_step.data as u32);
            output += per_thread.lap_step.index;
            index += per_thread.lap;
        }
        first += BLOCK;
    }
    is_doubtful
}
