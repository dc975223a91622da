//! Which kernels there are, and where their PTX is kept.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use warpfold_kernels::{BLOCK, entry, for_each_lab_entry, kernel, lab};

use crate::root;

/// Compressed, since the library embeds hundreds of modules.
const PRODUCTION_FOLDER: &str = "host/ptx";
/// Plain text, since these are meant to be read.
const LAB_FOLDER: &str = "benches/ptx";

const BROTLI_QUALITY: u32 = 11;
const BROTLI_WINDOW_BITS: u32 = 20;

/// A PTX entry, which gets a module of its own.
pub struct Kernel {
    pub name: &'static str,
    /// The size of its parameter struct on the host.
    pub params_size: usize,
    /// The part of a split build that compiles it.
    pub shard: u32,
    pub kind: Kind,
}

pub enum Kind {
    /// Its registers are limited so that this many blocks of this size fit on a multiprocessor.
    Production {
        threads: u32,
        blocks_per_multiprocessor: u32,
        /// Whether it reads its input from shared memory.
        stages: bool,
    },
    Lab,
}

/// The kernels whose names contain `only`, or all of them.
pub fn select(only: Option<&str>) -> Result<Vec<Kernel>> {
    let production = entry::entries().map(|entry| Kernel {
        name: entry.name,
        params_size: entry.params_size,
        shard: entry::shard(entry.name),
        kind: Kind::Production {
            threads: BLOCK,
            blocks_per_multiprocessor: entry.blocks_per_multiprocessor,
            stages: matches!(entry.kind, kernel::Kind::Short | kernel::Kind::Tiles),
        },
    });
    let mut kernels: Vec<_> = production.collect();
    macro_rules! add {
        ($name:expr, $kernel:path) => {
            let params_size = size_of::<lab::Params>();
            kernels.push(Kernel { name: $name, params_size, shard: 0, kind: Kind::Lab });
        };
    }
    for_each_lab_entry!(add);

    let only = only.unwrap_or_default();
    kernels.retain(|kernel| kernel.name.contains(only));
    ensure!(!kernels.is_empty(), "no kernel's name contains {only:?}");
    Ok(kernels)
}

/// Every module on disk, whether or not its kernel still exists.
pub fn stored_files() -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in [PRODUCTION_FOLDER, LAB_FOLDER].map(|folder| root().join(folder)) {
        if folder.exists() {
            for file in fs::read_dir(folder)? {
                files.push(file?.path());
            }
        }
    }
    files.retain(|file| file.extension().is_some_and(|end| end == "br" || end == "ptx"));
    Ok(files)
}

impl Kernel {
    pub fn path(&self) -> PathBuf {
        root().join(match self.kind {
            Kind::Production { .. } => format!("{PRODUCTION_FOLDER}/{}.ptx.br", self.name),
            Kind::Lab => format!("{LAB_FOLDER}/{}.ptx", self.name),
        })
    }

    /// The text of the stored module.
    pub fn read(&self) -> Result<String> {
        let path = self.path();
        fs::File::open(&path)
            .and_then(|file| match self.kind {
                Kind::Production { .. } => {
                    io::read_to_string(brotli::Decompressor::new(file, 4096))
                }
                Kind::Lab => io::read_to_string(file),
            })
            .with_context(|| format!("cannot read {}", path.display()))
    }

    /// Replaces the stored module.
    pub fn write(&self, module: &str) -> Result<()> {
        let bytes = match self.kind {
            Kind::Production { .. } => {
                let mut writer = brotli::CompressorWriter::new(
                    Vec::new(),
                    0,
                    BROTLI_QUALITY,
                    BROTLI_WINDOW_BITS,
                );
                writer.write_all(module.as_bytes())?;
                writer.into_inner()
            }
            Kind::Lab => module.into(),
        };
        let path = self.path();
        fs::create_dir_all(path.parent().expect("a module is in a folder"))
            .and_then(|()| fs::write(&path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
