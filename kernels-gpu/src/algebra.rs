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
    /// Writes the result of a state.
    pub finish: fn(&[u8], &Options, &mut [u8]),
}

impl Algebra {
    /// The fold called `name`, if the entry table has it.
    pub fn named(name: &str) -> Option<Self> {
        macro_rules! try_fold {
            ($name:expr, $fold:ty, $kernels:tt) => {
                if name == $name {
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
            finish: |state, options, result| {
                let bits = F::finish(&pod_read_unaligned(state), options);
                result.copy_from_slice(&bits.to_le_bytes()[..result.len()]);
            },
        }
    }
}
