//! The workspaces that a GPU keeps for callers who bring none: one for each [`Queue`].

use std::ffi::c_void;
use std::num::NonZero;
use std::ptr;
use std::sync::{Arc, Mutex};

use cust::sys::{CUgraph, CUstream};
use lru::LruCache;

use super::driver::{self, output};
use super::handles::Event;
use super::program::Program;
use super::queue::{Queue, RelaxedCapture};
use super::status::failed;
use super::{Workspace, lock};
use crate::Result;

/// More than PyTorch's pools hold. A program with more streams is making and destroying them.
const MAX_STREAMS: NonZero<usize> = NonZero::new(128).unwrap();

pub(super) struct Pool {
    streams: Mutex<LruCache<Queue, Arc<Mutex<Slot>>>>,
    /// A graph may be replayed at any time, so it holds a reference to its workspaces. Those that
    /// no graph holds any more serve later captures.
    graphs: Mutex<Vec<(Queue, Arc<Workspace>)>>,
}

/// It is locked while launches are enqueued, so that those of two threads do not alternate.
#[derive(Default)]
struct Slot {
    workspace: Option<Workspace>,
    /// The end of the latest launch, for a [`Queue::Handle`].
    done: Option<Event>,
}

impl Pool {
    pub fn new() -> Self {
        Self { streams: Mutex::new(LruCache::new(MAX_STREAMS)), graphs: Mutex::default() }
    }

    /// Calls `enqueue` with a workspace that fits `program` and serves only `queue`.
    ///
    /// # Safety
    /// `queue` is that of `stream`, which is live. The program's GPU is this pool's, and is current.
    pub unsafe fn lend(
        &self,
        program: &Program,
        queue: Queue,
        stream: CUstream,
        enqueue: impl FnOnce(&Workspace) -> Result<()>,
    ) -> Result<()> {
        if let Queue::Capture { graph, .. } = queue {
            let (mut graphs, graph) = (lock(&self.graphs), ptr::with_exposed_provenance_mut(graph));
            // SAFETY: a graph lives as long as its capture.
            return enqueue(unsafe { for_capture(&mut graphs, program, queue, graph) }?);
        }
        let slot = self.slot(queue);
        let Slot { workspace, done } = &mut *lock(&slot);
        if matches!(queue, Queue::Handle(_)) && done.is_none() {
            *done = Some(Event::new()?);
        }
        let order = failed("order two launches");
        // SAFETY: the caller's contract.
        unsafe {
            done.iter().try_for_each(|done| done.hold_back(stream)).map_err(&order)?;
            let enqueued = enqueue(match workspace {
                Some(workspace) if workspace.addresses(program).is_ok() => workspace,
                other => {
                    // The two are never held at once. Freeing waits for the work that uses it.
                    *other = None;
                    let bytes = program.plan.pooled_bytes();
                    other.insert(Workspace::on_stream(&program.gpu, bytes, stream)?)
                }
            });
            enqueued.and(done.iter().try_for_each(|done| done.record(stream)).map_err(&order))
        }
    }

    fn slot(&self, queue: Queue) -> Arc<Mutex<Slot>> {
        let mut streams = lock(&self.streams);
        if let Some(slot) = streams.get(&queue) {
            return slot.clone();
        }
        let slot = Arc::default();
        let evicted = streams.push(queue, Arc::clone(&slot));
        // Freeing waits for the GPU, which other threads need not do.
        drop(streams);
        drop(evicted);
        slot
    }
}

/// The workspace of `queue`, or else a spare or new one, which `graph` then holds.
///
/// # Safety
/// `graph` is live, and the program's GPU is current.
unsafe fn for_capture<'a>(
    all: &'a mut Vec<(Queue, Arc<Workspace>)>,
    program: &Program,
    queue: Queue,
    graph: CUgraph,
) -> Result<&'a Workspace> {
    if let Some(own) =
        all.iter().rposition(|(owner, held)| *owner == queue && held.addresses(program).is_ok())
    {
        return Ok(&all[own].1);
    }
    let spare = all
        .iter()
        .position(|(_, held)| Arc::strong_count(held) == 1 && held.addresses(program).is_ok());
    let workspace = match spare {
        Some(spare) => all.swap_remove(spare).1,
        None => Arc::new(Workspace::ready(&program.gpu, program.plan.pooled_bytes())?),
    };
    // SAFETY: the caller's contract.
    unsafe { give_to_graph(workspace.clone(), graph) }?;
    Ok(&all.push_mut((queue, workspace)).1)
}

/// Keeps `held` until `graph` and everything made from it is destroyed and has finished.
///
/// # Safety
/// `graph` is live.
pub(super) unsafe fn give_to_graph<T: Send + Sync>(held: Arc<T>, graph: CUgraph) -> Result<()> {
    /// It may not call the driver, and does not: the pool holds the last reference to a workspace.
    unsafe extern "C" fn release<T>(held: *mut c_void) {
        // SAFETY: the driver calls this once, with the pointer from `into_raw`.
        drop(unsafe { Arc::from_raw(held.cast::<T>()) });
    }
    const NO_DESTRUCTOR_SYNC: u32 = 1;
    const MOVE: u32 = 1;
    let (_relaxed, pointer) = (RelaxedCapture::enter(), Arc::into_raw(held).cast_mut().cast());
    // SAFETY: the caller's contract. The object's one reference moves to the graph.
    unsafe {
        output(|to| driver::cuUserObjectCreate(to, pointer, release::<T>, 1, NO_DESTRUCTOR_SYNC))
            .and_then(|object| driver::cuGraphRetainUserObject(graph, object, 1, MOVE))
            .map_err(failed("give memory to a graph"))
    }
}
