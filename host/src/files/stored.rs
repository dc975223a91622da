//! One tensor in a file, whatever the format.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::{SpooledData, SpooledTempFile};

use super::encoding::Encoding;
use super::error::{Cause, FileError, Place};
use super::npz;
use super::source::{Access, Elements};
use crate::backend::Backend;
use crate::stream::{self, DEFAULT_MEMORY, Source};
use crate::{DType, Device, Reduction, Tensor};

/// Bytes of a tensor that are copied at once, and that a copy may keep in memory.
const PIECE: usize = 256 << 10;

type Reader<'a> = Box<dyn FnOnce(Access) -> Result<(), Cause> + 'a>;

/// Where a tensor's data is. A file is opened again for each reduction, so that any number of
/// them can be waiting.
pub(super) enum Storage {
    /// At this offset in the file.
    Plain(u64),
    Archived(npz::Entry),
    Table {
        numbers: SpooledData,
        names: Option<Vec<String>>,
    },
    Pipe(Mutex<Option<Box<dyn Read + Send>>>),
}

/// A tensor in a file. Its data is read when it is reduced.
#[derive(Clone)]
pub struct StoredTensor {
    pub(super) place: Place,
    /// Absolute, lest a change of working directory lead to mapping a file that nobody vouched for.
    path: PathBuf,
    pub(super) encoding: Encoding,
    storage: Arc<Storage>,
}

impl StoredTensor {
    pub(super) fn new(place: Place, encoding: Encoding, storage: Storage) -> Self {
        let path = std::path::absolute(&place.path).unwrap_or_else(|_| place.path.clone());
        Self { place, path, encoding, storage: Arc::new(storage) }
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(*self.storage, Storage::Table { .. })
    }

    /// The name of each column, if this is a table with a header. Some may be empty.
    pub fn column_names(&self) -> Option<&[String]> {
        match &*self.storage {
            Storage::Table { names, .. } => names.as_deref(),
            _ => None,
        }
    }

    /// Whether the elements are complex. Then the ops are sum and mean, whose results are
    /// [complex too](Tensor::is_complex), and sumsq, l2, var and std, which use |z|².
    pub fn is_complex(&self) -> bool {
        self.encoding.is_complex
    }

    /// The type of the elements, or of each part of [complex](Self::is_complex) ones.
    pub fn dtype(&self) -> DType {
        self.encoding.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        let shape = self.encoding.layout.shape();
        &shape[..shape.len() - usize::from(self.is_complex())]
    }

    /// Bytes in all the elements.
    pub fn size(&self) -> u64 {
        (self.encoding.layout.len() * self.dtype().size()) as u64
    }

    /// Whether the data can be read in any order. A pipe or a deflated member cannot.
    pub fn can_seek(&self) -> bool {
        match &*self.storage {
            Storage::Plain(_) | Storage::Table { .. } => true,
            Storage::Archived(entry) => !entry.is_deflated,
            Storage::Pipe(_) => false,
        }
    }

    /// Reduces a tensor of any size, in at most 1 GiB of memory besides the result.
    pub fn reduce(&self, device: &Device, reduction: &Reduction) -> Result<Tensor, FileError> {
        self.reduce_within(device, reduction, DEFAULT_MEMORY, &|_| ())
    }

