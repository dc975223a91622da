//! What a kernel may ask of the machine. The PTX layer and the emulator both implement [`Simt`].

use bytemuck::Pod;

/// Threads in a warp.
pub const WARP: u32 = 32;
/// The mask that names every lane of a warp.
pub const FULL_MASK: u32 = u32::MAX;

/// A byte address in global memory. It is 64 bits wide on the host and on the device.
pub type Address = u64;
/// The widest access: 16 bytes.
pub type Vector = [u32; 4];

/// A value that one instruction moves: 1, 2, 4, 8 or 16 bytes, at an address aligned to its size.
pub trait Word: Pod {
    /// Whether a load should fill the rest of the register with the sign.
    const IS_SIGNED: bool = false;
}
impl Word for u8 {}
impl Word for u16 {}
impl Word for u32 {}
impl Word for u64 {}
impl Word for f32 {}
impl Word for f64 {}
impl Word for Vector {}

/// One thread's view of a GPU. Grids are one-dimensional.
///
/// Every lane named in a `mask` must make the same call with that mask, and every thread of a
/// block must reach each barrier. Shared memory is addressed by byte offset and starts undefined.
pub trait Simt {
    /// This thread's index in its block, along x.
    fn thread_idx_x(&self) -> u32;
    /// This thread's index in its block, along y.
    fn thread_idx_y(&self) -> u32;
    /// The block's size along x.
    fn block_dim_x(&self) -> u32;
    /// The block's size along y.
    fn block_dim_y(&self) -> u32;
    /// This block's index in the grid.
    fn block_idx_x(&self) -> u32;
    /// Blocks in the grid.
    fn grid_dim_x(&self) -> u32;
    /// This thread's index in its warp.
    fn lane_id(&self) -> u32;

    /// Waits for the whole block, and orders its memory accesses.
    fn sync_threads(&self);
    /// As [`sync_threads`](Self::sync_threads); tells whether any thread passed `true`.
    fn sync_threads_or(&self, predicate: bool) -> bool;
    /// The `value` of lane `lane_id ^ lane_bits`.
    fn shuffle_xor(&self, mask: u32, value: u32, lane_bits: u32) -> u32;
    /// The `value` of lane `lane_id + delta`, or this lane's own past the end of the warp.
    fn shuffle_down(&self, mask: u32, value: u32, delta: u32) -> u32;
    /// One bit for each lane of `mask` that passed `true`.
    fn ballot(&self, mask: u32, predicate: bool) -> u32;
    /// The lanes that are executing this call together.
    fn activemask(&self) -> u32;
    /// The wrapping sum of `value` over the lanes of `mask`, in one instruction.
    fn redux_add(&self, mask: u32, value: u32) -> u32;
    /// Orders this thread's earlier global accesses before its later ones, for the whole device.
    fn device_fence(&self);

    /// Reads the input through the read-only cache.
    ///
    /// # Safety
    /// `address` is aligned and readable, and nothing writes it during the launch.
    unsafe fn load_input<T: Word>(&self, address: Address) -> T;
    /// Reads 16 bytes of input that no thread will want again, if `wanted`. Otherwise it touches
    /// no memory and returns arbitrary bits. It does not branch, so several can be in flight.
    ///
    /// # Safety
    /// As [`load_input`](Self::load_input), if `wanted`.
    unsafe fn stream_input(&self, address: Address, wanted: bool) -> Vector;
    /// Reads global memory that another block may have written, bypassing the L1 cache.
    ///
    /// # Safety
    /// `address` is aligned and readable, and its last write is ordered before this read.
    unsafe fn load_global<T: Word>(&self, address: Address) -> T;
    /// Writes global memory.
    ///
    /// # Safety
    /// `address` is aligned and writable, and every other access to it is ordered with this one.
    unsafe fn store_global<T: Word>(&self, address: Address, value: T);
    /// Adds to a global `u32`, with relaxed ordering, and returns what it held.
    ///
    /// # Safety
    /// `address` is aligned and writable, and plain accesses to it are ordered with this one.
    unsafe fn atomic_add(&self, address: Address, value: u32) -> u32;

