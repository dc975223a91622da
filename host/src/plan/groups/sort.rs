//! Plans for ids by a sort, after which each group is a segment of a list of rows.
//!
//! To fit the scratch memory, the rows may be cut into slabs that are sorted apart, and the groups
//! into ranges that are reduced in turn.

use std::ops::Range;

use warpfold_kernels::BLOCK;
use warpfold_kernels::index::{Axes, Axis, Divisor, Offset};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::groups::sort::{self, COUNT_BYTES, DIGIT_BITS, Step, UNSORTED};
use warpfold_kernels::kernel::groups::{Integers, Sheet, carry};
use warpfold_kernels::options::Flag;

use super::{Places, Planner, WARPS};
use crate::Result;
use crate::plan::{Launch, Params, VECTOR};

/// Each block of a sort reads the counts of all.
const MAX_BLOCKS: u64 = 256;
/// A list numbers its rows in 32 bits.
const MAX_SLAB_ROWS: u64 = 1 << 31;

/// How the scratch memory is shared out. The lists come first, and then what is carried. The rest
/// serves each sort, and after that a slab's states, the offsets and the chunks.
struct Budget {
    slab_rows: u64,
    /// Whether each slab has a list of its own, and so is sorted only once.
    keeps_lists: bool,
    /// Where the lists end.
    lists: u64,
    /// The most that each of the four later parts takes.
    part: u64,
}

impl Budget {
    /// `sorting` is what a sort of all the `rows` takes besides its list.
    fn new(rows: u64, sorting: u64, room: u64) -> Self {
        let keeps_lists = numbers(rows) <= room - room / 5;
        let spare = if keeps_lists { room - numbers(rows) } else { room - room / 3 };
        // A slab's second list takes two parts, and its counts fit in a third.
        let slab_rows = if keeps_lists && sorting <= spare { rows } else { spare / 8 };
        let slab_rows = slab_rows.clamp(1, MAX_SLAB_ROWS).next_multiple_of(VECTOR / 4);
        let lists = numbers(if keeps_lists { rows } else { slab_rows });
        Self { slab_rows, keeps_lists, lists, part: (spare / 4).saturating_sub(4 * VECTOR) }
    }
}

/// Bytes for so many `u32`s, in whole vectors.
fn numbers(count: u64) -> u64 {
    (count * 4).next_multiple_of(VECTOR)
}

/// Cuts `0..len` into runs of `most`. There is one at least.
fn runs(len: u64, most: u64) -> impl Iterator<Item = Range<u64>> {
    (0..len.div_ceil(most).max(1)).map(move |run| run * most..len.min((run + 1) * most))
}

/// The launches that sort some rows.
struct Sort {
    params: sort::Params,
    passes: u32,
    blocks: u64,
    /// Where its list is, and where the one is that takes turns with that.
    lists: [u64; 2],
}

impl Sort {
    /// Where the scratch memory that it uses ends.
    fn end(&self) -> u64 {
        self.params.counts + self.blocks * COUNT_BYTES
    }
}

