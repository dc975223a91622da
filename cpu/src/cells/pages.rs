//! A large table is updated at random, and in small pages most of that time goes on finding them.

/// Hints that `memory`, which is not yet touched, is best kept in huge pages.
#[cfg(target_os = "linux")]
pub fn ask_for_huge_pages<T>(memory: &mut [T]) {
    const HUGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE * HUGE;
    if len > 0 {
        // SAFETY: the range is within `memory`, and this advice changes none of its bytes.
        unsafe { libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

/// Other systems take no such hint.
#[cfg(not(target_os = "linux"))]
pub fn ask_for_huge_pages<T>(_: &mut [T]) {}
