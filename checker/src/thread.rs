//! The emulator's side of [`Simt`].

use std::{cell::RefCell, panic::Location};

use corosensei::Yielder;
use warpfold_kernels::simt::{Address, Machine, Simt, Vector, WARP, Word};

use crate::{
    Access, Action, Site, Space, Violation,
    block::{Block, Meeting, Pause, Wait},
    bus::Part,
    memory::GARBAGE_WORD,
    warp::Exchange,
};

/// One emulated thread. It checks every access, so even one that breaks the safety contract of a
/// [`Simt`] method cannot harm the host.
pub struct Thread<'t, 'm> {
    block: Block<'t, 'm>,
    index: u32,
    scheduler: &'t Yielder<u32, Pause>,
    copies: RefCell<Vec<PendingCopy>>,
}

/// A copy to shared memory that has not landed yet.
struct PendingCopy {
    offset: u32,
    value: Vector,
    site: Site,
}

impl<'t, 'm> Thread<'t, 'm> {
    pub(crate) fn new(
        block: Block<'t, 'm>,
        index: u32,
        scheduler: &'t Yielder<u32, Pause>,
    ) -> Self {
        Self { block, index, scheduler, copies: RefCell::default() }
    }

    #[cold]
    fn fail(&self, violation: Violation) -> ! {
        self.scheduler.suspend(Pause::Fault(Box::new(violation)));
        unreachable!("a thread is not resumed after a fault")
    }

    #[track_caller]
    #[inline(never)]
    fn wait(&self, meeting: Meeting, value: u32) -> u32 {
        let site = Location::caller();
        if let Meeting::Lanes { mask, .. } = meeting
            && mask >> self.lane_id() & 1 == 0
        {
            self.fail(Violation::NotInMask { site, mask });
        }
        self.scheduler.suspend(Pause::Wait(Wait { meeting, value, site }))
    }

    /// Never inlined: hundreds of kernels call it, and they should compile quickly.
    #[inline(never)]
    fn access<T: Word>(
        &self,
        (space, action, part): Kind,
        address: u64,
        mut value: T,
        site: Site,
    ) -> T {
        let access =
            Access { space, action, address, size: size_of::<T>(), thread: self.index, site };
        let outcome =
            self.block.bus.borrow_mut().access(&access, part, bytemuck::bytes_of_mut(&mut value));
        if let Err(violation) = outcome {
            self.fail(violation);
        }
        value
    }

    #[track_caller]
    fn load<T: Word>(&self, space: Space, action: Action, address: u64) -> T {
        self.access((space, action, Part::Whole), address, T::zeroed(), Location::caller())
    }

    #[track_caller]
    fn store<T: Word>(&self, space: Space, address: u64, value: T) {
        self.access((space, Action::Write, Part::Whole), address, value, Location::caller());
    }

    #[track_caller]
    fn atomic<T: Word>(
        &self,
        space: Space,
        address: u64,
        value: T,
        update: fn(u64, u64) -> u64,
    ) -> T {
        self.access(
            (space, Action::Atomic, Part::Update(update)),
            address,
            value,
            Location::caller(),
        )
    }

    /// A load whose predicate is false. It keeps the lane in step with the others' requests.
    #[inline(never)]
    fn sit_out(&self, site: Site) -> Vector {
        let (space, action, size) = (Space::Global, Action::CachedRead, size_of::<Vector>());
        let access = Access { space, action, address: 0, size, thread: self.index, site };
        self.block.bus.borrow_mut().meter.note(&access, false);
        [GARBAGE_WORD; 4]
    }
}

type Kind = (Space, Action, Part);

impl Simt for Thread<'_, '_> {
    fn thread_idx_x(&self) -> u32 {
        self.index % self.block_dim_x()
    }

    fn thread_idx_y(&self) -> u32 {
        self.index / self.block_dim_x()
    }

    fn block_dim_x(&self) -> u32 {
        self.block.grid.block.0
    }

    fn block_dim_y(&self) -> u32 {
        self.block.grid.block.1
    }

    fn block_idx_x(&self) -> u32 {
        self.block.index
    }

    fn grid_dim_x(&self) -> u32 {
        self.block.grid.blocks
    }

    fn lane_id(&self) -> u32 {
        self.index % WARP
    }

    #[track_caller]
    fn sync_threads(&self) {
        self.wait(Meeting::Barrier, 0);
    }

    #[track_caller]
    fn sync_threads_or(&self, predicate: bool) -> bool {
        self.wait(Meeting::Barrier, predicate.into()) != 0
    }