impl Planner<'_> {
    pub(super) fn sort(&mut self) -> Result<()> {
        let (problem, fold) = (self.problem, self.problem.whole.computation.fold);
        let (rows, columns) = (problem.rows(), problem.columns());
        let budget = Budget::new(rows, self.sort_of(&(0..rows), 0, 0).end(), self.room());
        let carries = rows > budget.slab_rows;
        // A doubt would come too late, when only the last slab is in hand.
        let fold = if carries { fold.never_in_doubt() } else { fold };
        let (outputs, state) = (columns * u64::from(carries), fold.traits.state_size as u64);
        let range = (budget.part / (outputs * (state + 8)).max(4)).clamp(1, problem.groups);
        let table = |size: u64| (range * outputs * size).next_multiple_of(VECTOR);
        let (counts, carried) = (budget.lists, budget.lists + table(8));
        let fresh = carried + table(state);
        let offsets = fresh + table(state);

        for groups in runs(problem.groups, range) {
            for slab in runs(rows, budget.slab_rows) {
                let list = if budget.keeps_lists { slab.start * 4 } else { 0 };
                let sort = self.sort_of(&slab, list, fresh);
                if groups.start == 0 || !budget.keeps_lists {
                    self.launch_passes(&sort)?;
                }
                let sheet = self.bound(&sort, &slab, &groups, offsets)?;
                let (free, room) = (offsets + numbers(range + 1), budget.part);
                let places = Places { list, outputs: carries.then_some(fresh), free, room };
                if !carries {
                    self.segments(fold, sheet, places)?;
                    continue;
                }
                self.segments(fold, self.keeping_states(sheet), places)?;
                let params = Params::Carry(carry::Params {
                    fresh,
                    carried,
                    counts,
                    columns: Divisor::new(columns),
                    is_first: (slab.start == 0).into(),
                    is_last: (slab.end == rows).into(),
                    sheet,
                });
                let entry = fold.entry(Kind::Carry).expect("a fold that is never in doubt has it");
                let blocks = (u64::from(sheet.groups) * columns).div_ceil(BLOCK.into());
                self.plan.launches.push(Launch::new(Some(fold), entry, blocks, 0, params)?);
            }
        }
        Ok(())
    }

    /// A sort of the rows of `slab` into `list`, with the scratch memory from `free` on.
    fn sort_of(&self, slab: &Range<u64>, list: u64, free: u64) -> Sort {
        let (Sheet { index: ids, groups, .. }, rows) = (self.sheet, slab.end - slab.start);
        let passes = if rows == 0 { 0 } else { (groups.ilog2() + 1).div_ceil(DIGIT_BITS) };
        let trips = rows.div_ceil(WARPS * u64::from(sort::TRIP)).max(1);
        let share = trips.div_ceil(self.strategy.parts.map_or(MAX_BLOCKS, u64::from));
        let address = ids.address.wrapping_add(slab.start.wrapping_mul(ids.stride as u64));
        let params = sort::Params {
            scratch: 0,
            ids: Integers { address, ..ids },
            from: list,
            to: 0,
            counts: free + if passes > 1 { numbers(rows) } else { 0 },
            share: share * u64::from(sort::TRIP),
            rows: rows as u32,
            groups,
            first_group: 0,
            offsets: 0,
            shift: 0,
            step: Step::Bound,
        };
        Sort { params, passes, blocks: trips.div_ceil(share), lists: [list, free] }
    }

    fn launch_passes(&mut self, sort: &Sort) -> Result<()> {
        let mut from = UNSORTED;
        for pass in 0..sort.passes {
            // The last pass writes the first list.
            let (to, shift) =
                (sort.lists[(sort.passes - 1 - pass) as usize % 2], pass * DIGIT_BITS);
            for step in [Step::Count, Step::Place] {
                self.launch_step(
                    sort::Params { from, to, shift, step, ..sort.params },
                    sort.blocks,
                )?;
            }
            from = to;
        }
        self.reserve(sort.end());
        Ok(())
    }

    fn launch_step(&mut self, params: sort::Params, blocks: u64) -> Result<()> {
        let launch = Launch::helper(Kind::Sort, blocks, sort::SHARED_BYTES, Params::Sort(params))?;
        self.plan.launches.push(launch);
        Ok(())
    }

    /// Plans to write at `to` the offsets of `groups` in the list of `slab`. Returns their sheet.
    fn bound(
        &mut self,
        sort: &Sort,
        slab: &Range<u64>,
        groups: &Range<u64>,
        to: u64,
    ) -> Result<Sheet> {
        let mut sheet = Sheet {
            index: Integers { address: to, stride: 4, greatest: u32::MAX.into(), size: 4 },
            rows: slab.end - slab.start,
            groups: (groups.end - groups.start) as u32,
            ..self.sheet
        };
        let (first_group, offsets) = (groups.start as u32, sheet.groups + 1);
        let blocks = offsets.div_ceil(BLOCK).into();
        self.launch_step(sort::Params { to, first_group, offsets, ..sort.params }, blocks)?;
        let first_row = sheet.row_step.times(slab.start);
        sheet.job.input = sheet.job.input.wrapping_add_signed(first_row.data);
        sheet.job.first_position += first_row.index;
        sheet.job.first_output += sheet.group_step * groups.start as i64;
        Ok(sheet)
    }

    /// `sheet`, with a state for each output, in the order in which the carry kernel reads them.
    fn keeping_states(&self, mut sheet: Sheet) -> Sheet {
        let mut columns = 1;
        let packed = self.problem.whole.kept.iter().map(|&Axis { extent, step }| {
            let step = Offset { index: columns, ..step };
            columns *= extent as i64;
            Axis { extent, step }
        });
        sheet.columns = Axes::new(&packed.collect::<Vec<_>>());
        (sheet.group_step, sheet.job.first_output) = (columns, 0);
        (sheet.job.options.keeps_state, sheet.vacancy.fills) = (Flag::ON, false.into());
        sheet
    }
}
