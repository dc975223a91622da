//! NumPy's `.npy` format. `ndarray-npy` handles the header's syntax; this file gives it meaning.

use std::io::{self, Read, Write};

use half::bf16;
use ndarray_npy::npy::header::{Header, Layout as Order, ParseHeaderError, ReadHeaderError};
use py_literal::Value;

use super::encoding::Encoding;
use super::error::{COMPLEX_ADVICE, Cause};
use crate::{DType, Layout, Tensor};

/// The most that version 1 can hold. Only structured types, which are refused, need more.
const HEADER_LIMIT: u64 = u16::MAX as u64;
/// Only the header of a structured type has more brackets. Deep nesting would swamp the parser.
const BRACKET_LIMIT: usize = 6;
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

/// The other ways to write a code that `numpy.dtype` takes, as on 64-bit Linux.
const ALIASES: [(&str, &[&str]); 14] = [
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
    ("V2", &["bfloat16"]),
    ("f1", &["float8_e5m2"]),
];

/// Reads a header, and leaves `reader` at the first element.
pub(super) fn read_header(reader: &mut impl Read, asked: Option<DType>) -> Result<Encoding, Cause> {
    let header =
        Header::from_reader(&mut &header_bytes(reader)?[..]).map_err(|error| match error {
            ReadHeaderError::Io(_) => Cause::TruncatedHeader,
            // The parser's own message is a dump of its grammar.
            ReadHeaderError::Parse(ParseHeaderError::DictParse(_)) => {
                Cause::BadHeader("it is not a Python dictionary of plain values".into())
            }
            ReadHeaderError::Parse(error) => Cause::BadHeader(error.to_string()),
        })?;
    let (dtype, swapped) = element_type(&header.type_descriptor, asked)?;
    let layout = match header.layout {
        Order::Standard => Layout::c_order(&header.shape),
        Order::Fortran => Layout::fortran_order(&header.shape),
    }?;
    Encoding::new(dtype, layout, swapped)
}

/// A header that is safe to parse: the parser allocates whatever length a file claims.
fn header_bytes(reader: &mut impl Read) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    reader.take(12).read_to_end(&mut bytes)?;
    let (length, taken) = match *bytes.strip_prefix(MAGIC).ok_or(Cause::NotNpy)? {
        [1, _, a, b, _, _] => (u16::from_le_bytes([a, b]).into(), 2),
        [2 | 3, _, a, b, c, d] => (u32::from_le_bytes([a, b, c, d]).into(), 0),
        // The parser names what is wrong.
        _ => return Ok(bytes),
    };
    if length > HEADER_LIMIT {
        return Err(Cause::LongHeader { length, limit: HEADER_LIMIT });
    }
    reader.take(length.saturating_sub(taken)).read_to_end(&mut bytes)?;
    if bytes[10..].iter().filter(|byte| b"([{".contains(byte)).count() > BRACKET_LIMIT {
        return Err(Cause::UnsupportedType { stored: "[...]".into(), advice: STRUCTURED_ADVICE });
    }
    blank_python_2(&mut bytes[12 - taken as usize..]);
    Ok(bytes)
}

/// Blanks what Python 2 added to literals, which the parser refuses: `3L` and `u'shape'`.
fn blank_python_2(text: &mut [u8]) {
    for at in 1..text.len().saturating_sub(1) {
        if let [b'0'..=b'9', b'L', _] | [b'{' | b' ' | b',' | b':', b'u', b'\'' | b'"'] =
            text[at - 1..=at + 1]
        {
            text[at] = b' ';
        }
    }
}

/// The type that a descriptor such as `'<f4'` names, and whether its bytes need swapping.
fn element_type(descriptor: &Value, asked: Option<DType>) -> Result<(DType, bool), Cause> {
    let stored = descriptor.to_string();
    let Value::String(text) = descriptor else {
        return Err(Cause::UnsupportedType { stored, advice: STRUCTURED_ADVICE });
    };
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let code =
        ALIASES.iter().find(|(_, names)| names.contains(&code)).map_or(code, |known| known.0);
    let candidates: Vec<DType> =
        CODES.iter().filter(|(known, _)| *known == code).map(|&(_, dtype)| dtype).collect();
    let dtype = match (&candidates[..], asked) {
        ([], _) => return Err(Cause::UnsupportedType { stored, advice: advice_for(code) }),
        (_, Some(asked)) if candidates.contains(&asked) => asked,
        (_, Some(asked)) => return Err(Cause::OtherType { stored, asked }),
        (&[only], None) => only,
        (_, None) => return Err(Cause::AmbiguousType(stored)),
    };
    let foreign = text.starts_with(['<', '>']) && !text.starts_with(NATIVE);
    Ok((dtype, foreign))
}

fn advice_for(code: &str) -> &'static str {
    match code.chars().next() {
        Some('c' | 'F' | 'D' | 'G') => COMPLEX_ADVICE,
        Some('O' | 'o') => "objects are never unpickled, so convert them to numbers with astype",
        _ => "convert them with astype to bool, an integer, or a float of at most 64 bits",
    }
}

pub(super) fn write(writer: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let widen = tensor.dtype() == DType::BF16;
    let dtype = if widen { DType::F32 } else { tensor.dtype() };
    let (code, _) =
        CODES.iter().find(|(_, known)| *known == dtype).ok_or(io::ErrorKind::Unsupported)?;
    let header = Header {
        type_descriptor: Value::String(format!("{NATIVE}{code}")),
        layout: Order::Standard,
        shape: tensor.shape().to_vec(),
    };
    writer.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    if !widen {
        return writer.write_all(tensor.bytes());
    }
    let (elements, _) = tensor.bytes().as_chunks();
    elements
        .iter()
        .try_for_each(|&bytes| writer.write_all(&bf16::from_ne_bytes(bytes).to_f32().to_ne_bytes()))
}
