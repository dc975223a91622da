//! Plans for lists: a few blocks for each tensor, and a table that tells each block its own.

use bytemuck::{Zeroable, cast_slice};
use warpfold_kernels::collective::partial_bytes;
use warpfold_kernels::fold::Count;
use warpfold_kernels::index::Offset;
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::list::{self, Member};
use warpfold_kernels::kernel::small::TEAM;
use warpfold_kernels::simt::Address;

use super::{Chip, Launch, Params, Plan, Strategy, VECTOR};
use crate::list::Listed;
use crate::{Error, Over, Result};

/// What a block's threads load at once. It reads whole trips.
const TRIP_BYTES: u64 = 16 << 10;
/// Fewer trips would not pay for finding a block's tensor, and for handing its state over.
const LEAST_TRIPS: u64 = 4;
/// With this many waves of blocks, those that tensors leave part empty cost little.
const WAVES: u64 = 8;

impl Plan {
    /// The launches for a list, whose tensors have their lowest elements at `addresses`.
    pub fn listed(
        problem: &Listed,
        chip: Chip,
        strategy: &Strategy,
        addresses: &[Address],
    ) -> Result<Self> {
        if problem.result_bytes() == 0 {
            return Ok(Self::default());
        }
        let (fold, options) = (problem.computation.fold, problem.computation.options);
        let multiprocessors = u64::from(chip.tuned(strategy).multiprocessors);
        let trips = problem.input_bytes().div_ceil(WAVES * 4 * multiprocessors * TRIP_BYTES);
        let share_bytes = strategy.box_bytes.map_or(trips.max(LEAST_TRIPS) * TRIP_BYTES, u64::from);

        // An empty list is read as one empty tensor.
        let tensors = problem.members.len().max(1);
        let first_axis = (tensors + 1) * size_of::<Member>();
        let (mut members, mut axes, mut blocks) =
            (Vec::with_capacity(tensors + 1), Vec::new(), 0_u64);
        for (member, &start) in problem.members.iter().zip(addresses) {
            let (len, size) = (member.count.elements, member.element_size());
            let is_dense = member
                .reduced
                .iter()
                .all(|axis| axis.step.data as u64 == size && axis.extent == len);
            let share = (share_bytes / size).max(1);
            members.push(Member {
                start,
                len,
                share,
                first_block: blocks as u32,
                dtype: member.computation.options.input as u32,
                axes: (first_axis + axes.len() * size_of::<Offset>()) as u32,
                rank: if is_dense { 0 } else { member.reduced.len() as u32 },
            });
            match is_dense {
                true => axes.push([len, size]),
                false => axes
                    .extend(member.reduced.iter().map(|axis| [axis.extent, axis.step.data as u64])),
            }
            blocks += len.div_ceil(share).max(1);
        }
        if members.is_empty() {
            members.push(Member { dtype: options.input as u32, ..Member::zeroed() });
            blocks = 1;
        }
        members.push(Member { first_block: blocks as u32, ..Member::zeroed() });

        let mut preload = [cast_slice::<_, u8>(&members), cast_slice(&axes)].concat();
        let (flag, is_each) = (preload.len(), problem.over == Over::Each);
        preload.resize(
            (flag + 4 + 4 * if is_each { tensors } else { 1 }).next_multiple_of(VECTOR as usize),
            0,
        );
        if u32::try_from(preload.len()).is_err() {
            return Err(Error::BadList {
                problem: format!("{tensors} tensors are more than one launch takes"),
            });
        }

        let mut plan = Self::default();
        for (fold, is_again) in [Some(fold), fold.exact].into_iter().flatten().zip([false, true]) {
            let entry = fold.entry(Kind::List).expect("the problem has checked its op");
            let params = list::Params {
                job: super::lone_job(options, Count::new(problem.elements())),
                flag: flag as u64,
                states: preload.len() as u64,
                members: tensors as u32,
                blocks: blocks as u32,
                is_each: is_each.into(),
                is_again: is_again.into(),
            };
            // The blocks of a second try usually have nothing to do, and each costs time to start.
            let most = if is_again {
                u64::from(entry.blocks_per_multiprocessor) * multiprocessors
            } else {
                blocks
            };
            let shared_bytes = TEAM.shared_bytes(entry.state_size as u32);
            plan.launches.push(Launch::new(
                Some(fold),
                entry,
                blocks.min(most),
                shared_bytes,
                Params::List(params),
            )?);
            let states = blocks as usize * partial_bytes(entry.state_size);
            plan.scratch_bytes = plan.scratch_bytes.max(preload.len() + states);
        }
        Ok(Self { preload, ..plan })
    }
}
