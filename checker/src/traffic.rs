//! Counts what a warp's accesses cost: sectors of global memory, and passes through shared banks.
//!
//! Lanes run one after another here, so a *request* is put together afterwards: it is the n-th
//! time that each lane of a warp makes one call, counting from the warp's last shuffle or barrier.

use std::{fmt, iter::Sum, ops::AddAssign};

use warpfold_kernels::simt::WARP;

use crate::{Access, Action, Site, Space};

const LANES: usize = WARP as usize;
const SECTOR_BYTES: u64 = 32;
const BANKS: usize = 32;
const BANK_BYTES: usize = 4;

/// The cost of some requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Loads, stores or atomics, as warps issue them.
    pub requests: u64,
    /// Lanes that took part, over all requests.
    pub lanes: u64,
    /// The 32-byte sectors that each global request touched, added up.
    pub sectors: u64,
    /// Passes through shared memory's banks, beyond those that requests without conflicts need.
    pub conflicts: u64,
    /// The most words that one shared request wanted from one bank at once. 1 is no conflict.
    pub degree: u64,
}

impl Counts {
    /// 4 when a warp reads 32 neighbouring words, and 32 when they are far apart.
    pub fn sectors_per_request(&self) -> f64 {
        self.sectors as f64 / self.requests.max(1) as f64
    }

    /// 32 unless warps diverge or are short.
    pub fn lanes_per_request(&self) -> f64 {
        self.lanes as f64 / self.requests.max(1) as f64
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.lanes += other.lanes;
        self.sectors += other.sectors;
        self.conflicts += other.conflicts;
        self.degree = self.degree.max(other.degree);
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

/// The cost of one call in a kernel's source.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Line {
    /// The call.
    pub site: Site,
    /// Which memory it goes to.
    pub space: Space,
    /// What it does.
    pub action: Action,
    /// What it cost.
    pub counts: Counts,
}

/// The cost of launches, line by line. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    lines: Vec<Line>,
}

impl Traffic {
    /// Every call that touched memory, in source order.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// The total of the loads from `space`.
    pub fn loads(&self, space: Space) -> Counts {
        self.total(space, &[Action::Read, Action::CachedRead])
    }

    /// The total of the plain stores to `space`.
    pub fn stores(&self, space: Space) -> Counts {
        self.total(space, &[Action::Write])
    }

    fn total(&self, space: Space, actions: &[Action]) -> Counts {
        let wanted = |line: &&Line| line.space == space && actions.contains(&line.action);
        self.lines.iter().filter(wanted).map(|line| line.counts).sum()
    }

    fn add(&mut self, line: Line) {
        let key = |line: &Line| (line.site, line.space, line.action);
        match self.lines.binary_search_by_key(&key(&line), key) {
            Ok(index) => self.lines[index].counts += line.counts,
            Err(index) => self.lines.insert(index, line),
        }
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        other.lines.into_iter().for_each(|line| self.add(line));
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "requests  lanes each  sectors each  bank degree  conflicts  access")?;
        for Line { site, space, action, counts } in &self.lines {
            write!(f, "{:>8}  {:>10.1}  ", counts.requests, counts.lanes_per_request())?;
            match space {
                Space::Global => write!(f, "{:>12.1}  {:22}", counts.sectors_per_request(), "")?,
                Space::Shared => {
                    write!(f, "{:12}  {:>11}  {:>9}", "", counts.degree, counts.conflicts)?
                }
            }
            writeln!(f, "  {space} {action} at {site}")?;
        }
        Ok(())
    }
}

/// Stands for the address of a lane that takes no part in a request.
const IDLE: u64 = u64::MAX;

/// A call, and the running warp's unfinished requests from it.
struct Call {
    line: Line,
    size: usize,
    requests: Vec<[u64; LANES]>,
    turns: [usize; LANES],
}

/// Gathers the running warp's accesses into requests.
#[derive(Default)]
pub(crate) struct Meter {
    calls: Vec<Call>,
    last: usize,
}

impl Meter {
    /// Notes an access, or with `active` false, that its lane sits this request out.
    pub fn note(&mut self, access: &Access, active: bool) {
        let &Access { space, action, site, size, .. } = access;
        let is_it = |call: &Call| {
            std::ptr::eq(call.line.site, site) && call.line.action == action && call.size == size
        };
        if self.last >= self.calls.len() || !is_it(&self.calls[self.last]) {
            self.last = self.calls.iter().position(is_it).unwrap_or_else(|| {
                let line = Line { site, space, action, counts: Counts::default() };
                self.calls.push(Call { line, size, requests: Vec::new(), turns: [0; LANES] });
                self.calls.len() - 1
            });
        }
        let (call, lane) = (&mut self.calls[self.last], access.thread as usize % LANES);
        let turn = call.turns[lane];
        call.turns[lane] += 1;
        if turn == call.requests.len() {
            call.requests.push([IDLE; LANES]);
        }
        if active {
            call.requests[turn][lane] = access.address;
        }
    }

    /// Counts the requests so far. Every lane of the warp has stopped.
    pub fn settle(&mut self) {
        for call in &mut self.calls {
            if call.requests.is_empty() {
                continue;
            }
            for request in &mut call.requests {
                call.line.counts += cost(call.line.space, call.size, request);
            }
            call.requests.clear();
            call.turns = [0; LANES];
        }
    }

    pub fn finish(mut self) -> Traffic {
        self.settle();
        let mut traffic = Traffic::default();
        let made = self.calls.into_iter().filter(|call| call.line.counts.requests > 0);
        made.for_each(|call| traffic.add(call.line));
        traffic
    }
}

fn cost(space: Space, size: usize, addresses: &mut [u64; LANES]) -> Counts {
    let lanes = addresses.iter().filter(|&&address| address != IDLE).count() as u64;
    let mut counts = Counts { requests: lanes.min(1), lanes, ..Counts::default() };
    match space {
        Space::Global => for_each_distinct(addresses, SECTOR_BYTES, |_| counts.sectors += 1),
        // A pass moves a word from each bank, so 8-byte accesses go by half warps and 16-byte ones
        // by quarters. They are aligned, so they collide exactly when their first words do.
        Space::Shared => {
            for group in addresses.chunks_mut(BANKS * BANK_BYTES / size.max(BANK_BYTES)) {
                let (mut wanted, mut degree) = ([0; BANKS], 0);
                for_each_distinct(group, BANK_BYTES as u64, |word| {
                    wanted[word as usize % BANKS] += 1;
                    degree = wanted[word as usize % BANKS].max(degree);
                });
                counts.conflicts += degree.max(1) - 1;
                counts.degree = counts.degree.max(degree);
            }
        }
    }
    counts
}

/// Visits the index of each piece of `piece_bytes` that holds an address, once.
#[inline(always)]
fn for_each_distinct(addresses: &mut [u64], piece_bytes: u64, mut visit: impl FnMut(u64)) {
    addresses.sort_unstable();
    let mut previous = IDLE;
    for &mut address in addresses {
        if address != IDLE && address / piece_bytes != previous {
            previous = address / piece_bytes;
            visit(previous);
        }
    }
}
