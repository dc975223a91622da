//! The [`short`](super::short) kernel's way with outputs of a few elements. Walking axes and testing
//! options would cost several times what adding does, so each output has one thread, its elements are
//! listed, and the usual options are compiled in.

use bytemuck::{Pod, Zeroable};

use super::Job;
use super::boxes::{Params, Size, load_tile};
use crate::BLOCK;
use crate::fold::{Fold, Ranks};
use crate::math::mul_high;
use crate::options::Options;
use crate::simt::{Simt, WARP};

/// Elements that are listed. Any more must lie on one line with them.
pub const LISTED: usize = 4;

/// Where the outputs of a box are, along at most two axes, and where their elements are.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Brief {
    /// Elements in an output, or 0 if the outputs are not of this kind.
    pub len: u32,
    /// From one element to the next along their line.
    pub gap: u32,
    /// The first elements in order of rank, from the one with the lowest address.
    pub offsets: [u32; LISTED],
    /// A lane starts `lane >> stagger_shift` tiles along its line and wraps round, so that outputs
    /// a power of two apart meet different banks.
    pub stagger_shift: u64,
    /// `2^32` over the inner axis's extent, rounded up; 0 if there is no other axis.
    pub reciprocal: u32,
    /// That extent.
    pub extent: u32,
    /// What each output adds to the address, and what each lap of the inner axis adds besides.
    pub address_steps: [u32; 2],
    /// The same for the index in the result.
    pub result_steps: [i32; 2],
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

/// Absorbs the `N` listed elements that follow rank `rank`, of the output at `address`.
///
/// # Safety
/// They are in shared memory.
#[inline(always)]
unsafe fn absorb<F: Fold, S: Simt, const N: usize>(
    simt: &S,
    params: &Params,
    (address, rank): (u32, u32),
    state: &mut F::State,
) {
    let (brief, options) = (&params.brief, usual::<F>(&params.job.options));
    let start = address.wrapping_add(brief.gap.wrapping_mul(rank));
    let addresses = core::array::from_fn(|index| start.wrapping_add(brief.offsets[index]));
    // SAFETY: the caller's contract.
    let mut tile = unsafe { load_tile::<F::Element, S, N>(simt, addresses, options.input) };
    F::absorb(state, &mut tile, Ranks { first: rank.into(), step: 1 }, &options);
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
/// The box has arrived, and the planner has filled in [`Params::brief`].
#[inline(always)]
pub(super) unsafe fn finish_box<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    (address, first_output): (u32, i64),
    kept: Size,
) {
    let brief = &params.brief;
    let mut index = simt.thread_idx_x();
    while index < kept.outer {
        let laps = mul_high(index, brief.reciprocal);
        if index - laps * brief.extent < kept.inner {
            let address = address
                .wrapping_add(index.wrapping_mul(brief.address_steps[0]))
                .wrapping_add(laps.wrapping_mul(brief.address_steps[1]));
            let mut state = F::identity();
            let head = brief.len % LISTED as u32;
            // SAFETY: this is one of the box's outputs, and this thread's alone.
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
                if brief.len >= LISTED as u32 {
                    let start =
                        head + ((index % WARP) >> brief.stagger_shift as u32) * LISTED as u32;
                    let mut rank = start;
                    loop {
                        absorb::<F, S, LISTED>(simt, params, (address, rank), &mut state);
                        rank += LISTED as u32;
                        rank = if rank == brief.len { head } else { rank };
                        if rank == start {
                            break;
                        }
                    }
                }
                let output = first_output
                    + i64::from(index as i32) * i64::from(brief.result_steps[0])
                    + i64::from(laps as i32) * i64::from(brief.result_steps[1]);
                emit::<F, S>(simt, &params.job, output, &state);
            }
        }
        index += BLOCK;
    }
}
