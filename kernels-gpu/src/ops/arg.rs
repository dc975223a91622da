//! argmin and argmax. An argmin is the argmax of mirrored values.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::{Element, F32, MAX_BATCH};
use crate::fold::{Count, Fold, Kernels, Positions, Table, Work};
use crate::math::{opaque, rarely};
use crate::number::{Number, key, of_key};
use crate::operation::{Choice, Operation};
use crate::options::{Flag, Options};

/// The index of the least element.
pub const ARGMIN: Operation =
    Operation::new("argmin", |_| DType::I64, |_| arg(Flag::ON)).giving_an_index();
/// The index of the greatest element.
pub const ARGMAX: Operation =
    Operation::new("argmax", |_| DType::I64, |_| arg(Flag::OFF)).giving_an_index();

fn arg(mirrors: Flag) -> Choice {
    Choice::of::<Arg>(ArgParams { mirrors })
}

/// Which extreme to find.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ArgParams {
    /// Reverses the order of the values, so that the least wins.
    pub mirrors: Flag,
}

/// The best element so far.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Leader<V> {
    /// Its value, mirrored for argmin.
    pub value: V,
    /// Its position, or `u64::MAX` if there is none yet.
    pub position: u64,
}

impl<V: Number> Leader<V> {
    /// NaN beats every number, and the lower position wins a tie.
    #[inline(always)]
    pub fn beats(self, other: Self) -> bool {
        let (ours, theirs) = (self.value, other.value);
        let above = (ours > theirs) | (ours.is_nan() & !theirs.is_nan());
        let level = (ours == theirs) | (ours.is_nan() & theirs.is_nan());
        above | (level & (self.position < other.position))
    }
}

/// The index of the extreme element, or -1 if every element was left out.
pub struct Arg<E = F32>(PhantomData<E>);

/// The greatest position that a cell can hold, below its value.
const LAST_POSITION: u64 = (1 << Table::COUNT_BITS) - 1;

/// One bit for each element of `batch` that is `wanted`.
#[inline(always)]
fn matches<V: Number>(batch: &[V], wanted: impl Fn(V) -> bool) -> u32 {
    let mut bits = 0;
    for (index, &value) in batch.iter().enumerate() {
        if wanted(value) {
            bits |= 1 << index;
        }
    }
    bits
}

/// The mirrored value and the index of the best of some integers of up to 16 bits. Ties are the rule
/// among those, so each carries its index in its low bits, and one maximum finds both.
#[inline(always)]
fn best_small_integer(batch: &[i32], is_min: bool, prefers_last: bool) -> (i32, u32) {
    const SCALE: i32 = MAX_BATCH as i32;
    // The greatest key has the last index among equals, and the least the first.
    let is_negated = is_min == prefers_last;
    let scale = opaque(if is_negated { -SCALE } else { SCALE } as u32) as i32;
    let keys = batch.iter().zip(0..).map(|(&value, index)| value * scale + index);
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
    type Params = ArgParams;
    type Exact = Self;
    const WORK: Work = Work { batch: 28, ..Work::LIGHT };
    const USES_POSITIONS: bool = true;
    const KERNELS: Kernels = Kernels::common::<E>();
    const RESIDENT_BLOCKS: u32 = if size_of::<E::Value>() > 8 { 3 } else { 4 };
    const USUAL_RESULT: Option<DType> = Some(DType::I64);
    const TABLE: Table =
        if E::SIZE <= 4 { Table { cells: 1, deposits: 1, adds: false } } else { Table::NONE };

    #[inline]
    fn identity() -> Self::State {
        Leader { value: Number::LOWEST, position: u64::MAX }
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        positions: Positions,
        options: &Options<Self::Params>,
    ) {
        let is_min = options.params.mirrors.is_on();
        let leader = |value, index: u32| Leader {
            value,
            position: (positions.first + i64::from(index) * positions.step) as u64,
        };
        if E::SIZE <= 2 && E::Value::NAN.is_none() {
            let (value, index) =
                best_small_integer(bytemuck::cast_slice(batch), is_min, positions.step < 0);
            *state = Self::merge(*state, leader(bytemuck::cast::<_, E::Value>(value), index));
            return;
        }
        for value in &mut *batch {
            *value = value.mirrored_if(is_min);
        }
        let mut peak = batch[1..].iter().fold(batch[0], |peak, &value| peak.greatest(value));
        // Most batches end here, at one comparison an element.
        if peak < { state.value } {
            return;
        }
        rarely();
        // And most others here, if values repeat or a NaN has been seen: a later element loses a tie.
        let is_later = (positions.step > 0) & (positions.first as u64 > state.position);
        if is_later & ((peak == { state.value }) | { state.value }.is_nan()) {
            return;
        }
        let mut found = matches(batch, |value| value == peak);
        if peak.is_nan() {
            rarely();
            if options.skip_nan.is_on() {
                peak = batch
                    .iter()
                    .fold(E::Value::LOWEST, |peak, &value| if value > peak { value } else { peak });
            }
            found =
                matches(batch, |value| if peak.is_nan() { value.is_nan() } else { value == peak });
            if found == 0 {
                return;
            }
        }
        let index = match batch.len() {
            1 => 0,
            _ => {
                31 - (if positions.step < 0 { found } else { found & found.wrapping_neg() })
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
            position: if wins { b.position } else { a.position },
        }
    }

    #[inline]
    fn finish(
        state: &Self::State,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let position = state.position;
        Some(if options.last_index.is_on() && position != u64::MAX {
            count.elements - 1 - position
        } else {
            position
        })
    }

    #[inline(always)]
    fn deposit(
        value: E::Value,
        position: u64,
        _: u32,
        options: &Options<ArgParams>,
    ) -> Option<(u32, u64)> {
        let value = value.mirrored_if(options.params.mirrors.is_on());
        // The zeros tie.
        let key = key(if value == Number::ZERO { Number::ZERO } else { value });
        let is_skipped = value.is_nan() && options.skip_nan.is_on();
        Some((
            0,
            if is_skipped { 0 } else { key << Table::COUNT_BITS | (LAST_POSITION - position) },
        ))
    }

    #[inline(always)]
    fn collect(cell: impl Fn(u32) -> u64, _: &Options<ArgParams>) -> Self::State {
        match cell(0) {
            0 => Self::identity(),
            best => {
                Leader { value: of_key(best >> Table::COUNT_BITS), position: !best & LAST_POSITION }
            }
        }
    }
}
