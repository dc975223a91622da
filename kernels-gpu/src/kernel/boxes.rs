//! What the [`short`](super::short) and [`columns`](super::columns) kernels share.
//!
//! A block copies a box of the tensor to shared memory in aligned 16-byte pieces, whatever the
//! axes mean, and each thread then picks out the elements of its own output. Strides in shared
//! memory equal those in global memory modulo 16, so misaligned rows need no special case.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::Job;
use super::per_thread::PerThread;
use crate::BLOCK;
use crate::element::{Element, MAX_BATCH};
use crate::fold::{Fold, Positions};
use crate::index::{Axes, Axis, Divisor, MAX_AXES, Offset};
use crate::math::from_fn;

use crate::dtype::DType;
use crate::options::Options;
use crate::simt::{Address, Simt, Vector};

const VECTOR: u32 = size_of::<Vector>() as u32;
/// Elements that a thread reads from shared memory before it absorbs them.
pub const BATCH: u32 = 8;
/// The same for bytes in the columns kernel, which have the fewest instructions to spare for each batch.
pub const BYTE_BATCH: u32 = MAX_BATCH as u32;

/// The parameters of both kernels. Offsets inside a box are in shared memory.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Params {
    /// The buffers, the fold's options and the sharing of outputs.
    pub job: Job,
    /// How a box is copied.
    pub copy: Copying,
    /// From one element of a line to the next. Lines lie along one of the box's reduced axes.
    pub line_step: Offset,
    /// Nonzero if lines are whole vectors, given a box that starts at a multiple of 16 bytes.
    pub has_vector_lines: u32,
    /// Shared memory for one box.
    pub buffer_bytes: u32,
    /// Nonzero if a team's layers take different lines. Otherwise all its members share each line.
    pub layers_take_lines: u64,
    /// For the short kernel: a second kept axis that may be cut, and the order of its blocks.
    pub crossing: Crossing,
    /// A shortcut for the short kernel.
    pub per_thread: PerThread,
    /// Boxes along the kept axes, for one piece of the crossing. Its sizes count outputs.
    pub tiles: Boxes,
    /// Boxes along the reduced axes, which a tile takes in turn. Its sizes are those of
    /// [`Size::inner`] elements in each of [`Size::outer`] lines.
    pub steps: Boxes,
    /// The outputs in a box. Only the short kernel takes more than it has slots.
    pub outputs: Axes,
    /// The lines of one output in a box; for the per-thread path, its elements.
    pub lines: Axes,
    /// The contiguous runs that make up a box.
    pub runs: Runs,
}

/// An axis along which a box has several runs.
#[derive(Clone, Copy, Debug)]
pub struct RunAxis {
    /// Runs along it.
    pub extent: u64,
    /// Bytes from one to the next in shared memory.
    pub shared: u64,
    /// The same in global memory.
    pub global: u64,
}

/// Where each run of a box is. Locating one gives its offsets in shared and in global memory.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(transparent)]
pub struct Runs(Axes);

impl Runs {
    /// Prepares up to [`MAX_AXES`] axes, innermost first.
    pub fn new(runs: &[RunAxis]) -> Self {
        let mut axes = [Axis::UNIT; MAX_AXES];
        for (axis, &RunAxis { extent, shared, global }) in axes.iter_mut().zip(runs) {
            *axis = Axis { extent, step: Offset { data: shared as i64, index: global as i64 } };
        }
        Self(Axes::new(&axes[..runs.len()]))
    }
}

/// Where the result's order of axes is not memory's, a box holds the innermost of each, so that both its
/// loads and its stores fill sectors. Those of the result come first among the box's outputs, and the
/// last of them is cut into pieces.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Crossing {
    /// Blocks count through pieces and tiles. This is the number of whichever they count first.
    pub fastest: Divisor,
    /// Nonzero if that is pieces.
    pub counts_pieces_first: u64,
    /// Among tiles, they count through so many coordinates of the axes outside the box before the
    /// axis that is cut. Blocks that write parts of one sector then run at the same time.
    pub early: Divisor,
    /// Outputs in a piece.
    pub extent: Divisor,
    /// From one piece to the next.
    pub piece_step: Offset,
    /// The index of the last piece.
    pub last_piece: u32,
    /// Outputs in that piece.
    pub last_extent: u32,
}

impl Crossing {
    /// Whether output `index` of a box of size `kept` is inside the axis that is cut into pieces.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn holds(&self, index: u32, kept: Size) -> bool {
        self.extent.divide_small(index).1 < kept.inner
    }
}

/// How a box is copied.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Copying {
    /// Bytes from the input's first element to the end of its last. Nothing outside is read.
    pub input_span: u64,
    /// The same for a box.
    pub box_span: u64,
    /// log2 of the threads that share a run.
    pub lane_bits: u32,
    /// They start at a multiple of this power of two, so that they do not split what L2 sends at
    /// once. A box also keeps its place modulo this.
    pub alignment: u32,
}

