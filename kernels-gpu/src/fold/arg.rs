//! argmin and argmax. An argmin is the argmax of mirrored values.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::{Fold, Ranks, Work};
use crate::element::{Element, MAX_TILE};
use crate::math::{opaque, rarely};
use crate::number::Number;
use crate::options::{DType, Op, Options};

/// The best element so far.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Leader<V> {
    /// Its value, mirrored for argmin.
    pub value: V,
    /// Its rank, or `u64::MAX` if there is none yet.
    pub rank: u64,
}

impl<V: Number> Leader<V> {
    /// NaN beats every number, and the lower rank wins a tie.
    #[inline(always)]
    pub fn beats(self, other: Self) -> bool {
        let (ours, theirs) = (self.value, other.value);
        let above = (ours > theirs) | (ours.is_nan() & !theirs.is_nan());
        let level = (ours == theirs) | (ours.is_nan() & theirs.is_nan());
        above | (level & (self.rank < other.rank))
    }
}

/// The index of the extreme element, or -1 if every element was left out.
pub struct Arg<E>(PhantomData<E>);

/// One bit for each element of `tile` that is `wanted`.
#[inline(always)]
fn positions<V: Number>(tile: &[V], wanted: impl Fn(V) -> bool) -> u32 {
    let mut bits = 0;
    for (index, &value) in tile.iter().enumerate() {
        if wanted(value) {
            bits |= 1 << index;
        }
    }
    bits
}

/// The mirrored value and the index of the best of some integers of up to 16 bits. Ties are the rule
/// among those, so each carries its index in its low bits, and one maximum finds both.
#[inline(always)]
fn best_small_integer(tile: &[i32], is_min: bool, prefers_last: bool) -> (i32, u32) {
    const SCALE: i32 = MAX_TILE as i32;
    // The greatest key has the last index among equals, and the least the first.
    let is_negated = is_min == prefers_last;
    let scale = opaque(if is_negated { -SCALE } else { SCALE } as u32) as i32;
    let keys = tile.iter().zip(0..).map(|(&value, index)| value * scale + index);
    let key = if prefers_last {
        rarely();
        keys.fold(i32::MIN, i32::max)
    } else {
        keys.fold(i32::MAX, i32::min)
    };
    let value = (key >> SCALE.ilog2()) * if is_negated { -1 } else { 1 };
    (value.mirrored_if(is_min), (key & (SCALE - 1)) as u32)
}

impl<E: Element> Fold for Arg<E> {
    type Element = E;
    type State = Leader<E::Value>;
    type Exact = Self;
    const WORK: Work = Work { tile: 28, ..Work::LIGHT };
    const USES_RANKS: bool = true;
    const RESIDENT_BLOCKS: u32 = if size_of::<E::Value>() > 8 { 3 } else { 4 };
    const USUAL_RESULT: Option<DType> = Some(DType::I64);

    #[inline]
    fn identity() -> Self::State {
        Leader { value: Number::LOWEST, rank: u64::MAX }
    }

    #[inline]
    fn absorb(state: &mut Self::State, tile: &mut [E::Value], ranks: Ranks, options: &Options) {
        let is_min = options.op == Op::ArgMin;
        let leader = |value, index: u32| Leader {
            value,
            rank: (ranks.first + i64::from(index) * ranks.step) as u64,
        };
        if E::SIZE <= 2 && E::Value::NAN.is_none() {
            let (value, index) =
                best_small_integer(bytemuck::cast_slice(tile), is_min, ranks.step < 0);
            *state = Self::merge(*state, leader(bytemuck::cast::<_, E::Value>(value), index));
            return;
        }
        for value in &mut *tile {
            *value = value.mirrored_if(is_min);
        }
        let mut peak = tile[1..].iter().fold(tile[0], |peak, &value| peak.greatest(value));
        // Most tiles end here, at one comparison an element.
        if peak < { state.value } {
            return;
        }
        rarely();
        // And most others here, if values repeat or a NaN has been seen: a later element loses a tie.
        let is_later = (ranks.step > 0) & (ranks.first as u64 > state.rank);
        if is_later & ((peak == { state.value }) | { state.value }.is_nan()) {
            return;
        }
        let mut found = positions(tile, |value| value == peak);
        if peak.is_nan() {
            rarely();
            if options.skip_nan != 0 {
                peak = tile
                    .iter()
                    .fold(E::Value::LOWEST, |peak, &value| if value > peak { value } else { peak });
            }
            found =
                positions(tile, |value| if peak.is_nan() { value.is_nan() } else { value == peak });
            if found == 0 {
                return;
            }
        }
        let index = match tile.len() {
            1 => 0,
            _ => {
                31 - (if ranks.step < 0 { found } else { found & found.wrapping_neg() })
                    .leading_zeros()
            }
        };
        *state = Self::merge(*state, leader(peak, index));
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        let wins = b.beats(a);
        Leader {
            value: if wins { b.value } else { a.value },
            rank: if wins { b.rank } else { a.rank },
        }
    }

    #[inline]
    fn finish(state: &Self::State, _: u32, options: &Options) -> Option<u64> {
        let rank = state.rank;
        Some(if options.last_index != 0 && rank != u64::MAX {
            options.count - 1 - rank
        } else {
            rank
        })
    }
}
