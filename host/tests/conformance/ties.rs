//! The elements of one output whose exact result is at or beside the midpoint of two floats.

use fastrand::Rng;
use warpfold::{DType, Op};

use crate::reference::exact::Exact;
use crate::reference::format::{Format, Rounding};
use crate::request::pick;

/// Where in the result's range a midpoint is.
#[derive(Clone, Copy, Debug)]
pub enum Zone {
    /// Wherever the input's range reaches.
    Anywhere,
    /// From half the smallest subnormal to just past the least normal number.
    Subnormal,
    /// The threshold of overflow, or just below.
    Top,
}

#[derive(Clone, Copy)]
pub struct Ties {
    op: Op,
    input: Format,
    result: Format,
}

impl Ties {
    pub fn new(op: Op, input: DType, result: DType) -> Self {
        let [input, result] = [input, result].map(|dtype| Format::of(dtype).expect("a float"));
        Self { op, input, result }
    }

    /// Misses a midpoint by nothing, or by up to 120 binades less than it (300 with `f64`), as far as
    /// the input's range and `count` allow.
    pub fn near(self, zone: Zone, count: usize, rng: &mut Rng) -> Vec<u64> {
        let Self { op, input, result } = self;
        let below = match zone {
            Zone::Anywhere => {
                let element = input.decode(rng.u64(1..=input.max())).exact();
                let reach = if op == Op::SumSq { &element * &element } else { element };
                let binade = result.round(&reach, Rounding::Down) >> result.fraction_bits;
                binade << result.fraction_bits | rng.u64(..1 << result.fraction_bits)
            }
            Zone::Subnormal => {
                let least_normal = 1 << result.fraction_bits;
                pick(&[0, 1, rng.u64(..least_normal), least_normal - 1, least_normal], rng)
            }
            Zone::Top => result.max() - pick(&[0, 0, 1], rng),
        };
        let total = self.total_at_midpoint_above(below, count);
        let binades =
            rng.i64(if [input, result].contains(&Format::F64) { 20..300 } else { 20..120 });
        let miss = Exact::new(rng.i8(-1..=1), total.log2().expect("positive") - binades);
        let mut terms = self.terms(&total + &miss, None, count);
        // What the terms leave out makes them fall short, unless the last is rounded up.
        if let Some(last) = terms.last_mut().filter(|_| miss.is_positive() && rng.bool()) {
            *last = input.max().min(*last + 1);
        }
        let mut terms = self.signed(terms, rng);
        if matches!(op, Op::Sum | Op::Mean) && rng.bool() {
            while terms.len() + 2 <= count {
                let any = rng.u64(..=input.max());
                terms.extend([any, any | input.sign(true)]);
            }
        }
        scattered(terms, count, rng)
    }

    /// Hits a midpoint with small whole numbers, whose sums are exact in the fast path.
    pub fn exact(self, count: usize, rng: &mut Rng) -> Vec<u64> {
        let first = self.result.truncate((2_u64 << self.result.fraction_bits) as f64);
        let below = first + rng.u64(..1 << self.result.fraction_bits);
        let terms = self.terms(self.total_at_midpoint_above(below, count), Some(0), count);
        scattered(self.signed(terms, rng), count, rng)
    }

    /// What the elements, or their squares, must add up to.
    fn total_at_midpoint_above(self, below: u64, count: usize) -> Exact {
        let below = self.result.decode(below).exact();
        let midpoint = &below + &(&self.result.ulp(&below) * &Exact::power_of_two(-1));
        match self.op {
            Op::Mean => &midpoint * &Exact::whole(count),
            Op::L2 => &midpoint * &midpoint,
            _ => midpoint,
        }
    }

    /// At most `count` elements, each the greatest multiple of `2^grain` that still fits in `rest`.
    fn terms(self, mut rest: Exact, grain: Option<i64>, count: usize) -> Vec<u64> {
        let squares = matches!(self.op, Op::SumSq | Op::L2);
        let next = || {
            let room = if squares { rest.root() } else { rest.clone() };
            let room = grain.map_or(room.clone(), |grain| Exact::new(room.units(grain).0, grain));
            let bits = self.input.round(&room, Rounding::Down);
            let term = self.input.decode(bits).exact();
            rest = &rest - &if squares { &term * &term } else { term };
            (bits != 0).then_some(bits)
        };
        std::iter::from_fn(next).take(count).collect()
    }

    /// One sign for all, where signs count; otherwise any.
    fn signed(self, terms: Vec<u64>, rng: &mut Rng) -> Vec<u64> {
        let shared = matches!(self.op, Op::Sum | Op::Mean).then(|| rng.bool());
        terms.iter().map(|term| term | self.input.sign(shared.unwrap_or(rng.bool()))).collect()
    }
}

/// `terms` among zeros, in any order.
fn scattered(mut terms: Vec<u64>, count: usize, rng: &mut Rng) -> Vec<u64> {
    terms.resize(count, 0);
    rng.shuffle(&mut terms);
    terms
}
