//! Plans medians and quantiles: the first kernel that has room for an output's keys.

use std::fmt;

use warpfold_kernels::BLOCK;
use warpfold_kernels::entry::{Entry, HELPERS};
use warpfold_kernels::index::{Axes, Axis, Divisor};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::select::histogram::Teams;
use warpfold_kernels::select::reader::Reader;
use warpfold_kernels::select::{MAX_QUANTILES, Task, network, passes, resident};

use super::launch::Buffers;
use super::{
    Chip, Launch, MAX_SHARED_BYTES, MOST_DOUBLED, Params, Plan, SECTOR, Strategy, VECTOR,
    is_aligned, is_columnar,
};
use crate::Result;
use crate::problem::Problem;
use crate::quantiles::Selection;

/// The keys that a thread of the resident kernel holds, unless its output needs more of a whole block. More
/// would leave a multiprocessor too few blocks, and fewer would not pay for each round's sums.
const RESIDENT_BYTES: u64 = 128;
/// log2 of the bins of a block that makes passes. Four such blocks fit in a multiprocessor.
const MOST_BIN_BITS: u32 = 13;
/// The most searches that share those. More would make digits short, and so passes many.
const MOST_SEARCHES: u64 = 64;
/// The least that a part of a split tile reads, to pay for handing in its bins.
const LEAST_PART_BYTES: u64 = 64 << 10;
/// The most elements that it reads, so that its bins cannot overflow.
const MOST_PART_ELEMENTS: u64 = 1 << 31;
/// The waves of blocks that make the last one matter little, if one wave cannot be filled evenly.
const WAVES: u64 = 4;

/// The parameters of a kernel that selects.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Select {
    Network(network::Params),
    Resident(resident::Params),
    Passes(passes::Params),
}

impl Select {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Network(params) => bytemuck::bytes_of(params),
            Self::Resident(params) => bytemuck::bytes_of(params),
            Self::Passes(params) => bytemuck::bytes_of(params),
        }
    }

    fn task(&mut self) -> &mut Task {
        match self {
            Self::Network(network::Params { task, .. })
            | Self::Resident(resident::Params { task, .. })
            | Self::Passes(passes::Params { task, .. }) => task,
        }
    }

    /// Fills in the addresses.
    pub fn bind(&mut self, buffers: &Buffers) {
        let task = self.task();
        (task.input, task.output) = (buffers.input, buffers.output);
        if let Self::Passes(params) = self {
            params.scratch = buffers.scratch;
        }
    }
}

/// What a launch does, in words.
impl fmt::Display for Select {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Network(_) => write!(out, "sorts each output in one thread's registers"),
            Self::Resident(resident::Params { reader, .. }) => {
                write!(out, "searches {} output(s) at a time in shared memory", reader.slots())
            }
            Self::Passes(passes::Params { bits: 0, .. }) => write!(out, "clears the histograms"),
            Self::Passes(passes::Params { teams, parts, bits, .. }) => {
                let passes = if parts.get() > 1 { 1 } else { bits.div_ceil(teams.digit_bits) };
                write!(out, "reads the input {passes} time(s), for {} bits each", teams.digit_bits)
            }
        }
    }
}

impl Plan {
    /// The plan of a `problem` with this `selection`. A forced number of parts also forces passes.
    pub(super) fn selecting(
        problem: &Problem,
        selection: &Selection,
        chip: Chip,
        strategy: &Strategy,
    ) -> Result<Self> {
        strategy.require(strategy.kernel.is_none(), || "selection has its own kernels".into())?;
        let task = Task {
            input: 0,
            output: 0,
            first_output: problem.first_output,
            ranking: selection.ranking,
            quantiles: 0,
            q: [0.0; MAX_QUANTILES],
            places: bytemuck::Zeroable::zeroed(),
            kept: Axes::new(&problem.kept),
        };
        let planner = Planner { problem, q: &selection.q, task };
        let may_hold = strategy.parts.is_none() || problem.count.elements == 0;
        match may_hold.then(|| planner.network().or_else(|| planner.resident())).flatten() {
            Some(launch) => {
                let launches = planner.for_all_quantiles(&[launch?], MAX_QUANTILES);
                Ok(Self { launches, ..Self::default() })
            }
            None => planner.passes(chip, strategy),
        }
    }
}

