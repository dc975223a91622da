//! The one path from threads to memory, and to everything that watches them.

use crate::{
    Access, Action, Memory, Report, Site, Space, Violation,
    memory::{Buffer, GARBAGE_WORD, Lent, Writable, buffer_index},
    races::Races,
    report::Findings,
    traffic::Meter,
};

/// How closely a launch is watched.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// For what stops a launch.
    Run,
    /// Also for races, uninitialised reads and shuffles from absent lanes.
    Check,
    /// As `Run`, but at this call a shuffle from an absent lane gives this value.
    Substitute(Site, u32),
}

/// Which part of an instruction an access is.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Whole,
    /// From here on a copy may land at any moment, so its target is undefined.
    CopyStart,
    /// The last moment at which it may land.
    CopyEnd,
    /// The whole of an atomic, which makes this of what memory holds and its operand.
    Update(fn(u64, u64) -> u64),
}

/// All the memory that the running block can reach.
pub(crate) struct Bus<'m> {
    global: Vec<Buffer<Lent<'m>>>,
    shared: Writable,
    fresh_shared: Writable,
    mode: Mode,
    races: Option<Races>,
    pub meter: Meter,
    pub findings: Findings,
}

impl<'m> Bus<'m> {
    pub fn new(memory: &'m mut Memory, shared_bytes: u32, mode: Mode) -> Self {
        let global = memory.lend();
        Self {
            races: matches!(mode, Mode::Check).then(|| Races::new(global.len())),
            global,
            shared: Writable::garbage(0),
            fresh_shared: Writable::garbage(shared_bytes as usize),
            mode,
            meter: Meter::default(),
            findings: Findings::default(),
        }
    }

    /// Forgets what the last block left in shared memory.
    pub fn start_block(&mut self, block: u32) {
        self.shared.clone_from(&self.fresh_shared);
        self.findings.block = block;
        self.races.iter_mut().for_each(|races| races.start_block(block));
    }

    pub fn barrier(&mut self) {
        self.races.iter_mut().for_each(Races::barrier);
    }

    pub fn fence(&mut self, thread: u32) {
        self.races.iter_mut().for_each(|races| races.fence(thread));
    }

    /// What `thread` gets from a shuffle whose source takes no part in it.
    pub fn absent_lane(&mut self, thread: u32, site: Site, lane: u32) -> u32 {
        match self.mode {
            Mode::Substitute(target, value) if target == site => return value,
            Mode::Check => self.findings.note(thread, Violation::AbsentLane { site, lane }),
            _ => {}
        }
        GARBAGE_WORD
    }

    pub fn finish(self) -> Report {
        Report { findings: self.findings.list, traffic: self.meter.finish() }
    }

    /// Checks an access and carries it out. Every access of every thread comes through here.
    ///
    /// `value` holds the operand of a write or an atomic, and receives what is read.
    #[inline(always)]
    pub fn access(
        &mut self,
        access: &Access,
        part: Part,
        value: &mut [u8],
    ) -> Result<(), Violation> {
        let is_read = matches!(access.action, Action::Read | Action::CachedRead);
        let (start, buffer) = match access.space {
            Space::Shared => (0, &mut self.shared),
            Space::Global => match self.global.get_mut(buffer_index(access.address)) {
                Some(Buffer { start, bytes: Lent::Writable(buffer) }) => (*start, &mut **buffer),
                Some(Buffer { start, bytes: Lent::ReadOnly(bytes) }) => {
                    let offset = locate(access, *start, bytes.len())?;
                    if !is_read {
                        return Err(Violation::WriteToInput(*access));
                    }
                    value.copy_from_slice(&bytes[offset..][..value.len()]);
                    self.meter.note(access, true);
                    return Ok(());
                }
                None => return Err(Violation::Unmapped(*access)),
            },
        };
        let offset = locate(access, start, buffer.bytes.len())?;
        let bytes = &mut buffer.bytes[offset..][..value.len()];
        let defined = &mut buffer.defined[offset..][..value.len()];
        if let Some(races) = &mut self.races {
            if access.action != Action::Write && defined != &[true; 16][..value.len()] {
                self.findings.note(access.thread, Violation::Uninitialised(*access));
            }
            races.access(access, offset, &mut self.findings);
        }
        if !matches!(part, Part::CopyEnd) {
            self.meter.note(access, true);
        }
        if let Part::Update(update) = part {
            let [held, operand] = [&*bytes, &*value].map(|bytes| {
                bytes.iter().rfold(0, |higher: u64, &byte| higher << 8 | u64::from(byte))
            });
            value.copy_from_slice(bytes);
            bytes.copy_from_slice(&update(held, operand).to_le_bytes()[..value.len()]);
        } else if is_read {
            value.copy_from_slice(bytes);
        } else {
            bytes.copy_from_slice(value);
            defined.copy_from_slice(&[!matches!(part, Part::CopyStart); 16][..value.len()]);
        }
        Ok(())
    }
}

/// The offset of `access` in the buffer of `len` bytes at `start`, if it is inside and aligned.
#[inline(always)]
fn locate(access: &Access, start: u64, len: usize) -> Result<usize, Violation> {
    let offset = access.address as i64 - start as i64;
    if offset < 0 || offset as u64 + access.size as u64 > len as u64 {
        return Err(Violation::OutOfBounds { access: *access, offset, len });
    }
    if access.address & (access.size as u64 - 1) != 0 {
        return Err(Violation::Misaligned(*access));
    }
    Ok(offset as usize)
}
