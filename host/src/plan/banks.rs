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
    let most_in_one_bank = |words: &[u32]| {
        let mut counts = [0_u8; LANES];
        for (lane, word) in words.iter().enumerate() {
            // Lanes that read one word share a cycle.
            let count = &mut counts[*word as usize & (banks - 1)];
            if *count == 0 || (words[lane - 1] != *word && !words[..lane].contains(word)) {
                *count += 1;
            }
        }
        u64::from(counts.into_iter().fold(0, u8::max))
    };
    offsets.map(|offset| offset >> word_bits).chunks(banks).map(most_in_one_bank).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_follow_from_the_strides() {
        for (axes, bytes, cycles) in [
            (&[(32, 4)][..], 4, 1),
            (&[(32, 1)], 1, 1),
            (&[(32, 128)], 4, 32),
            (&[(32, 960)], 2, 16),
            (&[(32, 976)], 2, 4),
            (&[(32, 16)], 16, 4),
            (&[(32, 64)], 16, 16),
            (&[(3, 128)], 4, 3),
            // Lanes that are far apart share words.
            (&[(4, 64), (4, 16), (16, 1)], 1, 2),
        ] {
            assert_eq!(conflicts(&lane_offsets(axes.iter().copied()), bytes), cycles, "{axes:?}");
        }
    }
}