struct Planner<'a> {
    problem: &'a Problem,
    q: &'a [f64],
    /// With no quantiles yet.
    task: Task,
}

impl Planner<'_> {
    fn key_size(&self) -> u64 {
        self.problem.element_size().max(4)
    }

    fn entry(&self, kind: Kind) -> Entry {
        let mut widths = HELPERS.iter().filter(|entry| entry.kind == kind);
        *widths.nth(self.problem.element_size().ilog2() as usize).expect("every width is compiled")
    }

    fn launch(&self, kind: Kind, blocks: u64, shared_bytes: u32, params: Select) -> Result<Launch> {
        Launch::new(None, self.entry(kind), blocks, shared_bytes, Params::Select(params))
    }

    /// Repeats `launches` for every quantile, so many `at_once`.
    fn for_all_quantiles(&self, launches: &[Launch], at_once: usize) -> Vec<Launch> {
        let mut all = Vec::new();
        for (batch, q) in self.q.chunks(at_once).enumerate() {
            for mut launch in launches.iter().cloned() {
                if let Params::Select(params) = &mut launch.params {
                    let task = params.task();
                    task.first_output += (batch * at_once) as i64 * self.problem.outputs as i64;
                    task.quantiles = q.len() as u64;
                    task.q[..q.len()].copy_from_slice(q);
                    task.places = task.q.map(|q| task.ranking.place(q, task.ranking.count));
                }
                all.push(launch);
            }
        }
        all
    }

    fn network(&self) -> Option<Result<Launch>> {
        let (count, key_size) = (self.problem.count.elements, self.key_size());
        let narrow = network::NARROW as u64 / key_size;
        let (kind, held) = match count <= narrow {
            true => (Kind::Network, narrow),
            false => (Kind::WideNetwork, network::WIDE as u64 / key_size),
        };
        let shared_keys = count.max(narrow);
        if shared_keys > MAX_SHARED_BYTES / (key_size * u64::from(BLOCK)) || count > held {
            return None;
        }
        let group = count.next_power_of_two().max(network::MIN_GROUP as u64);
        let reduced = Axes::new(&self.problem.reduced);
        let mut params = network::Params {
            task: self.task,
            group_bits: group.ilog2(),
            shared_keys: shared_keys as u32,
            filled: 0,
            offsets: [0; network::MAX_HELD],
        };
        for key in (0..held).filter(|key| key % group < count) {
            params.filled |= 1 << key;
            params.offsets[key as usize] = reduced.locate(key % group).data;
        }
        let blocks = self.problem.outputs.div_ceil(held / group * u64::from(BLOCK));
        let shared_bytes = (shared_keys * key_size) as u32 * BLOCK;
        Some(self.launch(kind, blocks, shared_bytes, Select::Network(params)))
    }

    fn resident(&self) -> Option<Result<Launch>> {
        let bytes = self.problem.count.elements * self.key_size();
        if bytes > MAX_SHARED_BYTES {
            return None;
        }
        let members = bytes.div_ceil(RESIDENT_BYTES).next_power_of_two().min(BLOCK.into());
        let params =
            resident::Params::new(self.task, self.reader(members.ilog2()), self.key_size() as u32);
        let shared_bytes = params.shared_bytes();
        let blocks = self.problem.outputs.div_ceil(params.reader.slots().into());
        (u64::from(shared_bytes) <= MAX_SHARED_BYTES)
            .then(|| self.launch(Kind::Resident, blocks, shared_bytes, Select::Resident(params)))
    }

    fn passes(&self, chip: Chip, strategy: &Strategy) -> Result<Plan> {
        let (problem, size) = (self.problem, self.problem.element_size());
        let slots = match is_columnar(problem) {
            true => (SECTOR / size.max(2)).min(problem.kept[0].extent.next_power_of_two()),
            false => 1,
        };
        let at_once =
            self.q.len().clamp(1, MAX_QUANTILES.min((MOST_SEARCHES / 2 / slots) as usize));
        let team_bits = (slots * 2 * at_once.next_power_of_two() as u64).ilog2();
        let (width, lane_bits) = (8 * size as u32, BLOCK.ilog2() - team_bits);
        let rounds = width.div_ceil(MOST_BIN_BITS - team_bits);
        let digit_bits = width.div_ceil(rounds).max(lane_bits + 2);
        let teams = Teams { count: 1 << team_bits, lane_bits, digit_bits };
        let mut params = passes::Params {
            task: self.task,
            reader: self.reader(BLOCK.ilog2() - slots.ilog2()),
            teams,
            parts: Divisor::ONE,
            scratch: 0,
            bits: width,
            backwards: 0,
            padding: 0,
        };

        let tiles = problem.outputs.div_ceil(slots);
        let parts = strategy.parts.map_or_else(|| self.parts(&params, tiles, chip), u64::from);
        params.parts = Divisor::new(parts.max(1));
        let launch = |blocks: u64, params| {
            self.launch(Kind::Passes, blocks, teams.shared_bytes(), Select::Passes(params))
        };
        if parts <= 1 {
            let launches = self.for_all_quantiles(&[launch(tiles, params)?], at_once);
            return Ok(Plan { launches, ..Plan::default() });
        }
        let round = |round: u32| {
            let bits = width - round * teams.digit_bits;
            launch(tiles * parts, passes::Params { bits, backwards: round % 2, ..params })
        };
        let rounds: Vec<_> =
            (0..width.div_ceil(teams.digit_bits)).map(round).collect::<Result<_>>()?;
        let mut launches = vec![launch(tiles, passes::Params { bits: 0, ..params })?];
        launches.extend(self.for_all_quantiles(&rounds, at_once));
        let scratch_bytes = (tiles * params.tile_bytes()) as usize;
        Ok(Plan { launches, scratch_bytes, ..Plan::default() })
    }

    /// How many blocks share each of the `tiles` of `params`.
    fn parts(&self, params: &passes::Params, tiles: u64, chip: Chip) -> u64 {
        let resident = self.entry(Kind::Passes).blocks_per_multiprocessor;
        let capacity = u64::from(resident * chip.multiprocessors);
        let waves = if tiles * 2 * WAVES <= capacity { 1 } else { WAVES };
        let count = self.problem.count.elements;
        let tile_bytes = count * self.problem.element_size() * u64::from(params.reader.slots());
        let has_room = tiles.saturating_mul(params.tile_bytes()) <= MOST_DOUBLED as u64;
        let worthwhile = (waves * capacity / tiles).min(tile_bytes / LEAST_PART_BYTES);
        count.div_ceil(MOST_PART_ELEMENTS).max(if has_room { worthwhile } else { 1 })
    }

    /// How `2^member_bits` threads read each output: in vectors, if its runs are made of whole ones.
    fn reader(&self, member_bits: u32) -> Reader {
        let (problem, mut packets) = (self.problem, self.problem.reduced.clone());
        let is_columnar = is_columnar(problem);
        let in_vectors = super::has_contiguous_runs(problem) && is_aligned(problem);
        let per_packet = if in_vectors { VECTOR / problem.element_size() } else { 1 };
        if let Some(run) = packets.first_mut() {
            *run = Axis { extent: run.extent / per_packet, step: run.step.times(per_packet) };
        }
        Reader {
            member_bits,
            packet_bits: per_packet.ilog2(),
            is_columnar: is_columnar.into(),
            padding: 0,
            packets: Axes::new(&packets),
        }
    }
}
