//! Two inputs, walked together. A [binary](Fold::IS_BINARY) fold takes their pairs, and any other is
//! [`Masked`] by the second.
//!
//! It is the [walk](super::walk) of the rows and strided kernels. Each step of it loads a *packet* of each
//! input: one element, or a few that lie side by side.
//!
//! | kernel | a packet holds | takes |
//! |---|---|---|
//! | [`Pairs`] | one element | any strides and types |
//! | [`PairRows`] | 16 bytes of one output's run | a second input of the same type, or a mask, laid out alike or broadcast |
//! | [`PairColumns`] | an element of each of four outputs | the same |

mod load;
mod several;

use bytemuck::{CheckedBitPattern, NoUninit};

use self::load::Packets;
use self::several::Several;
use super::recompute::for_each_pass;
use super::vacancy::Vacancy;
use super::walk::{self, Walker};
use super::{Kernel, Kind};
use crate::collective::merge_grid;
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Fold, Kernels, Positions};
use crate::index::Axes;
use crate::math::{from_fn, opaque};
use crate::options::{Flag, Options};
use crate::simt::{Address, Machine};
use crate::state::masked::{COUNT_BYTES, Masked};

/// Outputs in a packet of [`PairColumns`].
pub const COLUMNS: usize = 4;

/// The kernels' parameters.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// For masks.
    pub vacancy: Vacancy,
    /// From one output of a packet to the next, in the result.
    pub output_step: i64,
    /// Bytes from one of a thread's packets to its next, in each input.
    pub gaps: [i64; 2],
    /// The first input. Its axes count packets.
    pub walk: walk::Params,
    /// The second.
    pub second: Second,
}

/// The second input, along the same axes as the first.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Second {
    /// The element that goes with the job's first.
    pub address: Address,
    /// Bytes from one packet of a run to the next.
    pub stride: i64,
    /// Its type.
    pub dtype: DType,
    /// Whether one element stands for all of a packet.
    pub repeats: Flag,
    /// The kept axes.
    pub outputs: Axes,
    /// The other reduced axes.
    pub runs: Axes,
}

/// Bytes in what a thread of the kernel `kind` carries for `F`.
pub const fn state_size<F: Fold>(kind: Kind) -> usize {
    let one = size_of::<F::State>() + if F::IS_BINARY { 0 } else { COUNT_BYTES };
    if matches!(kind, Kind::PairColumns) { COLUMNS * one } else { one }
}

/// The states that this thread makes of its share of `output`, by the binary fold `G`. A packet has `WIDTH`
/// elements of each of `OUTPUTS` outputs, and a thread has `LOADS` of them in flight. If it `prefetches`,
/// memory stays busy with the next ones while it works on those.
///
/// # Safety
/// As [`Kernel::run`], and `output` is the walker's.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[allow(clippy::needless_range_loop, reason = "an iterator may put them in local memory")]
unsafe fn read<
    G: Fold,
    S: Machine,
    const WIDTH: usize,
    const OUTPUTS: usize,
    const LOADS: usize,
>(
    simt: &S,
    Params { walk, second, gaps, .. }: &Params,
    (walker, output): (&Walker<false>, u64),
    (packets, prefetches): (Packets, bool),
    options: &Options<G::Params>,
) -> [G::State; OUTPUTS] {
    let (job, spread, mut states) = (&walk.job, &walk.spread, [G::identity(); OUTPUTS]);
    let firsts = [
        job.input.wrapping_add_signed(walk.outputs.locate(output).data),
        second.address.wrapping_add_signed(second.outputs.locate(output).data),
    ];
    let (mut run, (first, spacing)) = (u64::from(walker.run), walker.evenly(spread));
    let step = walk.run.step.times(spacing.into()).index;
    while run < walk.runs.count {
        let start = walk.runs.locate(run) + walk.run.step.times(first.into());
        let beside = second.runs.locate(run).data + second.stride.wrapping_mul(first.into());
        let mut addresses =
            [firsts[0].wrapping_add_signed(start.data), firsts[1].wrapping_add_signed(beside)];
        let mut position = job.first_position + start.index;
        let mut left = walk.run.extent as i64 - i64::from(first);
        while left > 0 {
            // SAFETY: the wanted packets are in the run. The others are zeros, which change nothing.
            let loaded: [[_; LOADS]; 2] = unsafe {
                if WIDTH * OUTPUTS > 1 && left > i64::from((LOADS as u32 - 1) * spacing) {
                    packets.load::<G::Element, S, LOADS>(simt, &mut addresses, *gaps, [true; LOADS])
                } else {
                    let left = opaque(left.min(u32::MAX.into()) as u32);
                    let wanted = from_fn(|load| load as u32 * spacing < left);
                    packets.load::<G::Element, S, LOADS>(simt, &mut addresses, *gaps, wanted)
                }
            };
            if prefetches {
                let beyond = left - i64::from(LOADS as u32 * spacing);
                let beyond = opaque(beyond.max(0).min(u32::MAX.into()) as u32);
                let mut next = addresses[0];
                for load in 0..LOADS as u32 {
                    // SAFETY: the wanted packets are in the run.
                    unsafe { simt.prefetch(next, load * spacing < beyond) };
                    next = next.wrapping_add_signed(gaps[0]);
                }
            }
            for each in 0..if WIDTH == 1 { OUTPUTS } else { LOADS } {
                if const { WIDTH == 1 } {
                    let mut batch = packets.across::<G::Element, LOADS>(&loaded, each);
                    let positions = Positions { first: position, step };
                    G::absorb(&mut states[each], batch.as_flattened_mut(), positions, options);
                } else {
                    let mut batch =
                        packets.along::<G::Element, WIDTH>([loaded[0][each], loaded[1][each]]);
                    let (first, step) =
                        (position + step * each as i64, walk.run.step.index / WIDTH as i64);
                    G::absorb(
                        &mut states[0],
                        batch.as_flattened_mut(),
                        Positions { first, step },
                        options,
                    );
                }
            }
            (left, position) =
                (left - i64::from(LOADS as u32 * spacing), position + step * LOADS as i64);
        }
        run += u64::from(spread.runs_at_once);
    }
    states
}

