//! Runs that are contiguous in memory, read 16 bytes at a time straight into registers.

use super::strided::Scalars;
use super::walk::{LOADS, Params, Reader, Share, Walker, settle};
use super::{Kernel, Kind};
use crate::element::{Element, MAX_BATCH};
use crate::fold::{Fold, Kernels, Positions, Value};
use crate::index::Axis;
use crate::math::{from_fn, opaque};
use crate::options::Options;
use crate::simt::{Machine, Simt, Vector};

const VECTOR: u32 = size_of::<Vector>() as u32;

/// Absorbs the vectors of `loaded` that are `wanted`: the first, and perhaps some that follow it.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn absorb_vectors<F: Fold>(
    absorb: &mut impl FnMut(&mut [Value<F>], Positions),
    loaded: [Vector; LOADS as usize],
    wanted: impl Fn(u32) -> bool,
    positions: impl Fn(u32) -> Positions,
    options: &Options,
) {
    let unpack = |vector: Vector| F::Element::unpack(vector, options.input);
    let per_vector = F::Element::PER_VECTOR;
    if const {
        F::Element::PER_VECTOR < MAX_BATCH
            && !F::USES_POSITIONS
            && !matches!(F::KERNELS, Kernels::General)
    } && wanted(LOADS - 1)
    {
        // Batches are as long as they can be, to pay for what the fold does for each.
        let (values, all) = (loaded.map(unpack), LOADS as usize * per_vector);
        for number in 0..all.div_ceil(MAX_BATCH) {
            let mut batch: [_; MAX_BATCH] = from_fn(|index| {
                let index = (number * MAX_BATCH + index) % all;
                values[index / per_vector][index % per_vector]
            });
            absorb(&mut batch[..all.min(MAX_BATCH)], positions(0));
        }
    } else {
        for (&vector, turn) in loaded.iter().zip(0..) {
            if wanted(turn) {
                let batch = &mut unpack(vector)[..per_vector];
                absorb(batch, positions(turn));
            }
        }
    }
}

pub(super) struct Vectors;

impl Reader for Vectors {
    const IS_QUICK: bool = true;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn read<F: Fold, S: Simt>(
        simt: &S,
        run: &Axis,
        options: &Options,
        share: Share,
        absorb: &mut impl FnMut(&mut [Value<F>], Positions),
    ) {
        let (size, per_vector) = (F::Element::SIZE as u64, F::Element::PER_VECTOR);
        let step = run.step.index;
        let positions_from = |element: u64| Positions {
            first: share.position.wrapping_add((element as i64).wrapping_mul(step)),
            step,
        };

        // Elements before the first aligned vector and after the last are read one by one.
        let head = (share.start.wrapping_neg() % u64::from(VECTOR) / size).min(run.extent);
        let vectors = (run.extent - head) / per_vector as u64;
        let body = share.start + head * size;

        let mut index = u64::from(share.first);
        while index < vectors {
            // If the first vector were known to be wanted, ptxas would absorb it before it starts the other loads.
            let left = opaque((vectors - index).min(u32::MAX.into()) as u32);
            let mut loaded: [Vector; LOADS as usize] = [[0; 4]; LOADS as usize];
            for (vector, turn) in loaded.iter_mut().zip(0..) {
                let address =
                    body + index * u64::from(VECTOR) + u64::from(turn * share.spacing * VECTOR);
                // SAFETY: a wanted vector is aligned and inside the run.
                *vector = unsafe { simt.stream_input(address, turn * share.spacing < left) };
            }
            let positions = |turn: u32| {
                positions_from(head + (index + u64::from(turn * share.spacing)) * per_vector as u64)
            };
            absorb_vectors::<F>(
                absorb,
                loaded,
                |turn| turn * share.spacing < left,
                positions,
                options,
            );
            index += u64::from(share.advance);
        }

        let loose = (run.extent - vectors * per_vector as u64) as u32;
        let mut index = if share.first < share.spacing { share.first } else { loose };
        while index < loose {
            let element = u64::from(index)
                + if u64::from(index) < head { 0 } else { vectors * per_vector as u64 };
            // SAFETY: the element is inside the run.
            let bits: <F::Element as Element>::Bits =
                unsafe { simt.load_input(share.start + element * size) };
            absorb(&mut [F::Element::widen(bits.into(), options.input)], positions_from(element));
            index += share.spacing;
        }
    }
}

/// The kernel. It makes one pass: a loop over passes would hold registers that its loads need.
pub struct Rows;

impl Kernel for Rows {
    const KIND: Kind = Kind::Rows;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let walker = Walker::<false>::new(simt, params);
        // SAFETY: the caller's contract.
        unsafe {
            let mut state = F::identity();
            walker.read::<Vectors, F, S>(simt, params, walker.locate(params, 0), &mut state);
            // Found again, because what a block spills is written through to L2 and slows its reads.
            let walker = Walker::<false>::new(simt, params);
            let is_doubtful =
                walker.conclude::<F, S>(simt, params, walker.locate(params, 0), &mut state);
            if const { F::Exact::DIGITS > 0 } {
                settle::<Vectors, F, S>(simt, params, 0, is_doubtful);
            } else {
                settle::<Scalars, F, S>(simt, params, 0, is_doubtful);
            }
        }
    }
}
