//! Reducing groups of coordinates along one axis: segments between offsets, or groups by ids.

mod census;
mod fill;
mod finish;
mod index;
mod partial;
mod problem;

pub(crate) use self::fill::Fill;
pub(crate) use self::finish::Finisher;
pub(crate) use self::index::{Index, check_offsets, each_integer, groups_named_by};
pub use self::partial::GroupPartial;
pub(crate) use self::problem::Grouped;
use crate::backend::Trace;
use crate::plan::Strategy;
use crate::span::Span;
use crate::stream::{self, DEFAULT_MEMORY};
use crate::tensor::allocate;
use crate::{Device, Error, Reduction, Result, Tensor, TensorView};

/// How the one reduced axis is cut up. The result keeps that axis, with an entry for each group.
///
/// `I` is a vector of integers of any type, in the same memory as the input.
///
/// ```
/// use warpfold::{Device, Groups, Op, Reduction};
///
/// let (x, sum) = ([1.0_f32, 2.0, 4.0, 8.0, 16.0], Reduction::new(Op::Sum));
/// let segments = Device::cpu().reduce_groups(&x, Groups::offsets(&[0, 2, 2, 5]), &sum)?;
/// assert_eq!(segments.to_array::<f32>()?.as_slice().unwrap(), [3.0, 0.0, 28.0]);
/// let groups = Device::cpu().reduce_groups(&x, Groups::ids(&[2, 0, 2, -1, 3]).count(3), &sum)?;
/// assert_eq!(groups.to_array::<f32>()?.as_slice().unwrap(), [2.0, 0.0, 5.0]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Groups<I> {
    pub(crate) index: I,
    pub(crate) cut: Cut,
}

/// What an index means, and how many groups the caller has said that there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub is_by_ids: bool,
    pub count: Option<usize>,
}

impl<I> Groups<I> {
    /// Segment `i` runs from `offsets[i]` up to `offsets[i + 1]`. Offsets must not fall, or leave the
    /// axis: that is an error in host memory, and in a GPU's they are clamped.
    pub fn offsets(offsets: I) -> Self {
        Self { index: offsets, cut: Cut { is_by_ids: false, count: None } }
    }

    /// Coordinate `i` belongs to group `ids[i]`. Without a [`count`](Self::count), the last group is
    /// that of the greatest id.
    pub fn ids(ids: I) -> Self {
        Self { index: ids, cut: Cut { is_by_ids: true, count: None } }
    }

    /// There are so many groups. Ids outside `0..count` are left out.
    pub fn count(self, count: usize) -> Self {
        Self { cut: Cut { count: Some(count), ..self.cut }, ..self }
    }

    pub(crate) fn map<J>(self, convert: impl FnOnce(I) -> J) -> Groups<J> {
        Groups { index: convert(self.index), cut: self.cut }
    }
}

impl Groups<TensorView<'_>> {
    /// Fails if they are offsets that fall, or leave an axis of so many `rows`.
    #[doc(hidden)]
    pub fn check(&self, rows: usize) -> Result<()> {
        Index::new(self.cut, self.index.dtype(), self.index.layout())?;
        if self.cut.is_by_ids { Ok(()) } else { check_offsets(&self.index, 0, rows as u64) }
    }
}

impl Device {
    /// Reduces each of the `groups` along the one axis of `reduction`, and waits for the result. An
    /// index counts along the whole axis. A group with no elements gives the op's value for none, or
    /// the reduction's [`fill`](Reduction::fill).
    pub fn reduce_groups<'a, 'b>(
        &self,
        input: impl Into<TensorView<'a>>,
        groups: Groups<impl Into<TensorView<'b>>>,
        reduction: &Reduction,
    ) -> Result<Tensor> {
        let (input, groups) = (input.into(), groups.map(Into::into));
        match self.reduce_groups_with(&input, &groups, reduction, &Strategy::default()) {
            Err(Error::OutOfGpuMemory { .. }) => {
                self.stream_groups(&input, &groups, reduction, DEFAULT_MEMORY)
            }
            outcome => Ok(outcome?.0),
        }
    }

    /// As [`reduce_groups`](Self::reduce_groups), with about `memory` bytes on the device at a time.
    pub(crate) fn stream_groups(
        &self,
        input: &TensorView,
        groups: &Groups<TensorView>,
        reduction: &Reduction,
        memory: usize,
    ) -> Result<Tensor> {
        let tensor @ (dtype, layout) = (input.dtype(), input.layout());
        let problem = Grouped::on_host(dtype, layout, groups, reduction)?;
        let (source, index) = (Span::of(input), Span::of(&groups.index));
        let index = stream::groups::Stored { source: &index, index: problem.index };
        let groups = Groups { index, cut: groups.cut }.count(problem.groups as usize);
        self.run_problem(reduction, &problem.whole, |backend| {
            stream::groups::reduce(backend, &source, tensor, &groups, reduction, memory)
        })
    }

    /// As [`reduce_groups`](Self::reduce_groups), into `result`, which has exactly the size of the
    /// result in C order. After an error it holds no meaning.
    #[doc(hidden)]
    pub fn reduce_groups_into_bytes(
        &self,
        input: &TensorView,
        groups: &Groups<TensorView>,
        reduction: &Reduction,
        result: &mut [u8],
    ) -> Result<()> {
        let problem = Grouped::on_host(input.dtype(), input.layout(), groups, reduction)?;
        let (needed, actual) = (problem.whole.result_bytes(), result.len());
        if needed != actual {
            return Err(Error::BufferSize { buffer: "output", needed, actual });
        }
        self.run_problem(reduction, &problem.whole, |backend| {
            backend.solve_groups([input, &groups.index], &problem, &Strategy::default(), result)
        })?;
        Ok(())
    }

    pub(crate) fn reduce_groups_with(
        &self,
        input: &TensorView,
        groups: &Groups<TensorView>,
        reduction: &Reduction,
        strategy: &Strategy,
    ) -> Result<(Tensor, Trace)> {
        let problem = Grouped::on_host(input.dtype(), input.layout(), groups, reduction)?;
        let mut result = allocate(problem.whole.result_bytes())?;
        let trace = self.run_problem(reduction, &problem.whole, |backend| {
            backend.solve_groups([input, &groups.index], &problem, strategy, &mut result)
        })?;
        Ok((problem.tensor(result)?, trace))
    }
}
