//! The Rust types that tensors can hold.

use half::{bf16, f16};

use crate::DType;

/// The bits of an 8-bit float with 4 exponent bits and no infinity (`e4m3fn`).
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F8E4M3(pub u8);

/// The bits of an 8-bit float with 5 exponent bits.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F8E5M2(pub u8);

/// A type that a tensor can hold.
pub trait Element: sealed::Stored + Copy + Send + Sync + 'static {
    /// Its name at run time.
    const DTYPE: DType;
}

mod sealed {
    pub trait Stored {
        /// Reads one element from exactly its bytes.
        fn read(bytes: &[u8]) -> Self;
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident $(= $read:expr)?;)*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Stored for $type {
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                $(($read))?(bytemuck::pod_read_unaligned(bytes))
            }
        }
    )*};
}

elements! {
    bool: Bool = |byte: u8| byte != 0;
    u8: U8;
    u16: U16;
    u32: U32;
    u64: U64;
    i8: I8;
    i16: I16;
    i32: I32;
    i64: I64;
    F8E4M3: F8E4M3 = F8E4M3;
    F8E5M2: F8E5M2 = F8E5M2;
    f16: F16;
    bf16: BF16;
    f32: F32;
    f64: F64;
}
