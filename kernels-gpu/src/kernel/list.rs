//! A list of tensors in one launch. Each has a few blocks, which widen its elements as they load them.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::rows::Vectors;
use super::walk::{LOADS, Reader, Share};
use super::{Job, Kernel, Kind};
use crate::BLOCK;
use crate::collective::{Group, hand_over, merge_block};
use crate::dtype::DType;
use crate::element::{BF16, Element, F8, F16, F32, MAX_BATCH};
use crate::fold::{Count, Fold, Kernels, Positions, Value};
use crate::index::{Axis, Offset};
use crate::kernel::small::TEAM;
use crate::math::{from_fn, opaque};
use crate::number::Number;
use crate::options::{Flag, Options};
use crate::simt::{Address, Machine, Simt};
use crate::state::range::Range;

/// One tensor of the list.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Member {
    /// The address of its lowest element.
    pub start: Address,
    /// How many elements it has.
    pub len: u64,
    /// Elements for each of its blocks.
    pub share: u64,
    /// Its first block.
    pub first_block: u32,
    /// The bits of its [`DType`].
    pub dtype: u32,
    /// Where its axes are in the scratch memory, as pairs of an extent and a stride, innermost first.
    pub axes: u32,
    /// How many; none if its elements are side by side.
    pub rank: u32,
}

/// The kernel's parameters. The host fills the start of the scratch memory: a member for each tensor,
/// one more whose first block is the end, their axes, and zeros for the flag and the tickets.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The result, the options, and the count of all the elements.
    pub job: Job,
    /// Where a `u32` that tells of any doubt is in the scratch memory. A ticket for each output follows.
    pub flag: u64,
    /// Where the blocks' states are in the scratch memory.
    pub states: u64,
    /// How many tensors: at least 1.
    pub members: u32,
    /// How many blocks they have.
    pub blocks: u32,
    /// Whether each tensor has an output of its own.
    pub is_each: Flag,
    /// Whether it runs only if an earlier launch left a doubt.
    pub is_again: Flag,
}

impl Params {
    /// The field at byte `offset` of member number `index`.
    ///
    /// # Safety
    /// There is such a field, and the member is at most one past the last.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn field<S: Simt, T: crate::simt::Word>(
        &self,
        simt: &S,
        index: u32,
        offset: usize,
    ) -> T {
        let member = u64::from(index) * size_of::<Member>() as u64;
        // SAFETY: the caller's contract.
        unsafe { simt.load_input(self.job.split.partials + member + offset as u64) }
    }
}

/// The field `$name` of member number `$index`.
macro_rules! field {
    ($params:expr, $simt:expr, $index:expr, $name:ident: $type:ty) => {
        $params.field::<_, $type>($simt, $index, core::mem::offset_of!(Member, $name))
    };
}

/// `value` as a `V`, which is a float.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn as_float<V: Number>(value: f32) -> V {
    if size_of::<V>() == 8 { bytemuck::cast(f64::from(value)) } else { bytemuck::cast(value) }
}

/// Whether `F` reads some narrower floats by vectors. Any other pair of types is rare, or too slow for memory to matter.
const fn widens<F: Fold>() -> bool {
    Value::<F>::NAN.is_some() && !matches!(F::KERNELS, Kernels::General)
}

/// Absorbs a share of a `run` of the floats `E`, which are narrower than `F`'s.
///
/// # Safety
/// As [`Reader::read`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn read_narrower<F: Fold, E: Element<Value = f32>, S: Simt>(
    simt: &S,
    run: &Axis,
    options: &Options,
    share: Share,
    state: &mut F::State,
) {
    let mut absorb = |batch: &mut [f32], positions| {
        let mut values: [Value<F>; MAX_BATCH] =
            from_fn(|index| as_float(batch[index % batch.len()]));
        // No more at once than a trip of `F`'s own elements, for which it has the registers.
        for trip in values[..batch.len()].chunks_mut(64 / F::Element::SIZE) {
            F::absorb(state, trip, positions, options.typed());
        }
    };
    // SAFETY: the caller's contract. The fold that is named only says how the elements are stored.
    unsafe { Vectors::read::<Range<E>, S>(simt, run, options, share, &mut absorb) }
}

/// The value of the element of type `dtype` at `address`.
///
/// # Safety
/// It is readable, and its type is that of `options` or a narrower float.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn load<E: Element, S: Simt>(
    simt: &S,
    address: Address,
    dtype: u32,
    options: &Options,
) -> E::Value {
    let is = |other: DType| dtype == other as u32;
    // SAFETY: the caller's contract.
    unsafe {
        if E::Value::NAN.is_none() || is(options.input) {
            return E::widen(simt.load_input::<E::Bits>(address).into(), options.input);
        }
        as_float(if is(DType::F32) {
            simt.load_input(address)
        } else if is(DType::F16) || is(DType::BF16) {
            let bits = simt.load_input::<u16>(address).into();
            if is(DType::F16) {
                F16::widen(bits, DType::F16)
            } else {
                BF16::widen(bits, DType::BF16)
            }
        } else {
            let format = if is(DType::F8E4M3) { DType::F8E4M3 } else { DType::F8E5M2 };
            F8::widen(simt.load_input::<u8>(address).into(), format)
        })
    }
}

