//! Which kernels there are, and where their PTX is kept.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use warpfold_kernels::collective::fits_registers;
use warpfold_kernels::{archive, entry, for_each_lab_entry, kernel::Kind, lab};

use crate::root;

/// An archive for each fold, since the library embeds hundreds of modules.
const PRODUCTION_FOLDER: &str = "host/ptx";
/// Plain text, since these are meant to be read.
const LAB_FOLDER: &str = "benches/ptx";

/// A PTX entry, which gets a module of its own.
pub struct Kernel {
    pub name: &'static str,
    /// The size of its parameter struct on the host.
    pub params_size: usize,
    /// Whether it reads its input from shared memory.
    pub stages: bool,
    /// Whether its state is in local memory by design, so that nothing tells a spill from it.
    pub has_large_state: bool,
    /// The file that holds it.
    pub path: PathBuf,
}

/// The kernels whose names contain `only`, or all of them. Those of one file follow one another.
pub fn select(only: Option<&str>) -> Result<Vec<Kernel>> {
    let production = entry::built_in().map(|(fold, entry)| Kernel {
        name: entry.name,
        params_size: entry.params_size,
        stages: matches!(entry.kind, Kind::Short | Kind::Columns),
        has_large_state: !fits_registers(entry.state_size),
        path: root().join(format!("{PRODUCTION_FOLDER}/{fold}.ptx.br")),
    });
    let mut kernels: Vec<_> = production.collect();
    macro_rules! add {
        ($name:expr, $kernel:path) => {
            let path = root().join(format!("{LAB_FOLDER}/{}.ptx", $name));
            kernels.push(Kernel {
                name: $name,
                params_size: size_of::<lab::Params>(),
                stages: false,
                has_large_state: false,
                path,
            });
        };
    }
    for_each_lab_entry!(add);

    let only = only.unwrap_or_default();
    kernels.retain(|kernel| kernel.name.contains(only));
    ensure!(!kernels.is_empty(), "no kernel's name contains {only:?}");
    Ok(kernels)
}

/// Every file of PTX, whether or not its kernels still exist.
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
    pub fn is_archived(&self) -> bool {
        self.path.extension().is_some_and(|end| end == "br")
    }

    /// The text of the stored module.
    pub fn read(&self) -> Result<String> {
        let text = match self.is_archived() {
            true => fs::read(&self.path).and_then(|stored| archive::module(&stored, self.name)),
            false => fs::read_to_string(&self.path),
        };
        text.with_context(|| format!("cannot read {} from {}", self.name, self.path.display()))
    }
}
