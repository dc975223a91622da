//! Reductions of device memory that have several inputs: groups with their index, pairs, and lists.

use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;
use cust::sys::CUstream;

use super::program::{Program, check_aligned};
use super::{Gpu, buffers};
use crate::groups::{Grouped, Index};
use crate::list::{Listed, Shards};
use crate::pairs::Paired;
use crate::plan::{Plan, Strategy};
use crate::{DType, Element, Groups, Layout, Over, Reduction, Result, Second};

/// A tensor in a GPU's memory: the start of a buffer, the type of its elements, and where they are.
pub type RawTensor<'a> = (u64, DType, &'a Layout);

impl Gpu {
    /// As [`reduce`](Self::reduce), for each of the `groups`, whose index is all of a slice. Ids need
    /// a [`count`](Groups::count). The result has the shape that [`Reduction::grouped_shape`] gives.
    ///
    /// The stream's workspace grows to what the call needs: `docs/groups.md` has the rule.
    pub fn reduce_groups<T: DeviceCopy, I: DeviceCopy + Element, U: DeviceCopy>(
        &self,
        (input, dtype, layout): (&DeviceSlice<T>, DType, &Layout),
        groups: Groups<&DeviceSlice<I>>,
        reduction: &Reduction,
        output: &mut DeviceSlice<U>,
        stream: &Stream,
    ) -> Result<()> {
        let index = Index::new(groups.cut, I::DTYPE, &Layout::c_order(&[groups.index.len()])?)?;
        let problem = Grouped::new(dtype, layout, groups.map(|_| index), reduction)?;
        let (input, output) = buffers::addresses(&problem.whole, input, output)?;
        let index = groups.index.as_device_ptr().as_raw();
        let result = output..output + problem.whole.result_bytes() as u64;
        buffers::check_apart(index..index + (groups.index.len() * size_of::<I>()) as u64, &result)?;
        // SAFETY: the buffers suit the problem, and freeing one waits for the work that uses it.
        unsafe { self.launch_groups(&problem, [input, index], output, stream.as_inner()) }
    }

    /// As [`reduce_groups`](Self::reduce_groups), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// As [`reduce_raw`](Self::reduce_raw), where the index is an input too.
    pub unsafe fn reduce_groups_raw(
        &self,
        (input, dtype, layout): RawTensor,
        groups: Groups<RawTensor>,
        reduction: &Reduction,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let (address, index_dtype, index_layout) = groups.index;
        let index = Index::new(groups.cut, index_dtype, index_layout)?;
        let problem = Grouped::new(dtype, layout, groups.map(|_| index), reduction)?;
        // SAFETY: the caller's contract.
        unsafe { self.launch_groups(&problem, [input, address], output, stream) }
    }

    /// # Safety
    /// As [`reduce_groups_raw`](Self::reduce_groups_raw).
    unsafe fn launch_groups(
        &self,
        problem: &Grouped,
        [input, index]: [u64; 2],
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let (options, Index { dtype, layout }) =
            (&problem.whole.computation.options, &problem.index);
        check_aligned("input", input, options.input)?;
        check_aligned("index", index, *dtype)?;
        check_aligned("output", output, options.result)?;
        let lowest = [
            input + problem.whole.span.start as u64,
            index + layout.span(dtype.size()).start as u64,
        ];
        let plan = Plan::grouped(problem, self.chip(), &Strategy::default(), lowest)?;
        let _entered = self.visit()?;
        // SAFETY: the caller's contract.
        unsafe { Program::load(self, plan)?.launch(0, output, stream) }
    }

    /// As [`reduce`](Self::reduce), together with a `second` input. The result has the shape and the
    /// type that [`Reduction::paired_shape`] and [`Reduction::paired_dtype`] give.
    pub fn reduce_pairs<T: DeviceCopy, S: DeviceCopy, U: DeviceCopy>(
        &self,
        (input, dtype, layout): (&DeviceSlice<T>, DType, &Layout),
        second: Second<(&DeviceSlice<S>, DType, &Layout)>,
        reduction: &Reduction,
        output: &mut DeviceSlice<U>,
        stream: &Stream,
    ) -> Result<()> {
        let (other, other_dtype, other_layout) = second.input;
        let problem =
            Paired::new((dtype, layout), second.with((other_dtype, other_layout)), reduction)?;
        let result =
            buffers::output(&problem.first.computation, problem.first.result_bytes(), output)?;
        let inputs = [
            buffers::tensor("input", (input, dtype, layout), &result)?,
            buffers::tensor("second input", (other, other_dtype, other_layout), &result)?,
        ];
        // SAFETY: the buffers suit the problem, and freeing one waits for the work that uses it.
        unsafe { self.launch_pairs(&problem, inputs, result.start, stream.as_inner()) }
    }

