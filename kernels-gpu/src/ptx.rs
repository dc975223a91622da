//! Every intrinsic and `asm!` of the crate. Another code generator would replace only this file.
//!
//! Inline assembly is not marked convergent, so LLVM may move or duplicate it. Shuffles, votes and
//! barriers are therefore LLVM intrinsics, and their callers are always inlined. Even so, LLVM
//! can copy a call into both arms of a branch before it is inlined. `bar.sync` would then hang, so
//! barriers are `barrier.sync`, which a warp's lanes may reach at different instructions.

use core::arch::{asm, global_asm, nvptx};

use crate::simt::{Address, Machine, Simt, Vector, Word};

global_asm!(".extern .shared .align 16 .b8 smem[];");

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: a trap ends the launch with an error, which is always allowed.
    unsafe { nvptx::trap() }
}

#[allow(improper_ctypes)]
unsafe extern "C" {
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    fn warp_shuffle_xor(mask: u32, value: u32, lane_bits: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    fn warp_shuffle_down(mask: u32, value: u32, delta: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    fn warp_vote_ballot(mask: u32, predicate: bool) -> u32;
    #[link_name = "llvm.nvvm.activemask"]
    fn activemask() -> u32;
    #[link_name = "llvm.nvvm.redux.sync.add"]
    fn warp_reduce_add(value: u32, mask: u32) -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    fn sync_threads(barrier: u32);
    #[link_name = "llvm.nvvm.barrier.cta.red.or.all"]
    fn sync_threads_or(barrier: u32, predicate: bool) -> bool;
    #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"]
    fn lane_id() -> u32;
}

/// Asks for `BLOCKS` blocks on a multiprocessor, or with 0 for the entry to be dropped. The builder
/// moves these directives from the entry's body to its signature, where Rust cannot write.
#[inline(always)]
pub fn launch_bounds<const BLOCKS: u32>() {
    // SAFETY: there is no instruction.
    unsafe {
        asm!(".maxntid {}", ".minnctapersm {}", const crate::BLOCK, const BLOCKS, options(nomem, nostack))
    }
}

/// The thread that is running on the GPU.
pub struct Gpu;

/// Loads a `T` with the instruction `$load`, which lacks only its type.
macro_rules! load {
    ($load:literal, $class:ident, $address:expr) => {{
        let mut words: Vector = [0; 4];
        match size_of::<T>() {
            1 if T::IS_SIGNED => asm!(concat!($load, ".s8 {}, [{}];"), out(reg32) words[0], in($class) $address, options(nostack)),
            1 => asm!(concat!($load, ".u8 {}, [{}];"), out(reg32) words[0], in($class) $address, options(nostack)),
            2 => asm!(concat!($load, ".u16 {}, [{}];"), out(reg32) words[0], in($class) $address, options(nostack)),
            4 => asm!(concat!($load, ".u32 {}, [{}];"), out(reg32) words[0], in($class) $address, options(nostack)),
            8 => asm!(
                concat!($load, ".v2.u32 {{{}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], in($class) $address, options(nostack)
            ),
            _ => asm!(
                concat!($load, ".v4.u32 {{{}, {}, {}, {}}}, [{}];"),
                out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                in($class) $address, options(nostack)
            ),
        }
        core::mem::transmute_copy::<Vector, T>(&words)
    }};
}

/// Stores a `T` with the instruction `$store`, which lacks only its type.
macro_rules! store {
    ($store:literal, $class:ident, $address:expr, $value:expr) => {{
        let mut words: Vector = [0; 4];
        words.as_mut_ptr().cast::<T>().write_unaligned($value);
        match size_of::<T>() {
            1 => asm!(concat!($store, ".u8 [{}], {};"), in($class) $address, in(reg32) words[0], options(nostack)),
            2 => asm!(concat!($store, ".u16 [{}], {};"), in($class) $address, in(reg32) words[0], options(nostack)),
            4 => asm!(concat!($store, ".u32 [{}], {};"), in($class) $address, in(reg32) words[0], options(nostack)),
            8 => asm!(
                concat!($store, ".v2.u32 [{}], {{{}, {}}};"),
                in($class) $address, in(reg32) words[0], in(reg32) words[1], options(nostack)
            ),
            _ => asm!(
                concat!($store, ".v4.u32 [{}], {{{}, {}, {}, {}}};"),
                in($class) $address, in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3],
                options(nostack)
            ),
        }
    }};
}

/// The address in the shared window of a byte offset into the block's shared memory.
#[inline(always)]
fn shared(offset: u32) -> u32 {
    let base: u32;
    // SAFETY: takes the address of a symbol that this file declares, and touches no memory.
    unsafe { asm!("mov.u32 {}, smem;", out(reg32) base, options(pure, nomem, nostack)) };
    base + offset
}

/// The L2 policy for input. It is read once, and would otherwise push out the kernel's own code and
/// scratch memory, which the end of a launch then waits for.
#[inline(always)]
fn evict_first() -> u64 {
    let policy: u64;
    // SAFETY: it only writes its result.
    unsafe {
        asm!("createpolicy.fractional.L2::evict_first.b64 {};", out(reg64) policy, options(pure, nomem, nostack))
    };
    policy
}

macro_rules! special_registers {
    ($($method:ident => $read:path,)*) => {$(
        #[inline(always)]
        fn $method(&self) -> u32 {
            // SAFETY: reading a special register has no precondition.
            unsafe { $read() as u32 }
        }
    )*};
}

impl Simt for Gpu {
    special_registers! {
        thread_idx_x => nvptx::_thread_idx_x,
        thread_idx_y => nvptx::_thread_idx_y,
        block_dim_x => nvptx::_block_dim_x,
        block_dim_y => nvptx::_block_dim_y,
        block_idx_x => nvptx::_block_idx_x,
        grid_dim_x => nvptx::_grid_dim_x,
        lane_id => lane_id,
        activemask => activemask,
    }

    #[inline(always)]
    fn sync_threads(&self) {
        // SAFETY: the trait requires every thread of the block to get here.
        unsafe { sync_threads(0) }
    }

    #[inline(always)]
    fn sync_threads_or(&self, predicate: bool) -> bool {
        // SAFETY: the trait requires every thread of the block to get here.
        unsafe { sync_threads_or(0, predicate) }
    }

    #[inline(always)]
    fn shuffle_xor(&self, mask: u32, value: u32, lane_bits: u32) -> u32 {
        // SAFETY: the trait requires every lane of `mask` to get here.
        unsafe { warp_shuffle_xor(mask, value, lane_bits, 31) }
    }

    #[inline(always)]
    fn shuffle_down(&self, mask: u32, value: u32, delta: u32) -> u32 {
        // SAFETY: the trait requires every lane of `mask` to get here.
        unsafe { warp_shuffle_down(mask, value, delta, 31) }
    }

    #[inline(always)]
    fn ballot(&self, mask: u32, predicate: bool) -> u32 {
        // SAFETY: the trait requires every lane of `mask` to get here.
        unsafe { warp_vote_ballot(mask, predicate) }
    }

    #[inline(always)]
    fn redux_add(&self, mask: u32, value: u32) -> u32 {
        // SAFETY: the trait requires every lane of `mask` to get here.
        unsafe { warp_reduce_add(value, mask) }
    }

    #[inline(always)]
    fn device_fence(&self) {
        // SAFETY: a fence has no precondition.
        unsafe { asm!("fence.acq_rel.gpu;", options(nostack)) }
    }

    #[inline(always)]
    unsafe fn load_input<T: Word>(&self, address: Address) -> T {
        // SAFETY: the caller vouches for the address; any bits are a valid `Word`.
        unsafe { load!("ld.global.nc", reg64, address) }
    }

    #[inline(always)]
    unsafe fn stream_input(&self, address: Address, wanted: bool) -> Vector {
        let mut words: Vector = [0; 4];
        // SAFETY: the caller vouches for the address whenever the predicate lets the load run.
        unsafe {
            asm!(
                "{{ .reg .pred p; setp.ne.u32 p, {}, 0;",
                "@p ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {{{}, {}, {}, {}}}, [{}], {}; }}",
                in(reg32) u32::from(wanted),
                // Registers that might never be written would be held for the whole kernel.
                inout(reg32) words[0], inout(reg32) words[1], inout(reg32) words[2], inout(reg32) words[3],
                in(reg64) address, in(reg64) evict_first(), options(nostack)
            );
        }
        words
    }

    #[inline(always)]
    unsafe fn load_global<T: Word>(&self, address: Address) -> T {
        // SAFETY: the caller vouches for the address; any bits are a valid `Word`.
        unsafe { load!("ld.global.cg", reg64, address) }
    }

    #[inline(always)]
    unsafe fn store_global<T: Word>(&self, address: Address, value: T) {
        // SAFETY: the caller vouches for the address; a `Word` is no larger than a `Vector`.
        unsafe { store!("st.global", reg64, address, value) }
    }

    #[inline(always)]
    unsafe fn atomic_add(&self, address: Address, value: u32) -> u32 {
        let before: u32;
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("atom.relaxed.gpu.global.add.u32 {}, [{}], {};", out(reg32) before, in(reg64) address, in(reg32) value, options(nostack));
        }
        before
    }

    #[inline(always)]
    unsafe fn fenced_atomic_add(&self, address: Address, value: u32) -> u32 {
        let before: u32;
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("atom.acq_rel.gpu.global.add.u32 {}, [{}], {};", out(reg32) before, in(reg64) address, in(reg32) value, options(nostack));
        }
        before
    }

    #[inline(always)]
    unsafe fn load_shared<T: Word>(&self, offset: u32) -> T {
        // SAFETY: the caller vouches for the offset; any bits are a valid `Word`.
        unsafe { load!("ld.shared", reg32, shared(offset)) }
    }

    #[inline(always)]
    fn shared_base(&self) -> u32 {
        shared(0)
    }

    #[inline(always)]
    unsafe fn load_shared_at<T: Word>(&self, address: u32) -> T {
        // SAFETY: the caller vouches for the address; any bits are a valid `Word`.
        unsafe { load!("ld.shared", reg32, address) }
    }

    #[inline(always)]
    unsafe fn store_shared<T: Word>(&self, offset: u32, value: T) {
        // SAFETY: the caller vouches for the offset; a `Word` is no larger than a `Vector`.
        unsafe { store!("st.shared", reg32, shared(offset), value) }
    }

    #[inline(always)]
    unsafe fn copy_to_shared(&self, offset: u32, address: Address) {
        // SAFETY: the caller's contract.
        unsafe { self.copy_to_shared_at(shared(offset), address) }
    }

    #[inline(always)]
    unsafe fn copy_to_shared_at(&self, to: u32, from: Address) {
        // No cache hint: it gains nothing, and ptxas 13.0 can make an illegal instruction of one.
        // SAFETY: the caller vouches for both ends.
        unsafe {
            asm!("cp.async.cg.shared.global [{}], [{}], 16;", in(reg32) to, in(reg64) from, options(nostack));
        }
    }

    #[inline(always)]
    fn await_copies(&self) {
        // SAFETY: waiting has no precondition.
        unsafe { asm!("cp.async.wait_all;", options(nostack)) }
    }
}

