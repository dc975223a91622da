//! The stored form of PTX modules.
//!
//! An archive is the modules' texts, each ended by a zero byte, in one brotli stream. In them a
//! register's number says how many registers of its class back it was first named, and 0 names a new
//! one. Code that is repeated, in one module or in its siblings, then reads the same each time, and
//! takes a fifth of the room.

extern crate std;

use core::fmt::Write;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::string::String;

const REGISTER_CLASSES: [&str; 7] = ["r", "rd", "p", "rs", "rq", "f", "fd"];

/// `text`, with each register's number replaced by `renumber(class, number)`.
fn renumbered(text: &str, mut renumber: impl FnMut(usize, usize) -> usize) -> String {
    let mut pieces = text.split('%');
    let mut output = String::with_capacity(text.len() + text.len() / 4);
    output.extend(pieces.next());
    for piece in pieces {
        let name_len = piece.bytes().take_while(u8::is_ascii_lowercase).count();
        let (name, rest) = piece.split_at(name_len);
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let class = REGISTER_CLASSES.iter().position(|&class| class == name);
        match (class, digits.parse()) {
            (Some(class), Ok(number)) => write!(output, "%{name}{}{rest}", renumber(class, number)),
            _ => write!(output, "%{piece}"),
        }
        .expect("a string takes any text");
    }
    output
}

/// A module as an archive holds it, before compression.
pub fn encode(module: &str) -> String {
    let mut seen = REGISTER_CLASSES.map(|_| HashMap::new());
    let relative = renumbered(module, |class, number| {
        let count = seen[class].len();
        count - *seen[class].entry(number).or_insert(count)
    });
    relative + "\0"
}

/// The module that [`encode`] took, with its registers numbered in order of first use.
fn decode(relative: &str) -> String {
    let mut counts = REGISTER_CLASSES.map(|_| 0_usize);
    renumbered(relative, |class, back| {
        let number = counts[class].saturating_sub(back);
        counts[class] += usize::from(back == 0);
        number
    })
}

/// The modules in `archive`, still encoded.
pub fn modules(archive: &[u8]) -> impl Iterator<Item = io::Result<String>> {
    let reader = BufReader::new(brotli_decompressor::Decompressor::new(archive, 4096));
    reader.split(0).map(|bytes| String::from_utf8(bytes?).map_err(io::Error::other))
}

/// The PTX of the module in `archive` that holds the entry called `name`.
pub fn module(archive: &[u8], name: &str) -> io::Result<String> {
    let declaration = std::format!(".entry {name}(");
    for relative in modules(archive) {
        let relative = relative?;
        if relative.contains(&declaration) {
            return Ok(decode(&relative));
        }
    }
    Err(io::Error::new(io::ErrorKind::NotFound, "it is not in the stored PTX"))
}

#[test]
fn registers_keep_their_identity_and_nothing_else_changes() {
    let module = ".reg .b32 %r<90>;\nmov.u32 %r71, %tid.x;\nadd.s32 %r9, %r71, %r71;\n\
                  @%p4 mul.wide.u32 %rd71, %r71, %r9;\nmov.u64 %rd2, %clock64;";
    let in_order = ".reg .b32 %r<90>;\nmov.u32 %r0, %tid.x;\nadd.s32 %r1, %r0, %r0;\n\
                    @%p0 mul.wide.u32 %rd0, %r0, %r1;\nmov.u64 %rd1, %clock64;";
    assert_eq!(decode(encode(module).trim_end_matches('\0')), in_order);
    assert_eq!(encode(module), encode(in_order));
}
