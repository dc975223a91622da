//! Plans for segments and groups.

mod segments;
mod sort;
mod table;

use warpfold_kernels::BLOCK;
use warpfold_kernels::fold::Count;
use warpfold_kernels::index::Axes;
use warpfold_kernels::kernel::groups::Sheet;
use warpfold_kernels::kernel::{Job, Kind};
use warpfold_kernels::simt::{Address, WARP};

use self::segments::Places;
use super::{Chip, Plan, Strategy, check_axes};
use crate::Result;
use crate::definition::Definition;
use crate::groups::Grouped;
use crate::problem::memory_order;

const WARPS: u64 = (BLOCK / WARP) as u64;
/// A workspace may be this large, or as large as the input and the ids.
const LEAST_WORKSPACE: u64 = 64_000_000;

struct Planner<'a> {
    problem: &'a Grouped,
    chip: Chip,
    strategy: &'a Strategy,
    sheet: Sheet,
    plan: Plan,
}

impl Plan {
    /// The launches for groups, whose input and index have their lowest elements at these addresses.
    pub fn grouped(
        problem: &Grouped,
        chip: Chip,
        strategy: &Strategy,
        [input, index]: [Address; 2],
    ) -> Result<Self> {
        let whole = &problem.whole;
        if whole.outputs == 0 {
            return Ok(Self::default());
        }
        check_axes(whole.kept.len())?;
        let job = Job {
            input: input.wrapping_add_signed(problem.first_row.data),
            first_output: whole.first_output,
            first_position: problem.first_row.index,
            ..super::lone_job(whole.computation.options, Count::new(whole.whole_count))
        };
        let sheet = Sheet {
            job,
            index: problem.index.at(index),
            rows: problem.rows(),
            row_step: problem.row_step,
            group_step: problem.group_step,
            vacancy: super::vacancy(&whole.computation, problem.fill),
            groups: problem.groups as u32,
            padding: 0,
            columns: Axes::new(&whole.kept),
        };
        let mut planner =
            Planner { problem, chip: chip.tuned(strategy), strategy, sheet, plan: Self::default() };
        if !problem.is_by_ids {
            planner.segments(whole.computation.fold, sheet, Places::UNSORTED)?;
        } else if !planner.table()? {
            planner.sort()?;
        }
        Ok(planner.plan)
    }
}

impl Planner<'_> {
    /// Whether neighbours in memory are in different columns.
    fn is_columnar(&self) -> bool {
        let stride = |axes: &[_]| axes.first().map_or(u64::MAX, memory_order);
        stride(&self.problem.whole.kept) < stride(&self.problem.whole.reduced)
    }

    fn input_bytes(&self) -> u64 {
        let problem = self.problem;
        (problem.columns() * problem.rows()).saturating_mul(problem.whole.element_size())
    }

    /// Blocks of the kernel `kind` of `fold` that the chip runs at once.
    fn capacity(&self, fold: &Definition, kind: Kind) -> u64 {
        fold.entry(kind)
            .map_or(0, |entry| (entry.blocks_per_multiprocessor * self.chip.multiprocessors).into())
    }

    /// The scratch memory that a plan for ids may take.
    fn room(&self) -> u64 {
        let inputs = self.input_bytes().saturating_add(self.sheet.rows * self.sheet.index.size);
        self.strategy.tuning.room_for_ids.unwrap_or(Plan::room_within(inputs.max(LEAST_WORKSPACE)))
    }

    /// Notes that a launch uses the scratch memory up to `end`.
    fn reserve(&mut self, end: u64) {
        self.plan.scratch_bytes = self.plan.scratch_bytes.max(end as usize);
    }
}