/// How much of a box is inside the tensor.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Size {
    /// Elements in a line. Along kept axes, an output exists only if its place in a piece of the
    /// [`Crossing`] is under this: the count of outputs, until the short kernel meets the last piece.
    pub inner: u32,
    /// Outputs, those that stick out of the crossing included; or lines.
    pub outer: u32,
    /// Runs that need copying.
    pub runs: u32,
    /// Bytes of each that need copying.
    pub run_bytes: u32,
}

/// The boxes that cover the axes of one kind. One axis is cut into pieces; each other is either
/// whole in the box or outside it.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Boxes {
    /// How many: under 2^31.
    pub count: Divisor,
    /// Pieces of the axis that is cut.
    pub pieces: Divisor,
    /// From one piece to the next.
    pub piece_step: Offset,
    /// The size of a box.
    pub size: Size,
    /// The size of one that holds the last piece.
    pub last_size: Size,
    /// The axes outside the box.
    pub outside: Axes,
}

impl Boxes {
    /// Where box `index` starts, and its size.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub(super) fn locate(&self, index: u32) -> (Offset, Size) {
        let (outside, piece) = self.pieces.divide_small(index);
        let (size, last) = (self.size, self.last_size);
        let is_last = piece + 1 == self.pieces.get() as u32;
        // By arithmetic: a choice would be compiled as one between pointers into the parameters.
        let pick = |size: u32, last: u32| size - u32::from(is_last) * (size - last);
        let size = Size {
            inner: pick(size.inner, last.inner),
            outer: pick(size.outer, last.outer),
            runs: pick(size.runs, last.runs),
            run_bytes: pick(size.run_bytes, last.run_bytes),
        };
        (self.piece_step.times(piece.into()) + self.outside.locate_few(outside), size)
    }
}

/// The shared address at which the first element of the box at `origin` lands, in the buffer at
/// offset `buffer`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn landing<S: Simt>(simt: &S, params: &Params, origin: Address, buffer: u32) -> u32 {
    simt.shared_base() + buffer + (origin as u32 & (params.copy.alignment - 1))
}

/// Starts copying the box at `origin`, whose sizes along the two kinds of axes are given, to the
/// buffer at offset `buffer`. Runs may stick out of their axes, and are then copied as far as the
/// input reaches. Returns its [`landing`].
///
/// # Safety
/// The input is readable, and no thread is using the buffer.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn copy_box<S: Simt>(
    simt: &S,
    params: &Params,
    origin: Address,
    (kept, reduced): (Size, Size),
    buffer: u32,
) -> u32 {
    let Copying { input_span, box_span, lane_bits, alignment } = params.copy;
    let (vector, thread) = (u64::from(VECTOR), simt.thread_idx_x());
    let (runs, run_bytes) = (kept.runs.min(reduced.runs), kept.run_bytes.min(reduced.run_bytes));
    let input = params.job.input..params.job.input + input_span;
    let is_at_edge = (origin & !(vector - 1) < input.start)
        | ((origin + box_span).next_multiple_of(vector) > input.end);
    let first = landing(simt, params, origin, buffer);
    // Copies this thread's vectors of the run that goes from `global` to `shared`.
    let copy_run = |global: Address, shared: u32, is_clipped: bool| {
        let lane = thread & ((1 << lane_bits) - 1);
        let mut done = (lane * VECTOR) as i32 - (global as u32 & (alignment - 1)) as i32;
        while done < run_bytes as i32 {
            if done > -(VECTOR as i32) {
                let (from, to) =
                    (global.wrapping_add_signed(done.into()), shared.wrapping_add_signed(done));
                // SAFETY: the planner gave each run its own vectors of shared memory, and a box that
                // is not at an edge is wholly inside the input.
                unsafe {
                    if is_clipped {
                        copy_clipped(simt, to, from, &input);
                    } else {
                        simt.copy_to_shared_at(to, from);
                    }
                }
            }
            done += (VECTOR << lane_bits) as i32;
        }
    };

    let copy_runs = |locate: &dyn Fn(u32) -> (u32, i64), is_clipped: bool| {
        let mut run = thread >> lane_bits;
        while run < runs {
            let (shared, global) = locate(run);
            copy_run(origin.wrapping_add_signed(global), first + shared, is_clipped);
            run += BLOCK >> lane_bits;
        }
    };

    let Runs(axes) = &params.runs;
    // Finding a run along any number of axes costs more than copying a short one.
    if let Some(step) = axes.only_step().filter(|_| !is_at_edge) {
        copy_runs(&|run| (step.data as u32 * run, step.index * i64::from(run)), false);
    } else if let Some(locate) = axes.two_axis_locator().filter(|_| !is_at_edge) {
        copy_runs(&locate, false);
    } else {
        copy_runs(&|run| axes.locate_small(run), is_at_edge);
    }
    first
}

