//! Reading ids and offsets of any type.

use warpfold_kernels::dtype::DType;

use crate::isa::Isa;

/// A vector of integers.
#[derive(Clone, Copy)]
pub struct Integers {
    /// The first. It may be unaligned.
    pub first: *const u8,
    /// Bytes from one to the next.
    pub stride: isize,
    /// Their type.
    pub dtype: DType,
}

impl Integers {
    /// Fills `out` from number `start` on. A negative one wraps around.
    ///
    /// # Safety
    /// They must be readable.
    pub(super) unsafe fn read(&self, start: u64, out: &mut [u64], isa: Isa) {
        let read = match self.dtype {
            DType::U8 => Self::read_as::<u8>,
            DType::I8 => Self::read_as::<i8>,
            DType::U16 => Self::read_as::<u16>,
            DType::I16 => Self::read_as::<i16>,
            DType::U32 => Self::read_as::<u32>,
            DType::I32 => Self::read_as::<i32>,
            _ => Self::read_as::<i64>,
        };
        // SAFETY: the caller's contract.
        unsafe { read(self, start, out, isa) }
    }

    /// # Safety
    /// As [`read`](Self::read), for integers of the size of `T`.
    unsafe fn read_as<T: Into<i64>>(&self, start: u64, out: &mut [u64], isa: Isa) {
        let (first, stride) =
            (self.first.wrapping_offset(start as isize * self.stride), self.stride);
        // SAFETY: the caller's contract.
        let read = move |at| unsafe { first.offset(at).cast::<T>().read_unaligned() }.into() as u64;
        isa.run(
            #[inline(always)]
            move || {
                // A constant stride gives vector loads.
                if stride == size_of::<T>() as isize {
                    for (index, out) in out.iter_mut().enumerate() {
                        *out = read((index * size_of::<T>()) as isize);
                    }
                } else {
                    for (index, out) in out.iter_mut().enumerate() {
                        *out = read(index as isize * stride);
                    }
                }
            },
        );
    }

    /// As [`read`](Self::read), with each clamped to an axis of so many `rows`.
    ///
    /// # Safety
    /// As `read`.
    pub(super) unsafe fn read_clamped(&self, start: u64, out: &mut [u64], rows: u64, isa: Isa) {
        // SAFETY: the caller's contract.
        unsafe { self.read(start, out, isa) };
        let if_high = if self.dtype.is_signed_integer() { 0 } else { rows };
        for offset in out {
            *offset = if *offset >> 63 != 0 { if_high } else { rows.min(*offset) };
        }
    }
}
