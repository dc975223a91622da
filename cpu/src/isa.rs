//! Run-time choice of the instruction set. Every choice computes the same bits.

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    #[cfg(target_arch = "x86_64")]
    has_avx2: bool,
}

impl Isa {
    /// What the crate was compiled for. On aarch64 that includes NEON and fma.
    #[cfg(test)]
    pub const PORTABLE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        has_avx2: false,
    };

    /// The fastest one here.
    pub fn best() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            has_avx2: is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("fma")
                && is_x86_feature_detected!("f16c"),
        }
    }

    /// Whether AVX2, FMA and F16C may be used.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn has_avx2(self) -> bool {
        self.has_avx2
    }

    /// Runs `work`, of which whatever is inlined is compiled for this instruction set.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2 {
            #[target_feature(enable = "avx2,fma,f16c")]
            fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `best` found these features.
            return unsafe { with_avx2(work) };
        }
        work()
    }
}

/// Bytes in a cache line.
pub const LINE: usize = 64;

/// Hints that the `bytes` at `start`, which may be any address, will soon be read.
#[inline(always)]
pub fn prefetch(start: *const u8, bytes: usize) {
    for offset in (0..bytes).step_by(LINE) {
        let _line = start.wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast())
        };
    }
}
