//! The kernels, which walk memory. A kernel knows nothing of ops: it feeds batches to any fold.
//!
//! | kernel | reads | suits |
//! |---|---|---|
//! | [`rows`] | 16 bytes at a time, into registers | long or aligned runs of one output's elements |
//! | [`short`] | 16 bytes at a time, into shared memory | short rows: outputs that fit there whole |
//! | [`columns`] | as `short`, in two buffers | columns, and any mix of kept and reduced axes |
//! | [`strided`] | one element at a time | any strides, and other small inputs |
//! | [`small`] | as `strided` | small inputs with few outputs, in the least time |
//! | [`recompute`] | as `strided` | outputs whose rounding another launch left in doubt |
//! | [`groups`] | one element at a time | segments, and groups by ids |
//! | [`list`] | as `rows` | many tensors at once |
//! | [`pairs`] | up to 16 bytes at a time, into registers | two inputs: a mask, weights, or an op of two |
//!
//! The blocks of a grid count through the parts of a [`Split`], then through tiles of outputs. Those
//! of [`columns`] count in the opposite order, so that neighbours in memory run at the same time.

pub mod boxes;
pub mod columns;
pub mod digits;
pub mod gather;
pub mod groups;
pub mod list;
pub mod pairs;
pub mod per_thread;
pub mod recompute;
pub mod rows;
pub mod short;
mod singly;
pub mod small;
pub mod strided;
pub mod vacancy;
pub mod walk;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::collective::{Split, Team, merge_block, merge_grid, merge_lanes, word, words};
use crate::fold::{Count, Fold};
use crate::index::Divisor;
use crate::math::{opaque, rarely};
use crate::options::{Flag, Options};
use crate::simt::{Address, Machine, Simt};

/// A way to walk memory, for any fold.
pub trait Kernel {
    /// Which it is.
    const KIND: Kind;
    /// Its one parameter.
    type Params: NoUninit + CheckedBitPattern;

    /// What each thread does.
    ///
    /// # Safety
    /// `params` is as the planner made it for this kernel and describes live buffers, and the launch
    /// has the grid and shared memory planned for it.
    unsafe fn run<F: Fold, S: Machine>(simt: &S, params: &Self::Params);
}

/// A kernel that has no fold. It prepares the work of others, or [`select`](crate::select)s.
pub trait Helper {
    /// Which it is.
    const KIND: Kind;
    /// Blocks of it that a multiprocessor must have registers for.
    const RESIDENT_BLOCKS: u32 = 4;
    /// Its one parameter.
    type Params: NoUninit + CheckedBitPattern;

    /// What each thread does.
    ///
    /// # Safety
    /// As [`Kernel::run`].
    unsafe fn run<S: Machine>(simt: &S, params: &Self::Params);
}

/// Which of the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// [`rows`].
    Rows,
    /// [`short`].
    Short,
    /// [`columns`].
    Columns,
    /// [`strided`].
    Strided,
    /// [`small`].
    Small,
    /// [`recompute`].
    Recompute,
    /// [`groups::segments`].
    Segments,
    /// [`groups::carry`].
    Carry,
    /// [`groups::table`].
    Table,
    /// [`list`].
    List,
    /// [`pairs::Pairs`].
    Pairs,
    /// [`pairs::PairRows`].
    PairRows,
    /// [`pairs::PairColumns`].
    PairColumns,
    /// [`groups::search`], a [`Helper`].
    Search,
    /// [`groups::sort`], a [`Helper`].
    Sort,
    /// [`select::network`](crate::select::network), a [`Helper`].
    Network,
    /// The same, with twice the keys in each thread.
    WideNetwork,
    /// [`select::resident`](crate::select::resident), a [`Helper`].
    Resident,
    /// [`select::passes`](crate::select::passes), a [`Helper`].
    Passes,
}

/// What every kernel's parameters start with.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Job {
    /// The element that every offset starts from.
    pub input: Address,
    /// The result, in C order.
    pub output: Address,
    /// The index of the output that the first element belongs to.
    pub first_output: i64,
    /// The position of the first element.
    pub first_position: i64,
    /// Elements in each output.
    pub count: Count,
    /// For the fold.
    pub options: Options,
    /// How threads share outputs.
    pub team: Team,
    /// How blocks share outputs.
    pub split: Split,
    /// Where outputs whose rounding is in doubt are noted.
    pub doubts: Doubts,
}

/// Flags that tell the [`recompute`] kernel which outputs to look at. Each covers a range of the result.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Doubts {
    /// A `u32` for each range: zero before the first launch, and zero again after the second.
    pub flags: Address,
    /// A `u32` that counts the times that work was recomputed, for tests.
    pub tally: Address,
    /// Outputs in a range.
    pub outputs_per_flag: Divisor,
    /// Ranges in each tile of the second launch: at most one for each thread, and one if it is split.
    /// With none there is no second launch, and the kernel recomputes the work itself.
    pub flags_per_tile: u32,
    /// Passes of the second launch that a range takes.
    pub passes_per_flag: u32,
}

