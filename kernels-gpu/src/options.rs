//! What a fold is told at run time. It lets several ops and types share one compiled kernel.

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::dtype::DType;

/// A `bool` that is 32 bits wide, so that a GPU can test it where it lies, in constant memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Flag(u32);

impl Flag {
    /// False.
    pub const OFF: Self = Self(0);
    /// True.
    pub const ON: Self = Self(1);

    /// Its value.
    #[inline(always)]
    pub const fn is_on(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Flag {
    #[inline(always)]
    fn from(is_on: bool) -> Self {
        Self(is_on.into())
    }
}

/// The bytes of any fold's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct AnyParams([u64; 4]);

impl AnyParams {
    const fn holds<P>() -> bool {
        size_of::<P>() <= size_of::<Self>() && align_of::<P>() <= align_of::<Self>()
    }

    /// The bytes of `params`, of which there may be up to 32.
    pub fn new<P: Pod>(params: P) -> Self {
        const { assert!(Self::holds::<P>(), "a fold's parameters take at most 32 bytes") };
        let mut any = Self::zeroed();
        bytemuck::bytes_of_mut(&mut any)[..size_of::<P>()]
            .copy_from_slice(bytemuck::bytes_of(&params));
        any
    }
}

/// What every fold is told, and `P`, the parameters that are one fold's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Options<P = AnyParams> {
    /// The input's type.
    pub input: DType,
    /// The result's type.
    pub result: DType,
    /// Bytes in one value of the result's type.
    pub result_size: u32,
    /// Values in each output: at least 1.
    pub fields: u32,
    /// Whether to leave NaNs out.
    pub skip_nan: Flag,
    /// Whether positions count from the last element, so that ties go to the last.
    pub last_index: Flag,
    /// Whether each output is a state, to be merged with others later, and not a result.
    pub keeps_state: Flag,
    pub(crate) padding: u32,
    /// The fold's own.
    pub params: P,
}

// SAFETY: eight words and four double words leave no padding.
unsafe impl NoUninit for Options {}

// SAFETY: `Bits` has the same size and alignment, and only the first two words have invalid values.
unsafe impl CheckedBitPattern for Options {
    type Bits = [u64; 8];

    fn is_valid_bit_pattern(bits: &[u64; 8]) -> bool {
        bytemuck::cast::<_, [u32; 2]>(bits[0]).iter().all(DType::is_valid_bit_pattern)
    }
}

const _: () = assert!(size_of::<Options>() == size_of::<[u64; 8]>());

impl Options {
    /// One result of type `result` for each output, with every flag off.
    pub fn new(input: DType, result: DType, params: AnyParams) -> Self {
        Self {
            input,
            result,
            result_size: result.size() as u32,
            fields: 1,
            skip_nan: Flag::OFF,
            last_index: Flag::OFF,
            keeps_state: Flag::OFF,
            padding: 0,
            params,
        }
    }

    /// These options as a fold whose parameters are a `P` reads them. Nothing is copied.
    #[inline(always)]
    pub fn typed<P: Pod>(&self) -> &Options<P> {
        const { assert!(AnyParams::holds::<P>(), "a fold's parameters take at most 32 bytes") };
        // SAFETY: `params` is the last field and starts at byte 32 in both types. It is large and
        // aligned enough, and any bytes are a `P`.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
}

impl<P> Options<P> {
    /// The same options for another fold, which this one runs inside itself.
    #[inline(always)]
    pub fn with<Q>(&self, params: Q) -> Options<Q> {
        let Self { input, result, result_size, fields, skip_nan, last_index, keeps_state, .. } =
            *self;
        Options {
            input,
            result,
            result_size,
            fields,
            skip_nan,
            last_index,
            keeps_state,
            padding: 0,
            params,
        }
    }
}
