//! Exact sums of floats of up to 32 bits, or of their squares. While a lane's values lie within
//! some binades of each other, two `f64`s hold their sum; only the rest goes digit by digit.

use warpfold_kernels::element::F32;
use warpfold_kernels::fold::{Fold, Positions};
use warpfold_kernels::math::{Double, exponent_field};
use warpfold_kernels::number::Number;
use warpfold_kernels::state::exact::{Accumulator, ExactTotal, SQUARE_DIGITS};

use super::{
    LANES, Lanes, MAX_DEPTH, OptionsOf, Row, Rows, TWO_PASS_BATCH, across, all, fenced, or_filler,
};

/// The bits of the greatest magnitude, and those of the least less one, so that zero comes last.
#[derive(Clone, Copy)]
struct Magnitudes {
    greatest: [u32; LANES],
    least: [u32; LANES],
}

impl Magnitudes {
    const NONE: Self = Self { greatest: [0; LANES], least: [u32::MAX; LANES] };

    /// Whether every lane is finite, and spans at most `binades`.
    #[inline(always)]
    fn are_within(&self, binades: u32) -> bool {
        all(|lane| self.greatest[lane] >> 23 <= ((self.least[lane] >> 23) + binades).min(254))
    }
}

/// Running sums and the sums of their rounding errors, in front of an accumulator for each lane.
#[derive(Clone, Copy)]
pub struct ExactLanes<const DIGITS: usize> {
    sums: [f64; LANES],
    errors: [f64; LANES],
    magnitudes: Magnitudes,
    skipped: [u32; LANES],
    spilled: Option<[Accumulator<DIGITS>; LANES]>,
}

impl<const DIGITS: usize> ExactLanes<DIGITS> {
    const SQUARES: bool = DIGITS == SQUARE_DIGITS;
    /// The errors of `d` additions total under `2 d^2 2^-53` of the greatest term, and are summed
    /// exactly while that is within `2^53` of the least term's last place.
    const BINADES: u32 = (105 - 2 * MAX_DEPTH.ilog2()) / if Self::SQUARES { 2 } else { 1 } - 24;

    /// Adds to `total` what the two `f64`s of `lane` hold.
    #[inline(always)]
    fn add_lane(&self, lane: usize, total: &mut Accumulator<DIGITS>) {
        for part in [self.sums[lane], self.errors[lane]] {
            let mantissa = part.to_bits() & ((1 << 52) - 1) | u64::from(part != 0.0) << 52;
            let exponent = exponent_field(part) - 1075 - Accumulator::<DIGITS>::UNIT;
            // Any bits below the accumulator's lowest are zero.
            let mantissa = mantissa.unbounded_shr((-exponent).max(0) as u32);
            total.add_at::<3>(mantissa, exponent.max(0) as u32, part < 0.0, u32::MAX);
        }
    }

    /// Moves everything into the accumulators, `rows` too.
    #[cold]
    fn spill(&mut self, rows: &mut [[f32; LANES]], options: &OptionsOf<Self>) {
        let mut totals = self.spilled.unwrap_or([ExactTotal::<F32, DIGITS>::identity(); LANES]);
        for (lane, total) in totals.iter_mut().enumerate() {
            self.add_lane(lane, total);
            for row in &mut *rows {
                let (batch, positions) = (&mut row[lane..=lane], Positions { first: 0, step: 0 });
                ExactTotal::<F32, DIGITS>::absorb(total, batch, positions, options);
            }
        }
        (self.sums, self.errors) = ([0.0; LANES], [0.0; LANES]);
        (self.magnitudes, self.spilled) = (Magnitudes::NONE, Some(totals));
    }
}

impl<const DIGITS: usize> Lanes for ExactLanes<DIGITS> {
    type Fold = ExactTotal<F32, DIGITS>;
    type Input = f32;
    const BATCH: usize = TWO_PASS_BATCH;
    /// Joining the lanes costs as much as this many elements do.
    const MIN_RUN: usize = 64;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let (sums, errors) = ([0.0; LANES], [0.0; LANES]);
        Self { sums, errors, magnitudes: Magnitudes::NONE, skipped: [0; LANES], spilled: None }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<f32>, options: &OptionsOf<Self>) {
        let (Magnitudes { mut greatest, mut least }, mut skipped) = (self.magnitudes, self.skipped);
        for (_, row) in rows.clone() {
            for (lane, &value) in row.iter().enumerate() {
                let magnitude =
                    or_filler::<_, SKIP>(value, 0.0, &mut skipped[lane]).abs().to_bits();
                greatest[lane] = greatest[lane].max(magnitude);
                least[lane] = least[lane].min(magnitude.wrapping_sub(1));
            }
        }
        (self.magnitudes, self.skipped) = (fenced(Magnitudes { greatest, least }), skipped);
        let counted = |value: f32| or_filler::<_, SKIP>(value, 0.0, &mut 0);
        if !self.magnitudes.are_within(Self::BINADES) {
            let (mut copy, mut depth) = ([[0.0; LANES]; TWO_PASS_BATCH], 0);
            for (_, row) in rows {
                (copy[depth], depth) = (row.map(counted), depth + 1);
            }
            return self.spill(&mut copy[..depth], options);
        }

        let (mut sums, mut errors) = (self.sums, self.errors);
        for (_, row) in rows {
            for (lane, &value) in row.iter().enumerate() {
                let value = f64::from(counted(value).abs_if(options.params.of_magnitudes.is_on()));
                let sum =
                    Double::sum(sums[lane], if Self::SQUARES { value * value } else { value });
                (sums[lane], errors[lane]) = (sum.high, errors[lane] + sum.low);
            }
        }
        (self.sums, self.errors) = (sums, errors);
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> Accumulator<DIGITS> {
        let mut total = self.spilled.as_ref().map_or(Self::Fold::identity(), |totals| totals[lane]);
        self.add_lane(lane, &mut total);
        Accumulator { skipped: self.skipped[lane].into(), ..total }
    }

    #[inline(always)]
    fn joined(&self, _: usize, _: Positions, _: &OptionsOf<Self>) -> Accumulator<DIGITS> {
        let spilled = self.spilled.iter().flatten().copied();
        let mut total = spilled.fold(Self::Fold::identity(), Self::Fold::merge);
        (0..LANES).for_each(|lane| self.add_lane(lane, &mut total));
        Accumulator { skipped: across(&self.skipped, 0, |a, b| a + b).into(), ..total }
    }
}
