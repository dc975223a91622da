//! Cells for sums. The folds round each step both ways, which on a processor is a long chain of
//! instructions. These round to nearest, and keep beside that the size of what was lost.

use std::marker::PhantomData;

use warpfold_kernels::element::{Element, F32};
use warpfold_kernels::math::{Double, add_down, add_up, rarely};
use warpfold_kernels::number::Number;
use warpfold_kernels::options::Options;
use warpfold_kernels::state::accumulator::Term;
use warpfold_kernels::state::bracket::{Bracket, Total};
use warpfold_kernels::state::compensated::{
    Compensated, LEAST_SQUARED, WideTotal, non_finite_part,
};
use warpfold_kernels::state::total::TotalParams;

use super::Cell;

#[derive(Clone, Copy, Default)]
struct Rounded {
    sum: f64,
    /// The sum of the magnitudes of its rounding errors.
    lost: f64,
    rows: u32,
    skipped: u32,
}

impl Rounded {
    /// Counts an element, and gives what stands for it in a sum.
    #[inline(always)]
    fn count(&mut self, value: f64, options: &Options<TotalParams>) -> f64 {
        self.rows += 1;
        if options.skip_nan.is_on() && value.is_nan() {
            rarely();
            self.skipped += 1;
            return 0.0;
        }
        value.abs_if(options.params.of_magnitudes.is_on())
    }

    #[inline(always)]
    fn add(&mut self, term: f64) {
        let sum = Double::sum(self.sum, term);
        (self.sum, self.lost) = (sum.high, self.lost + sum.low.abs());
    }

    #[inline(always)]
    fn bracket(&self) -> Bracket {
        let Self { sum, lost, skipped, .. } = *self;
        if lost == 0.0 || !sum.is_finite() {
            return Bracket { low: sum, high: sum, skipped: skipped.into() };
        }
        // Doubling covers the roundings of `lost` itself, and makes the bounds strict.
        let error = 2.0 * lost;
        Bracket { low: add_down(sum, -error), high: add_up(sum, error), skipped: skipped.into() }
    }
}

/// For floats of up to 32 bits.
#[derive(Clone, Copy)]
pub struct TotalCell<const SQUARES: bool>(Rounded);

impl<const SQUARES: bool> Cell for TotalCell<SQUARES>
where
    f32: Term<SQUARES>,
{
    type Fold = Total<F32, SQUARES>;

    #[inline(always)]
    fn new() -> Self {
        Self(Rounded::default())
    }

    #[inline(always)]
    fn add(&mut self, value: f32, _: i64, options: &Options<TotalParams>) {
        let value = self.0.count(value.into(), options);
        self.0.add(if SQUARES { value * value } else { value });
    }

    #[inline(always)]
    fn state(&self) -> (Bracket, u32) {
        (self.0.bracket(), self.0.rows)
    }
}

/// For an input or result of `f64`: a rounded sum, and a sum of its errors. None straddles two
/// cache lines.
#[repr(align(32))]
pub struct WideTotalCell<E, const SQUARES: bool> {
    sum: f64,
    rest: Rounded,
    element: PhantomData<fn(E)>,
}

crate::lanes::copy!([E, const SQUARES: bool] WideTotalCell<E, SQUARES>);

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Cell for WideTotalCell<E, SQUARES> {
    type Fold = WideTotal<E, SQUARES>;

    #[inline(always)]
    fn new() -> Self {
        Self { sum: 0.0, rest: Rounded::default(), element: PhantomData }
    }

    #[inline(always)]
    fn add(&mut self, value: E::Value, _: i64, options: &Options<TotalParams>) {
        let value = self.rest.count(value.to_f64(), options);
        let term = if SQUARES { Double::product(value, value) } else { value.into() };
        let mut sum = Double::sum(self.sum, term.high);
        if !sum.high.is_finite() {
            rarely();
            // After an overflow the rest is NaN, which leaves a finite total in doubt.
            sum.high = non_finite_part(self.sum) + non_finite_part(value.abs_if(SQUARES));
        }
        self.sum = sum.high;
        self.rest.add(sum.low);
        if SQUARES && E::SIZE == 8 {
            self.rest.add(term.low);
            if value.abs() < LEAST_SQUARED && value != 0.0 {
                self.rest.lost += f64::MIN_POSITIVE;
            }
        }
    }

    #[inline(always)]
    fn state(&self) -> (Compensated, u32) {
        (Compensated { sum: self.sum, rest: self.rest.bracket() }, self.rest.rows)
    }
}