/// Absorbs this thread's share of what `block` takes of member number `index`.
///
/// # Safety
/// As [`Kernel::run`], and the block is one of the member's.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn read<F: Fold, S: Simt>(
    simt: &S,
    params: &Params,
    (index, block): (u32, u32),
    state: &mut F::State,
) {
    let (options, thread) = (&params.job.options, simt.thread_idx_x());
    // SAFETY: the caller's contract, and the elements are the member's.
    unsafe {
        let (start, share) =
            (field!(params, simt, index, start: u64), field!(params, simt, index, share: u64));
        let first = u64::from(block - field!(params, simt, index, first_block: u32)) * share;
        let end = field!(params, simt, index, len: u64).min(first + share);
        let (dtype, rank) =
            (field!(params, simt, index, dtype: u32), field!(params, simt, index, rank: u32));

        let run = Axis { extent: end - first, step: Offset::default() };
        let share = |size: usize| Share {
            start: start + first * size as u64,
            position: 0,
            first: thread,
            spacing: BLOCK,
            advance: LOADS * BLOCK,
        };
        let reads = |other: DType| rank == 0 && dtype == other as u32;
        if reads(options.input) {
            let mut absorb =
                |batch: &mut [_], positions| F::absorb(state, batch, positions, options.typed());
            return Vectors::read::<F, S>(
                simt,
                &run,
                options,
                share(F::Element::SIZE),
                &mut absorb,
            );
        } else if const { widens::<F>() && F::Element::SIZE == 8 } && reads(DType::F32) {
            return read_narrower::<F, F32, S>(simt, &run, options, share(4), state);
        } else if const { widens::<F>() && F::Element::SIZE == 4 && !F::WORK.is_heavy() } {
            if reads(DType::BF16) {
                return read_narrower::<F, BF16, S>(simt, &run, options, share(2), state);
            } else if reads(DType::F16) {
                return read_narrower::<F, F16, S>(simt, &run, options, share(2), state);
            }
        }

        let axes = params.job.split.partials + u64::from(field!(params, simt, index, axes: u32));
        let mut element = first + u64::from(thread);
        while element < end {
            // A member whose elements are side by side has its one axis listed all the same.
            let (mut rest, mut address, mut axis) = (element, start, axes);
            for _ in 1..rank {
                let extent = simt.load_input::<u64>(axis).max(1);
                address += rest % extent * simt.load_input::<u64>(axis + 8);
                (rest, axis) = (rest / extent, axis + 16);
            }
            address += rest * simt.load_input::<u64>(axis + 8);
            let value = load::<F::Element, S>(simt, address, dtype, options);
            F::absorb(state, &mut [value], Positions { first: 0, step: 0 }, options.typed());
            element += u64::from(BLOCK);
        }
    }
}

/// Does the work of block number `block`.
///
/// # Safety
/// As [`Kernel::run`], for every thread of the block.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn work<F: Fold, S: Simt>(simt: &S, params: &Params, block: u32) {
    let (job, scratch) = (&params.job, params.job.split.partials);
    // SAFETY: the caller's contract. Each output has its own ticket, and one thread that writes it.
    unsafe {
        let first_block = |index: u32| field!(params, simt, index, first_block: u32);
        let index =
            super::groups::partition_point(params.members, |index| first_block(index) <= block) - 1;
        let mut state = F::identity();
        read::<F, S>(simt, params, (index, block), &mut state);

        let (output, first, end, count) = match params.is_each.is_on() {
            true => (
                index,
                first_block(index),
                first_block(index + 1),
                field!(params, simt, index, len: u64),
            ),
            false => (0, 0, params.blocks, job.count.elements),
        };
        let split = crate::collective::Split {
            tickets: scratch + params.flag + 4,
            partials: scratch + params.states,
            ..job.split
        };
        let mut group =
            Group { ticket: output, first_block: first, spacing: 1, blocks: end - first };
        loop {
            let seat = TEAM.seat(opaque(simt.thread_idx_x()));
            merge_block::<F, S>(simt, &TEAM, seat, &mut state);
            if group.blocks == 1 {
                break;
            }
            if !hand_over::<F, S>(simt, &TEAM, &split, seat, group, block - first, &mut state) {
                return;
            }
            group.blocks = 1;
        }
        if opaque(simt.thread_idx_x()) == 0
            && !job.emit_of::<F, S>(simt, output.into(), &state, Count::new(count), &job.options)
            && F::MAY_DOUBT
        {
            simt.atomic_add(scratch + params.flag, 1);
        }
    }
}

/// The kernel. Only that of an exact fold may have fewer blocks in its grid than the list has.
pub struct List;

impl Kernel for List {
    const KIND: Kind = Kind::List;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        let (job, mut block) = (&params.job, simt.block_idx_x());
        // SAFETY: the caller's contract. The flag was last written in an earlier launch.
        unsafe {
            if !matches!(F::KERNELS, Kernels::General) {
                return work::<F, S>(simt, params, block);
            }
            if params.is_again.is_on() {
                if simt.load_input::<u32>(job.split.partials + params.flag) == 0 {
                    return;
                }
                if block | opaque(simt.thread_idx_x()) == 0 {
                    simt.atomic_add(job.doubts.tally, 1);
                }
            }
            while block < params.blocks {
                work::<F, S>(simt, params, block);
                block += simt.grid_dim_x();
            }
        }
    }
}
