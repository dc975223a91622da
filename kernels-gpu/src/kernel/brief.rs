//! The [`short`](super::short) kernel's way with outputs of a few elements. Walking axes and testing
//! options would cost several times what adding does, so each output has one thread, its elements are
//! listed, and the usual options are compiled in.

use bytemuck::{Pod, Zeroable};

use super::boxes::{Params, Size, load_tile};
use crate::BLOCK;
use crate::fold::{Fold, Ranks};
use crate::math::mul_high;
use crate::options::Options;
use crate::simt::Simt;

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
            let mut rank = brief.len % LISTED as u32;
            // SAFETY: this is one of the box's outputs, and this thread's alone.
            unsafe {
                if rank & 1 == 0 {
                    if rank != 0 {
                        absorb::<F, S, 2>(simt, params, (address, 0), &mut state);
                    }
                } else if rank & 2 == 0 {
                    absorb::<F, S, 1>(simt, params, (address, 0), &mut state);
                } else {
                    absorb::<F, S, 3>(simt, params, (address, 0), &mut state);
                }
                while rank < brief.len {
                    absorb::<F, S, LISTED>(simt, params, (address, rank), &mut state);
                    rank += LISTED as u32;
                }
                let output = first_output
                    + i64::from(index as i32) * i64::from(brief.result_steps[0])
                    + i64::from(laps as i32) * i64::from(brief.result_steps[1]);
                let options = usual::<F>(&params.job.options);
                if F::HAS_FIELDS && F::USUAL_RESULT.is_some() && options.fields == 1 {
                    params.job.emit::<F, S>(
                        simt,
                        output,
                        &state,
                        &Options { fields: 1, ..options },
                    );
                } else {
                    params.job.emit::<F, S>(simt, output, &state, &options);
                }
            }
        }
        index += BLOCK;
    }
}
