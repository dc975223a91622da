//! The accuracy table: from an exact value to the set of results that are allowed.

use warpfold::DType;

use super::exact::Exact;
use super::format::{Class, Format, Rounding, Value};

/// The results that are allowed for one output.
#[derive(Clone, Copy, Debug)]
pub enum Allowed {
    /// These bits and no others.
    Bits(u64),
    /// The floats from `low` to `high`, in the order that puts -0 below +0.
    Range { low: u64, high: u64, but_negative_zero: bool },
}

impl Allowed {
    pub fn admits(self, dtype: DType, bits: u64) -> bool {
        let (low, high, but_negative_zero) = match self {
            Self::Bits(only) => return bits == only,
            Self::Range { low, high, but_negative_zero } => (low, high, but_negative_zero),
        };
        let format = Format::of(dtype).expect("only floats have ranges");
        if format.decode(bits).class == Class::Nan {
            return false;
        }
        let [low, value, high] = [low, bits, high].map(|bits| signed_order(&format.decode(bits)));
        (low..=high).contains(&value) && !(but_negative_zero && bits == format.sign(true))
    }
}

/// The order in which -0 is below +0.
pub fn signed_order(value: &Value) -> (i128, bool) {
    (value.key, !value.negative)
}

/// A column of the table, for one result type.
#[derive(Clone, Copy)]
pub struct Accuracy {
    pub result: Format,
    /// Whether the input and the result are both floats of 32 bits or fewer.
    pub is_narrow: bool,
    /// Whether the input is integers.
    pub is_integer: bool,
    /// The elements that count.
    pub count: usize,
}

impl Accuracy {
    pub fn nan(self) -> Allowed {
        Allowed::Bits(self.result.nan())
    }

    pub fn infinity(self, negative: bool) -> Allowed {
        Allowed::Bits(self.result.infinity(negative))
    }

    pub fn zero(self, negative: bool) -> Allowed {
        Allowed::Bits(self.result.sign(negative))
    }

    pub fn rounded_once(self, exact: &Exact) -> Allowed {
        Allowed::Bits(self.result.round(exact, Rounding::NearestEven))
    }

    /// sum, mean, l1, sumsq and l2.
    pub fn total(self, exact: &Exact) -> Allowed {
        match self.is_integer {
            _ if exact.is_zero() => self.zero(false),
            true => self.within_an_ulp(exact),
            false => self.rounded_once(exact),
        }
    }

    pub fn within_an_ulp(self, exact: &Exact) -> Allowed {
        if exact.is_zero() { self.zero(false) } else { self.within(exact, &self.ulps(1, exact)) }
    }

    /// var and std.
    pub fn spread(self, exact: &Exact) -> Allowed {
        let relative = || exact.over(&Exact::whole(10_u64.pow(13)));
        self.within(exact, &if self.is_narrow { self.ulps(1, exact) } else { relative() })
    }

    /// prod, of no zeros.
    pub fn product(self, exact: &Exact) -> Allowed {
        self.within(exact, &self.ulps(if self.is_narrow { 1 } else { self.count }, exact))
    }

    pub fn log_sum_exp(self, exact: &Exact) -> Allowed {
        self.within(exact, &self.log_error(exact))
    }

    pub fn log_sum(self, sum: &Exact) -> Allowed {
        if !sum.is_positive() {
            return if sum.is_zero() { self.infinity(true) } else { self.nan() };
        }
        let log = if (sum - &Exact::whole(1)).is_zero() { Exact::whole(0) } else { sum.ln() };
        self.within(&log, &self.log_error(&log))
    }

    /// The format that errors are measured in.
    fn working(self) -> Format {
        if self.is_narrow { self.result } else { Format::F64 }
    }

    fn ulps(self, count: usize, exact: &Exact) -> Exact {
        &Exact::whole(count) * &self.working().ulp(exact)
    }

    fn log_error(self, exact: &Exact) -> Exact {
        let (ulps, absolute) = if self.is_narrow { (2, -21) } else { (4, -50) };
        let (relative, absolute) = (self.ulps(ulps, exact), Exact::power_of_two(absolute));
        if (&relative - &absolute).is_negative() { absolute } else { relative }
    }

    pub fn within(self, exact: &Exact, error: &Exact) -> Allowed {
        Allowed::Range {
            low: self.end(exact, error, Rounding::Down),
            high: self.end(exact, error, Rounding::Up),
            but_negative_zero: exact.is_zero(),
        }
    }

    /// The furthest result that is allowed on the `outward` side of `exact`.
    fn end(self, exact: &Exact, error: &Exact, outward: Rounding) -> u64 {
        let is_up = outward == Rounding::Up;
        let step = |from: &Exact, by: &Exact| if is_up { from + by } else { from - by };
        let bare = step(exact, error);
        let limit = step(&bare, &self.result.smallest_subnormal());
        // The spare subnormal does not excuse a wrong sign.
        if !exact.is_zero() && limit.is_negative() != exact.is_negative() {
            let crosses = !bare.is_zero() && bare.is_negative() != exact.is_negative();
            if !crosses {
                return self.result.sign(exact.is_negative());
            }
        }
        let inside = self.result.round(&limit, if is_up { Rounding::Down } else { Rounding::Up });
        // A value within the bound may yet overflow, or be rounded from `f64` to a narrower result.
        let rounded = self.result.round(&bare, Rounding::NearestEven);
        if self.working() == self.result && self.result.decode(rounded).class == Class::Finite {
            return inside;
        }
        let order = |bits| signed_order(&self.result.decode(bits));
        if (order(rounded) > order(inside)) == is_up { rounded } else { inside }
    }
}

#[test]
fn bounds_are_as_tight_as_the_table() {
    let admitted = |allowed: Allowed, dtype: DType, centre: u64| {
        (centre - 9..=centre + 9).filter(|&bits| allowed.admits(dtype, bits)).count()
    };
    let column = |dtype, is_narrow| Accuracy {
        result: Format::of(dtype).unwrap(),
        is_narrow,
        is_integer: false,
        count: 3,
    };
    let (three, single, double) = (Exact::whole(3), 3_f32.to_bits().into(), 3_f64.to_bits());
    assert_eq!(admitted(column(DType::F32, true).spread(&three), DType::F32, single), 3);
    assert_eq!(admitted(column(DType::F32, true).log_sum_exp(&three), DType::F32, single), 5);
    assert_eq!(admitted(column(DType::F32, false).spread(&three), DType::F32, single), 1);
    assert_eq!(admitted(column(DType::F64, false).total(&three), DType::F64, double), 1);
    assert_eq!(admitted(column(DType::F64, false).product(&three), DType::F64, double), 7);
    assert_eq!(admitted(column(DType::F64, false).log_sum_exp(&three), DType::F64, double), 9);
}
