//! Results of chunks of the grouped axis, which merge into the result of the whole.

use std::ops::Range;

use rayon::prelude::*;

use super::census::Census;
use super::{Finisher, Grouped, Groups, Index};
use crate::computation::Computation;
use crate::partial::Description;
use crate::partial::packing::{pack, packed_len, unpack};
use crate::plan::Strategy;
use crate::problem::Placement;
use crate::tensor::allocate;
use crate::{Device, Error, Layout, Reduction, Result, Tensor, TensorView};

const KIND: &str = "group partial";
/// The most bytes that a slab's unpacked states take, unless one group's take more.
const SLAB: usize = 512 << 10;
/// Unpacked states are made this many bytes at a time, or as many as the input has.
const LEAST_PASS: usize = 64 << 20;

/// What a reduction of groups has learned from some of the rows: exact states and a count for each
/// group that has one of them. Partials merge in any order and grouping, with the same promises as
/// a [`Partial`](crate::Partial). For the Python package.
///
/// ```
/// use warpfold::{Device, GroupPartial, Groups, Op, Reduction};
///
/// let (cpu, best) = (Device::cpu(), Reduction::new(Op::ArgMax));
/// let (x, ids) = ([1.0_f32, 9.0, 4.0, 5.0, 2.0], [2, 0, 2, 2, 0]);
/// let chunk = |rows: std::ops::Range<usize>| {
///     let groups = Groups::ids(ids[rows.clone()].into()).count(3);
///     cpu.group_partial(&x[rows.clone()], groups, &best, rows.start, x.len())
/// };
/// let sent = GroupPartial::from_bytes(&chunk(2..5)?.to_bytes())?;
/// let result = chunk(0..2)?.merged(&[&sent])?.finish()?;
/// assert_eq!(result.to_array::<i64>()?.as_slice().unwrap(), [1, -1, 3]);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone)]
pub struct GroupPartial {
    description: Description,
    axis: usize,
    /// As [`Grouped::fill`].
    fill: Option<[u64; 2]>,
    census: Census,
    /// Packed states for the groups of the census, a few groups to a slab. Those of one group lie
    /// together, with its columns in C order.
    slabs: Vec<Vec<u8>>,
}

impl Device {
    /// Reduces the `groups` of one chunk, and stops short of the result. The chunk's rows start at
    /// `origin` in an axis of `axis_len`, which matters only to ops that give an index.
    ///
    /// The index is the chunk's own: an id for each of its rows, with the count of all the groups;
    /// or every offset, less `origin` and clamped to the chunk. Chunks that are to be merged have
    /// the same lengths along their other axes.
    #[doc(hidden)]
    pub fn group_partial<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        groups: Groups<TensorView>,
        reduction: &Reduction,
        origin: usize,
        axis_len: usize,
    ) -> Result<GroupPartial> {
        let input = input.into();
        let (dtype, shape) = (input.dtype(), input.layout().shape());
        let mut problem = Grouped::on_host(dtype, input.layout(), &groups, reduction)?;
        let axis = reduction.grouped_axis(shape.len())?;
        let (mut origins, mut whole_shape) = (vec![0; shape.len()], shape.to_vec());
        (origins[axis], whole_shape[axis]) = (origin, axis_len);
        Layout::c_order(&whole_shape)?;
        if origin.saturating_add(shape[axis]) > axis_len {
            return Err(Error::OutsideWhole {
                shape: shape.to_vec(),
                origin: origins,
                whole_shape,
            });
        }
        problem.whole.whole_count = axis_len as u64;
        let description = Description::new(reduction, &problem.whole);
        let (fill, census, slabs) = (problem.fill, Census::default(), Vec::new());
        let mut partial = GroupPartial { description, axis, fill, census, slabs };
        if problem.whole.outputs == 0 {
            return Ok(partial);
        }

        // With the axis first, each group's states come out together.
        let (input, reduction) = (input.with_first(axis), reduction.clone().axes([0]));
        origins[..=axis].rotate_right(1);
        whole_shape[..=axis].rotate_right(1);
        let placement = Placement { origin: &origins, whole_shape: &whole_shape };
        let slabs_of = |partial: &GroupPartial, groups: Groups<TensorView>| {
            let index = Index::new(groups.cut, groups.index.dtype(), groups.index.layout())?;
            let (layout, index) = (input.layout(), Groups { index, cut: groups.cut });
            let mut problem = Grouped::placed(dtype, layout, index, &reduction, placement)?;
            problem.keep_states();
            let mut states = allocate(problem.whole.result_bytes())?;
            self.run_problem(&reduction, &problem.whole, |backend| {
                let (inputs, strategy) = ([&input, &groups.index], Strategy::default());
                backend.solve_groups(inputs, &problem, &strategy, &mut states)
            })?;
            let slabs = states.par_chunks(partial.groups_in_slab() * partial.group_size());
            slabs.map(|slab| pack(slab, partial.exact().state_size())).collect::<Result<Vec<_>>>()
        };
        let room = input.layout().span(dtype.size()).len().max(LEAST_PASS) / partial.group_size();
        let pass = (room / partial.groups_in_slab()).max(1) * partial.groups_in_slab();
        if problem.is_by_ids {
            let (census, mut places) = Census::of_ids(&groups.index, problem.groups);
            for count in census.groups.chunks(pass).map(<[_]>::len) {
                let slabs = slabs_of(&partial, Groups::ids((&places).into()).count(count))?;
                partial.slabs.extend(slabs);
                // Those that are done wrap around, past any that are to come.
                places.iter_mut().for_each(|place| *place = place.wrapping_sub(count as u32));
            }
            partial.census = census;
        } else {
            let (census, offsets) = Census::of_offsets(&groups.index);
            for first in (0..census.groups.len()).step_by(pass) {
                let offsets = &offsets[first..offsets.len().min(first + pass + 1)];
                let slabs = slabs_of(&partial, Groups::offsets(offsets.into()))?;
                partial.slabs.extend(slabs);
            }
            partial.census = census;
        }
        Ok(partial)
    }
}

