//! NumPy's `.npy` format.

use std::io::{self, Read, Write};

use half::bf16;
use serde::Deserialize;

use super::encoding::Encoding;
use super::error::Cause;
use crate::{DType, Layout, Tensor};

/// The most that version 1 can hold. Only structured types, which are refused, need more.
const HEADER_LIMIT: u64 = u16::MAX as u64;
const STRUCTURED_ADVICE: &str = "save one field of the structured array";

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// NumPy's type codes, without the byte order. The last four are what `ml_dtypes` saves.
const CODES: [(&str, DType); 16] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("V2", DType::BF16),
    ("f1", DType::F8E5M2),
    ("V1", DType::F8E4M3),
    ("V1", DType::F8E5M2),
];

/// The codes of complex types, and the type of their parts.
const COMPLEX_CODES: [(&str, DType); 2] = [("c8", DType::F32), ("c16", DType::F64)];

/// The other ways to write a code that `numpy.dtype` takes, as on 64-bit Linux.
const ALIASES: [(&str, &[&str]); 16] = [
    ("b1", &["?", "bool", "bool_", "bool8"]),
    ("u1", &["B", "uint8", "ubyte"]),
    ("u2", &["H", "uint16", "ushort"]),
    ("u4", &["I", "uint32", "uintc"]),
    ("u8", &["L", "Q", "N", "P", "uint64", "uint", "ulong", "ulonglong", "uintp"]),
    ("i1", &["b", "int8", "byte"]),
    ("i2", &["h", "int16", "short"]),
    ("i4", &["i", "int32", "intc"]),
    ("i8", &["l", "q", "n", "p", "int64", "int", "int_", "long", "longlong", "intp"]),
    ("f2", &["e", "float16", "half"]),
    ("f4", &["f", "float32", "single"]),
    ("f8", &["d", "float64", "float", "float_", "double"]),
    ("c8", &["F", "complex64", "csingle"]),
    ("c16", &["D", "complex128", "complex", "complex_", "cdouble"]),
    ("V2", &["bfloat16"]),
    ("f1", &["float8_e5m2"]),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    descr: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// Reads a header, and leaves `reader` at the first element.
pub(super) fn read_header(reader: &mut impl Read, asked: Option<DType>) -> Result<Encoding, Cause> {
    let json = as_json(&header_text(reader)?);
    if json.contains(r#""descr":["#) {
        return Err(Cause::UnsupportedType { stored: "[...]".into(), advice: STRUCTURED_ADVICE });
    }
    let Header { descr, fortran_order, shape } = serde_json::from_str(&json)
        .and_then(serde_json::from_value)
        .map_err(|error| match error.is_data() {
            true => Cause::BadHeader(error.to_string()),
            false => Cause::BadHeader("it is not a Python dictionary of plain values".into()),
        })?;
    let layout =
        if fortran_order { Layout::fortran_order(&shape) } else { Layout::c_order(&shape) };
    encoding(&descr, layout?, asked)
}

fn header_text(reader: &mut impl Read) -> Result<String, Cause> {
    let mut take = |count: u64| -> Result<Vec<u8>, Cause> {
        let mut bytes = Vec::new();
        reader.take(count).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let length_bytes = match *take(8)?.strip_prefix(MAGIC).ok_or(Cause::NotNpy)? {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        [major, minor] => {
            return Err(Cause::BadHeader(format!("unknown version number: {major}.{minor}")));
        }
        _ => return Err(Cause::TruncatedHeader),
    };
    let mut take_all = |count: u64| {
        take(count).and_then(|bytes| {
            (bytes.len() as u64 == count).then_some(bytes).ok_or(Cause::TruncatedHeader)
        })
    };
    let length =
        take_all(length_bytes)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > HEADER_LIMIT {
        return Err(Cause::LongHeader { length, limit: HEADER_LIMIT });
    }
    Ok(String::from_utf8_lossy(&take_all(length)?).into())
}

/// A header's Python literal, spelt as JSON. Python 2 wrote `3L` and `u'shape'`.
fn as_json(literal: &str) -> String {
    let mut json = String::new();
    for (index, piece) in literal.split(['\'', '"']).enumerate() {
        if index % 2 == 1 {
            json += &format!("\"{piece}\"");
            continue;
        }
        let piece = piece
            .strip_suffix('u')
            .unwrap_or(piece)
            .replace("True", "true")
            .replace("False", "false");
        // Spaces stay between digits, where they are a mistake.
        let words: Vec<_> = piece
            .split_inclusive([',', ':', '(', ')', '[', ']', '{', '}'])
            .map(str::trim)
            .collect();
        json += &words.concat().replace('L', "").replace('(', "[").replace(')', "]");
    }
    json.replace(",]", "]").replace(",}", "}")
}

/// For elements that a descriptor such as `<f4` names.
fn encoding(text: &str, layout: Layout, asked: Option<DType>) -> Result<Encoding, Cause> {
    let stored = format!("'{text}'");
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let code =
        ALIASES.iter().find(|(_, names)| names.contains(&code)).map_or(code, |known| known.0);
    let swapped = text.starts_with(['<', '>']) && !text.starts_with(NATIVE);
    if let Some(&(_, part)) = COMPLEX_CODES.iter().find(|(known, _)| *known == code) {
        return match asked {
            Some(asked) => Err(Cause::OtherType { stored, asked }),
            None => Encoding::new(part, layout, swapped)?.into_complex(),
        };
    }
    let candidates: Vec<DType> =
        CODES.iter().filter(|(known, _)| *known == code).map(|&(_, dtype)| dtype).collect();
    let dtype = match (&candidates[..], asked) {
        ([], _) => return Err(Cause::UnsupportedType { stored, advice: advice_for(code) }),
        (_, Some(asked)) if candidates.contains(&asked) => asked,
        (_, Some(asked)) => return Err(Cause::OtherType { stored, asked }),
        (&[only], None) => only,
        (_, None) => return Err(Cause::AmbiguousType(stored)),
    };
    Encoding::new(dtype, layout, swapped)
}

fn advice_for(code: &str) -> &'static str {
    match code.chars().next() {
        Some('c' | 'G') => "convert them with astype to complex128",
        Some('O' | 'o') => "objects are never unpickled, so convert them to numbers with astype",
        _ => "convert them with astype to bool, an integer, or a float of at most 64 bits",
    }
}

pub(super) fn write(writer: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let widen = tensor.dtype() == DType::BF16;
    let dtype = if widen { DType::F32 } else { tensor.dtype() };
    let (codes, shape) = match tensor.shape() {
        [shape @ .., _] if tensor.is_complex() => (&COMPLEX_CODES[..], shape),
        shape => (&CODES[..], shape),
    };
    let (code, _) =
        codes.iter().find(|(_, known)| *known == dtype).ok_or(io::ErrorKind::Unsupported)?;
    let shape = match shape {
        [only] => format!("{only},"),
        shape => Vec::from_iter(shape.iter().map(usize::to_string)).join(", "),
    };
    let literal =
        format!("{{'descr': '{NATIVE}{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // Spaces and a newline bring the data to a multiple of 64 bytes, after ten that come first.
    let width = (10 + literal.len() + 1).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1).map_err(io::Error::other)?;
    writer.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes()].concat())?;
    writeln!(writer, "{literal:width$}")?;
    if !widen {
        return writer.write_all(tensor.bytes());
    }
    let (elements, _) = tensor.bytes().as_chunks();
    elements
        .iter()
        .try_for_each(|&bytes| writer.write_all(&bf16::from_ne_bytes(bytes).to_f32().to_ne_bytes()))
}
