//! What the checker found.

use std::{fmt, mem::discriminant};

use crate::{Fault, Traffic, Violation};

/// The result of checking a launch. It prints as its findings, and then its traffic.
#[derive(Debug, Default)]
#[non_exhaustive]
#[must_use = "a launch that breaks rules still gives a report"]
pub struct Report {
    /// The rules that were broken, in the order in which that first happened.
    pub findings: Vec<Finding>,
    /// What the accesses cost.
    pub traffic: Traffic,
}

impl Report {
    /// Whether no rule was broken.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        self.traffic.fmt(f)
    }
}

/// One rule broken at one call, or for a race at one pair of calls, with the first case of it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The block's index in the grid.
    pub block: u32,
    /// The thread's index in its block, counting along x first.
    pub thread: u32,
    /// The rule.
    pub violation: Violation,
    /// How often it was broken. For a race this counts *hazards*: pairs of an access and an earlier
    /// one that it races with, among each byte's last write and the reads and atomics since. A pair
    /// counts once, however many bytes it shares.
    pub count: u64,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { block, thread, violation, count } = self;
        write!(f, "block {block}, thread {thread}: {violation}")?;
        if *count > 1 { write!(f, " (and {} more like it)", count - 1) } else { Ok(()) }
    }
}

impl From<Finding> for Fault {
    fn from(Finding { block, thread, violation, .. }: Finding) -> Self {
        Self::Kernel { block, thread, violation }
    }
}

/// The findings of a launch so far.
#[derive(Default)]
pub(crate) struct Findings {
    /// The running block.
    pub block: u32,
    pub list: Vec<Finding>,
}

impl Findings {
    #[cold]
    pub fn note(&mut self, thread: u32, violation: Violation) {
        let key = |violation: &Violation| (discriminant(violation), violation.sites());
        match self.list.iter_mut().find(|known| key(&known.violation) == key(&violation)) {
            Some(known) => known.count += 1,
            None => self.list.push(Finding { block: self.block, thread, violation, count: 1 }),
        }
    }
}
