//! What weights and the ops of two inputs must give.

use warpfold::{DType, Op};

use super::accuracy::{Accuracy, Allowed};
use super::exact::Exact;
use super::format::{Class, Format, Value, is_signed, mask};
use super::{has_infinity, log_sum_exp, sum, sum_of_magnitudes, sum_of_squares};
use crate::request::Request;

/// The type whose plain result type a pair of inputs has.
pub fn common_type(a: DType, b: DType, are_weights: bool) -> DType {
    use DType::{BF16, F16, F32, F64, I64, U64};
    let holds = |float: DType, other: DType| other == float || other.size() < float.size();
    match (a.is_float(), b.is_float()) {
        _ if a == b => a,
        (false, true) if are_weights => F64,
        (false, false) if !is_signed(a) && !is_signed(b) => U64,
        (false, false) if a != U64 && b != U64 => I64,
        (false, false) => F64,
        _ => {
            let is_given = |float: &DType| *float == F32 || [a, b].contains(float);
            let mut floats = [F16, BF16, F32].into_iter().filter(is_given);
            floats.find(|&float| holds(float, a) && holds(float, b)).unwrap_or(F64)
        }
    }
}

/// The pairs of one output that take part, and how near its result must be.
struct Pairs {
    a: Vec<Value>,
    b: Vec<Value>,
    accuracy: Accuracy,
}

/// What each field of one output may be. Ops of one input take the second of each pair as a weight.
pub fn fields(
    request: &Request,
    ord: f64,
    common: DType,
    mut pairs: Vec<[Value; 2]>,
) -> Vec<Allowed> {
    let (op, result) = (request.op, request.result_dtype(common));
    if op == Op::Diff {
        return differences(common, &pairs);
    }
    let are_weights = !matches!(op, Op::Dot | Op::Cosine | Op::Distance);
    pairs.retain(|[a, b]| {
        let has_nan = a.class == Class::Nan || b.class == Class::Nan && !are_weights;
        !(request.skip_nan && has_nan || are_weights && b.is_zero())
    });
    let Some(format) = Format::of(result) else {
        let products = pairs.iter().map(|[a, b]| a.key.wrapping_mul(b.key));
        return vec![Allowed::Bits(products.fold(0, i128::wrapping_add) as u64 & mask(result))];
    };
    let is_narrow = common.is_float() && common.size() <= 4 && result.size() <= 4;
    let accuracy = Accuracy { result: format, is_narrow, is_integer: false, count: pairs.len() };
    let pairs = Pairs::new(&pairs, accuracy);
    vec![match op {
        _ if pairs.a.iter().chain(&pairs.b).any(|value| value.class == Class::Nan) => {
            accuracy.nan()
        }
        Op::Sum | Op::Dot => pairs.dot(),
        Op::Mean => pairs.mean(),
        Op::Var | Op::Std => pairs.spread(request),
        Op::LogSumExp => log_sum_exp(&pairs.a, |index| pairs.b[index].exact(), accuracy),
        Op::Cosine => pairs.cosine(),
        Op::Distance => pairs.distance(ord),
        _ => panic!("the reference has no {op} of pairs"),
    }]
}

fn total(terms: impl Iterator<Item = Exact>) -> Exact {
    terms.fold(Exact::whole(0), |total, term| &total + &term)
}

fn magnitude(value: Exact) -> Exact {
    if value.is_negative() { -&value } else { value }
}

impl Pairs {
    fn new(pairs: &[[Value; 2]], accuracy: Accuracy) -> Self {
        // For a float result, an integer is rounded to `f64` first.
        let as_float = |value: &Value| match value.magnitude >> 53 {
            0 => *value,
            _ => Format::F64.decode((value.key as f64).to_bits()),
        };
        let (a, b) = pairs.iter().map(|[a, b]| (as_float(a), as_float(b))).unzip();
        Self { a, b, accuracy }
    }

    fn each(&self) -> impl Iterator<Item = (&Value, &Value)> + Clone {
        self.a.iter().zip(&self.b)
    }

    /// Σab, or Σ|ab|.
    fn products(&self, has_signs: bool) -> Exact {
        Exact::sum(self.each().map(|(a, b)| {
            let negative = has_signs && a.negative != b.negative;
            (negative, a.magnitude as u128 * b.magnitude as u128, a.exponent + b.exponent)
        }))
    }

    /// The sum of the terms that have an infinite operand, if any has.
    fn infinite(&self, term: impl Fn(f64, f64) -> f64) -> Option<f64> {
        let pairs = self.each().filter(|(a, b)| has_infinity(&[**a, **b]));
        pairs.map(|(a, b)| term(a.to_f64(), b.to_f64())).reduce(|sum, term| sum + term)
    }

    fn not_finite(&self, value: f64) -> Allowed {
        if value.is_nan() { self.accuracy.nan() } else { self.accuracy.infinity(value < 0.0) }
    }

