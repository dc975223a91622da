//! Turns kernels-gpu into PTX with rustc's NVPTX back end. No other file knows the compiler.

use std::{env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use crate::root;

/// Compute capability 8.0 brings `cp.async`, `redux.sync` and bf16.
const TARGET_FLAGS: [&str; 2] = ["-Ctarget-cpu=sm_80", "-Ctarget-feature=+ptx75"];

const KERNEL_FLAGS: [&str; 3] = [
    // A module must stand alone, and a call would hide from LLVM that a shuffle may not be moved.
    "-Cllvm-args=-inline-threshold=1000000",
    // The kernels unroll what pays. More only makes the driver slower to compile them.
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-partial=false",
];

/// Which entries a build compiles. The others come out empty.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Shard(u32),
    NamesContaining(&'a str),
}

/// Compiles `part` into one PTX text. Different shards can be compiled at the same time.
pub fn compile(part: Part) -> Result<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.env_remove("WARPFOLD_SHARD").env_remove("WARPFOLD_ONLY");
    let folder = match part {
        Part::Shard(shard) => {
            cargo.env("WARPFOLD_SHARD", shard.to_string());
            shard
        }
        Part::NamesContaining(text) => {
            cargo.env("WARPFOLD_ONLY", text);
            0
        }
    };
    let target_dir = root().join(format!("target/ptx-{folder}"));
    let output = target_dir.join("kernels.ptx");

    let status = cargo
        .current_dir(root())
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source()?)
        // These override any flags of the user's, which would change the output.
        .env("CARGO_ENCODED_RUSTFLAGS", TARGET_FLAGS.join("\x1f"))
        .env("CARGO_INCREMENTAL", "0")
        .args(["rustc", "--quiet", "--package=warpfold-kernels", "--features=entries"])
        .args(["--profile=ptx", "--target=nvptx64-nvidia-cuda", "--crate-type=staticlib"])
        .args(["-Zbuild-std=core", "--target-dir"])
        .arg(&target_dir)
        .arg("--")
        .args(KERNEL_FLAGS)
        .arg(format!("--emit=asm={}", output.display()))
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the kernels did not compile");
    fs::read_to_string(&output).with_context(|| format!("cannot read {}", output.display()))
}

/// The folder that holds the source of `core`, which has to be compiled for the GPU too.
fn library_source() -> Result<PathBuf> {
    let rustc = Command::new("rustc").current_dir(root()).arg("--print=sysroot").output();
    let sysroot = String::from_utf8(rustc.context("cannot run rustc")?.stdout)?;
    let installed = PathBuf::from(sysroot.trim_end()).join("lib/rustlib/src/rust/library");
    let candidates = [Some(installed), env::var_os("WARPFOLD_RUST_SRC").map(PathBuf::from)];
    let found = candidates.into_iter().flatten().find(|folder| folder.join("core").is_dir());
    Ok(std::path::absolute(found.context(
        "the source of `core` is missing: run `rustup component add rust-src`, or set \
         WARPFOLD_RUST_SRC to the `library` folder of this toolchain's rust-src",
    )?)?)
}
