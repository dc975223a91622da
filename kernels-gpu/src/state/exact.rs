//! Totals that are never in doubt: the slow path behind a [`Total`](super::bracket::Total) or a
//! [`WideTotal`](super::compensated::WideTotal), and the state of a partial result.

use core::marker::PhantomData;

use bytemuck::Zeroable;

use super::accumulator::{Accumulator, BIN_BITS, Term};
use super::descent::Descent;
use super::leading::Leading;
use super::total::{Float, Mean, TotalParams};
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Rereadable, Table, fill_nans, is_list_class};
use crate::math::rounding::encode;
use crate::math::{divide_by, rarely, signed_shift};
use crate::number::Number;
use crate::options::Options;

/// sum, mean, l1 and logsum; with `SQUARES`, sumsq and l2.
pub struct ExactTotal<E, const SQUARES: bool>(PhantomData<E>);

/// In a table, a term's mantissa goes in pieces to the bins of their exponents. After the bins, one
/// cell counts the infinities of each sign, with a NaN as both, and one the NaNs left out.
impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> ExactTotal<E, SQUARES> {
    const POWER: u32 = if SQUARES { 2 } else { 1 };
    const PIECE_BITS: u32 = 2 * BIN_BITS;
    const PIECES: u32 = if E::SIZE == 8 { 3 } else { Self::POWER };
    const BINS: u32 =
        (E::Value::INFINITE_FIELD - 2) * Self::POWER / BIN_BITS + 2 * Self::PIECES - 1;

    /// The bits of the result for so many `elements`, from the sums of the finite ones and the others.
    #[inline(always)]
    fn result(
        total: Option<Leading>,
        non_finite: f64,
        elements: u64,
        options: &Options<TotalParams>,
    ) -> u64 {
        let params = &options.params;
        let is_logarithm = !SQUARES && params.as_logarithm.is_on();
        let value = match total {
            Some(total) if non_finite == 0.0 => {
                let result = match if SQUARES { params.as_root } else { params.as_mean }.is_on() {
                    true => total.quotient_or_root((!SQUARES).then_some(elements.max(1))),
                    false => total.whole(),
                };
                if is_logarithm { result.ln() } else { result.to_f64(options.result != DType::F64) }
            }
            _ => params.of_zero_or_non_finite(non_finite, elements),
        };
        encode(value, options.result)
    }
}

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Fold for ExactTotal<E, SQUARES> {
    type Element = E;
    type State = Accumulator<E::Value, SQUARES>;
    type Params = TotalParams;
    type Exact = Self;
    const KERNELS: Kernels = Kernels::General;
    const RESIDENT_BLOCKS: u32 = if SQUARES { 2 } else { 3 };
    const TABLE: Table = match SQUARES && E::SIZE == 8 {
        true => Table::NONE,
        false => Table { cells: Self::BINS + 2, deposits: Self::PIECES, adds: true },
    };
    // The sums of 8-bit floats are hardly ever in doubt.
    const DIGITS: u32 = if E::SIZE > 1 { Self::State::DIGITS as u32 } else { 0 };
    const TAKES_LISTS: bool = is_list_class::<E>();

    #[inline]
    fn identity() -> Self::State {
        Accumulator::zeroed()
    }

    #[inline]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        state.skipped = fill_nans(batch, Number::ZERO, state.skipped, options);
        for &value in &*batch {
            state.add(value.abs_if(options.params.of_magnitudes.is_on()));
        }
    }

    #[inline(always)]
    fn absorb_outside(
        state: &mut Self::State,
        batch: &mut [E::Value],
        options: &Options<TotalParams>,
        add: impl FnMut(u32, i64) -> i64,
    ) {
        state.skipped = fill_nans(batch, Number::ZERO, state.skipped, options);
        for value in &mut *batch {
            *value = value.abs_if(!SQUARES && options.params.of_magnitudes.is_on());
        }
        state.add_outside(batch, add);
    }

    #[inline(always)]
    fn merge_digits(state: &mut Self::State, steps: u32, partner: impl Fn(u64, u32) -> u64) {
        state.add_partners(steps, partner);
    }

    #[inline(always)]
    fn bring_in(state: &mut Self::State, digit: impl Fn(u32) -> i64) {
        state.add_digits(|index| digit(index as u32));
    }

    #[inline]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        a.add_all(&b);
        a
    }

    #[inline]
    fn merge_into(state: &mut Self::State, other: &Self::State) {
        state.add_all(other);
    }

    #[inline]
    fn finish(
        state: &Self::State,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        let elements = count.elements - state.skipped;
        Some(Self::result(state.leading(!SQUARES), state.non_finite, elements, options))
    }

    #[inline(always)]
    fn reread(
        elements: &impl Rereadable<E::Value>,
        count: Count,
        options: &Options<TotalParams>,
    ) -> Option<u64> {
        // A root needs more bits than a descent keeps, and an accumulator in registers is quicker.
        if SQUARES || E::SIZE < 8 {
            return None;
        }
        let of_magnitudes = options.params.of_magnitudes.is_on();
        let (mut non_finite, mut skipped) = (0.0, 0_u64);
        let descent = Descent::start(elements, |value| {
            if value.mantissa_and_field().1 == E::Value::INFINITE_FIELD {
                rarely();
                match value.is_nan() && options.skip_nan.is_on() {
                    true => skipped += 1,
                    false => non_finite += value.abs_if(of_magnitudes).to_f64(),
                }
            }
        });
        let leading = descent.leading(elements, !of_magnitudes, Self::State::UNIT);
        let left = count.elements - elements.merge(skipped, |a, b| a + b);
        Some(Self::result(leading, elements.merge(non_finite, |a, b| a + b), left, options))
    }

    #[inline(always)]
    fn deposit(
        value: E::Value,
        _: u64,
        piece: u32,
        options: &Options<TotalParams>,
    ) -> Option<(u32, u64)> {
        let is_negative = !SQUARES && !options.params.of_magnitudes.is_on() && value.has_minus();
        let (mantissa, field) = value.mantissa_and_field();
        if field == E::Value::INFINITE_FIELD {
            rarely();
            let (cell, amount) = match value.is_nan() {
                true if options.skip_nan.is_on() => (1, 1),
                true => (0, 1 << 32 | 1),
                false => (0, if is_negative { 1 << 32 } else { 1 }),
            };
            return Some((Self::BINS + cell, if piece == 0 { amount } else { 0 }));
        }
        let ((bin, shift), piece) =
            (divide_by((field.max(1) - 1) * Self::POWER, BIN_BITS), piece % Self::PIECES);
        let bits =
            (mantissa.pow(Self::POWER) >> (piece * Self::PIECE_BITS)) % (1 << Self::PIECE_BITS);
        Some((bin + 2 * piece, signed_shift(bits as u32, shift, is_negative) as u64))
    }

    #[inline(always)]
    fn collect(cell: impl Fn(u32) -> u64, _: &Options<TotalParams>) -> Self::State {
        let infinities = cell(Self::BINS);
        let part = |count: u64, infinity: f64| if count as u32 == 0 { 0.0 } else { infinity };
        Accumulator {
            non_finite: part(infinities, f64::INFINITY) + part(infinities >> 32, f64::NEG_INFINITY),
            skipped: cell(Self::BINS + 1),
            ..Accumulator::of_bins(Self::BINS, |bin| cell(bin) as i64)
        }
    }

    #[inline(always)]
    fn needs_count(options: &Options<TotalParams>) -> bool {
        options.params.as_mean.is_on()
    }
}

impl<E: Element<Value: Term<false>>> Mean for ExactTotal<E, false> {}
