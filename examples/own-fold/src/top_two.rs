//! This file is compiled twice: for the host, and by `build.rs` for the GPU, with no `std`.

use core::marker::PhantomData;

use warpfold::custom::element::F32;
use warpfold::custom::{
    Choice, Count, Element, Fold, Number, Operation, Options, Positions, fill_nans, same_type,
};

warpfold::op! {
    /// The largest element and the next, which may equal it. One that is missing is -inf.
    pub TOP_TWO = OPERATION { top_two: TopTwo [F16 BF16 F32 F64] }
}

const OPERATION: Operation =
    Operation::new("top_two", same_type, |_| Choice::of::<TopTwo<F32>>(()))
        .with_fields(&["first", "second"]);

struct TopTwo<E>(PhantomData<E>);

impl<E: Element> Fold for TopTwo<E> {
    type Element = E;
    type State = [E::Value; 2];
    type Params = ();
    type Exact = Self;
    const HAS_FIELDS: bool = true;

    fn identity() -> Self::State {
        [Number::LOWEST; 2]
    }

    fn absorb(top: &mut Self::State, batch: &mut [E::Value], _: Positions, options: &Options<()>) {
        fill_nans(batch, Number::LOWEST, 0, options);
        for &value in &*batch {
            *top = [top[0].greatest(value), top[1].greatest(top[0].least(value))];
        }
    }

    fn merge(a: Self::State, b: Self::State) -> Self::State {
        [a[0].greatest(b[0]), a[0].least(b[0]).greatest(a[1].greatest(b[1]))]
    }

    fn finish(top: &Self::State, field: u32, _: Count, options: &Options<()>) -> Option<u64> {
        Some(if field == 0 { top[0] } else { top[1] }.encode(options.result))
    }
}