    /// One ulp and, but for narrow floats, n 2^-100 of the same sum over `magnitudes`.
    fn near(&self, exact: &Exact, magnitudes: &Exact) -> Allowed {
        if self.accuracy.is_narrow || magnitudes.is_zero() {
            return self.accuracy.within_an_ulp(exact);
        }
        let slack = magnitudes * &Exact::new(self.accuracy.count, -100);
        self.accuracy.within(exact, &(&Format::F64.ulp(exact) + &slack))
    }

    fn dot(&self) -> Allowed {
        match self.infinite(|a, b| a * b) {
            Some(sum) => self.not_finite(sum),
            None if self.accuracy.is_narrow => self.accuracy.total(&self.products(true)),
            None => self.near(&self.products(true), &self.products(false)),
        }
    }

    fn mean(&self) -> Allowed {
        if has_infinity(&self.b) || sum(&self.b).is_zero() {
            return self.accuracy.nan();
        }
        let weight = sum(&self.b);
        let sign = if weight.is_negative() { -1 } else { 1 };
        if let Some(sum) = self.infinite(|a, b| a * b) {
            return self.not_finite(sum * f64::from(sign));
        }
        let mean = (&self.products(true) * &Exact::whole(sign)).over(&magnitude(weight));
        self.near(&mean, &self.products(false).over(&sum_of_magnitudes(&self.b)))
    }

    /// For weights that are positive and finite.
    fn spread(&self, request: &Request) -> Allowed {
        if self.a.is_empty() || has_infinity(&self.a) {
            return self.accuracy.nan();
        }
        let (weight, first) = (sum(&self.b), self.products(true));
        let second = total(self.each().map(|(x, w)| &(&x.exact() * &x.exact()) * &w.exact()));
        let scatter = &(&weight * &second) - &(&first * &first);
        let freedom = &weight - &Format::F64.decode(request.ddof.to_bits()).exact();
        if !freedom.is_positive() {
            let is_nan = scatter.is_zero() || request.skip_nan;
            return self.not_finite(if is_nan { f64::NAN } else { f64::INFINITY });
        }
        let variance = scatter.over(&(&weight * &freedom));
        self.accuracy.within_an_ulp(&if request.op == Op::Std { variance.root() } else { variance })
    }

    fn cosine(&self) -> Allowed {
        if self.infinite(|a, b| a * b).is_some() {
            return self.accuracy.nan();
        }
        let norms = (&sum_of_squares(&self.a) * &sum_of_squares(&self.b)).root();
        if norms.is_zero() {
            return self.accuracy.nan();
        }
        self.near(&self.products(true).over(&norms), &self.products(false).over(&norms))
    }

    fn gaps(&self) -> impl Iterator<Item = Exact> {
        self.each().map(|(a, b)| magnitude(&a.exact() - &b.exact()))
    }

    fn distance(&self, ord: f64) -> Allowed {
        if let Some(sum) = self.infinite(|a, b| (a - b).abs()) {
            return self.not_finite(sum);
        }
        let greater = |a: Exact, b: Exact| if (&a - &b).is_negative() { b } else { a };
        self.accuracy.within_an_ulp(&match ord {
            1.0 => total(self.gaps()),
            2.0 => total(self.gaps().map(|gap| &gap * &gap)).root(),
            _ => self.gaps().fold(Exact::whole(0), greater),
        })
    }
}

/// With no tolerance, for finite values and those that both sides share.
fn differences(common: DType, pairs: &[[Value; 2]]) -> Vec<Allowed> {
    let count = pairs.len();
    let accuracy = Accuracy { result: Format::F64, is_narrow: false, is_integer: false, count };
    let gap = |[a, b]: &[Value; 2]| match a.class {
        _ if !common.is_float() => a.key.abs_diff(b.key) as f64,
        Class::Finite => (a.to_f64() - b.to_f64()).abs(),
        _ => 0.0,
    };
    let gaps: Vec<f64> = pairs.iter().map(gap).collect();
    let peak = gaps.iter().copied().fold(0.0, f64::max);
    let at = gaps.iter().position(|&gap| gap == peak).unwrap_or(0);
    let differing = gaps.iter().filter(|&&gap| gap != 0.0).count();
    let finite: Vec<_> = pairs.iter().copied().filter(|[a, _]| a.class == Class::Finite).collect();
    let finite = Pairs::new(&finite, accuracy);
    let (errors, size) = (total(finite.gaps().map(|gap| &gap * &gap)), sum_of_squares(&finite.b));
    let relative = match size.is_zero() {
        _ if peak == 0.0 => accuracy.zero(false),
        true => accuracy.infinity(false),
        false => accuracy.within_an_ulp(&errors.over(&size).root()),
    };
    let exactly = |value: f64| Allowed::Bits(value.to_bits());
    vec![exactly(peak), exactly(at as f64), relative, finite.cosine(), exactly(differing as f64)]
}
