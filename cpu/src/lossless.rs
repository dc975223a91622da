//! Fast totals that have lost nothing. Most short ones have not, and their few words can then
//! stand for a whole accumulator.

use bytemuck::{Zeroable, bytes_of, pod_read_unaligned};
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Fold;
use warpfold_kernels::state::accumulator::{Accumulator, Term};
use warpfold_kernels::state::bracket::{Bracket, Total};
use warpfold_kernels::state::compensated::{Compensated, WideTotal};

use crate::isa::Isa;

/// What ties the states of a fold that may doubt to those of its exact counterpart, as bytes.
#[derive(Clone, Copy, Debug)]
pub struct Lossless {
    /// Whether none of these states has lost anything.
    pub holds: fn(&[u8]) -> bool,
    /// Writes the exact states for some of which that holds.
    pub to_exact: fn(&[u8], &mut [u8]),
}

/// A fold whose state can be read as a [`Compensated`] total.
pub(crate) trait Bounded: Fold {
    fn bounds(state: Self::State) -> Compensated;
}

impl<E: Element<Value = f32>, const SQUARES: bool> Bounded for Total<E, SQUARES>
where
    f32: Term<SQUARES>,
{
    fn bounds(Bracket { low, high, skipped }: Bracket) -> Compensated {
        // Only whether the bounds are equal matters.
        Compensated { sum: high, rest: Bracket { low: low - high, high: 0.0, skipped } }
    }
}

impl<E: Element<Value: Term<SQUARES>>, const SQUARES: bool> Bounded for WideTotal<E, SQUARES> {
    fn bounds(state: Compensated) -> Compensated {
        state
    }
}

impl Lossless {
    pub(crate) const fn of<F, V: Term<SQUARES>, const SQUARES: bool>() -> Self
    where
        F: Bounded<Exact: Fold<State = Accumulator<V, SQUARES>>>,
    {
        Self {
            holds: |states| {
                let fits = Accumulator::<V, SQUARES>::takes_sum;
                let holds = |Compensated { sum, rest }| {
                    !sum.is_finite() | (rest.low == rest.high) & fits(sum) & fits(rest.high)
                };
                // With no early exit, it becomes vector instructions.
                Isa::best().run(
                    #[inline(always)]
                    || each::<F>(states).fold(true, |all, state| all & holds(state)),
                )
            },
            to_exact: |states, exact| {
                let exact = exact.chunks_exact_mut(size_of::<Accumulator<V, SQUARES>>());
                for (Compensated { sum, rest }, bytes) in each::<F>(states).zip(exact) {
                    let mut total = Accumulator::<V, SQUARES>::zeroed();
                    match sum.is_finite() {
                        true => [sum, rest.high].into_iter().for_each(|part| total.add_sum(part)),
                        false => total.non_finite = sum,
                    }
                    total.skipped = rest.skipped;
                    bytes.copy_from_slice(bytes_of(&total));
                }
            },
        }
    }

    /// The squares of 24 bits or more leave no room for a sum, so trying them would be wasted.
    pub(crate) const fn if_likely<E: Element, const SQUARES: bool>(self) -> Option<Self> {
        if SQUARES && E::SIZE >= 4 { None } else { Some(self) }
    }
}

#[inline(always)]
fn each<F: Bounded>(states: &[u8]) -> impl Iterator<Item = Compensated> {
    states.chunks_exact(size_of::<F::State>()).map(pod_read_unaligned).map(F::bounds)
}
