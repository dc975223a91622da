//! The `.safetensors` format. The `safetensors` crate parses and validates the header.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::encoding::{Encoding, check_size};
use super::error::{COMPLEX_ADVICE, Cause, Place};
use super::open::Member;
use super::stored::{Storage, StoredTensor};
use crate::{DType, Layout};

/// The format's own limit.
pub(super) const HEADER_LIMIT: u64 = 100_000_000;

pub(super) fn members(
    path: &Path,
    mut file: &File,
    dtype: Option<DType>,
) -> Result<Vec<Member>, Cause> {
    let mut length = [0; 8];
    let rest = file.metadata()?.len().checked_sub(8).ok_or(Cause::TruncatedHeader)?;
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > HEADER_LIMIT {
        return Err(Cause::LongHeader { length, limit: HEADER_LIMIT });
    }
    let data_size = rest.checked_sub(length).ok_or(Cause::TruncatedHeader)?;
    // Parsed as it is read, so a length that lies costs nothing.
    let header: Metadata = serde_json::from_reader(std::io::BufReader::new(file.take(length)))
        .map_err(|error| Cause::BadHeader(error.to_string()))?;
    check_size(header.data_len() as u64, data_size)?;

    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors
        .sort_by(|(a, first), (b, second)| (first.data_offsets, a).cmp(&(second.data_offsets, b)));
    let member = |(name, info): (String, &TensorInfo)| {
        let place = Place::member(path, &name);
        let storage = Storage::Plain(8 + length + info.data_offsets.0 as u64);
        match encoding(info, dtype) {
            Ok(encoding) => (name, Ok(StoredTensor::new(place, encoding, storage))),
            Err(cause) => (name, Err(place.error(cause))),
        }
    };
    Ok(tensors.into_iter().map(member).collect())
}

fn encoding(info: &TensorInfo, asked: Option<DType>) -> Result<Encoding, Cause> {
    let stored = info.dtype.to_string();
    // The format's names are ours in capitals, with an underscore in those of 8-bit floats.
    let Some(dtype) = DType::from_name(&stored.to_lowercase().replace('_', "")) else {
        let advice = if info.dtype == Dtype::C64 { COMPLEX_ADVICE } else { "convert them to f32" };
        return Err(Cause::UnsupportedType { stored, advice });
    };
    if let Some(asked) = asked.filter(|&asked| asked != dtype) {
        return Err(Cause::OtherType { stored, asked });
    }
    Encoding::new(dtype, Layout::c_order(&info.shape)?, cfg!(target_endian = "big"))
}
