//! Stored elements to contiguous values, so that elements with one value type share their folds.

use std::sync::LazyLock;

use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::{
    BF16, Element, F8, F16, F32, F64, I8, U8, X16, X32, X64, widen_any,
};
use warpfold_kernels::number::Number;

use crate::isa::Isa;

/// Elements side by side, and room for their values.
pub struct Stretch {
    /// The first element. It may be unaligned.
    pub from: *const u8,
    /// The first value, aligned.
    pub to: *mut u8,
    /// How many.
    pub count: usize,
}

/// How elements become values.
#[derive(Clone, Copy)]
pub struct Widening {
    /// Bytes in an element.
    pub element_size: usize,
    /// Bytes in a value.
    pub value_size: usize,
    /// Whether an element is its own value.
    pub is_native: bool,
    /// [`Widen::widen_all`].
    pub widen: unsafe fn(Stretch, DType, Isa),
}

impl Widening {
    /// Elements of `dtype`, as they are stored.
    pub fn stored(dtype: DType) -> Self {
        let size = dtype.size();
        Self { element_size: size, value_size: size, is_native: true, widen: copy_all }
    }

    /// Elements of `dtype`, as values `V` of any class.
    pub fn of_any<V: Number>(dtype: DType) -> Self {
        macro_rules! by_bits {
            ($($bits:ty: $($dtype:ident)*;)*) => {
                match dtype {
                    $($(DType::$dtype => |stretch, _, isa| {
                        let widen = |bits| widen_any::<V, 1>([bits], DType::$dtype)[0];
                        // SAFETY: the contract of `widen`.
                        unsafe { convert::<$bits, V>(stretch, isa, widen) }
                    },)*)*
                    _ => unreachable!("every type is listed"),
                }
            };
        }
        let widen: unsafe fn(Stretch, DType, Isa) = match dtype {
            DType::F16 if size_of::<V>() == 4 => F16::widen_all,
            _ => by_bits! {
                U8: Bool U8 I8 F8E4M3 F8E5M2;
                X16: U16 I16 F16 BF16;
                X32: U32 I32 F32;
                X64: U64 I64 F64;
            },
        };
        let is_native = dtype.is_float() && dtype.size() == size_of::<V>();
        Self { element_size: dtype.size(), value_size: size_of::<V>(), is_native, widen }
    }
}

/// An element class as the CPU reads it.
pub trait Widen: Element + Sized {
    /// The class that stands for every class with these values.
    type Shared: Element<Value = Self::Value>;

    /// Writes the value of each element.
    ///
    /// # Safety
    /// The elements must be readable, and the values writable and apart from them.
    unsafe fn widen_all(stretch: Stretch, dtype: DType, isa: Isa) {
        // SAFETY: the caller's contract.
        unsafe { convert::<Self, _>(stretch, isa, move |bits| Self::widen(bits, dtype)) }
    }
}

/// # Safety
/// As [`Widen::widen_all`].
#[inline(always)]
unsafe fn convert<E: Element, V>(stretch: Stretch, isa: Isa, widen: impl Fn(u64) -> V) {
    let (from, to) = (stretch.from.cast::<E::Bits>(), stretch.to.cast::<V>());
    let count = stretch.count;
    isa.run(
        #[inline(always)]
        move || {
            for index in 0..count {
                // SAFETY: the caller's contract.
                unsafe { to.add(index).write(widen(from.add(index).read_unaligned().into())) };
            }
        },
    );
}

/// Writes the `f64` nearest to each element.
///
/// # Safety
/// As [`Widen::widen_all`].
pub unsafe fn widen_to_f64<E: Element>(stretch: Stretch, dtype: DType, isa: Isa) {
    // SAFETY: the caller's contract.
    unsafe { convert::<E, _>(stretch, isa, move |bits| E::widen(bits, dtype).to_f64()) }
}

/// Copies elements that are their own values.
///
/// # Safety
/// As [`Widen::widen_all`].
pub unsafe fn copy_all(Stretch { from, to, count }: Stretch, dtype: DType, _: Isa) {
    // SAFETY: the caller's contract.
    unsafe { from.copy_to_nonoverlapping(to, count * dtype.size()) }
}

macro_rules! share {
    ($($element:ty => $shared:ty),*) => {$(
        impl Widen for $element {
            type Shared = $shared;
        }
    )*};
}
share!(U8 => X16, I8 => X16, X16 => X16, X32 => X32, X64 => X64, BF16 => F32, F32 => F32, F64 => F64);

impl Widen for F8 {
    type Shared = F32;

    unsafe fn widen_all(stretch: Stretch, dtype: DType, isa: Isa) {
        static TABLES: LazyLock<[[f32; 256]; 2]> = LazyLock::new(|| {
            [DType::F8E5M2, DType::F8E4M3]
                .map(|dtype| std::array::from_fn(|bits| F8::widen(bits as u64, dtype)))
        });
        let table = &TABLES[usize::from(dtype == DType::F8E4M3)];
        // SAFETY: the caller's contract.
        unsafe { convert::<Self, _>(stretch, isa, move |bits| table[bits as usize]) }
    }
}

impl Widen for F16 {
    type Shared = F32;

    unsafe fn widen_all(stretch: Stretch, dtype: DType, isa: Isa) {
        #[cfg(target_arch = "x86_64")]
        if isa.has_avx2() && stretch.count >= 8 {
            // SAFETY: the caller's contract, and the test above.
            return unsafe { widen_with_f16c(stretch) };
        }
        // SAFETY: the caller's contract.
        unsafe { convert::<Self, _>(stretch, isa, move |bits| Self::widen(bits, dtype)) }
    }
}

/// # Safety
/// As [`Widen::widen_all`], for at least eight halves.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,f16c")]
unsafe fn widen_with_f16c(Stretch { from, to, count }: Stretch) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps, _mm256_storeu_ps};
    // SAFETY: the caller's contract; `first` is at most `count - 8`.
    let widen_eight = |first: usize| unsafe {
        let halves = _mm_loadu_si128(from.add(2 * first).cast());
        _mm256_storeu_ps(to.add(4 * first).cast(), _mm256_cvtph_ps(halves));
    };
    for vector in 0..count / 8 {
        widen_eight(8 * vector);
    }
    widen_eight(count - 8);
}