    /// As [`reduce_pairs`](Self::reduce_pairs), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// As [`reduce_raw`](Self::reduce_raw), for both inputs.
    pub unsafe fn reduce_pairs_raw(
        &self,
        (input, dtype, layout): RawTensor,
        second: Second<RawTensor>,
        reduction: &Reduction,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let (other, other_dtype, other_layout) = second.input;
        let problem =
            Paired::new((dtype, layout), second.with((other_dtype, other_layout)), reduction)?;
        // SAFETY: the caller's contract.
        unsafe { self.launch_pairs(&problem, [input, other], output, stream) }
    }

    /// # Safety
    /// As [`reduce_pairs_raw`](Self::reduce_pairs_raw).
    unsafe fn launch_pairs(
        &self,
        problem: &Paired,
        starts: [u64; 2],
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let Paired { first, second, .. } = problem;
        let options = &first.computation.options;
        let [a, b] = problem.in_order([(options.input, &first.span), (second.dtype, &second.span)]);
        check_aligned("input", starts[0], a.0)?;
        check_aligned("second input", starts[1], b.0)?;
        check_aligned("output", output, options.result)?;
        let lowest = [starts[0] + a.1.start as u64, starts[1] + b.1.start as u64];
        let plan = Plan::paired(problem, self.chip(), &Strategy::default(), lowest)?;
        let _entered = self.visit()?;
        // SAFETY: the caller's contract.
        unsafe { Program::load(self, plan)?.launch(0, output, stream) }
    }

    /// As [`Device::reduce_list`](crate::Device::reduce_list) for tensors in this GPU's memory. It enqueues
    /// one small upload and one or two launches however long the list is, and returns at once. The
    /// rules for the buffers are [`Plan::launch`](super::Plan::launch)'s.
    pub fn reduce_list<T: DeviceCopy, U: DeviceCopy>(
        &self,
        list: &[(&DeviceSlice<T>, DType, &Layout)],
        reduction: &Reduction,
        over: Over,
        output: &mut DeviceSlice<U>,
        stream: &Stream,
    ) -> Result<()> {
        let problem =
            Listed::new(list.iter().map(|&(_, dtype, layout)| (dtype, layout)), reduction, over)?;
        let result = buffers::output(&problem.computation, problem.result_bytes(), output)?;
        let members = problem.members.iter().zip(list);
        let starts = members.map(|(member, &(input, ..))| buffers::input(member, input, &result));
        let starts: Vec<_> = starts.collect::<Result<_>>()?;
        // SAFETY: the buffers suit the problem, and freeing one waits for the work that uses it.
        unsafe { self.launch_list(&problem, starts.into_iter(), result.start, stream.as_inner()) }
    }

    /// As [`reduce_list`](Self::reduce_list), on addresses and a stream that something else owns.
    ///
    /// # Safety
    /// As [`reduce_raw`](Self::reduce_raw), for each tensor. The result's type is [`Reduction::list_dtype`].
    pub unsafe fn reduce_list_raw(
        &self,
        list: &[RawTensor],
        reduction: &Reduction,
        over: Over,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let problem =
            Listed::new(list.iter().map(|&(_, dtype, layout)| (dtype, layout)), reduction, over)?;
        // SAFETY: the caller's contract.
        unsafe { self.launch_list(&problem, list.iter().map(|tensor| tensor.0), output, stream) }
    }

    /// As [`Shards::state`], into `output`, which is aligned to 8 bytes.
    ///
    /// # Safety
    /// As [`reduce_list_raw`](Self::reduce_list_raw), where the result is a state.
    #[doc(hidden)]
    pub unsafe fn shard_state_raw(
        &self,
        shards: &Shards,
        list: &[RawTensor],
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        let problem = shards.problem(list.iter().map(|&(_, dtype, layout)| (dtype, layout)))?;
        // SAFETY: the caller's contract.
        unsafe { self.launch_list(&problem, list.iter().map(|tensor| tensor.0), output, stream) }
    }

    /// # Safety
    /// As [`reduce_list_raw`](Self::reduce_list_raw), for buffers that start at `starts`.
    unsafe fn launch_list(
        &self,
        problem: &Listed,
        starts: impl Iterator<Item = u64>,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        check_aligned("output", output, problem.computation.options.result)?;
        let lowest = problem.members.iter().zip(starts).map(|(member, start)| {
            check_aligned("input", start, member.computation.options.input)?;
            Ok(start + member.span.start as u64)
        });
        let plan = Plan::listed(
            problem,
            self.chip(),
            &Strategy::default(),
            &lowest.collect::<Result<Vec<_>>>()?,
        )?;
        let _entered = self.visit()?;
        // SAFETY: the caller's contract.
        unsafe { Program::load(self, plan)?.launch(0, output, stream) }
    }
}
