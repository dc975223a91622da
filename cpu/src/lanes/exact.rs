//! Exact sums of floats, or of their squares. While a lane's values lie within some binades of each
//! other, a few `f64`s hold their sum; only the rest goes digit by digit.

use bytemuck::{Zeroable, pod_read_unaligned};
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::math::Double;
use warpfold_kernels::number::Number;
use warpfold_kernels::state::accumulator::{Accumulator, Term};
use warpfold_kernels::state::exact::ExactTotal;

use super::doubles::Doubles;
use super::{
    LANES, Lanes, MAX_DEPTH, OptionsOf, Row, Rows, TWO_PASS_BATCH, across, all, fenced, or_filler,
};

/// The first 32 bits of the greatest magnitude, and of the least less one, so that zero comes last.
#[derive(Clone, Copy)]
struct Magnitudes {
    greatest: [u32; LANES],
    least: [u32; LANES],
}

impl Magnitudes {
    const NONE: Self = Self { greatest: [0; LANES], least: [u32::MAX; LANES] };

    #[inline(always)]
    fn take<V: Number>(&mut self, lane: usize, value: V) {
        let magnitude = value.abs_if(true);
        let (word, word_below) = if size_of::<V>() == 8 {
            let bits = magnitude.to_f64().to_bits();
            ((bits >> 32) as u32, (bits.wrapping_sub(1) >> 32) as u32)
        } else {
            let bits: u32 = pod_read_unaligned(bytemuck::bytes_of(&magnitude));
            (bits, bits.wrapping_sub(1))
        };
        self.greatest[lane] = self.greatest[lane].max(word);
        self.least[lane] = self.least[lane].min(word_below);
    }
}

/// Running sums and the sums of their rounding errors, in front of an accumulator for each lane.
pub struct ExactLanes<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> {
    sums: Doubles,
    /// Of what the squares of `f64`s have past 53 bits.
    tails: Doubles,
    magnitudes: Magnitudes,
    skipped: [u32; LANES],
    spilled: Option<[Accumulator<E::Value, SQUARES>; LANES]>,
}

