//! Σab, alone or over a divisor: the dot product, the cosine, and weighted sums and means.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::pairs::{MAX_PAIRS, operands};
use super::product_sum::{Estimate, Factor, ProductSum};
use crate::element::Element;
use crate::fold::{Count, Fold, Kernels, Positions, Work};
use crate::math::rounding::encode;
use crate::options::{Flag, Options};

/// What a sum of products is divided by.
pub trait Divisor: 'static {
    /// What it carries beside the sum `S`. All zeros stand for no pairs.
    type State<S: ProductSum>: Pod + Send + Sync;
    /// Whether the second operands can be weights.
    const TAKES_WEIGHTS: bool = true;

    /// Takes in some pairs. If it `may_be_rough`, the result has only 16 bits.
    fn absorb<E: Element, S: ProductSum>(
        state: &mut Self::State<S>,
        pairs: (&[Factor<S>], &[Factor<S>]),
        may_be_rough: bool,
    );
    /// Takes in the pairs of `other`.
    fn merge<S: ProductSum>(state: &mut Self::State<S>, other: &Self::State<S>);
    /// The bits of the quotient, unless it is in doubt.
    fn divide<S: ProductSum>(
        sum: &S,
        state: &Self::State<S>,
        options: &Options<Flag>,
    ) -> Option<u64>;
}

/// No divisor.
pub struct One;

impl Divisor for One {
    type State<S: ProductSum> = ();

    #[inline(always)]
    fn absorb<E: Element, S: ProductSum>(_: &mut (), _: (&[Factor<S>], &[Factor<S>]), _: bool) {}

    #[inline(always)]
    fn merge<S: ProductSum>(_: &mut (), _: &()) {}

    #[inline(always)]
    fn divide<S: ProductSum>(sum: &S, _: &(), options: &Options<Flag>) -> Option<u64> {
        sum.rounded(options)
    }
}

/// Σb. If that is zero, the quotient is NaN.
pub struct TotalWeight;

impl Divisor for TotalWeight {
    type State<S: ProductSum> = S;

    #[inline(always)]
    fn absorb<E: Element, S: ProductSum>(
        total: &mut S,
        (_, weights): (&[Factor<S>], &[Factor<S>]),
        _: bool,
    ) {
        let ones = &const { [<Factor<S> as super::total::Float>::ONE; MAX_PAIRS] };
        total.add_products::<E>(weights, &ones[..weights.len()]);
    }

    #[inline(always)]
    fn merge<S: ProductSum>(total: &mut S, other: &S) {
        total.add_sum(other);
    }

    #[inline(always)]
    fn divide<S: ProductSum>(sum: &S, total: &S, options: &Options<Flag>) -> Option<u64> {
        let total = total.estimate()?;
        let mean =
            if total.nearest() == 0.0 { f64::NAN } else { (sum.estimate()? / total).nearest() };
        Some(encode(mean + 0.0, options.result))
    }
}

/// A sum of products, and the state of its divisor.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Quotient<S, D> {
    sum: S,
    divisor: D,
}

// SAFETY: the fields are plain data, and `Products::identity` does not compile if there is padding.
unsafe impl<S: Pod, D: Pod> Pod for Quotient<S, D> {}

/// The sum `S` over the divisor `D`. Its parameter says whether the second operands are weights.
pub struct Products<E, S, D>(PhantomData<(E, S, D)>);

impl<E: Element<Value = Factor<S>>, S: ProductSum, D: Divisor> Fold for Products<E, S, D> {
    type Element = E;
    type State = Quotient<S, D::State<S>>;
    type Params = Flag;
    type Exact = Products<E, S::Exact, D>;
    const IS_BINARY: bool = true;
    const MAY_DOUBT: bool = S::MAY_DOUBT;
    const KERNELS: Kernels = if S::MAY_DOUBT { Kernels::All } else { Kernels::General };
    const WORK: Work = Work { absorb: if S::MAY_DOUBT { 8 } else { 40 }, ..Work::LIGHT };

    #[inline(always)]
    fn identity() -> Self::State {
        const { assert!(size_of::<Self::State>() == size_of::<S>() + size_of::<D::State<S>>()) };
        Zeroable::zeroed()
    }

    #[inline(always)]
    fn absorb(
        state: &mut Self::State,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Flag>,
    ) {
        let (a, b) = operands(batch, D::TAKES_WEIGHTS && options.params.is_on(), options);
        state.sum.add_products::<E>(a, b);
        D::absorb::<E, S>(&mut state.divisor, (a, b), E::SIZE == 2 && options.result_size == 2);
    }

    #[inline(always)]
    fn merge(mut a: Self::State, b: Self::State) -> Self::State {
        Self::merge_into(&mut a, &b);
        a
    }

    #[inline(always)]
    fn merge_into(state: &mut Self::State, other: &Self::State) {
        state.sum.add_sum(&other.sum);
        D::merge::<S>(&mut state.divisor, &other.divisor);
    }

    #[inline(always)]
    fn finish(state: &Self::State, _: u32, _: Count, options: &Options<Flag>) -> Option<u64> {
        D::divide(&state.sum, &state.divisor, options)
    }
}
