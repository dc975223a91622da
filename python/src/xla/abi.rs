//! The part of XLA's `xla/ffi/api/c_api.h` that the handlers use. XLA only ever appends to these
//! structs, so each stops after the last field that is needed.

use std::ffi::{c_char, c_int, c_void};
use std::{ptr, slice};

use warpfold::DType;

/// The oldest version of the interface that XLA accepts, which has all of this.
pub const VERSION: [c_int; 2] = [0, 1];
pub const METADATA_EXTENSION: c_int = 1;
pub const BUFFER: c_int = 1;
pub const STRING: c_int = 4;
pub const UNKNOWN_ERROR: c_int = 2;

/// An `XLA_FFI_Error`, which only XLA looks into. Null means success.
pub type Status = *mut c_void;
pub type Handler = unsafe extern "C" fn(&CallFrame) -> Status;

/// How most of the structs start.
#[repr(C)]
pub struct Header {
    pub struct_size: usize,
    pub extension: *const Extension,
}

impl Header {
    pub fn of<T>() -> Self {
        Self { struct_size: size_of::<T>(), extension: ptr::null() }
    }
}

#[repr(C)]
pub struct Extension {
    struct_size: usize,
    pub kind: c_int,
    next: *const Extension,
}

#[repr(C)]
pub struct MetadataExtension {
    base: Extension,
    pub metadata: *mut Metadata,
}

#[repr(C)]
pub struct Metadata {
    struct_size: usize,
    pub version: Version,
    pub traits: u32,
}

#[repr(C)]
pub struct Version {
    pub header: Header,
    pub major_and_minor: [c_int; 2],
}

#[repr(C)]
pub struct Api {
    pub header: Header,
    version: Version,
    internal: *const c_void,
    pub create_error: unsafe extern "C" fn(&mut NewError) -> Status,
    before_stream: [*const c_void; 3],
    pub get_stream: unsafe extern "C" fn(&mut Query<*mut c_void>) -> Status,
    before_device_ordinal: [*const c_void; 12],
    pub get_device_ordinal: unsafe extern "C" fn(&mut Query<i32>) -> Status,
}

#[repr(C)]
pub struct NewError {
    pub header: Header,
    pub message: *const c_char,
    pub code: c_int,
}

/// The argument of a function that tells one thing about the running call.
#[repr(C)]
pub struct Query<T> {
    pub header: Header,
    pub context: *mut c_void,
    pub answer: T,
}

#[repr(C)]
pub struct CallFrame {
    pub header: Header,
    pub api: *const Api,
    pub context: *mut c_void,
    stage: c_int,
    pub operands: Buffers,
    pub results: Buffers,
    pub attributes: Attributes,
}

#[repr(C)]
pub struct Buffers {
    header: Header,
    len: i64,
    kinds: *const c_int,
    buffers: *const *const Buffer,
}

/// A dense array in C order.
#[repr(C)]
pub struct Buffer {
    header: Header,
    dtype: c_int,
    pub data: *mut u8,
    rank: i64,
    extents: *const i64,
}

#[repr(C)]
pub struct Attributes {
    header: Header,
    len: i64,
    kinds: *const c_int,
    names: *const *const Bytes,
    values: *const *const Bytes,
}

#[repr(C)]
struct Bytes {
    start: *const u8,
    len: usize,
}

// Private fields keep Rust from making the structs below, so every pointer in them is XLA's, and
// is valid for as long as the call frame is borrowed.

impl Buffers {
    /// All of them, unless one is something else.
    pub fn all(&self) -> Option<Vec<&Buffer>> {
        let len = self.len as usize;
        // SAFETY: both lists have `len` entries, and the kind says what an entry points to.
        unsafe {
            let entries = list(self.kinds, len).iter().zip(list(self.buffers, len));
            entries.map(|(&kind, &buffer)| (kind == BUFFER).then(|| &*buffer)).collect()
        }
    }
}

impl Buffer {
    pub fn shape(&self) -> Vec<usize> {
        // SAFETY: there is an extent for each axis.
        unsafe { list(self.extents, self.rank as usize) }.iter().map(|&n| n as usize).collect()
    }

    pub fn dtype(&self) -> Option<DType> {
        Some(match self.dtype {
            1 => DType::Bool,
            2 => DType::I8,
            3 => DType::I16,
            4 => DType::I32,
            5 => DType::I64,
            6 => DType::U8,
            7 => DType::U16,
            8 => DType::U32,
            9 => DType::U64,
            10 => DType::F16,
            11 => DType::F32,
            12 => DType::F64,
            16 => DType::BF16,
            19 => DType::F8E5M2,
            20 => DType::F8E4M3,
            _ => return None,
        })
    }
}

impl Attributes {
    /// The attribute called `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        // SAFETY: the lists have `len` entries. A name is bytes, and so is a string's value.
        unsafe {
            let bytes = |bytes: *const Bytes| list((*bytes).start, (*bytes).len);
            let names = list(self.names, self.len as usize);
            let index = names.iter().position(|&each| bytes(each) == name.as_bytes())?;
            let is_text = *self.kinds.add(index) == STRING;
            str::from_utf8(is_text.then(|| bytes(*self.values.add(index)))?).ok()
        }
    }
}

/// # Safety
/// `start` points to `len` values that outlive `'a`. With none, it may be null.
unsafe fn list<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's contract.
    if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}