/// Copies what lies inside `input` of the vector at `from`.
///
/// # Safety
/// `input` is readable, and the vector of shared memory at `to` is this thread's to write.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn copy_clipped<S: Simt>(
    simt: &S,
    to: u32,
    from: Address,
    input: &core::ops::Range<Address>,
) {
    let (start, end) = (from.max(input.start), (from + u64::from(VECTOR)).min(input.end));
    // SAFETY: the caller's contract.
    unsafe {
        if start + u64::from(VECTOR) == end {
            simt.copy_to_shared_at(to, from);
        } else {
            for address in start..end {
                let offset = to - simt.shared_base() + (address - from) as u32;
                simt.store_shared(offset, simt.load_input::<u8>(address));
            }
        }
    }
}

/// A thread's progress along one line of a box. The members of a slot take its elements in turn.
struct Cursor {
    /// In shared memory, and from one of this thread's elements to the next.
    address: u32,
    gap: u32,
    positions: Positions,
    /// Elements of the line from here on, this thread's and others'.
    left: i32,
    members: u32,
}

impl Cursor {
    /// Whether it has `count` more elements.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn has(&self, count: u32) -> bool {
        self.left > ((count - 1) * self.members) as i32
    }

    /// Absorbs the next `N` elements.
    ///
    /// # Safety
    /// It has them, and the line is in shared memory.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn take<F: Fold, S: Simt, const N: usize>(
        &mut self,
        simt: &S,
        state: &mut F::State,
        options: &Options,
    ) {
        let addresses = from_fn(|_| {
            let next = self.address + self.gap;
            core::mem::replace(&mut self.address, next)
        });
        // SAFETY: the caller's contract.
        let mut batch = unsafe { load_batch::<F::Element, S, N>(simt, addresses, options.input) };
        F::absorb(state, &mut batch, self.positions, options.typed());
        self.positions.first += self.positions.step * N as i64;
        self.left -= (N as u32 * self.members) as i32;
    }
}

/// The values of the elements at `addresses`.
///
/// # Safety
/// They are in shared memory.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn load_batch<E: Element, S: Simt, const N: usize>(
    simt: &S,
    addresses: [u32; N],
    dtype: DType,
) -> [E::Value; N] {
    // SAFETY: the caller's contract.
    E::widen_each(addresses.map(|address| unsafe { simt.load_shared_at(address) }), dtype)
}

/// A thread's share of one output's elements in a box.
#[derive(Clone, Copy)]
pub(super) struct Portion {
    /// Its place among the threads that share a line, and how many they are.
    pub member: u32,
    pub members: u32,
    /// Its first line, and from one to the next.
    pub line: u32,
    pub line_gap: u32,
}

/// Absorbs a portion of one output's elements in a box, whose lines are usually `LONG` or not.
///
/// # Safety
/// The box is in shared memory, where the output's first element is at `address`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) unsafe fn absorb_box<F: Fold, S: Simt, const LONG: bool>(
    simt: &S,
    params: &Params,
    (address, position): (u32, i64),
    size: Size,
    portion: Portion,
    state: &mut F::State,
) {
    let (options, step) = (&params.job.options, params.line_step);
    let Portion { member, members, mut line, line_gap } = portion;
    while line < size.outer {
        let (data, index) = params.lines.locate_small(line);
        let (start, first_position) = (address + data, position + index);
        if (params.has_vector_lines != 0) & start.is_multiple_of(VECTOR) {
            let per_vector = F::Element::PER_VECTOR;
            let mut index = member * per_vector as u32;
            while index < size.inner {
                // SAFETY: the vector is aligned, and in the line.
                let vector =
                    unsafe { simt.load_shared_at(start + index * F::Element::SIZE as u32) };
                let positions = Positions {
                    first: first_position + step.index * i64::from(index),
                    step: step.index,
                };
                F::absorb(
                    state,
                    &mut F::Element::unpack(vector, options.input)[..per_vector],
                    positions,
                    options.typed(),
                );
                index += members * per_vector as u32;
            }
        } else {
            let mut cursor = Cursor {
                address: start + step.data as u32 * member,
                gap: step.data as u32 * members,
                positions: Positions {
                    first: first_position + step.index * i64::from(member),
                    step: step.index * i64::from(members),
                },
                left: size.inner as i32 - member as i32,
                members,
            };
            // SAFETY: the caller's contract.
            unsafe {
                if const { LONG && F::Element::SIZE == 1 } {
                    while cursor.has(BYTE_BATCH) {
                        cursor.take::<F, S, { BYTE_BATCH as usize }>(simt, state, options);
                    }
                } else {
                    while cursor.has(BATCH) {
                        cursor.take::<F, S, { BATCH as usize }>(simt, state, options);
                    }
                }
                if cursor.has(1) {
                    while cursor.has(4) {
                        cursor.take::<F, S, 4>(simt, state, options);
                    }
                    if cursor.has(2) {
                        cursor.take::<F, S, 2>(simt, state, options);
                    }
                    if cursor.has(1) {
                        cursor.take::<F, S, 1>(simt, state, options);
                    }
                }
            }
        }
        line += line_gap;
    }
}
