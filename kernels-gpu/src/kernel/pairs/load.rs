//! Loading packets of two inputs, and widening them to the values of one fold.

use core::array::from_fn;

use super::Second;
use crate::dtype::DType;
use crate::element::{Element, MAX_BATCH, widen_any};
use crate::number::Number;
use crate::simt::{Address, Machine, Vector};

/// What a kernel's packets are. All but the types are known when it is compiled.
#[derive(Clone, Copy)]
pub(super) struct Packets<'a> {
    /// Elements in each. With more than one, both inputs are of the fold's own class, or the second is a mask.
    pub len: usize,
    pub is_mask: bool,
    /// The type of the first input.
    pub first: DType,
    pub second: &'a Second,
}

/// So many `bytes`, up to the `most` that the compiler must allow for, from each of `N` addresses `gap` apart.
/// It leaves `next` after them. Those that are not wanted are zeros.
///
/// # Safety
/// The wanted ones are aligned and readable, and nothing writes them during the launch.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
unsafe fn load_each<S: Machine, const N: usize>(
    simt: &S,
    (next, gap): (&mut Address, i64),
    (bytes, most): (usize, usize),
    is_wanted: impl Fn(usize) -> bool,
) -> [Vector; N] {
    let mut advance = || core::mem::replace(next, next.wrapping_add_signed(gap));
    // SAFETY: the caller's contract.
    unsafe {
        if most >= 16 && bytes == 16 {
            from_fn(|load| simt.load_ahead(advance(), is_wanted(load)))
        } else if most >= 8 && bytes == 8 {
            from_fn(|load| {
                let bits: u64 = simt.load_ahead(advance(), is_wanted(load));
                [bits as u32, (bits >> 32) as u32, 0, 0]
            })
        } else if bytes == 4 {
            from_fn(|load| [simt.load_ahead(advance(), is_wanted(load)), 0, 0, 0])
        } else if bytes == 2 {
            from_fn(|load| [simt.load_ahead::<u16>(advance(), is_wanted(load)).into(), 0, 0, 0])
        } else {
            from_fn(|load| [simt.load_ahead::<u8>(advance(), is_wanted(load)).into(), 0, 0, 0])
        }
    }
}

impl Packets<'_> {
    /// The values of `N` packets of each input, followed by zeros. It leaves `addresses` after them.
    ///
    /// # Safety
    /// As [`load_each`], for both inputs.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn load<E: Element, S: Machine, const N: usize>(
        self,
        simt: &S,
        [a, b]: &mut [Address; 2],
        gaps: [i64; 2],
        is_wanted: impl Fn(usize) -> bool + Copy,
    ) -> [[[E::Value; MAX_BATCH]; 2]; N] {
        let (a, b, Self { len, is_mask, first, second }) = ((a, gaps[0]), (b, gaps[1]), self);
        if len == 1 && !is_mask {
            let most = size_of::<E::Value>().min(8);
            // SAFETY: the caller's contract.
            let (a, b): ([_; N], [_; N]) = unsafe {
                (
                    load_each(simt, a, (first.size(), most), is_wanted),
                    load_each(simt, b, (second.dtype.size(), most), is_wanted),
                )
            };
            let bits = |vector: Vector| u64::from(vector[0]) | u64::from(vector[1]) << 32;
            let (a, b) = (widen_any(a.map(bits), first), widen_any(b.map(bits), second.dtype));
            return from_fn(|load| [[a[load]; MAX_BATCH], [b[load]; MAX_BATCH]]);
        }
        let size = if is_mask { 1 } else { E::SIZE };
        // SAFETY: the caller's contract.
        let (a, b): ([_; N], [_; N]) = unsafe {
            let a = load_each(simt, a, (len * E::SIZE, 16), is_wanted);
            if len > 1 && second.repeats.is_on() {
                let ones = u32::MAX / (u32::MAX >> (32 - 8 * size.min(4)));
                (a, load_each(simt, b, (size, 4), is_wanted).map(|[bits, ..]| [bits * ones; 4]))
            } else {
                (a, load_each(simt, b, (len * size, 16), is_wanted))
            }
        };
        let flags = |mask: Vector| {
            from_fn(|index| match mask[index / 4] & 0xff << (index % 4 * 8) {
                0 => Number::ZERO,
                _ => Number::HIGHEST,
            })
        };
        // A loop, since a call of `from_fn` this large may not be inlined.
        let mut values = [[[Number::ZERO; MAX_BATCH]; 2]; N];
        for load in 0..N {
            let beside = if is_mask { flags(b[load]) } else { E::unpack(b[load], first) };
            values[load] = [E::unpack(a[load], first), beside];
        }
        values
    }
}
