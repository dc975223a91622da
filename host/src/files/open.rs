//! Tells the formats apart, and lists the tensors of a file.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Mutex;

use super::encoding::check_size;
use super::error::{Cause, FileError, Place};
use super::stored::{Storage, StoredTensor};
use super::{checkpoint, npy, npz, safetensors, table};
use crate::DType;

/// A name, with its tensor or the reason why that cannot be read. One member of an unsupported
/// type does not put the others out of reach.
pub(super) type Member = (String, Result<StoredTensor, FileError>);

/// The tensors of a file or a sharded checkpoint. Opening one reads only headers, unless it is text.
#[derive(Clone, Debug)]
pub struct TensorFile {
    place: Place,
    members: Vec<Member>,
}

impl TensorFile {
    /// Opens a `.npy`, `.npz`, `.safetensors`, `.csv` or `.tsv` file, a `.safetensors.index.json`,
    /// or the folder of a checkpoint.
    ///
    /// `dtype` names the elements where the file does not: text, and the raw bytes that NumPy
    /// saves for 8-bit floats. It converts nothing: a tensor of another type is an error.
    ///
    /// # Safety
    /// Files are memory-mapped. Nothing may write to one or truncate it while it is being reduced.
    pub unsafe fn open(path: impl AsRef<Path>, dtype: Option<DType>) -> Result<Self, FileError> {
        let (path, place) = (path.as_ref(), Place::file(path.as_ref()));
        let members = if path.is_dir() {
            checkpoint::folder(path, dtype)?
        } else if path.extension().is_some_and(|extension| extension == "json") {
            checkpoint::index(path, dtype)?
        } else {
            members(path, dtype).map_err(|cause| place.error(cause))?
        };
        Ok(Self { place, members })
    }

    /// Reads the header of a `.npy` file from `reader`, which messages call `name`. Its tensor can
    /// be reduced once.
    pub fn from_reader(
        name: &str,
        reader: impl Read + Send + 'static,
        dtype: Option<DType>,
    ) -> Result<Self, FileError> {
        let place = Place::file(name.as_ref());
        let members = piped(&place.path, Box::new(reader), dtype).map_err(|c| place.error(c))?;
        Ok(Self { place, members })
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

fn members(path: &Path, dtype: Option<DType>) -> Result<Vec<Member>, Cause> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return piped(path, Box::new(file), dtype);
    }
    let mut start = Vec::new();
    (&file).take(32).read_to_end(&mut start)?;
    file.rewind()?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match (&start[..], &extension[..]) {
        (start, _) if start.starts_with(npy::MAGIC) => {
            let encoding = npy::read_header(&mut file, dtype)?;
            let start = file.stream_position()?;
            check_size(encoding.bytes(), metadata.len().saturating_sub(start))?;
            Ok(only(path, StoredTensor::new(Place::file(path), encoding, Storage::Plain(start))))
        }
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => npz::members(path, &file, dtype),
        (start, _) if start.starts_with(b"version https://git-lfs") => Err(Cause::LfsPointer),
        // A download cache names its files by their hash.
        (_, "safetensors") | ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => {
            safetensors::members(path, &file, dtype)
        }
        ([0x80, 2..=5, ..], _) => Err(Cause::Pickle),
        (_, "csv" | "tsv" | "txt") => {
            let (encoding, numbers) = table::read(&file, dtype)?;
            Ok(only(path, StoredTensor::new(Place::file(path), encoding, Storage::Parsed(numbers))))
        }
        (_, "npy") => Err(Cause::NotNpy),
        _ => Err(Cause::UnknownFormat),
    }
}

fn piped(
    path: &Path,
    mut reader: Box<dyn Read + Send>,
    dtype: Option<DType>,
) -> Result<Vec<Member>, Cause> {
    let encoding = npy::read_header(&mut reader, dtype).map_err(|cause| match cause {
        Cause::NotNpy => Cause::PipeNotNpy,
        cause => cause,
    })?;
    let storage = Storage::Pipe(Mutex::new(Some(reader)));
    Ok(only(path, StoredTensor::new(Place::file(path), encoding, storage)))
}

fn only(path: &Path, tensor: StoredTensor) -> Vec<Member> {
    vec![(path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), Ok(tensor))]
}
