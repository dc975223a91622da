//! dot. With weights, a sum is one too.

use core::marker::PhantomData;

use crate::element::{Element, F32, F64, X64};
use crate::fold::{Count, Fold, Kernels, Positions};
use crate::operation::{Choice, Operation, Precision, Request, total_type};
use crate::options::{Flag, Options};
use crate::state::product_sum::Bounds;
use crate::state::products::{One, Products};
use crate::state::scaled::Scaled;

/// Σab.
pub const DOT: Operation =
    Operation::new("dot", total_type, |request| dot(request, Flag::OFF)).of_pairs();

/// For floats of up to 32 bits.
pub type Dot<E = F32> = Products<E, Bounds, One>;
/// To `f64` accuracy.
pub type WideDot<E = F64> = Products<E, Scaled, One>;

/// The fold that adds products for `request`, whose second operands may be `weights`.
pub(super) fn dot(request: &Request, weights: Flag) -> Choice {
    match request.precision() {
        Precision::Narrow => Choice::of::<Dot>(weights),
        Precision::Integer if !request.result.is_float() => Choice::of::<IntegerDot>(()),
        Precision::Wide | Precision::Integer => Choice::of::<WideDot>(weights),
    }
}

/// For integers. It wraps.
pub struct IntegerDot<E = X64>(PhantomData<E>);

impl<E: Element<Value = i128>> Fold for IntegerDot<E> {
    type Element = E;
    type State = u64;
    type Params = ();
    type Exact = Self;
    const IS_BINARY: bool = true;
    const KERNELS: Kernels = Kernels::General;

    #[inline(always)]
    fn identity() -> u64 {
        0
    }

    #[inline(always)]
    fn absorb(sum: &mut u64, batch: &mut [i128], _: Positions, _: &Options<()>) {
        let (a, b) = batch.split_at(batch.len() / 2);
        let products = a.iter().zip(b).map(|(&a, &b)| (a as u64).wrapping_mul(b as u64));
        *sum = products.fold(*sum, u64::wrapping_add);
    }

    #[inline(always)]
    fn merge(a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn finish(&sum: &u64, _: u32, _: Count, _: &Options<()>) -> Option<u64> {
        Some(sum)
    }
}
