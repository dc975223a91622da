//! Groups by ids. The rows are cut into parts by shape alone, and each part fills tables of its own,
//! which merge in order. The groups are cut into ranges too, but that changes no cell's elements.

use super::Job;
use super::feeder::{BATCH, Feeder, IN_ORDER};
use crate::Stopped;
use crate::cells::{CACHED, Cells, MAX_ROWS, Target};
use crate::plan::GRAIN;
use crate::recipe::Recipe;

/// Scratch memory may be this large, or as large as the input and its ids.
const LEAST_SCRATCH: u64 = 64_000_000;
/// The rows are split until there are this many jobs.
const TARGET_JOBS: u64 = 64;
/// A part has at least this many rows for each slot, to pay for starting and merging its table.
const ROWS_PER_SLOT: u64 = 8;
/// Ids that can be read in the time that one cell takes to update.
const IDS_PER_CELL: u64 = 2;
/// The slot of a row that a table does not take.
const NONE: u32 = u32::MAX;

/// The outputs of one table: some groups, in one tile of columns.
struct Block {
    tile: u64,
    first_group: u64,
    /// Groups from the first to the last.
    span: u32,
    /// If it has only some of those: which, from the first; and the slot of each in the span.
    only: Option<[Vec<u32>; 2]>,
}

impl Block {
    fn slots(&self) -> usize {
        self.only.as_ref().map_or(self.span as usize, |[listed, _]| listed.len())
    }

    /// The block of some of its `slots`, in rising order.
    fn narrowed(&self, slots: &[u32]) -> Self {
        let listed: Vec<_> = slots.iter().map(|slot| slot - slots[0]).collect();
        let span = listed[listed.len() - 1] + 1;
        let mut slot_of = vec![NONE; span as usize];
        listed.iter().zip(0..).for_each(|(&group, slot)| slot_of[group as usize] = slot);
        let first_group = self.first_group + u64::from(slots[0]);
        Self { tile: self.tile, first_group, span, only: Some([listed, slot_of]) }
    }
}

/// How one fold goes over the rows.
struct Pass<'a> {
    job: &'a Job<'a>,
    recipe: Recipe,
    parts: u64,
    /// The most slots, of all the blocks in hand, whose tables fit in the scratch memory.
    room: u64,
}

/// Reduces every group. Returns how many outputs were recomputed.
pub fn run(job: &Job) -> Result<u64, Stopped> {
    let (task, [fast, exact]) = (job.task, [0, 1].map(|fold| Pass::new(job, fold)));
    // Every range reads all the ids. That is worth it to busy the threads, or to fit the cache.
    let threads = if job.is_small { 1 } else { rayon::current_num_threads() as u64 };
    let bytes = task.groups * job.width * fast.recipe.cells.cell_size as u64;
    let for_cache = bytes.div_ceil(CACHED as u64).min(job.width / IDS_PER_CELL);
    let ranges = threads.div_ceil(fast.parts * job.tiles()).max(for_cache);
    let span = task.groups.div_ceil(ranges).min(fast.room.div_ceil(threads.div_ceil(fast.parts)));
    let blocks = (0..job.tiles()).flat_map(|tile| {
        (0..task.groups).step_by(span as usize).map(move |first_group| {
            let span = span.min(task.groups - first_group) as u32;
            Block { tile, first_group, span, only: None }
        })
    });

    let mut recomputed = 0;
    fast.in_waves(blocks, |blocks, doubts| {
        let doubted = blocks.iter().zip(&doubts).flat_map(|(block, slots)| {
            let width = job.width.min(job.columns - block.tile * job.width);
            recomputed += slots.len() as u64 * width;
            slots.chunks(exact.room as usize).map(|slots| block.narrowed(slots))
        });
        exact.in_waves(doubted, |_, doubts| {
            let is_settled = doubts.iter().all(Vec::is_empty);
            assert!(is_settled, "a fold's `finish` gave `None`, and so did its `Exact`");
            Ok(())
        })
    })?;
    Ok(recomputed)
}

impl<'a> Pass<'a> {
    /// For the job's fast `fold`, which is 0, or its exact one.
    fn new(job: &'a Job, fold: usize) -> Self {
        let (task, recipe) = (job.task, job.folds[fold].recipe(job.task.options.input));
        let parts = task.parts.map(u64::from).unwrap_or_else(|| {
            // Several tables together are no larger than the elements that they take.
            let least = ROWS_PER_SLOT.max((recipe.cells.cell_size / recipe.element_size) as u64);
            let worthwhile = (task.rows * job.width / GRAIN).min(task.rows / task.groups / least);
            // A power of two shares out evenly on most processors.
            1 << TARGET_JOBS.div_ceil(job.tiles()).min(worthwhile).max(1).ilog2()
        });
        let parts = parts.max(task.rows.div_ceil(MAX_ROWS)).max(1);
        // Broadcast elements take no memory.
        let stored = task.columns.iter().filter(|axis| axis.step.data != 0).map(|axis| axis.extent);
        let rows = |stride: i64| if stride == 0 { 1 } else { task.rows };
        let input = rows(task.row_step.data) * stored.product::<u64>() * recipe.element_size as u64
            + rows(task.index.stride as i64) * task.index.dtype.size() as u64;
        // A slot in doubt is listed twice, and has its place in a span.
        let slot = parts * job.width * recipe.cells.cell_size as u64 + 12;
        // The exact tables are made while the fast ones' doubts are held.
        let scratch = input.max(LEAST_SCRATCH) >> fold;
        Self { job, recipe, parts, room: (scratch / slot).max(1) }
    }

