//! From a quantile to two ranks, and from the keys at those ranks to a result. Every device ends here,
//! so all give the same bits.

use core::hint::select_unpredictable;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::interpolate::{between_floats, between_integers};
use super::key::Order;
use crate::dtype::DType;
use crate::element::widen_any;
use crate::math::rounding::encode;
use crate::options::Flag;

/// What a quantile is when it falls between two elements. The names and meanings are NumPy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, NoUninit, CheckedBitPattern)]
#[repr(u32)]
#[non_exhaustive]
pub enum Method {
    /// The point that far along the line from one to the other.
    #[default]
    Linear,
    /// The lesser.
    Lower,
    /// The greater.
    Higher,
    /// The nearer, or halfway the one of even rank.
    Nearest,
    /// Their mean.
    Midpoint,
    /// No quantile, but the share that the greater has in the linear one: for gradients.
    #[doc(hidden)]
    Weight,
}

impl Method {
    /// Every method.
    pub const ALL: &'static [Self] =
        &[Self::Linear, Self::Lower, Self::Higher, Self::Nearest, Self::Midpoint];

    /// The name that the command line uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Lower => "lower",
            Self::Higher => "higher",
            Self::Nearest => "nearest",
            Self::Midpoint => "midpoint",
            Self::Weight => "weight",
        }
    }

    /// Whether it gives one of the elements, and nothing between them.
    #[doc(hidden)]
    #[inline(always)]
    pub const fn picks(self) -> bool {
        matches!(self, Self::Lower | Self::Higher | Self::Nearest)
    }

    /// The method whose [`name`](Self::name) this is.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().chain([Self::Weight]).find(|method| method.name() == name)
    }
}

/// Where a quantile lies among an output's elements, in rising order.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    /// The rank, from 0, of the element at it or just below.
    pub rank: u64,
    /// How far it is towards the next: from 0, and under 1.
    pub weight: f64,
}

impl Place {
    /// The ranks of the elements on either side. They are the same if it is at one.
    #[inline(always)]
    pub fn ranks(self) -> [u64; 2] {
        [self.rank, self.rank + u64::from(self.weight > 0.0)]
    }
}

/// What a request asks of every output, whatever the quantile.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Ranking {
    /// The elements' keys.
    pub order: Order,
    /// Elements in each output. Those that are not NaN are *ranked*.
    pub count: u64,
    /// The input's type.
    pub input: DType,
    /// The result's type. Unless it is a float, the method picks an element, and there is one.
    pub result: DType,
    /// What lies between two elements.
    pub method: Method,
    /// Whether an output with NaNs has a quantile.
    pub skip_nan: Flag,
}

impl Ranking {
    /// Where quantile `q` lies among so many `ranked` elements: at rank 0 if there are none.
    #[inline(always)]
    pub fn place(&self, q: f64, ranked: u64) -> Place {
        let last = ranked.saturating_sub(1);
        let position = q * last as f64;
        let rank = (position as u64).min(last);
        let weight = if rank < last { position - rank as f64 } else { 0.0 };
        // A `match` would become a table in memory, which a kernel cannot have.
        let is = |method: Method| self.method == method;
        let is_nearer_next = (weight > 0.5) | (weight == 0.5) & (rank % 2 == 1);
        let is_next = is(Method::Higher) & (weight > 0.0) | is(Method::Nearest) & is_nearer_next;
        let share = select_unpredictable(is(Method::Midpoint), 0.5, weight);
        let weight = select_unpredictable(self.method.picks() | (weight == 0.0), 0.0, share);
        Place { rank: rank + u64::from(is_next), weight }
    }

    /// The bits of the result at `place` among so many `ranked` elements. `keys` are those at its rank
    /// and at the next, which is ignored unless it has weight.
    #[inline(always)]
    pub fn result(&self, place: Place, ranked: u64, [lower, next]: [u64; 2]) -> u64 {
        let upper = if place.weight > 0.0 { next } else { lower };
        let needed = if self.skip_nan.is_on() { 1 } else { self.count.max(1) };
        let is_narrow = self.result != DType::F64;
        let value = if self.method == Method::Weight {
            place.weight
        } else if ranked < needed {
            f64::NAN
        } else if lower == upper && (self.result == self.input || !self.result.is_float()) {
            return self.order.bits(lower);
        } else if self.input.is_float() {
            let ends = widen_any([self.order.bits(lower), self.order.bits(upper)], self.input);
            if lower == upper { ends[0] } else { between_floats(ends, place.weight, is_narrow) }
        } else {
            between_integers([lower, upper], self.order.zero, place.weight, is_narrow)
        };
        encode(value, self.result)
    }
}