/// One pass of `G`, whose second input may be a mask. Tells whether this block finished the outputs.
///
/// # Safety
/// As [`Kernel::run`], for every thread of the block.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[allow(clippy::needless_range_loop, reason = "an iterator may put them in local memory")]
unsafe fn pass<
    G: Fold,
    S: Machine,
    const WIDTH: usize,
    const OUTPUTS: usize,
    const LOADS: usize,
>(
    simt: &S,
    params: &Params,
    is_mask: bool,
    pass: u32,
) -> bool {
    let Params { walk, second, .. } = params;
    let (job, walker) = (&walk.job, Walker::<false>::new(simt, walk));
    let mut states = Several::<G, OUTPUTS>::identity();
    if let Some(output) = walker.output(walk, pass) {
        let (len, repeats, options) = (WIDTH * OUTPUTS, second.repeats.is_on(), &job.options);
        let packets = Packets { len, is_mask, repeats, types: [options.input, second.dtype] };
        // A second input that adds few bytes leaves no time to test options, or each copy of what repeats,
        // nor to wait for memory. The commonest such inputs get a loop of their own.
        let usually_repeats = is_mask || G::Element::SIZE > 2;
        let is_plain = len > 1 && !options.skip_nan.is_on() && repeats == usually_repeats;
        let place = (&walker, output);
        // SAFETY: the caller's contract.
        states = unsafe {
            if is_plain {
                let packets = Packets { repeats: usually_repeats, ..packets };
                let options = Options { skip_nan: Flag::OFF, ..*options };
                read::<G, S, WIDTH, OUTPUTS, LOADS>(
                    simt,
                    params,
                    place,
                    (packets, true),
                    options.typed(),
                )
            } else {
                read::<G, S, WIDTH, OUTPUTS, LOADS>(
                    simt,
                    params,
                    place,
                    (packets, false),
                    options.typed(),
                )
            }
        };
    }
    // Found again, which is cheaper than holding them in registers through the loop.
    let (walker, seat) =
        (Walker::<false>::new(simt, walk), job.team.seat(opaque(simt.thread_idx_x())));
    // SAFETY: the caller's contract. Only member 0 of a slot, in one block, writes its outputs.
    unsafe {
        let place = job.tile_and_part(simt);
        if !merge_grid::<Several<G, OUTPUTS>, S>(
            simt,
            &job.team,
            &job.split,
            seat,
            place,
            &mut states,
        ) {
            return false;
        }
        if let Some(origin) = walker.locate(walk, pass).filter(|_| seat.member == 0) {
            for output in 0..OUTPUTS {
                let index = job.first_output + origin.index + params.output_step * output as i64;
                let count = G::own_count(&states[output]).unwrap_or(job.count.elements);
                params.vacancy.emit::<G, S>(
                    simt,
                    job,
                    (index, count),
                    &states[output],
                    &job.options,
                );
            }
        }
    }
    true
}

/// Every [`pass`] of `F` that is wanted.
///
/// # Safety
/// As [`Kernel::run`].
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn run<F: Fold, S: Machine, const WIDTH: usize, const OUTPUTS: usize, const LOADS: usize>(
    simt: &S,
    params: &Params,
) {
    let walk = &params.walk;
    let is_again = !F::MAY_DOUBT && WIDTH * OUTPUTS == 1 && walk.job.doubts.flags_per_tile != 0;
    // SAFETY: the caller's contract, and the whole block takes each pass.
    unsafe {
        for_each_pass(
            simt,
            walk,
            is_again,
            #[inline(always)]
            |number| match const { F::IS_BINARY } {
                true => pass::<F, S, WIDTH, OUTPUTS, LOADS>(simt, params, false, number),
                false => pass::<Masked<F>, S, WIDTH, OUTPUTS, LOADS>(simt, params, true, number),
            },
        );
    }
}

/// The general kernel. With an exact fold, it is also the second launch that settles doubts.
pub struct Pairs;

impl Kernel for Pairs {
    const KIND: Kind = Kind::Pairs;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract.
        unsafe {
            if const { size_of::<F::State>() <= 32 || matches!(F::KERNELS, Kernels::All) } {
                run::<F, S, 1, 1, 8>(simt, params)
            } else {
                run::<F, S, 1, 1, 4>(simt, params)
            }
        }
    }
}

/// The kernel for rows of 16- and 32-bit floats.
pub struct PairRows;

impl Kernel for PairRows {
    const KIND: Kind = Kind::PairRows;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract.
        unsafe {
            if const { F::Element::SIZE == 2 } {
                run::<F, S, 8, 1, 4>(simt, params)
            } else {
                run::<F, S, 4, 1, 4>(simt, params)
            }
        }
    }
}

/// The kernel for their columns.
pub struct PairColumns;

impl Kernel for PairColumns {
    const KIND: Kind = Kind::PairColumns;
    type Params = Params;

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Params) {
        // SAFETY: the caller's contract.
        unsafe {
            if const { F::Element::SIZE == 2 } {
                run::<F, S, 1, COLUMNS, 8>(simt, params)
            } else {
                run::<F, S, 1, COLUMNS, 4>(simt, params)
            }
        }
    }
}
