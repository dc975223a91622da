//! Tells the formats apart, and lists the tensors of a file.

use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::read::MultiGzDecoder;

use super::encoding::check_size;
use super::error::{Cause, FileError, Place};
use super::stored::{Storage, StoredTensor};
use super::{ReadOptions, checkpoint, npy, npz, safetensors, table};
use crate::DType;

const GZIP: &[u8] = &[0x1f, 0x8b, 8];

/// A name, with its tensor or the reason why that cannot be read. One member of an unsupported
/// type does not put the others out of reach.
pub(super) type Member = (String, Result<StoredTensor, FileError>);

/// The tensors of a file or a sharded checkpoint. Opening one reads only headers, unless it is text.
#[derive(Clone, Debug)]
pub struct TensorFile {
    place: Place,
    pub(super) members: Vec<Member>,
    pub(super) paths: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
}

impl ReadOptions {
    /// As [`TensorFile::open`], with these options.
    ///
    /// # Safety
    /// As for [`TensorFile::open`].
    pub unsafe fn open(&self, path: impl AsRef<Path>) -> Result<TensorFile, FileError> {
        let path = path.as_ref();
        let failed = |cause| Place::file(path).error(cause);
        let file = if path.is_dir() {
            checkpoint::folder(path, self.dtype)?
        } else if path.extension().is_some_and(|extension| extension == "json") {
            checkpoint::index(path, self.dtype)?
        } else {
            single(path, self).map_err(failed)?
        };
        self.check(file)
    }

    /// As [`TensorFile::from_reader`], with these options.
    pub fn read(
        &self,
        name: &str,
        reader: impl Read + Send + 'static,
    ) -> Result<TensorFile, FileError> {
        let path = Path::new(name);
        let file = piped(path, Box::new(reader), self).map_err(|c| Place::file(path).error(c))?;
        self.check(TensorFile { paths: Vec::new(), ..file })
    }

    fn check(&self, file: TensorFile) -> Result<TensorFile, FileError> {
        let is_table = matches!(&file.members[..], [(_, Ok(tensor))] if tensor.is_table());
        if self.columns.is_some() && !is_table && !self.is_for_any_format {
            return Err(file.place.error(Cause::Columns("this is not a table".into())));
        }
        Ok(file)
    }
}

impl TensorFile {
    /// Opens a `.npy`, `.npz` or `.safetensors` file, a table such as a `.csv`, a
    /// `.safetensors.index.json`, or the folder of a checkpoint. Show the user its
    /// [`notes`](Self::notes). [`ReadOptions`] explains `dtype`, and has more options.
    ///
    /// # Safety
    /// Files are memory-mapped, and opened by name for each reduction. While one runs, nothing may
    /// write to or truncate the file that then has that name.
    pub unsafe fn open(path: impl AsRef<Path>, dtype: Option<DType>) -> Result<Self, FileError> {
        // SAFETY: the caller's contract.
        unsafe { ReadOptions::new().dtype(dtype).open(path) }
    }

    /// Reads a table or the header of a `.npy` file, gzipped or not, from `reader`, which messages
    /// call `name`. The tensor of a `.npy` file can be reduced once.
    pub fn from_reader(
        name: &str,
        reader: impl Read + Send + 'static,
        dtype: Option<DType>,
    ) -> Result<Self, FileError> {
        ReadOptions::new().dtype(dtype).read(name, reader)
    }

    pub(super) fn new(path: &Path, members: Vec<Member>) -> Self {
        Self { place: Place::file(path), members, paths: vec![path.into()], notes: Vec::new() }
    }

    pub(super) fn note(&mut self, path: &Path, note: &str) {
        self.notes.push(format!("{}: {note}", path.display()));
    }

