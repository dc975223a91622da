//! Which accesses are ordered before which, whatever the schedule. It follows PTX's memory model.
//!
//! A thread's accesses are in order. A barrier orders a block's. Between any two threads, a fence
//! and then an atomic *release* all that is ordered before the fence, and a later atomic on that
//! word and then a fence *acquire* it. Nothing else orders memory: not a shuffle, nor a lone fence.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    mem::take,
};

use warpfold_kernels::simt::Address;

/// Who made an access, and when. The time advances at barriers, fences and atomics.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Moment {
    pub block: u32,
    pub thread: u32,
    time: u64,
}

/// A set of accesses, as an index into [`Order::sets`]. The default is the empty set.
///
/// Unions are only noted, so an atomic costs the same however many blocks came before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Set(usize);

#[derive(Clone, Copy)]
enum Contents {
    Empty,
    Union(Set, Set),
    /// What a thread did before a fence, and what its block did before the time `barrier`.
    Fenced {
        fence: Moment,
        barrier: u64,
    },
    /// The one atomic made at this time.
    Atomic(u64),
}

/// What a thread has learnt through atomics.
#[derive(Clone, Copy, Default)]
struct Knowledge {
    /// Ordered before its next access. A barrier shares this with the block.
    acquired: Set,
    /// What its next fence will acquire.
    offered: Set,
    /// What its atomics release.
    fenced: Set,
}

/// What the atomics on one word have left there since its last plain store.
#[derive(Clone, Copy, Default)]
struct Chain {
    released: Set,
    atomics: Set,
}

/// A [`Set`] written out for look-ups: the times before which accesses belong to it.
#[derive(Default)]
struct Horizon {
    blocks: HashMap<u32, u64>,
    threads: HashMap<(u32, u32), u64>,
    atomics: HashSet<u64>,
}

/// The order among the accesses of one launch, as the running block sees it.
pub(crate) struct Order {
    sets: Vec<Contents>,
    chains: BTreeMap<Address, Chain>,
    time: u64,
    block: u32,
    last_barrier: u64,
    acquired_by_block: Set,
    threads: BTreeMap<u32, Knowledge>,
    horizons: HashMap<Set, Horizon>,
}

impl Order {
    pub fn new() -> Self {
        Self {
            sets: vec![Contents::Empty],
            chains: BTreeMap::new(),
            time: 0,
            block: 0,
            last_barrier: 0,
            acquired_by_block: Set::default(),
            threads: BTreeMap::new(),
            horizons: HashMap::new(),
        }
    }

    pub fn start_block(&mut self, block: u32) {
        (self.block, self.last_barrier, self.acquired_by_block) = (block, 0, Set::default());
        self.threads.clear();
        self.horizons.clear();
    }

    #[inline(always)]
    pub fn now(&self, thread: u32) -> Moment {
        Moment { block: self.block, thread, time: self.time }
    }

    pub fn barrier(&mut self) {
        self.time += 1;
        self.last_barrier = self.time;
        let mut threads = take(&mut self.threads);
        for knowledge in threads.values_mut() {
            self.acquired_by_block =
                self.union(self.acquired_by_block, take(&mut knowledge.acquired));
        }
        self.threads = threads;
    }

    pub fn fence(&mut self, thread: u32) {
        self.time += 1;
        let Knowledge { acquired, offered, .. } = self.knowledge(thread);
        let acquired = self.union(acquired, offered);
        let own =
            self.add(Contents::Fenced { fence: self.now(thread), barrier: self.last_barrier });
        let inherited = self.union(acquired, self.acquired_by_block);
        let fenced = self.union(own, inherited);
        self.threads.insert(thread, Knowledge { acquired, offered: Set::default(), fenced });
    }

    /// Returns a moment whose time no other access has.
    pub fn atomic(&mut self, thread: u32, address: Address) -> Moment {
        let moment = Moment { time: self.time + 1, ..self.now(thread) };
        self.time += 2;
        let mut knowledge = self.knowledge(thread);
        let mut chain = self.chains.get(&address).copied().unwrap_or_default();
        // An atomic has seen those before it, so they need no fence. This lets a ticket be reset.
        knowledge.acquired = self.union(knowledge.acquired, chain.atomics);
        knowledge.offered = self.union(knowledge.offered, chain.released);
        let this = self.add(Contents::Atomic(moment.time));
        chain.atomics = self.union(chain.atomics, this);
        chain.released = self.union(chain.released, knowledge.fenced);
        self.threads.insert(thread, knowledge);
        self.chains.insert(address, chain);
        moment
    }

    /// A plain store to the word at `address` hides the atomics before it.
    pub fn overwrite(&mut self, address: Address) {
        self.chains.remove(&address);
    }

    /// Whether `earlier` is ordered before the next access of `thread`.
    pub fn precedes(&mut self, earlier: Moment, thread: u32) -> bool {
        let Moment { block, time, .. } = earlier;
        if block == self.block && (earlier.thread == thread || time < self.last_barrier) {
            return true;
        }
        [self.acquired_by_block, self.knowledge(thread).acquired].into_iter().any(|set| {
            let horizon = self.horizons.entry(set).or_insert_with(|| horizon(&self.sets, set));
            let limits =
                [horizon.blocks.get(&block), horizon.threads.get(&(block, earlier.thread))];
            limits.into_iter().flatten().any(|&limit| time < limit)
                || horizon.atomics.contains(&time)
        })
    }

    fn knowledge(&self, thread: u32) -> Knowledge {
        self.threads.get(&thread).copied().unwrap_or_default()
    }

    fn add(&mut self, contents: Contents) -> Set {
        self.sets.push(contents);
        Set(self.sets.len() - 1)
    }

    fn union(&mut self, a: Set, b: Set) -> Set {
        match (a, b) {
            (Set(0), only) | (only, Set(0)) => only,
            _ => self.add(Contents::Union(a, b)),
        }
    }
}

fn horizon(sets: &[Contents], set: Set) -> Horizon {
    let raise = |limit: &mut u64, time: u64| *limit = time.max(*limit);
    let (mut horizon, mut seen, mut stack) = (Horizon::default(), HashSet::new(), vec![set]);
    while let Some(set) = stack.pop() {
        match sets[set.0] {
            Contents::Union(a, b) if seen.insert(set) => stack.extend([a, b]),
            Contents::Union(..) | Contents::Empty => {}
            Contents::Fenced { fence, barrier } => {
                raise(horizon.blocks.entry(fence.block).or_default(), barrier);
                raise(horizon.threads.entry((fence.block, fence.thread)).or_default(), fence.time);
            }
            Contents::Atomic(time) => _ = horizon.atomics.insert(time),
        }
    }
    horizon
}
