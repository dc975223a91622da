//! The processor's floating-point mode, which belongs to a thread and which any library may change:
//! loading one built with `-ffast-math` is enough to flush subnormals to zero.

/// Runs `work` with IEEE 754's defaults: round to nearest, keep subnormals, trap nothing. The
/// thread then gets back the mode it had, even if `work` panics.
#[inline]
pub fn in_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Mode);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the thread had this mode before, and `work` is over.
            unsafe { write(self.0) }
        }
    }

    /// The compiler assumes that the mode never changes, so only a call keeps arithmetic in its place.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        std::hint::black_box(std::hint::black_box(work)())
    }

    let callers = read();
    let _restore = (callers & CONTROLS != DEFAULT).then(|| {
        // SAFETY: this is the mode that Rust code is compiled for.
        unsafe { write(callers & !CONTROLS | DEFAULT) };
        Restore(callers)
    });
    apart(work)
}

use register::{CONTROLS, DEFAULT, Mode, read, write};

/// MXCSR.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Mode = u32;
    /// All but the flags that record exceptions.
    pub const CONTROLS: Mode = 0xffc0;
    pub const DEFAULT: Mode = 0x1f80;

    pub fn read() -> Mode {
        let mut mode = 0;
        // SAFETY: it writes four bytes to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
        mode
    }

    /// # Safety
    /// No arithmetic that relies on another mode may follow.
    pub unsafe fn write(mode: Mode) {
        // SAFETY: the caller's contract.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) }
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Mode = u64;
    pub const CONTROLS: Mode = Mode::MAX;
    pub const DEFAULT: Mode = 0;

    pub fn read() -> Mode {
        let mode;
        // SAFETY: reading the register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack)) };
        mode
    }

    /// # Safety
    /// No arithmetic that relies on another mode may follow.
    pub unsafe fn write(mode: Mode) {
        // SAFETY: the caller's contract.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) }
    }
}

/// Elsewhere the mode is left as it is.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub type Mode = u32;
    pub const CONTROLS: Mode = 1;
    pub const DEFAULT: Mode = 0;

    pub fn read() -> Mode {
        DEFAULT
    }

    /// # Safety
    /// It does nothing.
    pub unsafe fn write(_: Mode) {}
}
