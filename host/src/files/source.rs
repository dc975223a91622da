//! A stored tensor's bytes, as streaming asks for them.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use memmap2::{Mmap, MmapOptions};
use positioned_io::ReadAt;

use super::encoding::Encoding;
use super::error::{Cause, Place};
use crate::stream::{Lent, Source};

/// Fewer bytes than this are quicker to copy than to map.
const LEAST_MAPPED: usize = 256 << 10;

pub(super) enum Access<'a> {
    /// The data is at this offset, and the file is long enough for it.
    File(&'a File, u64),
    Memory(&'a [u8]),
    Pipe(Mutex<&'a mut (dyn Read + Send)>),
}

pub(super) struct Elements<'a, 'b> {
    pub access: Access<'b>,
    pub encoding: &'a Encoding,
    pub place: &'a Place,
    /// Told of every number of bytes that is done with.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Elements<'_, '_> {
    fn read_stored(&self, offset: usize, out: &mut [u8]) -> Result<(), Cause> {
        match &self.access {
            Access::File(file, start) => file.read_exact_at(start + offset as u64, out)?,
            Access::Memory(bytes) => out.copy_from_slice(&bytes[offset..][..out.len()]),
            Access::Pipe(pipe) => {
                let mut pipe = pipe.lock().unwrap_or_else(PoisonError::into_inner);
                let filled = fill(*pipe, out)?;
                if filled < out.len() {
                    let (expected, found) = (self.encoding.bytes(), (offset + filled) as u64);
                    return Err(Cause::Truncated { expected, found });
                }
            }
        }
        Ok(())
    }
}

impl Source for Elements<'_, '_> {
    type Error = Cause;

    fn can_seek(&self) -> bool {
        !matches!(self.access, Access::Pipe(_))
    }

    fn read(&self, offset: usize, out: &mut [u8]) -> Result<(), Cause> {
        self.read_stored(offset, out).map_err(|cause| self.place.error(cause))?;
        self.encoding.decode(out);
        (self.progress)(out.len() as u64);
        Ok(())
    }

    fn lend(&self, range: Range<usize>) -> Option<Lent<'_>> {
        let Access::File(file, start) = self.access else { return None };
        if !self.encoding.is_native() || range.len() < LEAST_MAPPED {
            return None;
        }
        let offset = start + range.start as u64;
        // SAFETY: whoever opened the file promised that it does not change. The only other files
        // are tables' temporary ones, which have no name and are not written again.
        let pages = unsafe { MmapOptions::new().offset(offset).len(range.len()).map(file) }.ok()?;
        Some(Box::new(Window { pages, progress: self.progress }))
    }
}

/// As `read_exact`, but it says how far it got if the input ends.
fn fill(reader: &mut dyn Read, out: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < out.len() {
        match reader.read(&mut out[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// One chunk of a file, mapped. It is read as it is reduced, so it counts as progress when dropped.
struct Window<'a> {
    pages: Mmap,
    progress: &'a (dyn Fn(u64) + Sync),
}

impl AsRef<[u8]> for Window<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.pages
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        (self.progress)(self.pages.len() as u64);
    }
}
