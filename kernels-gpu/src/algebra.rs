//! A fold chosen at run time, working on states as bytes. The host uses it where no data is read.

use bytemuck::{bytes_of, pod_read_unaligned};

use crate::fold::Fold;
use crate::options::Options;

/// The parts of a [`Fold`] that do not depend on its input.
#[derive(Clone, Copy, Debug)]
pub struct Algebra {
    /// The fold's name in the entry table.
    pub name: &'static str,
    /// Bytes in a state.
    pub state_size: usize,
    /// Writes the state of no elements.
    pub identity: fn(&mut [u8]),
    /// Merges the second run of states into the first, state by state.
    pub merge: fn(&mut [u8], &[u8]),
    /// Writes the results of a run of states, none of which may be in doubt.
    pub finish: fn(&[u8], &Options, &mut [u8]),
    /// Whether a state can be in doubt. The fold that settles it has the same name after `exact_`.
    pub may_doubt: bool,
}

impl Algebra {
    /// The fold called `name`, if the entry table has it.
    pub fn named(name: &str) -> Option<Self> {
        Self::find(|candidate| candidate == name)
    }

    fn find(is_wanted: impl Fn(&str) -> bool) -> Option<Self> {
        macro_rules! try_fold {
            ($name:expr, $fold:ty, $kernels:tt) => {
                if is_wanted($name) {
                    return Some(const { Self::of::<$fold>($name) });
                }
            };
        }
        crate::for_each_fold!(try_fold);
        None
    }

    const fn of<F: Fold>(name: &'static str) -> Self {
        Self {
            name,
            state_size: size_of::<F::State>(),
            identity: |state| state.copy_from_slice(bytes_of(&F::identity())),
            merge: |states, others| {
                let size = size_of::<F::State>();
                for (state, other) in states.chunks_exact_mut(size).zip(others.chunks_exact(size)) {
                    let merged = F::merge(pod_read_unaligned(state), pod_read_unaligned(other));
                    state.copy_from_slice(bytes_of(&merged));
                }
            },
            finish: |states, options, results| {
                let mut values = results.chunks_exact_mut(options.result_size as usize);
                for state in states.chunks_exact(size_of::<F::State>()).map(pod_read_unaligned) {
                    for (field, value) in (0..options.fields).zip(&mut values) {
                        let bits = F::finish(&state, field, options).expect("the state is exact");
                        value.copy_from_slice(&bits.to_le_bytes()[..value.len()]);
                    }
                }
            },
            may_doubt: F::MAY_DOUBT,
        }
    }

    /// The fold that computes the same and is never in doubt.
    pub fn exact(self) -> Self {
        let is_exact = |name: &str| name.strip_prefix("exact_") == Some(self.name);
        Self::find(is_exact).unwrap_or(self)
    }
}