impl Job {
    /// This block's tile of outputs, and its part among the blocks that share them. Not for the
    /// [`columns`] kernel, which counts in the opposite order.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn tile_and_part<S: Simt>(&self, simt: &S) -> (u32, u32) {
        self.split.parts.divide_small(simt.block_idx_x())
    }

    /// Merges the states of each slot, with the other parts of the split or `ALONE`, and writes the
    /// results. `output` is the index of the one that this thread writes, or negative: only member 0
    /// of a slot has one. Every thread of the block must call this. In the block that finishes the
    /// outputs, it tells whether this thread's is in doubt.
    ///
    /// # Safety
    /// As [`merge_grid`], and `output` is inside the result.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn conclude<F: Fold, S: Simt, const ALONE: bool>(
        &self,
        simt: &S,
        state: &mut F::State,
        output: i64,
        tile_and_part: impl Fn() -> (u32, u32),
    ) -> Option<bool> {
        // Worked out again, which is cheaper than holding it in registers through the hot loop.
        let seat = || self.team.seat(opaque(simt.thread_idx_x()));
        // SAFETY: the caller's contract. Only one thread of one block writes an output.
        unsafe {
            if ALONE {
                merge_block::<F, S>(simt, &self.team, seat(), state);
            } else if self.team.layers | self.split.parts.get() as u32 == 1 {
                merge_lanes::<F, S>(simt, self.team.lane_bits, state);
            } else if !merge_grid::<F, S>(
                simt,
                &self.team,
                &self.split,
                seat(),
                tile_and_part(),
                state,
            ) {
                return None;
            }
            Some(output >= 0 && !self.emit::<F, S>(simt, output, state, &self.options))
        }
    }

    /// Calls `recompute` if this block finished outputs, one of them `is_doubtful`, and no second
    /// launch will look at it. Every thread of the block must call this, all with `Some` or none.
    /// A barrier comes before `recompute`.
    ///
    /// # Safety
    /// The job describes live buffers.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn settle<F: Fold, S: Simt>(
        &self,
        simt: &S,
        is_doubtful: Option<bool>,
        recompute: impl FnOnce(),
    ) {
        if F::MAY_DOUBT
            && self.doubts.flags_per_tile == 0
            && let Some(is_doubtful) = is_doubtful
            && simt.sync_threads_or(is_doubtful)
        {
            recompute();
            if opaque(simt.thread_idx_x()) == 0 {
                // SAFETY: the caller's contract, and only atomics touch the tally.
                unsafe { simt.atomic_add(self.doubts.tally, 1) };
            }
        }
    }

    /// Writes output `index`, or flags it and returns false. `options` equals the job's.
    ///
    /// # Safety
    /// The output is inside the result, and no other thread touches it.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn emit<F: Fold, S: Simt>(
        &self,
        simt: &S,
        index: i64,
        state: &F::State,
        options: &Options,
    ) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.emit_of::<F, S>(simt, index, state, self.count, options) }
    }

    /// [`emit`](Self::emit) for an output that has its own `count`.
    ///
    /// # Safety
    /// As that method.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn emit_of<F: Fold, S: Simt>(
        &self,
        simt: &S,
        index: i64,
        state: &F::State,
        count: Count,
        options: &Options,
    ) -> bool {
        // SAFETY: the caller's contract.
        unsafe {
            self.emit_by::<F, S>(simt, (index, state), count, options, |_, place, bits| {
                self.store(simt, place, options.result_size, bits)
            })
        }
    }

    /// As [`emit_of`](Self::emit_of), with a way to `store` each field: its number, its index in the
    /// result and its bits.
    ///
    /// # Safety
    /// As that method.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn emit_by<F: Fold, S: Simt>(
        &self,
        simt: &S,
        (index, state): (i64, &F::State),
        count: Count,
        options: &Options,
        store: impl Fn(u32, i64, u64),
    ) -> bool {
        if !F::MAY_DOUBT && options.keeps_state.is_on() {
            rarely();
            let address = self.output + index as u64 * size_of::<F::State>() as u64;
            for index in words::<F::State>() {
                // SAFETY: the caller's contract; the result holds a state for each output.
                unsafe { simt.store_global(address + index as u64 * 4, word(state, index)) };
            }
            return true;
        }
        let fields = if F::HAS_FIELDS { options.fields } else { 1 };
        let mut field = 0;
        while let Some(bits) = F::finish(state, field, count, options.typed()) {
            store(field, index * i64::from(fields) + i64::from(field), bits);
            field += 1;
            if field == fields {
                return true;
            }
        }
        if F::MAY_DOUBT && self.doubts.flags_per_tile != 0 {
            let (flag, _) = self.doubts.outputs_per_flag.divide(index as u64);
            // SAFETY: there is a flag for every range of the result, and this launch only adds to them.
            unsafe { simt.atomic_add(self.doubts.flags + flag * 4, 1) };
        }
        false
    }

    /// Writes the low `size` bytes of `bits` as value `index` of the result.
    ///
    /// # Safety
    /// `index` is inside the result, and no other thread touches that value.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    unsafe fn store<S: Simt>(&self, simt: &S, index: i64, size: u32, bits: u64) {
        let address = self.output + index as u64 * u64::from(size);
        // SAFETY: the caller's contract; the result is aligned to its type.
        unsafe {
            if size & 4 != 0 {
                simt.store_global(address, bits as u32);
            } else if size & 8 != 0 {
                simt.store_global(address, bits);
            } else if size & 2 != 0 {
                simt.store_global(address, bits as u16);
            } else {
                simt.store_global(address, bits as u8);
            }
        }
    }
}

/// `options` as they usually are, written out so that the compiler can use that.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn usual<F: Fold>(options: &Options) -> Options {
    let (result, result_size) = match F::USUAL_RESULT {
        Some(dtype) => (dtype, dtype.size() as u32),
        None => (options.result, options.result_size),
    };
    Options { skip_nan: Flag::OFF, keeps_state: Flag::OFF, result, result_size, ..*options }
}

/// `index`, of which nothing is known if it is asked for `AGAIN`. What a recomputation needs is then
/// worked out anew, and not held in registers through the first pass.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
fn fresh<const AGAIN: bool>(index: u32) -> u32 {
    if AGAIN { opaque(index) } else { index }
}
