//! Plans for segments and groups.

use bytemuck::Zeroable;
use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::{Team, partial_bytes};
use warpfold_kernels::fold::{Count, Table};
use warpfold_kernels::index::{Axes, Divisor};
use warpfold_kernels::kernel::groups::search::{self, SEGMENT_COST, Shares};
use warpfold_kernels::kernel::groups::sort::{self, COUNT_BYTES, DIGIT_BITS, UNSORTED};
use warpfold_kernels::kernel::groups::{Integers, Sheet, segments, table};
use warpfold_kernels::kernel::{Job, Kind};
use warpfold_kernels::simt::{Address, WARP};

use super::{Chip, Launch, Params, Plan, SECTOR, Strategy, VECTOR, check_axes, floor_power_of_two};
use crate::definition::Definition;
use crate::groups::Grouped;
use crate::problem::memory_order;
use crate::{Error, Result};

const WARPS: u64 = (BLOCK / WARP) as u64;
/// A table may take this much scratch memory, or as much as the input and the ids do.
const TABLE_BYTES: u64 = 60_000_000;
/// The states of chunks may take this much, or a quarter of what the input does.
const CHUNK_BYTES: u64 = 24 << 20;
/// Each block of a sort reads the counts of all.
const MAX_SORT_BLOCKS: u64 = 256;
/// A lane's loads in a chunk. More would leave one warp too much to do at the ends of a segment, and
/// fewer would add too many states to the traffic. A small input has fewer, to fill the chip.
const LOADS_PER_CHUNK: [u64; 2] = [16, 128];
/// The segments kernel counts its warps, and the rows in two chunks, in 31 bits.
const MAX_WARPS: u64 = 1 << 31;
const MAX_CHUNK_BITS: u32 = 29;
/// States that a lane merges, one after another, into a chunk of the next level.
const STATES_PER_LANE: u64 = 16;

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
            fill: problem.fill.unwrap_or_default(),
            fills: (problem.fill.is_some() && !job.options.keeps_state.is_on()).into(),
            counts_axis: problem.counts_axis().into(),
            groups: problem.groups as u32,
            padding: 0,
            columns: Axes::new(&whole.kept),
        };
        let mut planner =
            Planner { problem, chip: chip.tuned(strategy), strategy, sheet, plan: Self::default() };
        if !problem.is_by_ids {
            planner.segments(UNSORTED, 0)?;
        } else if !planner.table()? {
            let (list, free) = planner.sort()?;
            planner.segments(list, free)?;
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

    /// Plans the table kernel, if it suits. It reads each column alone.
    fn table(&mut self) -> Result<bool> {
        let (problem, fold) = (self.problem, self.problem.whole.computation.fold.never_in_doubt());
        let Some(entry) = fold.entry(Kind::Table) else { return Ok(false) };
        let (rows, columns, capacity) =
            (problem.rows(), problem.columns(), self.capacity(fold, Kind::Table));
        let cells = u64::from(entry.cells + 1) * problem.groups;
        let bytes = (cells * 8).saturating_mul(columns);
        let room = self.input_bytes().saturating_add(rows * self.sheet.index.size).max(TABLE_BYTES);
        let is_wide = self.is_columnar() && columns * problem.whole.element_size() >= SECTOR;
        // A block must have enough rows to pay for its shared memory, unless the chip is idle anyway.
        let trips = rows.div_ceil(table::TRIP).max(1);
        if self.strategy.tuning.always_sorts
            || is_wide
            || (trips < 4 && columns > capacity)
            || bytes > room
            || cells >= u32::MAX.into()
            || problem.whole.whole_count > 1 << Table::COUNT_BITS
        {
            return Ok(false);
        }
        let parts = self.strategy.parts.map_or((capacity / columns).max(1), u64::from);
        let (share, vectors) = (trips.div_ceil(parts), bytes.div_ceil(VECTOR));
        for (step, blocks, shared_bytes) in [
            (table::Step::Clear, vectors.div_ceil(BLOCK.into()).min(4 * capacity), 0),
            (table::Step::Deposit, columns * trips.div_ceil(share), table::SHARED_BYTES),
            (table::Step::Collect, problem.whole.outputs.div_ceil(BLOCK.into()), 0),
        ] {
            let params = table::Params {
                step,
                share: share * table::TRIP,
                vectors,
                columns: Divisor::new(columns),
                groups: Divisor::new(problem.groups),
                sheet: self.sheet,
            };
            self.plan.launches.push(Launch::new(
                Some(fold),
                entry,
                blocks,
                shared_bytes,
                Params::Table(params),
            )?);
        }
        self.plan.scratch_bytes = (vectors * VECTOR) as usize;
        Ok(true)
    }

    /// Plans a sort, whose offsets become the index. Returns where its list is in the scratch memory,
    /// and where what it no longer needs starts.
    fn sort(&mut self) -> Result<(u64, u64)> {
        let (rows, groups) = (self.problem.rows(), self.sheet.groups);
        let Ok(short_rows) = u32::try_from(rows) else {
            return Err(Error::BadGroups {
                problem: format!("a GPU sorts under 2^32 ids at once, not {rows}"),
            });
        };
        let passes = if rows == 0 { 0 } else { (groups.ilog2() + 1).div_ceil(DIGIT_BITS) };
        let trips = rows.div_ceil(WARPS * u64::from(sort::TRIP)).max(1);
        let share = trips.div_ceil(self.strategy.parts.map_or(MAX_SORT_BLOCKS, u64::from));
        let (blocks, list_bytes) = (trips.div_ceil(share), (rows * 4).next_multiple_of(VECTOR));
        let mut params = sort::Params {
            scratch: 0,
            ids: self.sheet.index,
            from: UNSORTED,
            to: 0,
            counts: list_bytes * u64::from(passes.min(2)),
            share: share * u64::from(sort::TRIP),
            rows: short_rows,
            groups,
            shift: 0,
            step: sort::Step::Count,
        };
        let mut launch = |params: sort::Params, blocks: u64| -> Result<()> {
            self.plan.launches.push(Launch::helper(
                Kind::Sort,
                blocks,
                sort::SHARED_BYTES,
                Params::Sort(params),
            )?);
            Ok(())
        };
        for pass in 0..passes {
            // Two lists take turns, so that the last pass writes the first.
            (params.to, params.shift) =
                (u64::from((passes - 1 - pass) % 2) * list_bytes, pass * DIGIT_BITS);
            launch(params, blocks)?;
            launch(sort::Params { step: sort::Step::Place, ..params }, blocks)?;
            params.from = params.to;
        }
        let offsets = u64::from(groups) + 1;
        launch(
            sort::Params { step: sort::Step::Bound, to: list_bytes, ..params },
            offsets.div_ceil(BLOCK.into()),
        )?;
        self.plan.scratch_bytes = (params.counts + blocks * COUNT_BYTES) as usize;
        self.sheet.index =
            Integers { address: list_bytes, stride: 4, greatest: u32::MAX.into(), size: 4 };
        Ok((0, list_bytes + (offsets * 4).next_multiple_of(VECTOR)))
    }

    /// Lanes that share a column. The rest of a warp takes other columns.
    fn members(&self) -> u64 {
        let (warp, columns) = (u64::from(WARP), self.problem.columns());
        let spare = warp / columns.next_power_of_two().min(warp);
        let wanted =
            if self.is_columnar() { 1 } else { floor_power_of_two(self.problem.rows() / 4) };
        wanted.clamp(spare, warp)
    }

    /// Plans the segments kernel for the rows in `list`, with the scratch memory from `free` on.
    fn segments(&mut self, list: u64, free: u64) -> Result<()> {
        let (problem, fold) = (self.problem, self.problem.whole.computation.fold);
        let (rows, columns, members) = (problem.rows(), problem.columns(), self.members());
        let column_sets = columns.div_ceil(u64::from(WARP) / members);
        let cost = rows + SEGMENT_COST * problem.groups;
        let warps = 2 * WARPS * self.capacity(fold, Kind::Segments);
        let [fewest, most] = LOADS_PER_CHUNK.map(|loads| loads * members);
        let wanted = (cost.saturating_mul(column_sets) / warps).clamp(fewest, most);
        let fan_bits = self.strategy.fan_in.map_or(STATES_PER_LANE * members, u64::from).ilog2();

        let state_bytes =
            partial_bytes(fold.traits.state_size.max(fold.never_in_doubt().traits.state_size));
        let room = (self.input_bytes() / 4).max(CHUNK_BYTES);
        let mut bits = self.strategy.tuning.chunk_rows.unwrap_or(wanted).ilog2();
        let (shares, levels, states, end) = loop {
            let shares = Shares {
                start: free,
                bits: bits.into(),
                chunks: rows >> bits,
                tiles: (cost >> bits) + 1,
            };
            // A level of one chunk, or of a few, would save less than its launch costs.
            let counts = (0..u64::BITS / fan_bits).map(|level| shares.chunks >> (level * fan_bits));
            let levels: Vec<_> = counts.take_while(|&chunks| chunks > 1).collect();
            let states = free + (shares.words() * 4).next_multiple_of(VECTOR);
            let end = states.saturating_add(
                (levels.iter().sum::<u64>() * columns).saturating_mul(state_bytes as u64),
            );
            let blocks = (shares.tiles.saturating_mul(column_sets)).div_ceil(WARPS);
            if end - free <= room && blocks < MAX_WARPS / WARPS {
                break (shares, levels, states, end);
            } else if bits == MAX_CHUNK_BITS {
                return Err(Error::TooManyBlocks { blocks });
            }
            bits += 1;
        };
        self.plan.scratch_bytes = self.plan.scratch_bytes.max(end as usize);

        let params = search::Params {
            scratch: 0,
            offsets: self.sheet.index,
            segments: problem.groups,
            rows,
            shares,
        };
        let (blocks, params) = (
            shares.words().div_ceil(BLOCK.into()),
            Params::Search { params, is_sorted: list != UNSORTED },
        );
        self.plan.launches.push(Launch::helper(Kind::Search, blocks, 0, params)?);

        self.sheet.job.team = Team { lane_bits: members.ilog2(), ..Team::zeroed() };
        for (fold, is_again) in [Some(fold), fold.exact].into_iter().flatten().zip([false, true]) {
            let entry = fold.entry(Kind::Segments).expect("every fold has this kernel");
            // The blocks of a second try usually have nothing to do, and each costs time to start.
            let most = if is_again { self.capacity(fold, Kind::Segments) } else { i32::MAX as u64 };
            for (level, items) in levels.iter().chain([&shares.tiles]).enumerate() {
                let params = segments::Params {
                    shares,
                    list,
                    states,
                    warps: items * column_sets,
                    column_sets: Divisor::new(column_sets),
                    fan_bits,
                    levels: level as u32,
                    makes_chunks: (level < levels.len()).into(),
                    is_again: is_again.into(),
                    sheet: self.sheet,
                };
                let blocks = params.warps.div_ceil(WARPS).min(most);
                self.plan.launches.push(Launch::new(
                    Some(fold),
                    entry,
                    blocks,
                    0,
                    Params::Segments(params),
                )?);
            }
        }
        Ok(())
    }
}
