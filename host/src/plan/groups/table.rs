//! Plans for ids by a table of cells.

use warpfold_kernels::BLOCK;
use warpfold_kernels::fold::Table;
use warpfold_kernels::index::Divisor;
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::groups::table;

use super::Planner;
use crate::Result;
use crate::plan::{Launch, Params, SECTOR, VECTOR};

impl Planner<'_> {
    /// Plans the table kernel, if it suits. It reads each column alone.
    pub(super) fn table(&mut self) -> Result<bool> {
        let (problem, fold) = (self.problem, self.problem.whole.computation.fold.never_in_doubt());
        let Some(entry) = fold.entry(Kind::Table) else { return Ok(false) };
        let (rows, columns, capacity) =
            (problem.rows(), problem.columns(), self.capacity(fold, Kind::Table));
        let cells = u64::from(entry.cells + 1) * problem.groups;
        let bytes = (cells * 8).saturating_mul(columns);
        let is_wide = self.is_columnar() && columns * problem.whole.element_size() >= SECTOR;
        // A block must have enough rows to pay for its shared memory, unless the chip is idle anyway.
        let trips = rows.div_ceil(table::TRIP).max(1);
        if self.strategy.tuning.always_sorts
            || is_wide
            || (trips < 4 && columns > capacity)
            || bytes > self.room()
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
        self.reserve(vectors * VECTOR);
        Ok(true)
    }
}
