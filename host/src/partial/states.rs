//! The states of one slab's outputs. They are those of the fast fold for as long as it has lost
//! nothing, and otherwise those of the exact one.

use std::borrow::Cow;

use warpfold_cpu::{Lossless, in_default_float_mode};
use warpfold_kernels::options::Flag;

use super::packing::{pack, packed_len, unpack};
use crate::backend::Backend;
use crate::computation::Computation;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{Result, TensorView};

/// The fast fold is tried on an output's elements if they take at most this many exact states.
/// More are seldom summed without loss, and take longer to read than any state does to handle.
const MOST_TRIED: usize = 4;

#[derive(Clone)]
pub(super) enum States {
    Fast(Vec<u8>),
    Exact(Vec<u8>),
    /// Exact ones at rest.
    Packed(Vec<u8>),
}

impl States {
    pub fn bytes(&self) -> &[u8] {
        let (Self::Fast(bytes) | Self::Exact(bytes) | Self::Packed(bytes)) = self;
        bytes
    }

    /// Appends a form that [`Folds::read`] takes, of states at rest.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(matches!(self, Self::Fast(_)).into());
        bytes.extend(self.bytes());
    }
}

/// The two folds of a reduction, with states in place of results.
#[derive(Clone, Copy)]
pub(super) struct Folds {
    fast: Computation,
    pub exact: Computation,
}

impl Folds {
    pub fn new(mut fast: Computation) -> Self {
        fast.options.keeps_state = Flag::ON;
        Self { fast, exact: fast.partial() }
    }

    /// Whether the state of `count` elements is likely to be smaller than they are.
    pub fn are_smaller_than(&self, count: u64) -> bool {
        let elements = self.fast.state_size() / self.fast.options.input.size();
        self.lossless().is_some() && count > elements as u64
    }

    /// The states of the outputs of `input`, which `problem` describes. `device` must
    /// [read in place](Backend::reads_in_place).
    pub fn fold(
        &self,
        device: &dyn Backend,
        input: &TensorView,
        mut problem: Problem,
        strategy: &Strategy,
    ) -> Result<States> {
        let most = MOST_TRIED * self.exact.state_size() / input.dtype().size();
        let is_worth_trying = self.lossless().is_some() && problem.count.elements <= most as u64;
        let mut solve = |computation: Computation| -> Result<Vec<u8>> {
            problem.computation = computation;
            let mut states = allocate(problem.result_bytes())?;
            device.solve(input, &problem, strategy, &mut states)?;
            Ok(states)
        };
        if is_worth_trying
            && let states = solve(self.fast)?
            && self.has_lost_nothing(&states)
        {
            return Ok(States::Fast(states));
        }
        solve(self.exact).map(States::Exact)
    }

    /// The states for the elements of both, which are of the same `len` outputs.
    pub fn merge(&self, states: Cow<States>, other: &States, len: usize) -> Result<States> {
        if let (States::Fast(states), States::Fast(other)) = (&*states, other) {
            let mut merged = states.clone();
            self.fast.merge(&mut merged, other);
            if self.has_lost_nothing(&merged) {
                return Ok(States::Fast(merged));
            }
        }
        let mut merged = match states {
            Cow::Owned(States::Exact(states)) => states,
            states => self.as_exact(&states, len)?.into_owned(),
        };
        self.exact.merge(&mut merged, &self.as_exact(other, len)?);
        Ok(States::Exact(merged))
    }

    /// Writes the results of `states`, each of `count` elements.
    pub fn finish(&self, states: &States, count: u64, results: &mut [u8]) -> Result<()> {
        if !matches!(states, States::Fast(fast) if self.fast.try_finish(fast, count, results)) {
            let len = results.len() / self.exact.result_size();
            self.exact.finish(&self.as_exact(states, len)?, count, results);
        }
        Ok(())
    }

    /// The form in which `states` are kept.
    pub fn at_rest(&self, states: States) -> Result<States> {
        match states {
            States::Exact(states) => pack(&states, self.exact.state_size()).map(States::Packed),
            states => Ok(states),
        }
    }

    /// Takes from the start of `bytes` what [`States::write`] wrote for `len` outputs.
    pub fn read(&self, bytes: &mut &[u8], len: usize) -> Option<States> {
        if *bytes.split_off_first()? == 0 {
            let packed = bytes.split_off(..packed_len(bytes, len, self.exact.state_size())?)?;
            return Some(States::Packed(packed.to_vec()));
        }
        let states = bytes.split_off(..len * self.fast.state_size())?;
        self.has_lost_nothing(states).then(|| States::Fast(states.to_vec()))
    }

    fn lossless(&self) -> Option<Lossless> {
        self.fast.fold.on_cpu.lossless
    }

    fn has_lost_nothing(&self, fast: &[u8]) -> bool {
        self.lossless().is_some_and(|lossless| in_default_float_mode(|| (lossless.holds)(fast)))
    }

    fn as_exact<'a>(&self, states: &'a States, len: usize) -> Result<Cow<'a, [u8]>> {
        Ok(match states {
            States::Exact(states) => states.into(),
            States::Packed(packed) => unpack(packed, len, self.exact.state_size())?.into(),
            States::Fast(fast) => {
                let lossless = self.lossless().expect("only such a fold's fast states are kept");
                let mut exact = allocate(len * self.exact.state_size())?;
                in_default_float_mode(|| (lossless.to_exact)(fast, &mut exact));
                exact.into()
            }
        })
    }
}