    #[track_caller]
    fn shuffle_xor(&self, mask: u32, value: u32, lane_bits: u32) -> u32 {
        let source = (self.lane_id() ^ lane_bits) % WARP;
        self.wait(Meeting::Lanes { mask, exchange: Exchange::Shuffle { source } }, value)
    }

    #[track_caller]
    fn shuffle_down(&self, mask: u32, value: u32, delta: u32) -> u32 {
        // The instruction reads only the low five bits of `delta`.
        let above = self.lane_id() + delta % WARP;
        let source = if above < WARP { above } else { self.lane_id() };
        self.wait(Meeting::Lanes { mask, exchange: Exchange::Shuffle { source } }, value)
    }

    #[track_caller]
    fn ballot(&self, mask: u32, predicate: bool) -> u32 {
        self.wait(Meeting::Lanes { mask, exchange: Exchange::Ballot }, predicate.into())
    }

    #[track_caller]
    fn activemask(&self) -> u32 {
        self.wait(Meeting::ActiveMask, 0)
    }

    #[track_caller]
    fn redux_add(&self, mask: u32, value: u32) -> u32 {
        self.wait(Meeting::Lanes { mask, exchange: Exchange::Sum }, value)
    }

    #[inline(never)]
    fn device_fence(&self) {
        self.block.bus.borrow_mut().fence(self.index);
    }

    #[track_caller]
    unsafe fn load_input<T: Word>(&self, address: Address) -> T {
        self.load(Space::Global, Action::CachedRead, address)
    }

    #[track_caller]
    unsafe fn stream_input(&self, address: Address, wanted: bool) -> Vector {
        if wanted {
            self.load(Space::Global, Action::CachedRead, address)
        } else {
            self.sit_out(Location::caller())
        }
    }

    #[track_caller]
    unsafe fn load_global<T: Word>(&self, address: Address) -> T {
        self.load(Space::Global, Action::Read, address)
    }

    #[track_caller]
    unsafe fn store_global<T: Word>(&self, address: Address, value: T) {
        self.store(Space::Global, address, value);
    }

    #[track_caller]
    unsafe fn atomic_add(&self, address: Address, value: u32) -> u32 {
        let kind = (Space::Global, Action::AtomicAdd, Part::Update(u64::wrapping_add));
        self.access(kind, address, value, Location::caller())
    }

    #[track_caller]
    unsafe fn load_shared<T: Word>(&self, offset: u32) -> T {
        self.load(Space::Shared, Action::Read, offset.into())
    }

    #[track_caller]
    unsafe fn store_shared<T: Word>(&self, offset: u32, value: T) {
        self.store(Space::Shared, offset.into(), value);
    }

    #[track_caller]
    unsafe fn copy_to_shared(&self, offset: u32, address: Address) {
        let site = Location::caller();
        let value = self.load(Space::Global, Action::CachedRead, address);
        self.access(
            (Space::Shared, Action::Write, Part::CopyStart),
            offset.into(),
            [GARBAGE_WORD; 4],
            site,
        );
        self.copies.borrow_mut().push(PendingCopy { offset, value, site });
    }

    fn await_copies(&self) {
        for PendingCopy { offset, value, site } in self.copies.borrow_mut().drain(..) {
            self.access((Space::Shared, Action::Write, Part::CopyEnd), offset.into(), value, site);
        }
    }
}

impl Machine for Thread<'_, '_> {
    #[track_caller]
    unsafe fn load_ahead<T: Word>(&self, address: Address, wanted: bool) -> T {
        if wanted { self.load(Space::Global, Action::CachedRead, address) } else { T::zeroed() }
    }

    #[track_caller]
    unsafe fn peek_shared<T: Word>(&self, offset: u32) -> T {
        self.atomic(Space::Shared, offset.into(), T::zeroed(), |held, _| held)
    }

    #[track_caller]
    unsafe fn add_shared(&self, offset: u32, value: u32) -> u32 {
        self.atomic(Space::Shared, offset.into(), value, u64::wrapping_add)
    }

    #[track_caller]
    unsafe fn claim_shared(&self, offset: u32, value: u32) -> u32 {
        self.atomic(
            Space::Shared,
            offset.into(),
            value,
            |held, new| if held == 0 { new } else { held },
        )
    }

    #[track_caller]
    unsafe fn raise_shared(&self, offset: u32, value: u64) {
        self.atomic(Space::Shared, offset.into(), value, u64::max);
    }

    #[track_caller]
    unsafe fn add_wide(&self, address: Address, value: u64) {
        self.atomic(Space::Global, address, value, u64::wrapping_add);
    }

    #[track_caller]
    unsafe fn raise_wide(&self, address: Address, value: u64) {
        self.atomic(Space::Global, address, value, u64::max);
    }
}
