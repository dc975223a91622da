//! Loading packets of two inputs, and widening them to the values of one fold.

use crate::dtype::DType;
use crate::element::{Element, widen_any};
use crate::math::{from_fn, opaque};
use crate::number::Number;
use crate::simt::{Address, Machine, Vector};

/// What a kernel's packets are. Its first two fields are known when it is compiled.
#[derive(Clone, Copy)]
pub(super) struct Packets {
    /// Elements in each. With more than one, both inputs are of the fold's own class, or the second is a mask.
    pub len: usize,
    pub is_mask: bool,
    /// Whether one element of the second input stands for all of a packet.
    pub repeats: bool,
    pub types: [DType; 2],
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
    wanted: [bool; N],
) -> [Vector; N] {
    let mut advance = || core::mem::replace(next, next.wrapping_add_signed(gap));
    // SAFETY: the caller's contract.
    unsafe {
        if most >= 16 && bytes == 16 {
            from_fn(|load| simt.load_ahead(advance(), wanted[load]))
        } else if most >= 8 && bytes == 8 {
            from_fn(|load| {
                let bits: u64 = simt.load_ahead(advance(), wanted[load]);
                [bits as u32, (bits >> 32) as u32, 0, 0]
            })
        } else if bytes == 4 {
            from_fn(|load| [simt.load_ahead(advance(), wanted[load]), 0, 0, 0])
        } else if bytes == 2 {
            from_fn(|load| [simt.load_ahead::<u16>(advance(), wanted[load]).into(), 0, 0, 0])
        } else {
            from_fn(|load| [simt.load_ahead::<u8>(advance(), wanted[load]).into(), 0, 0, 0])
        }
    }
}

impl Packets {
    /// Whether each input may be of any type.
    #[inline(always)]
    fn are_mixed(self) -> bool {
        self.len == 1 && !self.is_mask
    }

    /// `N` packets of each input. It leaves `addresses` after them.
    ///
    /// # Safety
    /// As [`load_each`], for both inputs.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub unsafe fn load<E: Element, S: Machine, const N: usize>(
        self,
        simt: &S,
        [a, b]: &mut [Address; 2],
        gaps: [i64; 2],
        wanted: [bool; N],
    ) -> [[Vector; N]; 2] {
        let (a, b, Self { len, is_mask, repeats, types }) = ((a, gaps[0]), (b, gaps[1]), self);
        let (size, most) = (if is_mask { 1 } else { E::SIZE }, size_of::<E::Value>().min(8));
        // SAFETY: the caller's contract.
        unsafe {
            if self.are_mixed() {
                let a = load_each(simt, a, (types[0].size(), most), wanted);
                return [a, load_each(simt, b, (types[1].size(), most), wanted)];
            }
            let a = load_each(simt, a, (len * E::SIZE, 16), wanted);
            if len > 1 && repeats {
                let copies = if size == 2 { 0x1_0001 } else { 1 };
                [a, load_each(simt, b, (size, 4), wanted).map(|[bits, ..]| [bits * copies; 4])]
            } else {
                [a, load_each(simt, b, (len * size, 16), wanted)]
            }
        }
    }

    /// The first `LEN` values of a packet of each input.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn along<E: Element, const LEN: usize>(self, [a, b]: [Vector; 2]) -> [[E::Value; LEN]; 2] {
        let (a, beside) = (E::unpack(a, self.types[0]), E::unpack(b, self.types[0]));
        let second = |index: usize| if self.is_mask { self.flag(b, index) } else { beside[index] };
        [from_fn(|index| a[index]), from_fn(second)]
    }

    /// Value number `index` of each packet.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn across<E: Element, const N: usize>(
        self,
        [a, b]: &[[Vector; N]; 2],
        index: usize,
    ) -> [[E::Value; N]; 2] {
        if self.are_mixed() {
            let bits = |vector: Vector| u64::from(vector[0]) | u64::from(vector[1]) << 32;
            return [widen_any(a.map(bits), self.types[0]), widen_any(b.map(bits), self.types[1])];
        }
        // Each is widened only when it is wanted, which halves the registers that halves take.
        let mut values = [[Number::ZERO; N]; 2];
        let value = |packet: Vector| match E::SIZE {
            2 if self.len > 1 => {
                E::unpack([opaque(packet[index / 2]), 0, 0, 0], self.types[0])[index % 2]
            }
            _ => E::unpack(packet, self.types[0])[index],
        };
        for load in 0..N {
            values[0][load] = value(a[load]);
            values[1][load] = if self.is_mask { self.flag(b[load], index) } else { value(b[load]) };
        }
        values
    }

    /// Byte number `index` of `mask`, as a value that is zero if the byte is.
    #[inline(always)]
    fn flag<V: Number>(self, mask: Vector, index: usize) -> V {
        let bits = if self.repeats { u32::MAX } else { 0xff << (index % 4 * 8) };
        if mask[index / 4] & bits == 0 { V::ZERO } else { V::HIGHEST }
    }
}
