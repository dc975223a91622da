//! Plans for segments: of the axis, or of a sorted list of its rows.

use bytemuck::Zeroable;
use warpfold_kernels::BLOCK;
use warpfold_kernels::collective::{Team, partial_bytes};
use warpfold_kernels::index::Divisor;
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::groups::search::{self, SEGMENT_COST, Shares};
use warpfold_kernels::kernel::groups::sort::UNSORTED;
use warpfold_kernels::kernel::groups::{Sheet, segments};
use warpfold_kernels::simt::WARP;

use super::{Planner, WARPS};
use crate::definition::Definition;
use crate::plan::{Launch, Params, VECTOR, floor_power_of_two};
use crate::{Error, Result};

/// The states of chunks may take this much, or a quarter of what the input does.
const CHUNK_BYTES: u64 = 24 << 20;
/// The flags for doubts and one tile fit in this, whatever room a test forces.
const LEAST_CHUNK_BYTES: u64 = 64 << 10;
/// A lane's loads in a chunk. More would leave one warp too much to do at the ends of a segment, and
/// fewer would add too many states to the traffic. A small input has fewer, to fill the chip.
const LOADS_PER_CHUNK: [u64; 2] = [16, 128];
/// The segments kernel counts its warps, and the rows in two chunks, in 31 bits.
const MAX_WARPS: u64 = 1 << 31;
const MAX_CHUNK_BITS: u32 = 29;
/// States that a lane merges, one after another, into a chunk of the next level.
const STATES_PER_LANE: u64 = 16;

/// Where things are in the scratch memory.
#[derive(Clone, Copy)]
pub(super) struct Places {
    /// The list of rows, or [`UNSORTED`].
    pub list: u64,
    /// The outputs, unless they go to the result.
    pub outputs: Option<u64>,
    /// Where the memory for chunks starts.
    pub free: u64,
    /// The most that those may take.
    pub room: u64,
}

impl Places {
    pub const UNSORTED: Self = Self { list: UNSORTED, outputs: None, free: 0, room: u64::MAX };
}

impl Planner<'_> {
    /// Lanes that share a column. The rest of a warp takes other columns.
    fn members(&self) -> u64 {
        let (warp, columns) = (u64::from(WARP), self.problem.columns());
        let spare = warp / columns.next_power_of_two().min(warp);
        let wanted =
            if self.is_columnar() { 1 } else { floor_power_of_two(self.problem.rows() / 4) };
        wanted.clamp(spare, warp)
    }

    /// Plans the segments kernel of `fold`, and the search before it.
    pub(super) fn segments(
        &mut self,
        fold: &'static Definition,
        mut sheet: Sheet,
        Places { list, outputs, free, room }: Places,
    ) -> Result<()> {
        let (rows, columns, members) = (sheet.rows, sheet.columns.count, self.members());
        let column_sets = columns.div_ceil(u64::from(WARP) / members);
        let cost = rows + SEGMENT_COST * u64::from(sheet.groups);
        let warps = 2 * WARPS * self.capacity(fold, Kind::Segments);
        let [fewest, most] = LOADS_PER_CHUNK.map(|loads| loads * members);
        let wanted = (cost.saturating_mul(column_sets) / warps).clamp(fewest, most);
        let fan_bits = self.strategy.fan_in.map_or(STATES_PER_LANE * members, u64::from).ilog2();

        let state_bytes =
            partial_bytes(fold.traits.state_size.max(fold.never_in_doubt().traits.state_size));
        let room = (self.input_bytes() / 4).max(CHUNK_BYTES).min(room).max(LEAST_CHUNK_BYTES);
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
        self.reserve(end);

        let params = search::Params {
            scratch: 0,
            offsets: sheet.index,
            segments: sheet.groups.into(),
            rows,
            shares,
        };
        let (blocks, params) = (
            shares.words().div_ceil(BLOCK.into()),
            Params::Search { params, is_sorted: list != UNSORTED },
        );
        self.plan.launches.push(Launch::helper(Kind::Search, blocks, 0, params)?);

        sheet.job.team = Team { lane_bits: members.ilog2(), ..Team::zeroed() };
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
                    sheet,
                };
                let blocks = params.warps.div_ceil(WARPS).min(most);
                self.plan.launches.push(Launch::new(
                    Some(fold),
                    entry,
                    blocks,
                    0,
                    Params::Segments { params, outputs },
                )?);
            }
        }
        Ok(())
    }
}
