//! A number of twice `f64`'s precision for each lane.

use warpfold_kernels::math::Double;

use super::{LANES, fenced};

/// A [`Double`] for each lane.
#[derive(Clone, Copy)]
pub(super) struct Doubles {
    pub high: [f64; LANES],
    pub low: [f64; LANES],
}

impl Doubles {
    pub const ZERO: Self = Self { high: [0.0; LANES], low: [0.0; LANES] };

    #[inline(always)]
    pub fn get(&self, lane: usize) -> Double {
        Double { high: self.high[lane], low: self.low[lane] }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, number: Double) {
        (self.high[lane], self.low[lane]) = (number.high, number.low);
    }

    #[inline(always)]
    pub fn update(&mut self, change: impl Fn(&mut Double, usize)) {
        for lane in 0..LANES {
            let mut number = self.get(lane);
            change(&mut number, lane);
            self.set(lane, number);
        }
    }

    /// The sum of the lanes, normalised.
    #[inline(always)]
    pub fn sum(self) -> Double {
        self.unnormalized_sum().normalized()
    }

    /// The sum of the lanes, pairwise. Only the additions of low parts are rounded.
    #[inline(always)]
    pub fn unnormalized_sum(mut self) -> Double {
        self.halve(8);
        self.halve(4);
        self = fenced(self);
        self.halve(2);
        self.halve(1);
        self.get(0)
    }

    /// Adds to each of the first `gap` lanes the one that far above it.
    #[inline(always)]
    fn halve(&mut self, gap: usize) {
        for lane in 0..gap {
            let mut sum = self.get(lane);
            sum.low += self.low[lane + gap];
            sum.accumulate(self.high[lane + gap]);
            self.set(lane, sum);
        }
    }

    /// Each lane normalised.
    #[inline(always)]
    pub fn normalized(mut self) -> Self {
        self.update(
            #[inline(always)]
            |number, _| *number = number.normalized(),
        );
        self
    }

    /// Multiplies by `steps` once, or twice for `squares`.
    #[inline(always)]
    pub fn rescale(&mut self, steps: &[f64; LANES], squares: bool) {
        self.update(
            #[inline(always)]
            |number, lane| {
                let again = if squares { steps[lane] } else { 1.0 };
                *number = number.scaled(steps[lane]).scaled(again);
            },
        );
    }
}