impl GroupPartial {
    /// A new partial for the rows of all. They must come from the same reduction, of the same type,
    /// number of groups and other axes.
    pub fn merged(&self, others: &[&Self]) -> Result<Self> {
        let mut description = self.description.clone();
        for other in others {
            description.count_in(&other.description)?;
            if (self.axis, self.fill) != (other.axis, other.fill) {
                let problem = "their reductions have different axes or fills".into();
                return Err(Error::PartialMismatch { problem });
            }
        }
        let all = || [self].into_iter().chain(others.iter().copied());
        let census = Census::merged(all().map(|partial| &partial.census));
        let (exact, size) = (self.exact(), self.group_size());
        let slabs = census.groups.par_chunks(self.groups_in_slab()).map(|groups| {
            let mut states = exact.identities(groups.len() * self.columns())?;
            for partial in all() {
                let mut slot = 0;
                partial.visit(groups[0]..groups[groups.len() - 1] + 1, |group, _, theirs| {
                    slot += groups[slot..].iter().take_while(|&&other| other < group).count();
                    exact.merge(&mut states[slot * size..][..size], theirs);
                })?;
            }
            pack(&states, exact.state_size())
        });
        let slabs = slabs.collect::<Result<_>>()?;
        Ok(Self { description, census, slabs, ..*self })
    }

    /// The result for the rows seen so far.
    pub fn finish(&self) -> Result<Tensor> {
        let (Description { header, result_shape, .. }, exact) = (&self.description, self.exact());
        let finisher = Finisher { exact: *exact, fill: self.fill, whole_count: header.whole_count };
        let (shape, mut empty) = (self.description.output_shape(), vec![0; exact.result_size()]);
        finisher.finish(&exact.identities(1)?, 0, &mut empty);
        let mut results = allocate(shape.iter().product::<usize>() * empty.len())?;
        if empty.iter().any(|&byte| byte != 0) {
            results.chunks_mut(empty.len()).for_each(|result| result.copy_from_slice(&empty));
        }
        // The axes after the grouped one make runs, both of a group's states and of the results.
        let (groups, run) = (shape[self.axis], shape[self.axis + 1..].iter().product::<usize>());
        self.visit(0..u32::MAX, |group, rows, states| {
            for (outer, states) in states.chunks(run * exact.state_size()).enumerate() {
                let start = (outer * groups + group as usize) * run * empty.len();
                finisher.finish(states, rows, &mut results[start..][..run * empty.len()]);
            }
        })?;
        Tensor::new(results, header.result, result_shape.clone())
    }

