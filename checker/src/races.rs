//! Finds the accesses that conflict and are not ordered.

use crate::{
    Access, Action, Earlier, Space, Violation,
    history::{History, Visit},
    memory::buffer_index,
    order::Order,
    report::Findings,
};

const WORD: u64 = 4;

/// The race detector of one launch.
pub(crate) struct Races {
    order: Order,
    global: Vec<History>,
    /// Since the last barrier, which orders all that came before.
    shared: History,
    /// What the current access races with.
    rivals: Vec<Visit>,
}

impl Races {
    pub fn new(buffers: usize) -> Self {
        let global = (0..buffers).map(|_| History::default()).collect();
        Self { order: Order::new(), global, shared: History::default(), rivals: Vec::new() }
    }

    pub fn start_block(&mut self, block: u32) {
        self.order.start_block(block);
        self.shared.clear();
    }

    pub fn barrier(&mut self) {
        self.order.barrier();
        self.shared.clear();
    }

    pub fn fence(&mut self, thread: u32) {
        self.order.fence(thread);
    }

    /// Notes an aligned access, `offset` bytes into a buffer that starts at a whole word.
    pub fn access(&mut self, access: &Access, offset: usize, findings: &mut Findings) {
        let Self { order, rivals, .. } = self;
        let &Access { space, action, address, size, thread, site } = access;
        let history = match space {
            Space::Global => &mut self.global[buffer_index(address)],
            Space::Shared => &mut self.shared,
        };
        let moment = match action {
            Action::AtomicAdd => order.atomic(thread, address),
            _ => order.now(thread),
        };
        let bytes = if size < 4 { ((1 << size) - 1) << (address % WORD) } else { 0b1111 };
        for word in 0..size.div_ceil(4) {
            if (space, action) == (Space::Global, Action::Write) {
                order.overwrite((address / WORD + word as u64) * WORD);
            }
            let visit = Visit { moment, action, site, bytes };
            history.record(offset / 4 + word, visit, &mut |earlier| {
                // The read-only cache is not kept coherent, so no ordering makes it safe.
                let cached = action == Action::CachedRead || earlier.action == Action::CachedRead;
                let same =
                    |rival: &Visit| (rival.moment, rival.site) == (earlier.moment, earlier.site);
                if (cached || !order.precedes(earlier.moment, thread))
                    && (word == 0 || !rivals.iter().any(same))
                {
                    rivals.push(earlier);
                }
            });
        }
        while let Some(Visit { moment, action, site, .. }) = rivals.pop() {
            let earlier = Earlier { block: moment.block, thread: moment.thread, action, site };
            findings.note(thread, Violation::Race { access: *access, earlier });
        }
    }
}