    /// As [`reduce`](Self::reduce), in `memory` bytes on the host and as many on a GPU.
    ///
    /// Any thread may call `progress` with a number of bytes just read. They add up to
    /// [`size`](Self::size). If the data [cannot seek](Self::can_seek) and the unfinished outputs do
    /// not fit, the error says how much memory is needed.
    pub fn reduce_within(
        &self,
        device: &Device,
        reduction: &Reduction,
        memory: usize,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Tensor, FileError> {
        if self.is_complex() {
            return self.reduce_complex(device, reduction, memory, progress);
        }
        self.with_elements(progress, |elements| self.stream(elements, device, reduction, memory))
    }

    /// Reduces what `source` gives for this tensor. The parts of a complex one are an axis here.
    pub(super) fn stream(
        &self,
        source: &dyn Source<Error = Cause>,
        device: &Device,
        reduction: &Reduction,
        memory: usize,
    ) -> Result<Tensor, Cause> {
        let tensor = (self.dtype(), &self.encoding.layout);
        self.run(device, reduction, |backend| {
            stream::reduce(backend, source, tensor, reduction, memory)
        })
    }

    /// Does `work` on the backend that `device` stands for with this tensor.
    pub(super) fn run<T>(
        &self,
        device: &Device,
        reduction: &Reduction,
        work: impl FnMut(&dyn Backend) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        // What one thread can read or inflate, the other threads can reduce.
        let worth_uploading = if self.can_seek() { self.size() } else { 0 };
        device.run(
            (reduction, self.dtype(), worth_uploading),
            |cause| if let Cause::Tensor(error) = cause { Some(error) } else { None },
            work,
        )
    }

    /// A temporary tensor with this `encoding`, which can be read in any order. Its bytes are what `convert`
    /// makes of this one's, given some at a time with the number of the first.
    pub(super) fn copied(
        &self,
        encoding: Encoding,
        convert: impl Fn(usize, Vec<u8>) -> Result<Vec<u8>, Cause>,
    ) -> Result<Self, FileError> {
        let (mut copy, size) = (SpooledTempFile::new(PIECE), self.size() as usize);
        self.with_elements(&|_| (), |elements| {
            (0..size).step_by(PIECE).try_for_each(|offset| {
                let mut bytes = vec![0; PIECE.min(size - offset)];
                elements.read(offset, &mut bytes)?;
                copy.write_all(&convert(offset / self.dtype().size(), bytes)?).map_err(Cause::Spill)
            })
        })?;
        let storage = Storage::Table { numbers: copy.into_inner(), names: None };
        Ok(Self::new(self.place.clone(), encoding, storage))
    }

    /// Lets `work` read the elements, and keeps its outcome only if the file is sound.
    pub(super) fn with_elements<T>(
        &self,
        progress: &(dyn Fn(u64) + Sync),
        work: impl FnOnce(&Elements) -> Result<T, Cause>,
    ) -> Result<T, FileError> {
        let (Self { place, encoding, .. }, mut outcome) = (self, None);
        let read = |access: Access| {
            outcome = Some(work(&Elements { access, encoding, place, progress })?);
            Ok(())
        };
        self.open(Box::new(read)).map_err(|cause| place.error(cause))?;
        Ok(outcome.expect("the work succeeded"))
    }

    /// Lets `read` reach the data. It is boxed so that this is compiled once, and not for each caller.
    fn open(&self, read: Reader) -> Result<(), Cause> {
        let Self { path, encoding, storage, .. } = self;
        match &**storage {
            Storage::Plain(start) => with_file(path, |file, length| {
                let found = length.saturating_sub(*start);
                if found < encoding.bytes() {
                    return Err(Cause::Truncated { expected: encoding.bytes(), found });
                }
                read(Access::File(file, *start))
            }),
            Storage::Archived(entry) => with_file(path, |file, _| entry.read(file, read)),
            Storage::Table { numbers, .. } => read(match numbers {
                SpooledData::OnDisk(file) => Access::File(file, 0),
                SpooledData::InMemory(bytes) => Access::Memory(bytes.get_ref()),
            }),
            Storage::Pipe(pipe) => {
                let pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner).take();
                let mut pipe = pipe.ok_or(Cause::PipeUsed)?;
                read(Access::Pipe(Mutex::new(&mut pipe)))?;
                match pipe.take(1).read_to_end(&mut Vec::new())? {
                    0 => Ok(()),
                    _ => Err(Cause::Surplus { expected: encoding.bytes() }),
                }
            }
        }
    }
}

/// Lets `work` read a file of a known length. If the file shrinks meanwhile, that is the outcome:
/// the end of its last mapped page would read as zeros.
fn with_file<T>(
    path: &Path,
    work: impl FnOnce(&File, u64) -> Result<T, Cause>,
) -> Result<T, Cause> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let outcome = work(&file, length);
    if file.metadata()?.len() < length { Err(Cause::Shrank) } else { outcome }
}

impl fmt::Debug for StoredTensor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("StoredTensor").field(&self.place).field(&self.encoding).finish()
    }
}
