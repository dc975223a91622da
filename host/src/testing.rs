//! Hooks for this project's tests and benchmarks. Not part of the API: they may change at any time.

pub use crate::backend::Trace;
use crate::groups::{Grouped, Index};
use crate::plan::{Chip, Explanation, Plan, ZEROED_BYTES};
pub use crate::plan::{Kernel, Strategy, Tuning, Weights};
use crate::problem::{Placement, Problem};
use crate::span::Span;
use crate::stream;
use crate::{
    DType, Device, Groups, Layout, Over, Partial, Reduction, Result, Second, Tensor, TensorView,
};

/// As [`Device::reduce`], following `strategy`.
pub fn reduce_traced<'a>(
    device: &Device,
    input: impl Into<TensorView<'a>>,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<(Tensor, Trace)> {
    device.reduce_with(&input.into(), reduction, &strategy)
}

/// As [`Device::reduce_within`], but in chunks on the CPU too, as for a file.
pub fn reduce_streamed(
    device: &Device,
    input: &TensorView,
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor> {
    let tensor = (input.dtype(), input.layout());
    device.run_problem(reduction, &Problem::new(tensor.0, tensor.1, reduction)?, |backend| {
        stream::reduce(backend, &Span::of(input), tensor, reduction, memory)
    })
}

/// As [`Device::reduce_groups`], following `strategy`.
pub fn groups_traced(
    device: &Device,
    input: &TensorView,
    groups: &Groups<TensorView>,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<(Tensor, Trace)> {
    device.reduce_groups_with(input, groups, reduction, &strategy)
}

/// As [`groups_traced`] for offsets that nothing has checked, as those in a GPU's memory are not.
pub fn unchecked_segments(
    device: &Device,
    input: &TensorView,
    offsets: &TensorView,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<Tensor> {
    let groups = Groups::offsets(());
    let index = Index::new(groups.cut, offsets.dtype(), offsets.layout())?;
    let problem = Grouped::new(input.dtype(), input.layout(), groups.map(|()| index), reduction)?;
    let mut result = vec![0; problem.whole.result_bytes()];
    device.run_problem(reduction, &problem.whole, |backend| {
        backend.solve_groups([input, offsets], &problem, &strategy, &mut result)
    })?;
    problem.tensor(result)
}

/// As [`Device::reduce_groups`] on a GPU that has only about `memory` bytes free.
pub fn groups_streamed(
    device: &Device,
    input: &TensorView,
    groups: &Groups<TensorView>,
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor> {
    device.stream_groups(input, groups, reduction, memory)
}

/// As [`Device::reduce_pairs`], following `strategy`.
pub fn pairs_traced(
    device: &Device,
    input: &TensorView,
    second: &Second<TensorView>,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<(Tensor, Trace)> {
    device.reduce_pairs_with(input, second, reduction, &strategy)
}

/// As [`Device::reduce_pairs`] on a GPU that has only about `memory` bytes free.
pub fn pairs_streamed(
    device: &Device,
    input: &TensorView,
    second: &Second<TensorView>,
    reduction: &Reduction,
    memory: usize,
) -> Result<Tensor> {
    device.stream_pairs(input, second, reduction, memory)
}

/// As [`Device::reduce_list`], following `strategy`.
pub fn list_traced(
    device: &Device,
    list: &[TensorView],
    reduction: &Reduction,
    over: Over,
    strategy: Strategy,
) -> Result<(Tensor, Trace)> {
    device.reduce_list_with(list, reduction, over, &strategy)
}

/// As [`Device::partial_at`], following `strategy`.
pub fn partial_traced(
    device: &Device,
    input: TensorView,
    reduction: &Reduction,
    (origin, whole_shape): (&[usize], &[usize]),
    strategy: Strategy,
) -> Result<(Partial, Trace)> {
    let placement = Placement { origin, whole_shape };
    Partial::new(device, &input, reduction, placement, &strategy)
}

/// As [`explain`](crate::explain), following `strategy`.
pub fn explain_with(
    dtype: DType,
    layout: &Layout,
    reduction: &Reduction,
    strategy: Strategy,
) -> Result<String> {
    let problem = Problem::new(dtype, layout, reduction)?;
    let plan = Plan::new(&problem, Chip::H100, &strategy)?;
    Ok(Explanation { problem: &problem, plan: &plan }.to_string())
}

/// The GPU memory that an H100 takes for groups, besides its inputs and its result. The index is
/// given as its type and length.
pub fn groups_workspace_bytes(
    dtype: DType,
    layout: &Layout,
    groups: Groups<(DType, usize)>,
    reduction: &Reduction,
) -> Result<usize> {
    let (index_type, len) = groups.index;
    let index = Index::new(groups.cut, index_type, &Layout::c_order(&[len])?)?;
    let problem = Grouped::new(dtype, layout, groups.map(|_| index), reduction)?;
    let plan = Plan::grouped(&problem, Chip::H100, &Strategy::default(), [0; 2])?;
    Ok(ZEROED_BYTES + plan.pooled_bytes())
}

/// What each of `weights` would price the box at that `strategy` chooses, if there is one.
pub fn box_prices(
    dtype: DType,
    layout: &Layout,
    reduction: &Reduction,
    strategy: Strategy,
    weights: &[Weights],
) -> Result<Option<Vec<f64>>> {
    Ok(crate::plan::prices(&Problem::new(dtype, layout, reduction)?, &strategy, weights))
}

/// The name of every entry.
pub fn entry_names() -> Vec<&'static str> {
    warpfold_kernels::entry::entries().map(|entry| entry.name).collect()
}
