//! A fold as a value, working on states as bytes. The host uses it where no input is read.

use core::any::TypeId;

use bytemuck::{bytes_of, pod_read_unaligned};

use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Count, Fold};
use crate::options::Options;

/// What is known of a [`Fold`] on every device.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// The fold.
    pub id: TypeId,
    /// The types that it reads.
    pub inputs: &'static [DType],
    /// Bytes in a state.
    pub state_size: usize,
    /// [`Fold::HAS_FIELDS`].
    pub has_fields: bool,
    /// [`Fold::USES_POSITIONS`].
    pub uses_positions: bool,
}

impl Traits {
    /// The traits of `F`.
    pub const fn of<F: Fold>() -> Self {
        let size = size_of::<F::State>();
        assert!(
            size > 0 && size.is_multiple_of(4),
            "a fold's state takes a multiple of four bytes"
        );
        Self {
            id: TypeId::of::<F>(),
            inputs: F::Element::DTYPES,
            state_size: size,
            has_fields: F::HAS_FIELDS,
            uses_positions: F::USES_POSITIONS,
        }
    }
}

/// The steps of a [`Fold`] that read no input.
#[derive(Clone, Copy, Debug)]
pub struct Algebra {
    /// Writes the state of no elements.
    pub identity: fn(&mut [u8]),
    /// Merges the second run of states into the first, state by state.
    pub merge: fn(&mut [u8], &[u8]),
    /// Writes the results of a run of states. It gives up, with false, at one that is in doubt.
    pub finish: fn(&[u8], Count, &Options, &mut [u8]) -> bool,
}

impl Algebra {
    /// The algebra of `F`.
    pub const fn of<F: Fold>() -> Self {
        Self { identity: identity::<F>, merge: merge::<F>, finish: finish::<F> }
    }
}

fn identity<F: Fold>(state: &mut [u8]) {
    state.copy_from_slice(bytes_of(&F::identity()));
}

fn merge<F: Fold>(states: &mut [u8], others: &[u8]) {
    let size = size_of::<F::State>();
    for (state, other) in states.chunks_exact_mut(size).zip(others.chunks_exact(size)) {
        let merged = F::merge(pod_read_unaligned(state), pod_read_unaligned(other));
        state.copy_from_slice(bytes_of(&merged));
    }
}

fn finish<F: Fold>(states: &[u8], count: Count, options: &Options, results: &mut [u8]) -> bool {
    let mut values = results.chunks_exact_mut(options.result_size as usize);
    for state in states.chunks_exact(size_of::<F::State>()).map(pod_read_unaligned) {
        for (field, value) in (0..options.fields).zip(&mut values) {
            let Some(bits) = F::finish(&state, field, count, options.typed()) else { return false };
            value.copy_from_slice(&bits.to_le_bytes()[..value.len()]);
        }
    }
    true
}
