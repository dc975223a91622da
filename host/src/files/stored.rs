//! A tensor's bytes, mapped or read. Nothing here depends on the format that described them.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use memmap2::{Mmap, MmapOptions};
use rayon::prelude::*;

use super::error::{Cause, FileError};
use super::npy;
use crate::{DType, Layout, TensorView};

/// How a dense tensor is stored: what a format's header boils down to.
#[derive(Debug)]
pub(super) struct Encoding {
    pub dtype: DType,
    pub layout: Layout,
    /// Whether the byte order differs from this machine's.
    pub swapped: bool,
}

impl Encoding {
    fn bytes(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    fn check_size(&self, found: u64) -> Result<(), Cause> {
        let expected = self.bytes();
        match found.cmp(&(expected as u64)) {
            std::cmp::Ordering::Less => Err(Cause::Truncated { expected, found }),
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => Err(Cause::Surplus { expected }),
        }
    }

    /// Reads the rest of `reader` into native byte order. The buffer grows with the data that
    /// arrives, so a header that lies cannot cause a large allocation.
    fn read(&self, reader: impl Read) -> Result<Vec<u8>, Cause> {
        let mut bytes = Vec::new();
        reader.take(self.bytes() as u64 + 1).read_to_end(&mut bytes)?;
        self.check_size(bytes.len() as u64)?;
        if self.swapped {
            bytes.par_chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(bytes)
    }
}

#[derive(Debug)]
enum Bytes {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Bytes {
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Read(bytes) => bytes,
        }
    }
}

/// A tensor in a file, ready to be reduced.
#[derive(Debug)]
pub struct StoredTensor {
    encoding: Encoding,
    bytes: Bytes,
}

impl StoredTensor {
    /// Opens a `.npy` file of any version, axis order and byte order. A plain file in this
    /// machine's byte order is memory-mapped; anything else is read into memory.
    ///
    /// `dtype` names the elements of a file that stores them as raw bytes, as NumPy does for 8-bit
    /// floats. It converts nothing: a file that names another type is an error.
    ///
    /// # Safety
    /// Nothing may write to the file or truncate it while the result lives.
    pub unsafe fn open(path: impl AsRef<Path>, dtype: Option<DType>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let open = || -> Result<Self, Cause> {
            let mut file = File::open(path)?;
            let encoding = npy::read_header(&mut file, dtype)?;
            let metadata = file.metadata()?;
            let mut bytes = if metadata.is_file() && !encoding.swapped {
                let start = file.stream_position()?;
                encoding.check_size(metadata.len().saturating_sub(start))?;
                // SAFETY: the caller keeps the file unchanged.
                Bytes::Mapped(unsafe { MmapOptions::new().offset(start).map(&file) }?)
            } else {
                Bytes::Read(encoding.read(file)?)
            };
            // NumPy reads any nonzero byte as true, and saves it as it is: Pillow's masks hold 255.
            if encoding.dtype == DType::Bool && bytes.as_slice().par_iter().any(|&byte| byte > 1) {
                bytes = Bytes::Read(bytes.as_slice().par_iter().map(|&byte| byte.min(1)).collect());
            }
            Ok(Self { encoding, bytes })
        };
        open().map_err(|cause| FileError::new(path, cause))
    }

    /// The elements, in the layout they were stored in.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::new(self.bytes.as_slice(), self.encoding.dtype, self.encoding.layout.clone())
            .expect("`open` checked the size")
    }
}
