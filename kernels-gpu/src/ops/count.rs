//! any, all and count-nonzero.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::{Element, F32};
use crate::fold::{Count, Fold, Positions, Table, fill_nans};
use crate::number::Number;
use crate::operation::{Choice, Operation};
use crate::options::{Flag, Options};

/// Whether some element is nonzero.
pub const ANY: Operation =
    Operation::new("any", |_| DType::Bool, |_| nonzeros(Flag::ON, Flag::OFF));
/// Whether every element is nonzero.
pub const ALL: Operation =
    Operation::new("all", |_| DType::Bool, |_| nonzeros(Flag::OFF, Flag::ON));
/// How many elements are nonzero.
pub const COUNT_NONZERO: Operation =
    Operation::new("count-nonzero", |_| DType::I64, |_| nonzeros(Flag::OFF, Flag::OFF));

fn nonzeros(against_zero: Flag, against_count: Flag) -> Choice {
    Choice::of::<Nonzeros>(CountParams { against_zero, against_count })
}

/// What the number of nonzero elements is tested against, if anything.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CountParams {
    /// The result is whether it is above zero.
    pub against_zero: Flag,
    /// The result is whether it reaches the count of elements. A NaN that is left out then does
    /// what a nonzero one does.
    pub against_count: Flag,
}

/// The number of nonzero elements.
pub struct Nonzeros<E = F32>(PhantomData<E>);

impl<E: Element> Fold for Nonzeros<E> {
    type Element = E;
    type State = u64;
    type Params = CountParams;
    type Exact = Self;
    const TABLE: Table = Table { cells: 1, deposits: 1, adds: true };

    #[inline]
    fn identity() -> u64 {
        0
    }

    #[inline]
    fn absorb(
        state: &mut u64,
        batch: &mut [E::Value],
        _: Positions,
        options: &Options<Self::Params>,
    ) {
        if !options.params.against_count.is_on() {
            fill_nans(batch, Number::ZERO, 0, options);
        }
        *state +=
            u64::from(batch.iter().map(|&value| u32::from(value != Number::ZERO)).sum::<u32>());
    }

    #[inline]
    fn merge(a: u64, b: u64) -> u64 {
        a + b
    }

    #[inline]
    fn finish(
        &nonzero: &u64,
        _: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64> {
        Some(if options.params.against_zero.is_on() {
            (nonzero != 0).into()
        } else if options.params.against_count.is_on() {
            (nonzero == count.elements).into()
        } else {
            nonzero
        })
    }

    #[inline(always)]
    fn deposit(
        value: E::Value,
        _: u64,
        _: u32,
        options: &Options<CountParams>,
    ) -> Option<(u32, u64)> {
        let mut nonzero = 0;
        Self::absorb(&mut nonzero, &mut [value], Positions { first: 0, step: 0 }, options);
        Some((0, nonzero))
    }

    #[inline(always)]
    fn collect(cell: impl Fn(u32) -> u64, _: &Options<CountParams>) -> u64 {
        cell(0)
    }

    #[inline(always)]
    fn needs_count(options: &Options<CountParams>) -> bool {
        options.params.against_count.is_on()
    }
}
