//! The `.safetensors` format. The header is parsed here, because the `safetensors` crate refuses a
//! whole file for one type that it does not know, and holds a shape of any length in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::Dtype;
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::encoding::{Encoding, RANK_LIMIT, check_size};
use super::error::{Cause, Place};
use super::open::Member;
use super::stored::{Storage, StoredTensor};
use crate::{DType, Layout};

/// The format's own limit.
pub(super) const HEADER_LIMIT: u64 = 100_000_000;

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    #[serde(deserialize_with = "shape")]
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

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
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(file.take(length)));
    let entries = (json.deserialize_map(Entries).and_then(|entries| json.end().map(|()| entries)))
        .map_err(|error| Cause::BadHeader(error.to_string()))?;
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let end = entries.iter().try_fold(0, |start, (name, entry)| {
        entry.end(start).map_err(|problem| Cause::BadHeader(format!("tensor {name:?}: {problem}")))
    })?;
    check_size(end, data_size)?;

    let member = |(name, entry): (String, Entry)| {
        let place = Place::member(path, &name);
        let storage = Storage::Plain(8 + length + entry.data_offsets.0);
        match entry.encoding(dtype) {
            Ok(encoding) => (name, Ok(StoredTensor::new(place, encoding, storage))),
            Err(cause) => (name, Err(place.error(cause))),
        }
    };
    Ok(entries.into_iter().map(member).collect())
}

impl Entry {
    fn known_type(&self) -> Option<Dtype> {
        Dtype::deserialize(de::value::StrDeserializer::<de::value::Error>::new(&self.dtype)).ok()
    }

    /// Where the data ends. It must begin at `start`, and have the size of its shape.
    fn end(&self, start: u64) -> Result<u64, &'static str> {
        let (first, end) = self.data_offsets;
        if first != start || end < start {
            return Err("its data overlaps another's, or leaves a gap");
        }
        if let Some(dtype) = self.known_type() {
            let count = self.shape.iter().try_fold(1_usize, |count, &n| count.checked_mul(n));
            let bits = count.ok_or("its shape overflows")? as u128 * dtype.bitsize() as u128;
            if bits != u128::from(end - start) * 8 {
                return Err("its shape and type do not match the size of its data");
            }
        }
        Ok(end)
    }

    fn encoding(self, asked: Option<DType>) -> Result<Encoding, Cause> {
        let (known, stored) = (self.known_type(), self.dtype);
        // The format's names are ours in capitals, with an underscore in those of 8-bit floats.
        let dtype = known.and(DType::from_name(&stored.to_lowercase().replace('_', "")));
        let is_complex = known == Some(Dtype::C64);
        let Some(dtype) = dtype.or(is_complex.then_some(DType::F32)) else {
            return Err(Cause::UnsupportedType { stored, advice: "convert them to f32" });
        };
        if let Some(asked) = asked.filter(|&asked| asked != dtype || is_complex) {
            return Err(Cause::OtherType { stored, asked });
        }
        let layout = Layout::c_order(&self.shape)?;
        let encoding = Encoding::new(dtype, layout, cfg!(target_endian = "big"))?;
        if is_complex { encoding.into_complex() } else { Ok(encoding) }
    }
}

/// Reads a header's tensors, and passes over its metadata.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = BTreeMap<String, Entry>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else {
                entries.insert(name, map.next_value()?);
            }
        }
        Ok(entries)
    }
}

/// Reads a shape, and stops at the first axis too many.
fn shape<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<usize>, D::Error> {
    struct Lengths;

    impl<'de> Visitor<'de> for Lengths {
        type Value = Vec<usize>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a list of lengths")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<usize>, A::Error> {
            let mut shape = Vec::new();
            while let Some(length) = list.next_element()? {
                if shape.len() == RANK_LIMIT {
                    let problem = format!("a tensor has too many axes; the limit is {RANK_LIMIT}");
                    return Err(de::Error::custom(problem));
                }
                shape.push(length);
            }
            Ok(shape)
        }
    }

    json.deserialize_seq(Lengths)
}