    /// What was left out though it could be data, such as a table's index, and other choices that
    /// the user should know of. Each note names its file.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
    }

    /// The files that are read: for a checkpoint, its index and its shards.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// The names of the tensors, as they are stored. A format without names gives the file's stem.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.members.iter().map(|(name, _)| name.as_str())
    }

    /// Each name, with its tensor or the reason why that one cannot be read.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, Result<StoredTensor, FileError>)> {
        self.members.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()))
    }

    /// The tensor called `name`.
    pub fn tensor(&self, name: &str) -> Result<StoredTensor, FileError> {
        match self.members.iter().find(|(known, _)| known == name) {
            Some((_, tensor)) => tensor.clone(),
            None => Err(Place::member(&self.place.path, name).error(Cause::NoSuchTensor)),
        }
    }
}

fn single(path: &Path, options: &ReadOptions) -> Result<TensorFile, Cause> {
    let (mut file, dtype) = (File::open(path)?, options.dtype);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return piped(path, Box::new(file), options);
    }
    let start = first_bytes(&mut file)?;
    file.rewind()?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (&start[..], &extension[..]) {
        (start, _) if start.starts_with(npy::MAGIC) => {
            let encoding = npy::read_header(&mut file, dtype)?;
            let start = file.stream_position()?;
            check_size(encoding.bytes(), metadata.len().saturating_sub(start))?;
            Ok(only(path, StoredTensor::new(Place::file(path), encoding, Storage::Plain(start))))
        }
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => {
            Ok(TensorFile::new(path, npz::members(path, &file, dtype)?))
        }
        (start, _) if start.starts_with(b"version https://git-lfs") => Err(Cause::LfsPointer),
        // A download cache names its files by their hash.
        (_, "safetensors") | ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => {
            Ok(TensorFile::new(path, safetensors::members(path, &file, dtype)?))
        }
        ([0x80, 2..=5, ..], _) => Err(Cause::Pickle),
        (start, _) if start.starts_with(GZIP) => piped(path, Box::new(file), options),
        (_, "npy") => Err(Cause::NotNpy),
        (start, _) if !is_text(start) => Err(Cause::UnknownFormat),
        (_, "csv" | "tsv" | "txt" | "dat") => table(path, file, options),
        _ => table(path, file, options).map_err(|cause| Cause::NotTable(Box::new(cause))),
    }
}

/// Reads what cannot seek: a pipe, or a gzipped file.
fn piped(
    path: &Path,
    mut reader: Box<dyn Read + Send>,
    options: &ReadOptions,
) -> Result<TensorFile, Cause> {
    let mut start = first_bytes(&mut reader)?;
    if start.starts_with(GZIP) {
        reader = Box::new(MultiGzDecoder::new(Cursor::new(start).chain(reader)));
        start = first_bytes(&mut reader)?;
    }
    let (is_npy, is_text) = (start.starts_with(npy::MAGIC), is_text(&start));
    let mut reader = Cursor::new(start).chain(reader);
    if !is_npy {
        return if is_text { table(path, reader, options) } else { Err(Cause::PipeFormat) };
    }
    let encoding = npy::read_header(&mut reader, options.dtype)?;
    let storage = Storage::Pipe(Mutex::new(Some(Box::new(reader))));
    Ok(only(path, StoredTensor::new(Place::file(path), encoding, storage)))
}

/// Enough to tell the formats apart, and no more than the shortest `.npy` header.
fn first_bytes(reader: &mut impl Read) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    reader.take(48).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Only UTF-16, which has a byte-order mark, puts zero bytes in text.
fn is_text(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) || !start.contains(&0)
}

fn table(path: &Path, text: impl Read, options: &ReadOptions) -> Result<TensorFile, Cause> {
    let table::Table { encoding, numbers, names, notes } = table::read(text, options)?;
    let storage = Storage::Table { numbers, names };
    let mut file = only(path, StoredTensor::new(Place::file(path), encoding, storage));
    notes.iter().for_each(|note| file.note(path, note));
    Ok(file)
}

fn only(path: &Path, tensor: StoredTensor) -> TensorFile {
    let is_gzipped = path.extension().is_some_and(|extension| extension == "gz");
    let name = if is_gzipped { path.with_extension("") } else { path.into() };
    let stem = name.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    TensorFile::new(path, vec![(stem, Ok(tensor))])
}
