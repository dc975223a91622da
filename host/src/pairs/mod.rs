//! Reducing an input together with a second one: a mask, weights, or another operand.

mod problem;
mod request;

pub(crate) use self::problem::{Beside, Paired};
pub(crate) use self::request::classes;
use crate::backend::Trace;
use crate::plan::Strategy;
use crate::span::Span;
use crate::stream::{self, DEFAULT_MEMORY};
use crate::tensor::allocate;
use crate::{DType, Device, Error, Layout, Reduction, Result, Tensor, TensorView};

/// A second input, and what it is for. It is in the same memory as the first, and is broadcast by
/// NumPy's rules.
///
/// ```
/// use warpfold::{Device, Op, Reduction, Second};
///
/// let (cpu, x) = (Device::cpu(), [3.0_f32, 4.0, f32::NAN]);
/// let mean = Reduction::new(Op::Mean);
/// let masked = cpu.reduce_pairs(&x, Second::mask(&[true, true, false]), &mean)?;
/// assert_eq!(masked.to_array::<f32>()?.sum(), 3.5);
/// let weighted = cpu.reduce_pairs(&x, Second::weights(&[3.0_f32, 1.0, 0.0]), &mean)?;
/// assert_eq!(weighted.to_array::<f32>()?.sum(), 3.25);
/// let dot = cpu.reduce_pairs(&x[..2], Second::other(&[2.0_f32]), &Reduction::new(Op::Dot))?;
/// assert_eq!(dot.to_array::<f32>()?.sum(), 14.0);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Second<T> {
    pub(crate) input: T,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Mask,
    Weights,
    Other,
}

/// The type of a tensor's elements, and where they are.
pub(crate) type Typed<'a> = (DType, &'a Layout);

impl<T> Second<T> {
    /// For any op of one input: only the elements where `mask` is true count. It holds bools, or
    /// bytes that are true unless zero. An output with nothing left is as an empty group.
    pub fn mask(mask: T) -> Self {
        Self { input: mask, role: Role::Mask }
    }

    /// For sum, mean, var, std and logsumexp: each element counts so many times. A weight of zero
    /// hides its element.
    pub fn weights(weights: T) -> Self {
        Self { input: weights, role: Role::Weights }
    }

    /// The second operand of an op among [`Op::OF_PAIRS`](crate::Op::OF_PAIRS). Here the first may be
    /// broadcast too.
    pub fn other(other: T) -> Self {
        Self { input: other, role: Role::Other }
    }

    /// The same role for another input.
    #[doc(hidden)]
    pub fn with<U>(&self, input: U) -> Second<U> {
        Second { input, role: self.role }
    }

    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Second<U> {
        Second { role: self.role, input: convert(self.input) }
    }
}

impl Second<TensorView<'_>> {
    pub(crate) fn typed(&self) -> Second<Typed<'_>> {
        self.with((self.input.dtype(), self.input.layout()))
    }
}

impl Device {
    /// Reduces `input` together with a `second` one, in one read of each, and waits for the result.
    pub fn reduce_pairs<'a, 'b>(
        &self,
        input: impl Into<TensorView<'a>>,
        second: Second<impl Into<TensorView<'b>>>,
        reduction: &Reduction,
    ) -> Result<Tensor> {
        let (input, second) = (input.into(), second.map(Into::into));
        match self.reduce_pairs_with(&input, &second, reduction, &Strategy::default()) {
            Err(Error::OutOfGpuMemory { .. }) => {
                self.stream_pairs(&input, &second, reduction, DEFAULT_MEMORY)
            }
            outcome => Ok(outcome?.0),
        }
    }

    /// As [`reduce_pairs`](Self::reduce_pairs), with about `memory` bytes on the device at a time.
    pub(crate) fn stream_pairs(
        &self,
        input: &TensorView,
        second: &Second<TensorView>,
        reduction: &Reduction,
        memory: usize,
    ) -> Result<Tensor> {
        let (first, typed) = ((input.dtype(), input.layout()), second.typed());
        let problem = Paired::new(first, typed, reduction)?;
        let sources = [&Span::of(input), &Span::of(&second.input)];
        self.run_problem(reduction, &problem.first, |backend| {
            stream::pairs::reduce(backend, sources, (first, typed), reduction, memory)
        })
    }

    /// As [`reduce_pairs`](Self::reduce_pairs), into `result`, which has exactly the size of the
    /// result in C order. After an error it holds no meaning.
    #[doc(hidden)]
    pub fn reduce_pairs_into_bytes(
        &self,
        input: &TensorView,
        second: &Second<TensorView>,
        reduction: &Reduction,
        result: &mut [u8],
    ) -> Result<()> {
        let problem = Paired::new((input.dtype(), input.layout()), second.typed(), reduction)?;
        let (needed, actual) = (problem.first.result_bytes(), result.len());
        if needed != actual {
            return Err(Error::BufferSize { buffer: "output", needed, actual });
        }
        self.run_problem(reduction, &problem.first, |backend| {
            backend.solve_pairs([input, &second.input], &problem, &Strategy::default(), result)
        })?;
        Ok(())
    }

    pub(crate) fn reduce_pairs_with(
        &self,
        input: &TensorView,
        second: &Second<TensorView>,
        reduction: &Reduction,
        strategy: &Strategy,
    ) -> Result<(Tensor, Trace)> {
        let problem = Paired::new((input.dtype(), input.layout()), second.typed(), reduction)?;
        let mut result = allocate(problem.first.result_bytes())?;
        let trace = self.run_problem(reduction, &problem.first, |backend| {
            backend.solve_pairs([input, &second.input], &problem, strategy, &mut result)
        })?;
        Ok((problem.first.tensor(result)?, trace))
    }
}