super::copy!([E: Element<Value: Term<SQUARES>>, const SQUARES: bool] ExactLanes<E, SQUARES>);

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> ExactLanes<E, SQUARES> {
    const IS_LONG: bool = size_of::<E::Value>() == 8;
    const HAS_TAILS: bool = Self::IS_LONG && SQUARES;
    /// The errors of `d` additions total under `2 d^2 2^-53` of the greatest term, and are summed
    /// exactly while that is within `2^53` of the least term's last place.
    const BINADES: u32 = {
        let factors = if SQUARES { 2 } else { 1 };
        let precision = if Self::IS_LONG { 53 } else { 24 * factors };
        (105 - 2 * MAX_DEPTH.ilog2() - precision) / factors
    };

    /// Whether `sums` and `tails` lose nothing of values like those seen, and neither overflow nor underflow.
    #[inline(always)]
    fn have_room(&self) -> bool {
        let Magnitudes { greatest, least } = &self.magnitudes;
        let (point, lowest_field, highest_field) = match (Self::IS_LONG, SQUARES) {
            (false, _) => (23, 0, 254),
            (true, false) => (20, 0, 1023 + 1000),
            (true, true) => (20, 1023 - 485, 1023 + 500),
        };
        all(|lane| {
            let (greatest, least) = (greatest[lane] >> point, least[lane] >> point);
            (greatest <= (least + Self::BINADES).min(highest_field)) & (least >= lowest_field)
        })
    }

    /// The `f64`s that hold what `lane` has not spilled.
    #[inline(always)]
    fn parts(&self, lane: usize) -> impl Iterator<Item = f64> + use<E, SQUARES> {
        let Self { sums, tails, .. } = self;
        let parts = [sums.high[lane], sums.low[lane], tails.high[lane], tails.low[lane]];
        parts.into_iter().take(if Self::HAS_TAILS { 4 } else { 2 })
    }

    /// Moves everything into the accumulators, `rows` too.
    #[cold]
    fn spill(&mut self, rows: &[Row<Self>]) {
        for lane in 0..LANES {
            let parts = self.parts(lane);
            let total = &mut self.spilled.get_or_insert_with(Zeroable::zeroed)[lane];
            parts.for_each(|part| total.add_sum(part));
            rows.iter().for_each(|row| total.add(row[lane]));
        }
        (self.sums, self.tails, self.magnitudes) = (Doubles::ZERO, Doubles::ZERO, Magnitudes::NONE);
    }
}

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Lanes for ExactLanes<E, SQUARES> {
    type Fold = ExactTotal<E, SQUARES>;
    type Input = E::Value;
    const BATCH: usize = TWO_PASS_BATCH;
    /// Joining the lanes costs as much as this many elements do.
    const MIN_RUN: usize = 64;

    #[inline(always)]
    fn new(_: Row<Self>, _: &OptionsOf<Self>) -> Self {
        let (sums, tails) = (Doubles::ZERO, Doubles::ZERO);
        Self { sums, tails, magnitudes: Magnitudes::NONE, skipped: [0; LANES], spilled: None }
    }

    #[inline(always)]
    fn absorb<const SKIP: bool>(&mut self, rows: impl Rows<E::Value>, options: &OptionsOf<Self>) {
        let (mut magnitudes, mut skipped) = (self.magnitudes, self.skipped);
        for (_, row) in rows.clone() {
            for (lane, &value) in row.iter().enumerate() {
                magnitudes
                    .take(lane, or_filler::<_, SKIP>(value, Number::ZERO, &mut skipped[lane]));
            }
        }
        (self.magnitudes, self.skipped) = (fenced(magnitudes), skipped);
        let counted = |value: E::Value| {
            or_filler::<_, SKIP>(value, Number::ZERO, &mut 0)
                .abs_if(options.params.of_magnitudes.is_on())
        };
        if !self.have_room() {
            let (mut copy, mut depth) = ([[Number::ZERO; LANES]; TWO_PASS_BATCH], 0);
            for (_, row) in rows {
                (copy[depth], depth) = (row.map(counted), depth + 1);
            }
            return self.spill(&copy[..depth]);
        }

        let mut sums = self.sums;
        for (_, row) in rows.clone() {
            sums.update(
                #[inline(always)]
                |sum, lane| {
                    let value = counted(row[lane]).to_f64();
                    sum.accumulate(if SQUARES { value * value } else { value });
                },
            );
        }
        self.sums = sums;
        if Self::HAS_TAILS {
            let mut tails = self.tails;
            for (_, row) in rows {
                tails.update(
                    #[inline(always)]
                    |tail, lane| {
                        let value = counted(row[lane]).to_f64();
                        tail.accumulate(Double::product(value, value).low);
                    },
                );
            }
            self.tails = tails;
        }
    }

    #[inline(always)]
    fn state(
        &self,
        lane: usize,
        _: usize,
        _: impl Fn(u32) -> i64,
        _: &OptionsOf<Self>,
    ) -> Accumulator<E::Value, SQUARES> {
        let mut total = self.spilled.as_ref().map_or(Accumulator::zeroed(), |totals| totals[lane]);
        self.parts(lane).for_each(|part| total.add_sum(part));
        total.skipped = self.skipped[lane].into();
        total
    }

    #[inline(always)]
    fn joined(
        &self,
        _: usize,
        _: Positions,
        _: &OptionsOf<Self>,
    ) -> Accumulator<E::Value, SQUARES> {
        let mut total = Accumulator::zeroed();
        self.spilled.iter().flatten().for_each(|lane| total.add_all(lane));
        (0..LANES).flat_map(|lane| self.parts(lane)).for_each(|part| total.add_sum(part));
        total.skipped = across(&self.skipped, 0, |a, b| a + b).into();
        total
    }
}