    /// Reduces `blocks`, as many at a time as there is room for. `then` gets those, and the slots in
    /// doubt of each.
    fn in_waves(
        &self,
        blocks: impl Iterator<Item = Block>,
        mut then: impl FnMut(&[Block], Vec<Vec<u32>>) -> Result<(), Stopped>,
    ) -> Result<(), Stopped> {
        let mut blocks = blocks.peekable();
        while blocks.peek().is_some() {
            let mut slots = 0;
            let mut fits = |block: &Block| {
                slots += block.slots() as u64;
                slots <= self.room
            };
            let wave: Vec<_> = std::iter::from_fn(|| blocks.next_if(&mut fits)).collect();
            let doubts = self.job.each(wave.len(), &|index| self.reduce(&wave[index]))?;
            then(&wave, doubts)?;
        }
        Ok(())
    }

    /// Returns the slots in doubt.
    fn reduce(&self, block: &Block) -> Result<Vec<u32>, Stopped> {
        let (job, mut columns) = (self.job, Vec::new());
        let tables = job.each(self.parts as usize, &|part| self.fill(block, part as u64))?;
        job.list_tile(block.tile, &mut columns);
        let listed = block.only.as_ref().map(|[listed, _]| &listed[..]);
        let target = Target { listed, ..job.target(block.first_group, &columns) };
        // SAFETY: the blocks of a wave have outputs of their own.
        Ok(unsafe { tables[0].finish(&tables[1..], target) })
    }

    /// The table of `block` for one `part` of the rows.
    fn fill(&self, block: &Block, part: u64) -> Result<Box<dyn Cells>, Stopped> {
        let (job, task) = (self.job, self.job.task);
        let boundary =
            |part| (u128::from(task.rows) * u128::from(part) / u128::from(self.parts)) as u64;
        let (mut feeder, end) = (Feeder::new(job, self.recipe), boundary(part + 1));
        Stopped::check(job.task.stop)?;
        feeder.turn_to(block.tile);
        feeder.start(block.slots());
        let (mut ids, mut slots, mut numbers) = ([0; BATCH], [0; BATCH], [0; BATCH]);
        for first in (boundary(part)..end).step_by(BATCH) {
            Stopped::check(job.task.stop)?;
            let len = (end - first).min(BATCH as u64) as usize;
            let (ids, slots) = (&mut ids[..len], &mut slots[..len]);
            // SAFETY: each row has an id.
            unsafe { task.index.read(first, ids, job.isa) };
            let taken = job.isa.run(
                #[inline(always)]
                || choose(block, ids, slots, &mut numbers),
            );
            // SAFETY: these are the task's rows.
            unsafe { feeder.feed(first, taken, &slots[..taken.len()]) };
        }
        Ok(feeder.cells)
    }
}

/// The numbers of the `ids` that `block` takes. Writes the slot of each of those.
#[inline(always)]
fn choose<'a>(
    block: &Block,
    ids: &[u64],
    slots: &mut [u32],
    numbers: &'a mut [u32; BATCH],
) -> &'a [u32] {
    let (first, span, mut greatest) = (block.first_group, u64::from(block.span), 0);
    for (slot, id) in slots.iter_mut().zip(ids) {
        let group = id.wrapping_sub(first);
        *slot = if group < span { group as u32 } else { NONE };
        greatest = greatest.max(*slot);
    }
    let slot_of = block.only.as_ref().map(|[_, slot_of]| &slot_of[..]);
    if greatest != NONE && slot_of.is_none() {
        return &IN_ORDER[..ids.len()];
    }
    // With no branch, since which rows are taken cannot be foreseen.
    let mut taken = 0;
    for (number, id) in (0..).zip(ids) {
        numbers[taken % BATCH] = number;
        taken += usize::from(id.wrapping_sub(first) < span);
    }
    let mut kept = 0;
    for index in 0..taken {
        let number = numbers[index];
        let group = ids[number as usize].wrapping_sub(first) as u32;
        let slot = slot_of.map_or(group, |slot_of| slot_of[group as usize]);
        (slots[kept], numbers[kept]) = (slot, number);
        kept += usize::from(slot != NONE);
    }
    &numbers[..kept]
}
