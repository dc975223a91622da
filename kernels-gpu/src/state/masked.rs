//! Any fold, of only the elements that a mask lets through.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::pairs::one_by_one;
use crate::dtype::DType;
use crate::fold::{Count, Fold, Kernels, Positions, Value, Work};
use crate::number::Number;
use crate::options::Options;

/// The bytes that follow a fold's own state: a `u64` that counts its elements, and then zeros.
pub const COUNT_BYTES: usize = 16;

/// A state, and how many elements it has taken.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Counted<T> {
    state: T,
    /// As aligned as any state, and as long as any is aligned, so that there is no padding.
    count: [[u32; 2]; COUNT_BYTES / 8],
}

// SAFETY: the fields are plain data, and `Masked::identity` does not compile if there is padding.
unsafe impl<T: Pod> Pod for Counted<T> {}

impl<T> Counted<T> {
    #[inline(always)]
    fn count(&self) -> u64 {
        bytemuck::cast(self.count[0])
    }

    #[inline(always)]
    fn count_in(&mut self, more: u64) {
        self.count[0] = bytemuck::cast(self.count() + more);
    }
}

/// `F` as a binary fold, whose second operand is zero for each element that it hides.
pub struct Masked<F>(PhantomData<F>);

impl<F: Fold> Fold for Masked<F> {
    type Element = F::Element;
    type State = Counted<F::State>;
    type Params = F::Params;
    type Exact = Masked<F::Exact>;
    const IS_BINARY: bool = true;
    const MAY_DOUBT: bool = F::MAY_DOUBT;
    const HAS_FIELDS: bool = F::HAS_FIELDS;
    const USES_POSITIONS: bool = F::USES_POSITIONS;
    const KERNELS: Kernels = F::KERNELS;
    const USUAL_RESULT: Option<DType> = F::USUAL_RESULT;
    const WORK: Work = F::WORK;

    #[inline(always)]
    fn identity() -> Self::State {
        const {
            let fields = size_of::<F::State>() + COUNT_BYTES;
            assert!(size_of::<Self::State>() == fields, "a state is aligned to at most 16 bytes");
        }
        Counted { state: F::identity(), count: [[0; 2]; _] }
    }

    #[inline(always)]
    fn absorb(
        counted: &mut Self::State,
        batch: &mut [Value<F>],
        positions: Positions,
        options: &Options<F::Params>,
    ) {
        let (values, mask) = batch.split_at_mut(batch.len() / 2);
        let shows = |flag: Value<F>| flag != Number::ZERO;
        let shown: u32 = mask.iter().map(|&flag| u32::from(shows(flag))).sum();
        if shown == 0 {
            return;
        }
        counted.count_in(crate::math::opaque(shown).into());
        let state = &mut counted.state;
        let pairs = || values.iter().zip(&*mask);
        let some =
            pairs().fold(values[0], |some, (&value, &flag)| if shows(flag) { value } else { some });
        if let Some(padding) = F::padding(some) {
            for (value, &flag) in values.iter_mut().zip(&*mask) {
                *value = if shows(flag) { *value } else { padding };
            }
            return F::absorb(state, values, positions, options);
        }
        let position = |index: u32| Positions {
            first: positions.first + positions.step * i64::from(index),
            step: 0,
        };
        if const { F::WORK.is_heavy() || matches!(F::KERNELS, Kernels::General) } {
            one_by_one(
                values,
                mask,
                #[inline(always)]
                |value, flag, index| {
                    if shows(flag) {
                        F::absorb(state, &mut [value], position(index), options);
                    }
                },
            );
        } else {
            for index in 0..values.len() {
                if shows(mask[index]) {
                    F::absorb(state, &mut [values[index]], position(index as u32), options);
                }
            }
        }
    }

    #[inline(always)]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        Self::merge_into(&mut a, &b);
        a
    }

    #[inline(always)]
    fn merge_into(counted: &mut Self::State, other: &Self::State) {
        F::merge_into(&mut counted.state, &other.state);
        counted.count_in(other.count());
    }

    #[inline(always)]
    fn finish(
        counted: &Self::State,
        field: u32,
        count: Count,
        options: &Options<F::Params>,
    ) -> Option<u64> {
        F::finish(&counted.state, field, count, options)
    }

    #[inline(always)]
    fn own_count(counted: &Self::State) -> Option<u64> {
        Some(counted.count())
    }
}