impl Machine for Gpu {
    #[inline(always)]
    unsafe fn prefetch(&self, address: Address, wanted: bool) {
        // SAFETY: it changes nothing but the cache.
        unsafe {
            asm!(
                "{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p prefetch.global.L2 [{}]; }}",
                in(reg32) u32::from(wanted), in(reg64) address, options(nostack)
            )
        }
    }

    #[inline(always)]
    unsafe fn load_ahead<T: Word>(&self, address: Address, wanted: bool) -> T {
        macro_rules! load_if {
            ($type:literal, $class:ident, $bits:ty) => {{
                let mut bits: $bits = 0;
                asm!(
                    "{{ .reg .pred p; setp.ne.u32 p, {}, 0;",
                    concat!("@p ld.global.nc.L2::128B.", $type, " {}, [{}]; }}"),
                    in(reg32) u32::from(wanted), inout($class) bits, in(reg64) address, options(nostack)
                );
                core::mem::transmute_copy(&bits)
            }};
        }
        // SAFETY: the caller vouches for the address whenever the predicate lets the load run.
        unsafe {
            match size_of::<T>() {
                1 => load_if!("u8", reg32, u32),
                2 => load_if!("u16", reg32, u32),
                4 => load_if!("u32", reg32, u32),
                8 => load_if!("u64", reg64, u64),
                _ => {
                    let mut words: Vector = [0; 4];
                    asm!(
                        "{{ .reg .pred p; setp.ne.u32 p, {}, 0;",
                        "@p ld.global.nc.L2::128B.v4.u32 {{{}, {}, {}, {}}}, [{}]; }}",
                        in(reg32) u32::from(wanted),
                        inout(reg32) words[0], inout(reg32) words[1], inout(reg32) words[2], inout(reg32) words[3],
                        in(reg64) address, options(nostack)
                    );
                    core::mem::transmute_copy(&words)
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn peek_shared<T: Word>(&self, offset: u32) -> T {
        // SAFETY: the caller vouches for the offset; any bits are a valid `Word`.
        unsafe {
            if size_of::<T>() == 4 {
                return load!("ld.relaxed.cta.shared", reg32, shared(offset));
            }
            // A vector of two words would not be read at one moment.
            let whole: u64;
            asm!("ld.relaxed.cta.shared.u64 {}, [{}];", out(reg64) whole, in(reg32) shared(offset), options(nostack));
            core::mem::transmute_copy(&whole)
        }
    }

    #[inline(always)]
    unsafe fn add_shared(&self, offset: u32, value: u32) -> u32 {
        let before: u32;
        // SAFETY: the caller vouches for the offset.
        unsafe {
            asm!("atom.relaxed.cta.shared.add.u32 {}, [{}], {};", out(reg32) before, in(reg32) shared(offset), in(reg32) value, options(nostack));
        }
        before
    }

    #[inline(always)]
    unsafe fn claim_shared(&self, offset: u32, value: u32) -> u32 {
        let before: u32;
        // SAFETY: the caller vouches for the offset.
        unsafe {
            asm!("atom.relaxed.cta.shared.cas.b32 {}, [{}], 0, {};", out(reg32) before, in(reg32) shared(offset), in(reg32) value, options(nostack));
        }
        before
    }

    #[inline(always)]
    unsafe fn raise_shared(&self, offset: u32, value: u64) {
        // SAFETY: the caller vouches for the offset.
        unsafe {
            asm!("red.relaxed.cta.shared.max.u64 [{}], {};", in(reg32) shared(offset), in(reg64) value, options(nostack));
        }
    }

    #[inline(always)]
    unsafe fn add_wide(&self, address: Address, value: u64) {
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("red.relaxed.gpu.global.add.u64 [{}], {};", in(reg64) address, in(reg64) value, options(nostack));
        }
    }

    #[inline(always)]
    unsafe fn raise_wide(&self, address: Address, value: u64) {
        // SAFETY: the caller vouches for the address.
        unsafe {
            asm!("red.relaxed.gpu.global.max.u64 [{}], {};", in(reg64) address, in(reg64) value, options(nostack));
        }
    }
}

/// Single instructions. `math::soft` documents each one and does the same in software.
pub(crate) mod arithmetic {
    use core::arch::asm;

    macro_rules! instructions {
        ($($name:ident($($argument:ident: $type:ty as $class:ident),*) -> $result:ty as $result_class:ident = $code:literal;)*) => {$(
            #[doc = concat!("`", $code, "`")]
            #[inline(always)]
            pub fn $name($($argument: $type),*) -> $result {
                let result;
                // SAFETY: the instruction reads only its operands and writes only its result.
                unsafe { asm!($code, out($result_class) result, $(in($class) $argument,)* options(pure, nomem, nostack)) };
                result
            }
        )*};
    }

    instructions! {
        add_down(a: f64 as reg64, b: f64 as reg64) -> f64 as reg64 = "add.rm.f64 {}, {}, {};";
        add_up(a: f64 as reg64, b: f64 as reg64) -> f64 as reg64 = "add.rp.f64 {}, {}, {};";
        add_down_f32(a: f32 as reg32, b: f32 as reg32) -> f32 as reg32 = "add.rm.f32 {}, {}, {};";
        add_up_f32(a: f32 as reg32, b: f32 as reg32) -> f32 as reg32 = "add.rp.f32 {}, {}, {};";
        fma_down_f32(a: f32 as reg32, b: f32 as reg32, c: f32 as reg32) -> f32 as reg32 = "fma.rm.f32 {}, {}, {}, {};";
        fma_up_f32(a: f32 as reg32, b: f32 as reg32, c: f32 as reg32) -> f32 as reg32 = "fma.rp.f32 {}, {}, {}, {};";
        excess_f32(a: f32 as reg32, b: f32 as reg32, c: f32 as reg32) -> f32 as reg32 = "{{ .reg .f32 c; neg.f32 c, {3}; fma.rp.f32 {0}, {1}, {2}, c; }}";
        fma_down(a: f64 as reg64, b: f64 as reg64, c: f64 as reg64) -> f64 as reg64 = "fma.rm.f64 {}, {}, {}, {};";
        fma_up(a: f64 as reg64, b: f64 as reg64, c: f64 as reg64) -> f64 as reg64 = "fma.rp.f64 {}, {}, {}, {};";
        fma(a: f64 as reg64, b: f64 as reg64, c: f64 as reg64) -> f64 as reg64 = "fma.rn.f64 {}, {}, {}, {};";
        fma_f32(a: f32 as reg32, b: f32 as reg32, c: f32 as reg32) -> f32 as reg32 = "fma.rn.f32 {}, {}, {}, {};";
        mul_f32(a: f32 as reg32, b: f32 as reg32) -> f32 as reg32 = "mul.rn.f32 {}, {}, {};";
        rough_reciprocal(value: f64 as reg64) -> f64 as reg64 = "rcp.approx.ftz.f64 {}, {};";
        sqrt(value: f64 as reg64) -> f64 as reg64 = "sqrt.rn.f64 {}, {};";
        exp2_f32(value: f32 as reg32) -> f32 as reg32 = "ex2.approx.ftz.f32 {}, {};";
        min_f32(a: f32 as reg32, b: f32 as reg32) -> f32 as reg32 = "min.NaN.f32 {}, {}, {};";
        max_f32(a: f32 as reg32, b: f32 as reg32) -> f32 as reg32 = "max.NaN.f32 {}, {}, {};";
        mul_high(a: u32 as reg32, b: u32 as reg32) -> u32 as reg32 = "mul.hi.u32 {}, {}, {};";
        f16_to_f32(bits: u16 as reg16) -> f32 as reg32 = "cvt.f32.f16 {}, {};";
        permute(low: u32 as reg32, high: u32 as reg32, selector: u32 as reg32) -> u32 as reg32 = "prmt.b32 {}, {}, {}, {};";
        abs_halves(a: u32 as reg32) -> u32 as reg32 = "abs.f16x2 {}, {};";
        neg_halves(a: u32 as reg32) -> u32 as reg32 = "neg.f16x2 {}, {};";
        equal_halves(a: u32 as reg32, b: u32 as reg32) -> u32 as reg32 = "set.eq.u32.f16x2 {}, {}, {};";
        fma_halves(a: u32 as reg32, b: u32 as reg32, c: u32 as reg32) -> u32 as reg32 = "fma.rn.f16x2 {}, {}, {}, {};";
        f64_to_f16(value: f64 as reg64) -> u16 as reg16 = "cvt.rn.f16.f64 {}, {};";
        f32_to_f16(value: f32 as reg32) -> u16 as reg16 = "cvt.rn.f16.f32 {}, {};";
    }

    pub use core::array::from_fn;

    /// `value`, of which LLVM then knows nothing.
    #[inline(always)]
    pub fn opaque(mut value: u32) -> u32 {
        // SAFETY: there is no instruction.
        unsafe { asm!("/* {} */", inout(reg32) value, options(nomem, nostack)) };
        value
    }

    /// Keeps LLVM from turning the branch it is in into work that every thread does.
    #[inline(always)]
    pub fn rarely() {
        // SAFETY: there is no instruction.
        unsafe { asm!("", options(nomem, nostack)) }
    }
}
