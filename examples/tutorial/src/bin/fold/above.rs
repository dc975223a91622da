use core::marker::PhantomData;

use warpfold::custom::element::F32;
use warpfold::custom::{
    Choice, Count, Element, Fold, Number, Operation, Options, Positions, fill_nans, float_type,
};

warpfold::op! {
    /// The share of the elements that are above the first argument.
    pub SHARE_ABOVE = OPERATION { above: Above [F32 F64] }
}

const OPERATION: Operation = Operation::new("share_above", float_type, |request| {
    Choice::of::<Above<F32>>(request.arguments[0])
});

struct Above<E>(PhantomData<E>);

impl<E: Element> Fold for Above<E> {
    type Element = E;
    /// How many elements are above the threshold, and how many NaNs were left out.
    type State = [u64; 2];
    /// The threshold.
    type Params = f64;
    type Exact = Self;

    fn identity() -> [u64; 2] {
        [0, 0]
    }

    fn absorb(state: &mut [u64; 2], batch: &mut [E::Value], _: Positions, options: &Options<f64>) {
        let [above, skipped] = state;
        *skipped = fill_nans(batch, Number::LOWEST, *skipped, options);
        *above += batch.iter().filter(|value| value.to_f64() > options.params).count() as u64;
    }

    fn merge(a: [u64; 2], b: [u64; 2]) -> [u64; 2] {
        [a[0] + b[0], a[1] + b[1]]
    }

    fn finish(state: &[u64; 2], _: u32, count: Count, options: &Options<f64>) -> Option<u64> {
        let [above, skipped] = *state;
        let share = above as f64 / (count.elements - skipped) as f64;
        Some(share.encode(options.result))
    }
}