    /// [`atomic_add`](Self::atomic_add) between two fences, which a GPU does in one instruction.
    ///
    /// # Safety
    /// As that method.
    #[track_caller]
    unsafe fn fenced_atomic_add(&self, address: Address, value: u32) -> u32 {
        self.device_fence();
        // SAFETY: the caller's contract.
        let before = unsafe { self.atomic_add(address, value) };
        self.device_fence();
        before
    }

    /// Reads shared memory.
    ///
    /// # Safety
    /// `offset` is aligned and inside the block's shared memory, and a barrier separates this read
    /// from other threads' writes to it.
    unsafe fn load_shared<T: Word>(&self, offset: u32) -> T;
    /// Writes shared memory.
    ///
    /// # Safety
    /// `offset` is aligned and inside the block's shared memory, and a barrier separates this write
    /// from other threads' accesses to it.
    unsafe fn store_shared<T: Word>(&self, offset: u32, value: T);
    /// Starts copying 16 bytes of input to shared memory, without passing through registers.
    ///
    /// # Safety
    /// As [`load_input`](Self::load_input) and [`store_shared`](Self::store_shared). The write
    /// happens at some time before this thread's next [`await_copies`](Self::await_copies) returns.
    unsafe fn copy_to_shared(&self, offset: u32, address: Address);
    /// Where shared memory starts in the space that the `_at` methods address. A hot loop adds this
    /// once, where an offset would need it added at every access.
    #[inline(always)]
    fn shared_base(&self) -> u32 {
        0
    }
    /// [`load_shared`](Self::load_shared) at [`shared_base`](Self::shared_base) plus an offset.
    ///
    /// # Safety
    /// As that method.
    #[track_caller]
    unsafe fn load_shared_at<T: Word>(&self, address: u32) -> T {
        // SAFETY: the caller's contract.
        unsafe { self.load_shared(address - self.shared_base()) }
    }
    /// [`copy_to_shared`](Self::copy_to_shared) at [`shared_base`](Self::shared_base) plus an offset.
    ///
    /// # Safety
    /// As that method.
    #[track_caller]
    unsafe fn copy_to_shared_at(&self, to: u32, from: Address) {
        // SAFETY: the caller's contract.
        unsafe { self.copy_to_shared(to - self.shared_base(), from) }
    }
    /// Waits for this thread's copies. Other threads see them after the next barrier.
    fn await_copies(&self);
}

/// What only warpfold's own kernels ask of the machine.
///
/// Its atomics order no other accesses. Each has the safety contract of [`Simt::atomic_add`], in its
/// own memory and for its own size.
#[doc(hidden)]
#[allow(clippy::missing_safety_doc, reason = "they share the one above")]
pub trait Machine: Simt {
    /// [`load_input`](Simt::load_input) if `wanted`, with its contract; otherwise zero.
    /// It does not branch, and brings the rest of the cache line near.
    unsafe fn load_ahead<T: Word>(&self, address: Address, wanted: bool) -> T;
    /// Asks L2 for what is at `address`, if it is `wanted`, as for [`load_ahead`](Self::load_ahead).
    unsafe fn prefetch(&self, address: Address, wanted: bool) {
        // SAFETY: the caller's contract.
        unsafe { self.load_ahead::<u8>(address, wanted) };
    }
    /// Reads 4 or 8 bytes of shared memory that atomics may be changing.
    unsafe fn peek_shared<T: Word>(&self, offset: u32) -> T;
    /// Adds to a shared `u32`, and returns what it held.
    unsafe fn add_shared(&self, offset: u32, value: u32) -> u32;
    /// Sets a shared `u32` if it is zero, and returns what it held.
    unsafe fn claim_shared(&self, offset: u32, value: u32) -> u32;
    /// Makes a shared `u64` at least `value`.
    unsafe fn raise_shared(&self, offset: u32, value: u64);
    /// Adds to a global `u64`.
    unsafe fn add_wide(&self, address: Address, value: u64);
    /// Makes a global `u64` at least `value`.
    unsafe fn raise_wide(&self, address: Address, value: u64);
}
