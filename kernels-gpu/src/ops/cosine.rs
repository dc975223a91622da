//! cosine.

use crate::element::{Element, F32, F64};
use crate::math::rounding::encode;
use crate::operation::{Choice, Operation, Precision, float_type};
use crate::options::{Flag, Options};
use crate::state::product_sum::{Bounds, Estimate, Factor, ProductSum};
use crate::state::products::{Divisor, Products};
use crate::state::scaled::Scaled;

/// Σab / (‖a‖ ‖b‖).
pub const COSINE: Operation =
    Operation::new("cosine", float_type, |request| match request.precision() {
        Precision::Narrow => Choice::of::<Cosine>(Flag::OFF),
        Precision::Wide | Precision::Integer => Choice::of::<WideCosine>(Flag::OFF),
    })
    .of_pairs();

/// For floats of up to 32 bits.
pub type Cosine<E = F32> = Products<E, Bounds, Norms>;
/// To `f64` accuracy.
pub type WideCosine<E = F64> = Products<E, Scaled, Norms>;

/// The cosine, from a sum of products and the two sums of squares.
#[inline(always)]
pub(super) fn cosine<T: Estimate>(products: T, [a, b]: [T; 2]) -> f64 {
    (products / (a * b).root()).nearest().clamp(-1.0, 1.0) + 0.0
}

/// ‖a‖ ‖b‖.
pub struct Norms;

impl Divisor for Norms {
    type State<S: ProductSum> = [S::Estimate; 2];
    const TAKES_WEIGHTS: bool = false;

    #[inline(always)]
    fn absorb<E: Element, S: ProductSum>(
        squares: &mut Self::State<S>,
        (a, b): (&[Factor<S>], &[Factor<S>]),
        may_be_rough: bool,
    ) {
        S::Estimate::add_squares(squares, [a, b], may_be_rough);
    }

    #[inline(always)]
    fn merge<S: ProductSum>(squares: &mut Self::State<S>, other: &Self::State<S>) {
        *squares = [squares[0] + other[0], squares[1] + other[1]];
    }

    #[inline(always)]
    fn divide<S: ProductSum>(
        sum: &S,
        squares: &Self::State<S>,
        options: &Options<Flag>,
    ) -> Option<u64> {
        Some(encode(cosine(sum.estimate()?, *squares), options.result))
    }
}
