//! What can be wrong with a file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::{DType, Op};

/// A file could not be read, reduced or written. The message names the file and the cause.
#[derive(Clone, Debug)]
pub struct FileError {
    place: Place,
    cause: Arc<Cause>,
}

/// A file, or one tensor among several in it.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub path: PathBuf,
    pub member: Option<String>,
}

impl Place {
    pub fn file(path: &Path) -> Self {
        Self { path: path.to_owned(), member: None }
    }

    pub fn member(path: &Path, name: &str) -> Self {
        Self { path: path.to_owned(), member: Some(name.to_owned()) }
    }

    pub fn error(&self, cause: impl Into<Cause>) -> FileError {
        match cause.into() {
            Cause::Placed(error) => error,
            cause => FileError { place: self.clone(), cause: Arc::new(cause) },
        }
    }
}

impl FileError {
    /// Whether the file does not say what its elements are, so that the caller must name their type.
    pub fn needs_dtype(&self) -> bool {
        matches!(*self.cause, Cause::AmbiguousType(_))
    }

    /// The error of the request or the device, if the file's contents are not at fault.
    pub fn reduction_error(&self) -> Option<&crate::Error> {
        match &*self.cause {
            Cause::Tensor(error) => Some(error),
            _ => None,
        }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: ", self.place.path.display())?;
        if let Some(name) = &self.place.member {
            write!(out, "tensor {name:?}: ")?;
        }
        self.cause.fmt(out)
    }
}

impl std::error::Error for FileError {}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot read: {0}")]
    Read(#[from] io::Error),
    #[error("cannot write: {0}")]
    Write(io::Error),
    #[error("cannot keep its numbers in a temporary file: {0}")]
    Spill(io::Error),
    #[error("not a .npy, .npz, .safetensors or .safetensors.index.json file, or a table in text")]
    UnknownFormat,
    #[error("not a .npy, .npz or .safetensors file, and as a table: {0}")]
    NotTable(Box<Cause>),
    #[error("not a .npy file; save the array with numpy.save")]
    NotNpy,
    #[error("not a .npy file or a table, the only formats that can be piped or gzipped")]
    PipeFormat,
    #[error("the pipe has been read already")]
    PipeUsed,
    #[error(
        "this is a pickle, and files are never unpickled; if you trust it, load it in Python and \
         save its tensors with safetensors or numpy.savez"
    )]
    Pickle,
    #[error("this is a Git LFS pointer, not the data; fetch the data with `git lfs pull`")]
    LfsPointer,
    #[error("truncated: the file ends inside its header")]
    TruncatedHeader,
    #[error("the header claims to be {length} bytes long, and the limit is {limit}")]
    LongHeader { length: u64, limit: u64 },
    #[error("bad header: {0}")]
    BadHeader(String),
    #[error("the tensor has {rank} axes, and the limit is {limit}")]
    HighRank { rank: usize, limit: usize },
    #[error("truncated: the header promises {expected} bytes of data, and {found} follow")]
    Truncated { expected: u64, found: u64 },
    #[error("truncated: the file shrank while it was being read")]
    Shrank,
    #[error(
        "more data follows the {expected} bytes that the header promises; \
         if several arrays were saved in this file, save each in its own"
    )]
    Surplus { expected: u64 },
    #[error("truncated or damaged archive: {0}")]
    Archive(String),
    #[error("damaged archive: the member inflates past its declared size of {declared} bytes")]
    Overinflates { declared: u64 },
    #[error("damaged archive: the member's checksum does not match its data")]
    Checksum,
    #[error("only stored and deflated members can be read, as numpy.savez writes them")]
    Compression,
    #[error("bad checkpoint index: {0}")]
    BadIndex(String),
    #[error("a shard that {} names is missing", .0.display())]
    MissingShard(PathBuf),
    #[error("the folder has no .safetensors.index.json or .safetensors file")]
    NoCheckpoint,
    #[error(
        "the download is incomplete: {shard} is one of {count} shards, and the folder has no \
         .safetensors.index.json; to read a shard alone, name its file"
    )]
    NoIndex { shard: String, count: usize },
    #[error("the folder has several checkpoints; name one of {0:?}")]
    SeveralCheckpoints(Vec<PathBuf>),
    #[error("there is no such tensor")]
    NoSuchTensor,
    #[error("line {line}: {problem}")]
    Line { line: u64, problem: String },
    #[error("--columns: {0}")]
    Columns(String),
    #[error("there is no row of numbers")]
    NoNumbers,
    #[error("elements of type {stored} are not supported; {advice}")]
    UnsupportedType { stored: String, advice: &'static str },
    #[error("elements of type {0} could be f8e4m3 or f8e5m2")]
    AmbiguousType(String),
    #[error("elements of type {stored} cannot be read as {asked}; types are never converted")]
    OtherType { stored: String, asked: DType },
    #[error(
        "{op} of {input} is not supported; complex elements have sum, mean, sumsq, l2, var and std"
    )]
    ComplexOp { op: &'static str, input: &'static str },
    #[error("{op} of {input} cannot give {requested}; it gives {allowed}")]
    ComplexResult { op: Op, input: &'static str, requested: DType, allowed: &'static str },
    #[error("{op} of {input} is not supported in segments or groups")]
    ComplexGroups { op: Op, input: &'static str },
    #[error("{op} with a second input is not supported for {input}")]
    ComplexPairs { op: Op, input: &'static str },
    #[error("a mask must hold only 0 and 1, but it has {0}")]
    MaskValue(f64),
    #[error("a table can be read as f64, f32 or i64, not as {0}")]
    TableType(DType),
    #[error(transparent)]
    Tensor(#[from] crate::Error),
    /// It names its own file, since two are being read.
    #[error(transparent)]
    Placed(#[from] FileError),
}

/// The items with commas between them, or as many as a message can bear.
pub(super) fn listed(items: impl ExactSizeIterator<Item: ToString>) -> String {
    const MOST: usize = 50;
    let more = items.len().saturating_sub(MOST);
    let list = items.take(MOST).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{list} and {more} more") } else { list }
}
