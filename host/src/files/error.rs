//! What can be wrong with a file.

use std::io;
use std::path::{Path, PathBuf};

use crate::DType;

/// A file could not be read or written. The message names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: Cause,
}

impl FileError {
    pub(super) fn new(path: &Path, cause: Cause) -> Self {
        Self { path: path.to_owned(), cause }
    }

    /// Whether the file does not say what its elements are, so that the caller must name their type.
    pub fn needs_dtype(&self) -> bool {
        matches!(self.cause, Cause::AmbiguousType(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot read: {0}")]
    Read(#[from] io::Error),
    #[error("cannot write: {0}")]
    Write(io::Error),
    #[error("not a .npy file; save the array with numpy.save")]
    NotNpy,
    #[error("truncated: the file ends inside its header")]
    TruncatedHeader,
    #[error("the header claims to be {length} bytes long, and the limit is {limit}")]
    LongHeader { length: u32, limit: u32 },
    #[error("bad header: {0}")]
    BadHeader(String),
    #[error("truncated: the header promises {expected} bytes of data, and {found} follow")]
    Truncated { expected: usize, found: u64 },
    #[error(
        "more data follows the {expected} bytes that the header promises; \
         if several arrays were saved in this file, save each in its own"
    )]
    Surplus { expected: usize },
    #[error("elements of type {stored} are not supported; {advice}")]
    UnsupportedType { stored: String, advice: &'static str },
    #[error("elements of type {0} could be f8e4m3 or f8e5m2")]
    AmbiguousType(String),
    #[error("elements of type {stored} cannot be read as {asked}; types are never converted")]
    OtherType { stored: String, asked: DType },
    #[error(transparent)]
    Tensor(#[from] crate::Error),
}
