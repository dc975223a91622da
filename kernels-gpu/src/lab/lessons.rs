//! Kernels that each show one fact about warps or memory. `cargo xtask lab` prints their results.

use super::warp_sum::{ShuffleDown, WarpSum};
use super::{Params, grid_index, grid_threads};
use crate::math::opaque;
use crate::simt::{Simt, WARP, Word};

/// Each thread of one block, of any shape, writes four words: its warp, its lane, the active mask
/// and a ballot of the even lanes.
///
/// # Safety
/// The output has four words for each thread.
#[inline(always)]
pub unsafe fn places(simt: &impl Simt, params: &Params) {
    let thread = simt.thread_idx_y() * simt.block_dim_x() + simt.thread_idx_x();
    let (lane, active) = (simt.lane_id(), simt.activemask());
    let even = simt.ballot(active, lane & 1 == 0);
    // Asking lane 0 shows how the machine grouped the threads, where dividing would assume it.
    let warp = simt.shuffle_xor(active, thread, lane) / WARP;
    // SAFETY: these words are this thread's own.
    unsafe { simt.store_global(params.output + 16 * u64::from(thread), [warp, lane, active, even]) }
}

/// Each warp of one block writes the sum of its threads' indices.
///
/// # Safety
/// The warps are whole, and the output has a word for each.
#[inline(always)]
pub unsafe fn index_sum(simt: &impl Simt, params: &Params) {
    let thread = simt.thread_idx_x();
    // SAFETY: the caller's contract.
    unsafe {
        let sum = ShuffleDown::sum(simt, thread);
        if simt.lane_id() == 0 {
            params.store(simt, (thread / WARP).into(), sum);
        }
    }
}

/// Copies every word once, with neighbouring lanes `READ` words apart in the input and `WRITE`
/// words apart in the output. If the two differ, that is a transposition.
///
/// # Safety
/// Both buffers have `params.words` words: a power of two, and no fewer than either stride.
#[inline(always)]
pub unsafe fn copy<const READ: u64, const WRITE: u64>(simt: &impl Simt, params: &Params) {
    let bits = params.words.trailing_zeros();
    // Each time the stride runs off the end, it starts again one word further on.
    let wrap = |far: u64| (far & (params.words - 1)) + (far >> bits);
    let mut index = grid_index(simt);
    while index < params.words {
        // SAFETY: `wrap` gives each index its own word inside the buffers.
        unsafe {
            let word = params.load(simt, wrap(index * READ));
            params.store(simt, wrap(index * WRITE), word);
        }
        index += grid_threads(simt);
    }
}

/// Puts the low byte of this thread's index at `offset` in shared memory, adds it up `turns` times,
/// and writes the total. The turns are loads so that the emulator can count them.
///
/// # Safety
/// The block calls it together, each thread with its own `offset` and at most 256 turns. The output
/// has a word for each thread.
#[inline(always)]
unsafe fn reread<T: Word + From<u8> + Into<u32>>(
    simt: &impl Simt,
    params: &Params,
    offset: u32,
    turns: u32,
) {
    // SAFETY: the caller's contract.
    unsafe {
        simt.store_shared(offset, T::from(simt.thread_idx_x() as u8));
        simt.sync_threads();
        let mut total = 0;
        for _ in 0..opaque(turns) {
            // The shift always gives 0, but it keeps ptxas from loading only once.
            total += simt.load_shared::<T>(offset + (total >> 16)).into();
        }
        params.store(simt, grid_index(simt), total);
    }
}

/// With `BIT` 0 every lane takes 100 turns of a loop. Otherwise lanes whose index has that bit take
/// 200 and the others 10: 16 splits a warp into halves, and 1 by parity.
///
/// # Safety
/// The output has a word for each thread.
#[inline(always)]
pub unsafe fn diverge<const BIT: u32>(simt: &impl Simt, params: &Params) {
    let turns = match (BIT, simt.lane_id() & BIT) {
        (0, _) => 100,
        (_, 0) => 10,
        _ => 200,
    };
    // SAFETY: the caller's contract.
    unsafe { reread::<u32>(simt, params, 4 * simt.thread_idx_x(), turns) }
}

/// Loads that each thread of [`banks`] makes.
pub const BANK_TURNS: u32 = 64;
/// Shared memory that [`banks`] needs: a padded tile.
pub const TILE_BYTES: u32 = 4 * 32 * 33;

/// Where the lanes of each warp reach into shared memory.
pub trait Pattern {
    /// What they load.
    type Element: Word + From<u8> + Into<u32>;
    /// The index of a lane's element.
    fn index(warp: u32, lane: u32) -> u32;
}

/// Loads from shared memory in the pattern `P`, [`BANK_TURNS`] times.
///
/// # Safety
/// The block has [`TILE_BYTES`] of shared memory, and the output a word for each thread.
#[inline(always)]
pub unsafe fn banks<P: Pattern>(simt: &impl Simt, params: &Params) {
    let index = P::index(simt.thread_idx_x() / WARP, simt.lane_id());
    // SAFETY: the caller's contract; no pattern gives two threads one element.
    unsafe {
        reread::<P::Element>(simt, params, index * size_of::<P::Element>() as u32, BANK_TURNS)
    }
}

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident: $element:ty = |$warp:ident, $lane:ident| $index:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Pattern for $name {
            type Element = $element;

            #[inline(always)]
            fn index($warp: u32, $lane: u32) -> u32 {
                $index
            }
        }
    )*};
}

patterns! {
    /// Each warp reads a column of a 32x32 tile, which lies in one bank.
    Column: u32 = |warp, lane| 32 * lane + warp;
    /// With rows of 33 words, each row starts one bank further on.
    Padded: u32 = |warp, lane| 33 * lane + warp;
    /// XORing the column with the row spreads it as well, and wastes no memory.
    Swizzled: u32 = |warp, lane| 32 * lane + (warp ^ lane);
    /// Words at stride 2 use half the banks, each twice.
    EveryOtherWord: u32 = |warp, lane| 2 * (32 * warp + lane);
    /// Neighbouring bytes. Four lanes share a word, and one pass serves them all.
    Bytes: u8 = |warp, lane| 32 * warp + lane;
    /// The old trick for bytes: thread indices are permuted so that each lane has its own bank.
    PermutedBytes: u8 = |warp, lane| 128 * (warp / 4) + 4 * lane + warp % 4;
}
