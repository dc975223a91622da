//! NumPy's `.npz` format: a zip archive of `.npy` files. `zip` reads the directory. Members are read
//! here, so that a stored one can be used in place and a deflated one stops at its declared size.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Mutex;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use positioned_io::{Cursor, ReadAt};
use rayon::prelude::*;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::encoding::{Encoding, check_size};
use super::error::{Cause, Place};
use super::npy;
use super::open::Member;
use super::source::Access;
use super::stored::{Storage, StoredTensor};
use crate::DType;
use crate::backend::PIECE;

/// Where a member is, and what the directory says of it.
pub(super) struct Entry {
    start: u64,
    packed_size: u64,
    size: u64,
    header_size: u64,
    checksum: u32,
    pub is_deflated: bool,
}

pub(super) fn members(
    path: &Path,
    file: &File,
    dtype: Option<DType>,
) -> Result<Vec<Member>, Cause> {
    let damaged = |error: ZipError| Cause::Archive(error.to_string());
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    if archive.has_duplicate_names() {
        return Err(Cause::Archive("two members have the same name".into()));
    }
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(damaged)?;
        let name = member.name().map_err(damaged)?;
        // PyTorch saves an archive with a pickle in it.
        if name.ends_with(".pkl") {
            return Err(Cause::Pickle);
        }
        if member.is_dir() {
            continue;
        }
        let describe = || {
            let is_deflated = member.compression() == CompressionMethod::DEFLATE;
            if member.encrypted()
                || !is_deflated && member.compression() != CompressionMethod::STORE
            {
                return Err(Cause::Compression);
            }
            let mut entry = Entry {
                start: member.data_start().unwrap_or(u64::MAX),
                packed_size: member.compressed_size(),
                size: member.size(),
                header_size: 0,
                checksum: member.crc32(),
                is_deflated,
            };
            Ok((entry.read_header(file, dtype)?, Storage::Archived(entry)))
        };
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        let place = Place::member(path, name);
        let tensor = match describe() {
            Ok((encoding, storage)) => Ok(StoredTensor::new(place, encoding, storage)),
            Err(cause) => Err(place.error(cause)),
        };
        members.push((name.to_owned(), tensor));
    }
    Ok(members)
}

impl Entry {
    fn contents<'a>(&self, file: &'a File) -> Result<Box<dyn Read + Send + 'a>, Cause> {
        if self.start.saturating_add(self.packed_size) > file.metadata()?.len() {
            return Err(Cause::Archive("the member reaches past the end of the file".into()));
        }
        if !self.is_deflated && self.size != self.packed_size {
            return Err(Cause::Archive("a stored member has two sizes".into()));
        }
        let packed = Cursor::new_pos(file, self.start).take(self.packed_size);
        Ok(if self.is_deflated { Box::new(DeflateDecoder::new(packed)) } else { Box::new(packed) })
    }

    fn read_header(&mut self, file: &File, dtype: Option<DType>) -> Result<Encoding, Cause> {
        let mut contents = self.contents(file)?.take(self.size);
        let encoding = npy::read_header(&mut contents, dtype)?;
        self.header_size = self.size - contents.limit();
        check_size(encoding.bytes(), contents.limit()).or_else(|cause| {
            // A deflated member may hold all that its header promises, and the directory be wrong.
            let is_short = matches!(cause, Cause::Truncated { .. }) && self.is_deflated;
            if is_short && contents.limit() <= PIECE as u64 {
                io::copy(&mut contents, &mut io::sink())?;
                self.check_end(contents.into_inner())?;
            }
            Err(cause)
        })?;
        Ok(encoding)
    }

    /// Lets `work` read the member's data, and keeps its outcome only if the member is sound.
    pub fn read<T>(
        &self,
        file: &File,
        work: impl FnOnce(Access) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        let mut contents = CrcReader::new(self.contents(file)?);
        let (outcome, checksum) = if self.is_deflated {
            io::copy(&mut (&mut contents).take(self.header_size), &mut io::sink())?;
            let outcome = work(Access::Pipe(Mutex::new(&mut contents)))?;
            self.check_end(&mut contents)?;
            (outcome, contents.crc().sum())
        } else {
            (work(Access::File(file, self.start + self.header_size))?, self.stored_checksum(file)?)
        };
        if checksum == self.checksum { Ok(outcome) } else { Err(Cause::Checksum) }
    }

    fn check_end(&self, mut rest: impl Read) -> Result<(), Cause> {
        match rest.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(Cause::Overinflates { declared: self.size }),
        }
    }

    fn stored_checksum(&self, file: &File) -> io::Result<u32> {
        let pieces = (0..self.size as usize).into_par_iter().step_by(PIECE);
        let sums = pieces.map_init(Vec::new, |bytes, offset| {
            bytes.resize(PIECE.min(self.size as usize - offset), 0);
            file.read_exact_at(self.start + offset as u64, bytes)?;
            let mut sum = crc32fast::Hasher::new();
            sum.update(bytes);
            io::Result::Ok(sum)
        });
        let whole = sums.try_reduce(crc32fast::Hasher::new, |mut first, second| {
            first.combine(&second);
            Ok(first)
        });
        Ok(whole?.finalize())
    }
}
