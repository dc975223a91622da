//! How a warp's load meets the banks of shared memory.

use warpfold_kernels::simt::WARP;

const LANES: usize = WARP as usize;
/// Bytes in one word of every bank.
pub(super) const BANK_ROW: u64 = 128;

/// Where each lane reads, if lanes count through `axes`: extents and strides, innermost first.
/// Lanes that are left over repeat the last.
pub(super) fn lane_offsets(axes: impl Iterator<Item = (u64, u64)>) -> [u32; LANES] {
    let (mut offsets, mut placed) = ([0; LANES], 1);
    for (extent, stride) in axes {
        let end = (placed * extent as usize).min(LANES);
        for lane in placed..end {
            offsets[lane] = offsets[lane - placed] + stride as u32;
        }
        placed = end;
    }
    let last = offsets[placed - 1];
    offsets[placed..].fill(last);
    offsets
}

/// The cycles that loads of `bytes` take at best. Those wider than a bank are served a half or a
/// quarter of the warp at a time.
pub(super) fn fewest_conflicts(bytes: u64) -> u64 {
    bytes.div_ceil(4)
}

/// The cycles that loads of `bytes` from `offsets` take.
pub(super) fn conflicts(offsets: &[u32; LANES], bytes: u64) -> u64 {
    let word_bits = bytes.max(4).ilog2();
    let banks = (BANK_ROW >> word_bits) as usize;
    let most_in_one_bank = |offsets: &[u32]| {
        let (mut counts, mut rows) = ([0_u8; LANES], [0_u64; LANES]);
        for offset in offsets {
            // Lanes that read one word share a cycle. A prime seldom confuses two rows of words.
            let row = 1 << (offset / BANK_ROW as u32 % 61);
            let bank = (offset >> word_bits) as usize & (banks - 1);
            counts[bank] += u8::from(rows[bank] & row == 0);
            rows[bank] |= row;
        }
        u64::from(counts.into_iter().fold(0, u8::max))
    };
    offsets.chunks(banks).map(most_in_one_bank).sum()
}
