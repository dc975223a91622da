//! Compiles Rust to PTX, with stable Rust and its `rust-src` component. It needs no CUDA toolkit.
//!
//! A crate that defines an op of its own, by `warpfold::op!`, calls [`compile_ops`] from `build.rs`:
//!
//! ```
//! fn main() -> warpfold_builder::Result<()> {
//!     warpfold_builder::compile_ops(&["src/top_two.rs"])
//! }
//! ```

mod compiler;
mod listing;
mod script;

use std::io::Write;

pub use anyhow::Result;
#[doc(hidden)]
pub use compiler::Build;
#[doc(hidden)]
pub use listing::Module;
pub use script::compile_ops;

const BROTLI_QUALITY: u32 = 10;
/// A module is most like its sibling for another class of element, a few modules back.
const BROTLI_WINDOW_BITS: u32 = 22;

/// The [archive](warpfold_kernels::archive) of some encoded modules.
#[doc(hidden)]
pub fn compress(encoded: &str) -> Vec<u8> {
    let mut writer =
        brotli::CompressorWriter::new(Vec::new(), 0, BROTLI_QUALITY, BROTLI_WINDOW_BITS);
    writer.write_all(encoded.as_bytes()).expect("a vector takes any bytes");
    writer.into_inner()
}

#[test]
fn an_archive_gives_back_each_module() {
    use warpfold_kernels::archive::{encode, module};
    let modules = [".entry a(\nmov %r0, %r1;\n", ".entry ab(\nadd %rd0, %rd1, %rd0;\n"];
    let archive = compress(&modules.map(encode).concat());
    assert_eq!(["a", "ab"].map(|name| module(&archive, name).unwrap()), modules);
    assert!(module(&archive, "b").is_err());
}
