//! What the [binary](crate::fold::Fold::IS_BINARY) folds have in common.

use crate::element::MAX_BATCH;
use crate::math::{opaque, rarely};
use crate::number::Number;
use crate::options::Options;

/// The most pairs in a batch. Only a CPU has more than [`MAX_BATCH`].
pub const MAX_PAIRS: usize = 128;

/// The first and the second operands of `batch`. Pairs that take no part become zeros: those with a NaN
/// that is left out, and if the second `are_weights`, those that weigh nothing.
#[inline(always)]
pub fn operands<'a, V: Number, P>(
    batch: &'a mut [V],
    are_weights: bool,
    options: &Options<P>,
) -> (&'a mut [V], &'a mut [V]) {
    let len = batch.len() / 2;
    let (a, b) = batch[..2 * len].split_at_mut(len);
    if options.skip_nan.is_on() {
        rarely();
        for (a, b) in a.iter_mut().zip(&mut *b) {
            let is_skipped = a.is_nan() | (b.is_nan() & !are_weights);
            (*a, *b) = if is_skipped { (V::ZERO, V::ZERO) } else { (*a, *b) };
        }
    }
    if are_weights {
        // Or the compiler would make these selections for every fold that might have weights.
        rarely();
        for (a, &b) in a.iter_mut().zip(&*b) {
            *a = if b == V::ZERO { V::ZERO } else { *a };
        }
    }
    (a, b)
}

/// Visits each pair, with its index, in a loop that is not unrolled: for steps that are long.
#[inline(always)]
pub fn one_by_one<V: Copy>(a: &[V], b: &[V], mut visit: impl FnMut(V, V, u32)) {
    for index in 0..opaque(a.len() as u32) {
        let pick = |values: &[V]| match cfg!(target_arch = "nvptx64") {
            // Registers cannot be indexed.
            true => (1..values.len()).fold(values[0], |picked, other| {
                core::hint::select_unpredictable(
                    opaque(index) == other as u32,
                    values[other],
                    picked,
                )
            }),
            false => values[index as usize],
        };
        visit(pick(a), pick(b), index);
    }
}

/// What `add` makes of `start` and each pair in turn. A long batch is summed in lanes, which a CPU
/// takes side by side.
#[inline(always)]
pub fn plain_sum(start: f64, a: &[f32], b: &[f32], add: impl Fn(f64, f64, f64) -> f64) -> f64 {
    const LANES: usize = 16;
    let in_turn = |start: f64, a: &[f32], b: &[f32]| {
        a.iter().zip(b).fold(start, |sum, (&a, &b)| add(sum, a.into(), b.into()))
    };
    if a.len() <= MAX_BATCH {
        return in_turn(start, a, b);
    }
    let ((a, rest_of_a), (b, rest_of_b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] = add(lanes[lane], a[lane].into(), b[lane].into());
        }
    }
    // By way of memory, or the loop above would get the narrow vectors that suit these steps.
    let mut lanes = core::hint::black_box(lanes);
    for width in [8, 4, 2, 1] {
        (0..width).for_each(|lane| lanes[lane] += lanes[lane + width]);
    }
    start + in_turn(lanes[0], rest_of_a, rest_of_b)
}
