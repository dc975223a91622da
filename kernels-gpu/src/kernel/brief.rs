//! The [`short`](super::short) kernel's way with outputs of few elements. Walking axes and testing
//! options would cost several times what adding does, so each output has one thread, its elements are
//! listed in shared memory, and the usual options are compiled in.

use bytemuck::{Pod, Zeroable};

use super::Job;
use super::boxes::{Params, Size, load_tile};
use crate::BLOCK;
use crate::fold::{Fold, Ranks, Work};
use crate::index::Offset;
use crate::options::Options;
use crate::simt::{Simt, Vector};

/// Entries of the list in one vector. Each is an element's offset from that of rank 0.
pub const GROUP: u32 = 4;
const ENTRY_BYTES: u32 = size_of::<Vector>() as u32 / GROUP;

/// Elements that a thread absorbs at once: more for a fold that does much for each tile.
pub const fn tile(work: Work) -> u32 {
    if work.tile > Work::LIGHT.tile { 2 * GROUP } else { GROUP }
}

/// Where the outputs of a box are, and their elements. [`Params::lines`] counts those by rank.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Brief {
    /// Elements in an output, or 0 if the outputs are not of this kind.
    pub len: u32,
    /// From the element with the lowest address to that of rank 0.
    pub origin: u32,
    /// The offsets of ranks 1 and 2. The `len % GROUP` first elements are not in the list.
    pub head: [u32; 2],
    /// A lane starts `lane >> stagger_shift` tiles along the list and wraps round, so that outputs
    /// a power of two apart meet different banks.
    pub stagger_shift: u32,
    /// Outputs in a lap: whole positions of the box's outermost kept axis. A thread locates its
    /// outputs in the first lap alone, however many axes there are.
    pub lap: u32,
    /// From one lap to the next.
    pub lap_step: Offset,
}

impl Brief {
    /// Shared memory that the list takes.
    pub fn list_bytes(&self) -> u32 {
        self.len / GROUP * GROUP * ENTRY_BYTES
    }
}

/// Writes the list, which follows the box.
///
/// # Safety
/// The planner has filled in [`Params::brief`], and no thread is reading the list.
#[inline(always)]
pub(super) unsafe fn list_elements<S: Simt>(simt: &S, params: &Params) {
    let head = params.brief.len % GROUP;
    let mut index = simt.thread_idx_x();
    while head + index < params.brief.len {
        let (offset, _) = params.lines.locate_small(head + index);
        // SAFETY: the planner left room for each entry, and this is this thread's.
        unsafe { simt.store_shared(params.buffer_bytes + index * ENTRY_BYTES, offset) };
        index += BLOCK;
    }
}

/// `options`, with what the planner has checked written out so that the compiler can use it.
#[inline(always)]
fn usual<F: Fold>(options: &Options) -> Options {
    let (result, result_size) = match F::USUAL_RESULT {
        Some(dtype) => (dtype, dtype.size() as u32),
        None => (options.result, options.result_size),
    };
    Options { skip_nan: 0, keeps_state: 0, result, result_size, ..*options }
}

/// Absorbs the `N` elements that start at rank `rank`, of the output whose first is at `address`.
///
/// # Safety
/// The box has arrived and the list is written. They are the whole head, or whole groups of the list.
#[inline(always)]
unsafe fn absorb<F: Fold, S: Simt, const N: usize>(
    simt: &S,
    params: &Params,
    (address, rank): (u32, u32),
    state: &mut F::State,
) {
    let (brief, options) = (&params.brief, usual::<F>(&params.job.options));
    let list = simt.shared_base() + params.buffer_bytes;
    let group = |index: u32| -> Vector {
        let entry = rank - brief.len % GROUP + index * GROUP;
        // SAFETY: the caller's contract.
        unsafe { simt.load_shared_at(list + entry * ENTRY_BYTES) }
    };
    let offsets = match N as u32 / GROUP {
        0 => [[0, brief.head[0], brief.head[1], 0]; 2],
        1 => [group(0); 2],
        _ => [group(0), group(1)],
    };
    let addresses =
        core::array::from_fn(|index| address.wrapping_add(offsets.as_flattened()[index]));
    // SAFETY: the caller's contract.
    let mut tile = unsafe { load_tile::<F::Element, S, N>(simt, addresses, options.input) };
    F::absorb(state, &mut tile, Ranks { first: rank.into(), step: 1 }, &options);
}

/// The state of the output whose element of rank 0 is at `address`.
///
/// # Safety
/// The box has arrived, and the list is written.
#[inline(always)]
unsafe fn read<F: Fold, S: Simt>(simt: &S, params: &Params, address: u32) -> F::State {
    let (len, tile) = (params.brief.len, const { tile(F::WORK) });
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
        let first = len % tile;
        if first != head {
            absorb::<F, S, { GROUP as usize }>(simt, params, (address, head), &mut state);
        }
        if len < tile {
            return state;
        }
        let start = first + (simt.lane_id() >> params.brief.stagger_shift) * tile;
        let mut rank = start;
        loop {
            if tile == GROUP {
                absorb::<F, S, { GROUP as usize }>(simt, params, (address, rank), &mut state);
            } else {
                absorb::<F, S, { 2 * GROUP as usize }>(simt, params, (address, rank), &mut state);
            }
            rank = if rank + tile == len { first } else { rank + tile };
            if rank == start {
                return state;
            }
        }
    }
}

/// [`Job::emit`], with a copy of its own for the smallest output, which has the least time to spare.
///
/// # Safety
/// As that method.
#[inline(always)]
unsafe fn emit<F: Fold, S: Simt>(simt: &S, job: &Job, output: i64, state: &F::State) {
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
    };
}

/// Finishes the outputs of a box, of which the first is at `address` and has index `first_output`.
///
/// # Safety
/// The box has arrived, and a barrier has passed since [`list_elements`].
#[inline(always)]
pub(super) unsafe fn finish_box<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    (address, first_output): (u32, i64),
    kept: Size,
) {
    let brief = &params.brief;
    let mut first = simt.thread_idx_x();
    while first < brief.lap {
        let (offset, tag) = params.outputs.locate_small(first);
        let (mut address, mut output) = (address + brief.origin + offset, first_output + tag);
        let mut index = if params.crossing.holds(first, kept) { first } else { kept.outer };
        while index < kept.outer {
            // SAFETY: this is one of the box's outputs, and this thread's alone.
            unsafe {
                emit::<F, S>(simt, &params.job, output, &read::<F, S>(simt, params, address))
            };
            address += brief.lap_step.data as u32;
            output += brief.lap_step.tag;
            index += brief.lap;
        }
        first += BLOCK;
    }
}
