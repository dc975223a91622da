//! What the [binary](crate::fold::Fold::IS_BINARY) folds have in common.

use core::array::from_fn;

use crate::element::MAX_BATCH;
use crate::math::{opaque, rarely};
use crate::number::Number;
use crate::options::Options;

/// The most pairs in a batch. Only a CPU has more than [`MAX_BATCH`].
pub const MAX_PAIRS: usize = 512;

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

/// What `add` makes of the sums `start` and each pair in turn. A long batch is summed in lanes, which a
/// CPU takes side by side.
#[inline(always)]
pub fn plain_sums<const N: usize>(
    mut sums: [f64; N],
    (mut a, mut b): (&[f32], &[f32]),
    add: impl Fn([f64; N], f64, f64) -> [f64; N],
) -> [f64; N] {
    const LANES: usize = 16;
    if a.len() > MAX_BATCH {
        let (whole_a, whole_b);
        ((whole_a, a), (whole_b, b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let mut lanes = [[0.0; LANES]; N];
        for (a, b) in whole_a.iter().zip(whole_b) {
            for lane in 0..LANES {
                let next = add(from_fn(|sum| lanes[sum][lane]), a[lane].into(), b[lane].into());
                (0..N).for_each(|sum| lanes[sum][lane] = next[sum]);
            }
        }
        // By way of memory, or the loop above would get the narrow vectors that suit these steps.
        let lanes = core::hint::black_box(lanes);
        for (sum, lanes) in sums.iter_mut().zip(&lanes) {
            let four = |at: usize| (lanes[at] + lanes[at + 4]) + (lanes[at + 8] + lanes[at + 12]);
            *sum += (four(0) + four(2)) + (four(1) + four(3));
        }
    }
    for (&a, &b) in a.iter().zip(b) {
        sums = add(sums, a.into(), b.into());
    }
    sums
}

/// [`plain_sums`], for one.
#[inline(always)]
pub fn plain_sum(start: f64, a: &[f32], b: &[f32], add: impl Fn(f64, f64, f64) -> f64) -> f64 {
    plain_sums(
        [start],
        (a, b),
        #[inline(always)]
        |[sum], a, b| [add(sum, a, b)],
    )[0]
}