    /// The bytes of memory that it holds for its groups.
    pub fn size(&self) -> usize {
        let Census { groups, counts } = &self.census;
        let states: usize = self.slabs.iter().map(Vec::len).sum();
        size_of_val(&groups[..]) + size_of_val(&counts[..]) + states
    }

    /// A form for sending to another process that runs the same release. It is not for storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (Census { groups, counts }, [first, other]) =
            (&self.census, self.fill.unwrap_or([0; 2]));
        let head =
            [self.axis as u64, self.fill.is_some().into(), first, other, groups.len() as u64];
        self.description.to_bytes(KIND, |bytes| {
            bytes.reserve_exact(size_of_val(&head) + self.size() + 4);
            bytes.extend(bytemuck::bytes_of(&head));
            bytes.extend(bytemuck::cast_slice::<_, u8>(groups));
            bytes.extend(bytemuck::cast_slice::<_, u8>(counts));
            self.slabs.iter().for_each(|slab| bytes.extend(slab));
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, as [`Partial::from_bytes`](crate::Partial::from_bytes) does.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Description::read(KIND, bytes, Self::parse)
    }

    fn parse(description: Description, mut bytes: &[u8]) -> Option<Self> {
        let head = bytes.split_off(..size_of::<[u64; 5]>())?;
        let [axis, has_fill, first, other, len]: [u64; 5] = bytemuck::pod_read_unaligned(head);
        let mut list = |size: u64| bytes.split_off(..len.checked_mul(size)?.try_into().ok()?);
        let groups: Vec<u32> = bytemuck::pod_collect_to_vec(list(4)?);
        let counts: Vec<u64> = bytemuck::pod_collect_to_vec(list(8)?);
        let (axis, shape) = (usize::try_from(axis).ok()?, description.output_shape());
        let end = shape.get(axis).map(|&end| if shape.contains(&0) { 0 } else { end })?;
        let rows = counts.iter().try_fold(0_u64, |rows, &count| rows.checked_add(count))?;
        let is_sound = groups.is_sorted_by(|a, b| a < b)
            && groups.last().is_none_or(|&last| (last as usize) < end.min(u32::MAX as usize))
            && rows <= description.header.count;
        let (fill, census) = ((has_fill != 0).then_some([first, other]), Census { groups, counts });
        let mut this =
            is_sound.then_some(Self { description, axis, fill, census, slabs: Vec::new() })?;
        for groups in this.census.groups.chunks(this.groups_in_slab()) {
            let len = packed_len(bytes, groups.len() * this.columns(), this.exact().state_size())?;
            this.slabs.push(bytes.split_off(..len)?.to_vec());
        }
        bytes.is_empty().then_some(this)
    }

    fn exact(&self) -> &Computation {
        &self.description.computation
    }

    fn columns(&self) -> usize {
        let (before, after) = self.description.output_shape().split_at(self.axis);
        before.iter().chain(&after[1..]).product()
    }

    /// Bytes in the unpacked states of one group.
    fn group_size(&self) -> usize {
        self.columns().saturating_mul(self.exact().state_size())
    }

    fn groups_in_slab(&self) -> usize {
        (SLAB / self.group_size().max(1)).max(1)
    }

    /// Calls `each` with the number, count and states of every group that it has in `range`.
    fn visit(&self, range: Range<u32>, mut each: impl FnMut(u32, u64, &[u8])) -> Result<()> {
        let (Census { groups, counts }, in_slab) = (&self.census, self.groups_in_slab());
        let [start, end] = [range.start, range.end].map(|to| groups.partition_point(|&it| it < to));
        let (size, mut states) = (self.group_size(), Vec::new());
        for place in start..end {
            let (slab, slot) = (place / in_slab, place % in_slab);
            if place == start || slot == 0 {
                let len = in_slab.min(groups.len() - slab * in_slab) * self.columns();
                states = unpack(&self.slabs[slab], len, self.exact().state_size())?;
            }
            each(groups[place], counts[place], &states[slot * size..][..size]);
        }
        Ok(())
    }
}
