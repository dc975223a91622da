//! The least and the greatest element. Tracking both ends costs no more than mapping each element would.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::{Element, F32};
use crate::fold::{Count, Fold, Kernels, Positions, Table, is_list_class};
use crate::math::rarely;
use crate::number::{Number, key, of_key};
use crate::options::{Flag, Options};

/// Which ends of a range are the result. With neither flag, it is the greatest element.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RangeParams {
    /// The first field is the least element, and any second one the greatest.
    pub least_first: Flag,
    /// The result is the greatest magnitude.
    pub of_magnitudes: Flag,
}

impl RangeParams {
    /// The greatest element.
    pub const GREATEST: Self = Self { least_first: Flag::OFF, of_magnitudes: Flag::OFF };
    /// The least element, and then the greatest.
    pub const LEAST: Self = Self { least_first: Flag::ON, ..Self::GREATEST };
    /// The greatest magnitude.
    pub const MAGNITUDE: Self = Self { of_magnitudes: Flag::ON, ..Self::GREATEST };

    /// Field `field` of the result for a range.
    #[inline(always)]
    pub fn extreme<V: Number>(&self, [least, greatest]: [V; 2], field: u32) -> V {
        match (self.of_magnitudes.is_on(), least > greatest) {
            (true, true) => V::ZERO,
            (true, false) => least.abs_if(true).greatest(greatest.abs_if(true)),
            (false, true) => V::NAN.unwrap_or(V::ZERO),
            (false, false) if self.least_first.is_on() && field == 0 => least,
            (false, false) => greatest,
        }
    }
}

/// The least and the greatest element. They are in the wrong order until one has been seen.
pub struct Range<E = F32>(PhantomData<E>);

impl<E: Element> Fold for Range<E> {
    type Element = E;
    type State = [E::Value; 2];
    type Params = RangeParams;
    type Exact = Self;
    const USUAL_RESULT: Option<DType> = Some(E::OWN_RESULT);
    const KERNELS: Kernels = Kernels::common::<E>();
    const HAS_FIELDS: bool = true;
    const TABLE: Table = match size_of::<E::Value>() {
        ..=8 => Table { cells: 2, deposits: 2, adds: false },
        _ => Table::NONE,
    };
    const TAKES_LISTS: bool = is_list_class::<E>();

    #[inline]
    fn identity() -> Self::State {
        [Number::HIGHEST, Number::LOWEST]
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        if E::Value::NAN.is_some() && options.skip_nan.is_on() {
            rarely();
            for &value in &*batch {
                if !value.is_nan() {
                    *state = Self::merge(*state, [value; 2]);
                }
            }
        } else {
            for &value in &*batch {
                *state = Self::merge(*state, [value; 2]);
            }
        }
    }

    #[inline(always)]
    fn merge(a: Self::State, b: Self::State) -> Self::State {
        [a[0].least(b[0]), a[1].greatest(b[1])]
    }

    #[inline(always)]
    fn padding(first: E::Value) -> Option<E::Value> {
        Some(first)
    }

    #[inline]
    fn finish(
        &range: &Self::State,
        field: u32,
        _: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let bits = options.params.extreme(range, field).encode(options.result);
        // Whatever bytes the input holds, a result of bools must be valid.
        let holds_bools = E::DTYPES.last() == Some(&DType::Bool);
        let ceiling = if options.input == DType::Bool { 1 } else { u32::MAX };
        Some(if holds_bools { (bits as u32).min(ceiling).into() } else { bits })
    }

    #[inline(always)]
    fn deposit(
        value: E::Value,
        _: u64,
        end: u32,
        options: &Options<RangeParams>,
    ) -> Option<(u32, u64)> {
        let RangeParams { least_first, of_magnitudes } = options.params;
        let is_needed =
            of_magnitudes.is_on() || options.fields > 1 || least_first.is_on() == (end == 0);
        let is_skipped = value.is_nan() && options.skip_nan.is_on();
        is_needed.then(|| (end, if is_skipped { 0 } else { key(value.mirrored_if(end == 0)) }))
    }

    #[inline(always)]
    fn collect(cell: impl Fn(u32) -> u64, _: &Options<RangeParams>) -> Self::State {
        let end = |end: u32| Some(cell(end)).filter(|&key| key != 0).map(of_key::<E::Value>);
        let (least, greatest) = (end(0).map(|value| value.mirrored_if(true)), end(1));
        [
            least.or(greatest).unwrap_or(Number::HIGHEST),
            greatest.or(least).unwrap_or(Number::LOWEST),
        ]
    }
}
