//! Runs that are contiguous in memory, read 16 bytes at a time straight into registers.

pub use super::walk::Params;
use super::walk::{BATCH, Reader, Share, Walker};
use crate::element::Element;
use crate::fold::{Fold, Ranks};
use crate::math::opaque;
use crate::options::Options;
use crate::simt::{Simt, Vector};

const VECTOR: u32 = size_of::<Vector>() as u32;

/// Absorbs the vectors of `batch` that are `wanted`: the first, and perhaps some that follow it.
#[inline(always)]
fn absorb_batch<F: Fold>(
    state: &mut F::State,
    mut batch: [Vector; BATCH as usize],
    wanted: impl Fn(u32) -> bool,
    ranks: impl Fn(u32) -> Ranks,
    options: &Options,
) {
    let unpack = |vector: Vector| F::Element::unpack(vector, options.input);
    let per_vector = F::Element::PER_VECTOR;
    if per_vector > 2 || F::USES_RANKS || !F::WORK.is_heavy() {
        for (&vector, turn) in batch.iter().zip(0..) {
            if wanted(turn) {
                F::absorb(state, &mut unpack(vector)[..per_vector], ranks(turn), options);
            }
        }
    } else if wanted(BATCH - 1) {
        // Two elements would not pay for what the fold does for each tile.
        let mut tile: [_; 2 * BATCH as usize] =
            core::array::from_fn(|index| unpack(batch[index / 2])[index % 2]);
        F::absorb(state, &mut tile, ranks(0), options);
    } else {
        let mut turn = 0;
        while wanted(turn) {
            F::absorb(state, &mut unpack(batch[0])[..per_vector], ranks(turn), options);
            (batch, turn) = ([batch[1], batch[2], batch[3], batch[3]], turn + 1);
        }
    }
}

struct Vectors;

impl Reader for Vectors {
    #[inline(always)]
    unsafe fn read<F: Fold, S: Simt>(
        simt: &S,
        params: &Params,
        share: Share,
        state: &mut F::State,
    ) {
        let (size, per_vector) = (F::Element::SIZE as u64, F::Element::PER_VECTOR);
        let (options, step) = (&params.job.options, params.run.step.tag);
        let ranks_from = |element: u64| Ranks {
            first: share.rank.wrapping_add((element as i64).wrapping_mul(step)),
            step,
        };

        // Elements before the first aligned vector and after the last are read one by one.
        let head = (share.start.wrapping_neg() % u64::from(VECTOR) / size).min(params.run.extent);
        let vectors = (params.run.extent - head) / per_vector as u64;
        let body = share.start + head * size;

        let mut index = u64::from(share.first);
        while index < vectors {
            // If the first vector were known to be wanted, ptxas would absorb it before it starts the other loads.
            let left = opaque((vectors - index).min(u32::MAX.into()) as u32);
            let mut batch: [Vector; BATCH as usize] = [[0; 4]; BATCH as usize];
            for (vector, turn) in batch.iter_mut().zip(0..) {
                let address =
                    body + index * u64::from(VECTOR) + u64::from(turn * share.spacing * VECTOR);
                // SAFETY: a wanted vector is aligned and inside the run.
                *vector = unsafe { simt.stream_input(address, turn * share.spacing < left) };
            }
            let ranks = |turn: u32| {
                ranks_from(head + (index + u64::from(turn * share.spacing)) * per_vector as u64)
            };
            absorb_batch::<F>(state, batch, |turn| turn * share.spacing < left, ranks, options);
            index += u64::from(share.advance);
        }

        let loose = (params.run.extent - vectors * per_vector as u64) as u32;
        let mut index = if share.first < share.spacing { share.first } else { loose };
        while index < loose {
            let element = u64::from(index)
                + if u64::from(index) < head { 0 } else { vectors * per_vector as u64 };
            // SAFETY: the element is inside the run.
            let bits: <F::Element as Element>::Bits =
                unsafe { simt.load_input(share.start + element * size) };
            F::absorb(
                state,
                &mut [F::Element::widen(bits.into(), options.input)],
                ranks_from(element),
                options,
            );
            index += share.spacing;
        }
    }
}

/// Its name in the entry table.
pub const KIND: super::Kind = super::Kind::Rows;

/// The kernel. It makes one pass: a loop over passes would hold registers that its batches need.
///
/// # Safety
/// `params` describes live buffers and contiguous runs, and the launch has the grid and shared
/// memory planned for it.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub unsafe fn run<F: Fold, S: Simt>(simt: &S, params: &Params) {
    let walker = Walker::<false>::new(simt, params);
    // SAFETY: the caller's contract.
    unsafe {
        let state = walker.read::<Vectors, F, S>(simt, params, walker.locate(params, 0));
        // Found again, because what a block spills is written through to L2 and slows its reads.
        let walker = Walker::<false>::new(simt, params);
        walker.conclude::<F, S>(simt, params, walker.locate(params, 0), state);
    }
}
