//! What an outside crate's build script does.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use warpfold_kernels::archive::encode;

use crate::compiler::{Build, NO_LIBRARY_SOURCE, library_folders};
use crate::compress;

/// The variable that gives `warpfold::op!` the folder of the next two files.
const FOLDER: &str = "WARPFOLD_OPS";
/// The kernels.
const ARCHIVE: &str = "warpfold.ptx.br";
/// How the paths of the compiled files end, as a Rust array.
const FILES: &str = "warpfold-files.rs";

const RULES: &str = "There, a file may use only `core`, `bytemuck` and `warpfold::custom`, and a \
     fold must have no way to panic, such as an index that could be out of bounds or an integer \
     divisor that could be zero";

/// Compiles for the GPU every `warpfold::op!` in `files`. Call it once, from `build.rs`, with paths
/// from the crate's root.
///
/// Each file is compiled as a module of a `no_std` crate. It may use `core`, `bytemuck`,
/// `warpfold::custom` and modules of its own. An `op!` in a file that is not named does not compile.
///
/// Without `rust-src` this gives a warning and no kernels. The ops then run on the CPU and the
/// emulator, and on a GPU they fail with a message that says what to install.
pub fn compile_ops(files: &[&str]) -> Result<()> {
    let folder = |name: &str| {
        env::var_os(name)
            .map(PathBuf::from)
            .with_context(|| format!("{name} is not set: call this from build.rs"))
    };
    let (root, out) = (folder("CARGO_MANIFEST_DIR")?, folder("OUT_DIR")?);
    let paths = Vec::from_iter(files.iter().map(|file| root.join(file)));
    for path in &paths {
        ensure!(path.is_file(), "there is no file {}", path.display());
    }
    let endings = Vec::from_iter(paths.iter().map(|path| ending(path, &root)));
    fs::write(out.join(FILES), format!("{endings:?}"))?;
    println!("cargo::rustc-env={FOLDER}={}", out.display());

    println!("cargo::rerun-if-env-changed=WARPFOLD_RUST_SRC");
    let folders = library_folders()?;
    if !folders.iter().any(|folder| folder.join("core").is_dir()) {
        // A path that is missing counts as changed, so every build looks again.
        println!("cargo::rerun-if-changed={}", folders[0].display());
        println!("cargo::warning=no GPU kernels were built, because {NO_LIBRARY_SOURCE}");
        return Ok(fs::write(out.join(ARCHIVE), [])?);
    }

    let package = out.join("warpfold-gpu");
    write_package(&package, &root, &paths)?;
    let build = Build {
        package: &package,
        target: &package.join("target"),
        features: "",
        environment: &[],
    };
    let modules = build
        .compile()
        .with_context(|| format!("cannot compile {files:?} for the GPU. {RULES}"))?;
    ensure!(!modules.is_empty(), "there is no `warpfold::op!` in {files:?}");
    // A file's own modules are sources too.
    for source in build.sources()?.iter().filter(|source| !source.starts_with(&out)) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    let encoded: String = modules.iter().map(|module| encode(&module.text)).collect();
    Ok(fs::write(out.join(ARCHIVE), compress(&encoded))?)
}

/// How `file!()` ends in the file at `path`, wherever rustc is run from.
fn ending(path: &Path, root: &Path) -> String {
    let components = path.strip_prefix(root).unwrap_or(path).components().rev();
    let mut names: Vec<_> = components
        .take_while(|component| matches!(component, Component::Normal(_)))
        .map(|name| name.as_os_str().to_string_lossy())
        .collect();
    names.reverse();
    names.join("/")
}

/// Declares the file at `path` as a module whose own modules lie where they do for the host.
fn declaration(path: &Path, index: usize) -> String {
    let is_module_name = |stem: &&str| {
        !["mod", "lib", "main"].contains(stem)
            && !stem.starts_with(|c: char| c.is_numeric())
            && stem.chars().all(|c| c == '_' || c.is_ascii_alphanumeric())
    };
    // A file that `#[path]` names has its modules beside it, and not in a folder of its name.
    match path.file_stem().and_then(|stem| stem.to_str()).filter(is_module_name).zip(path.parent())
    {
        Some((stem, folder)) => {
            format!("#[path = {folder:?}]\nmod file_{index} {{ mod r#{stem}; }}\n")
        }
        None => format!("#[path = {path:?}]\nmod file_{index};\n"),
    }
}

/// Writes a crate of the files at `paths` alone, in which `warpfold` names the kernels' crate.
fn write_package(package: &Path, root: &Path, paths: &[PathBuf]) -> Result<()> {
    let manifest = format!(
        r#"workspace = {{}}
package = {{ name = "warpfold-ops", edition = "2024" }}
lib = {{ path = "lib.rs" }}

[dependencies]
bytemuck = {{ version = "1", features = ["derive"] }}
warpfold = {{ package = "warpfold-kernels", path = {:?} }}
"#,
        warpfold_kernels::FOLDER
    );
    let mut source = String::from("#![no_std]\n#![feature(abi_ptx)]\n#![allow(warnings)]\n");
    source.extend(paths.iter().enumerate().map(|(index, path)| declaration(path, index)));
    fs::create_dir_all(package)?;
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::write(package.join("lib.rs"), source)?;
    // With the versions that the host uses, both compute alike and nothing is downloaded.
    if let Some(lock) =
        root.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.is_file())
    {
        fs::write(package.join("Cargo.lock"), fs::read(lock)?)?;
    }
    Ok(())
}

#[test]
fn a_path_ends_alike_however_it_is_written() {
    let root = Path::new("/crate");
    for file in ["src/op.rs", "./src/op.rs", "/crate/src/op.rs", "../src/op.rs"] {
        assert_eq!(ending(&root.join(file), root), "src/op.rs");
    }
}

#[test]
fn a_file_keeps_its_own_modules() {
    let declared = |path| declaration(Path::new(path), 0);
    assert_eq!(declared("/src/op.rs"), "#[path = \"/src\"]\nmod file_0 { mod r#op; }\n");
    for path in ["/src/op/mod.rs", "/src/lib.rs", "/src/my-op.rs"] {
        assert_eq!(declared(path), format!("#[path = {path:?}]\nmod file_0;\n"));
    }
}
