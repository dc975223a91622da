//! One tensor in a file, whatever the format.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::SpooledData;

use super::encoding::Encoding;
use super::error::{Cause, FileError, Place};
use super::npz;
use super::source::{Access, Elements};
use crate::device::Kind;
use crate::stream::{self, DEFAULT_MEMORY, Source};
use crate::{DType, Device, Reduction, Tensor};

/// Where a tensor's data is. A file is opened again for each reduction, so that any number of
/// them can be waiting.
pub(super) enum Storage {
    /// At this offset in the file.
    Plain(u64),
    Archived(npz::Entry),
    Parsed(SpooledData),
    Pipe(Mutex<Option<Box<dyn Read + Send>>>),
}

/// A tensor in a file. Its data is read when it is reduced.
#[derive(Clone)]
pub struct StoredTensor {
    place: Place,
    encoding: Encoding,
    storage: Arc<Storage>,
}

impl StoredTensor {
    pub(super) fn new(place: Place, encoding: Encoding, storage: Storage) -> Self {
        Self { place, encoding, storage: Arc::new(storage) }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.encoding.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.encoding.layout.shape()
    }

    /// Bytes in all the elements.
    pub fn size(&self) -> u64 {
        (self.encoding.layout.len() * self.dtype().size()) as u64
    }

    /// Whether the data can be read in any order. A pipe or a deflated member cannot.
    pub fn can_seek(&self) -> bool {
        match &*self.storage {
            Storage::Plain(_) | Storage::Parsed(_) => true,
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
        let Self { place, encoding, storage } = self;
        let reduce = |access: Access| {
            let elements = Elements { access, encoding, progress };
            let tensor = (encoding.dtype, &encoding.layout);
            let on = |device: &Device| stream::reduce(device, &elements, tensor, reduction, memory);
            match device.0 {
                // What one thread can read or inflate, the other threads can reduce.
                Kind::Auto if !elements.can_seek() => on(&Device::cpu()),
                Kind::Auto => match on(&device.choose(reduction.op(), self.dtype(), self.size())) {
                    Err(Cause::Tensor(error)) if crate::auto::suits_the_cpu(&error) => {
                        on(&Device::cpu())
                    }
                    outcome => outcome,
                },
                _ => on(device),
            }
        };
        let attempt = || match &**storage {
            Storage::Plain(start) => {
                let file = File::open(&place.path)?;
                let found = file.metadata()?.len().saturating_sub(*start);
                if found < encoding.bytes() {
                    return Err(Cause::Truncated { expected: encoding.bytes(), found });
                }
                reduce(Access::File(&file, *start))
            }
            Storage::Archived(entry) => entry.read(&File::open(&place.path)?, reduce),
            Storage::Parsed(SpooledData::OnDisk(file)) => reduce(Access::File(file, 0)),
            Storage::Parsed(SpooledData::InMemory(bytes)) => {
                reduce(Access::Memory(bytes.get_ref()))
            }
            Storage::Pipe(pipe) => {
                let pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner).take();
                let mut pipe = pipe.ok_or(Cause::PipeUsed)?;
                let result = reduce(Access::Pipe(Mutex::new(&mut pipe)))?;
                match pipe.take(1).read_to_end(&mut Vec::new())? {
                    0 => Ok(result),
                    _ => Err(Cause::Surplus { expected: encoding.bytes() }),
                }
            }
        };
        attempt().map_err(|cause| place.error(cause))
    }
}

impl fmt::Debug for StoredTensor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("StoredTensor").field(&self.place).field(&self.encoding).finish()
    }
}
