//! Turns a crate into PTX with rustc's NVPTX back end. No other file knows the compiler.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::listing::{Listing, Module};

/// Compute capability 8.0 brings `cp.async`, `redux.sync` and bf16.
const TARGET_FLAGS: [&str; 2] = ["-Ctarget-cpu=sm_80", "-Ctarget-feature=+ptx75"];

const KERNEL_FLAGS: [&str; 7] = [
    // A module must stand alone, and a call would hide from LLVM that a shuffle may not be moved.
    "-Cllvm-args=-inline-threshold=1000000",
    // Batches and states stay in registers only if every loop over them is unrolled.
    "-Cllvm-args=-unroll-threshold=20000",
    // Strength reduction adds 64-bit counters to every loop, for which there are no registers.
    "-Cllvm-args=-disable-lsr",
    // ptxas moves what is invariant out of loops too, and knows how many registers there are.
    "-Cllvm-args=-opt-disable=licm,simple-loop-unswitch",
    "-Cllvm-args=-disable-machine-licm",
    // The kernels unroll what pays. More only makes the driver slower to compile them.
    "-Cllvm-args=-unroll-runtime=false",
    "-Cllvm-args=-unroll-allow-partial=false",
];

/// How the name of a static that stands for an entry's parameter ends.
const IN_PLACE: &str = "_param_in_place";

/// Every function of every crate must inline into an entry.
const PROFILE: [&str; 7] = [
    "inherits='release'",
    "opt-level=3",
    "package.'*'.opt-level=3",
    "debug=false",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
];

pub(crate) const NO_LIBRARY_SOURCE: &str = "the source of `core` is missing: run `rustup component add \
     rust-src`, or set WARPFOLD_RUST_SRC to the `library` folder of this toolchain's rust-src";

/// One run of the compiler. Runs with different target folders can go on at the same time.
pub struct Build<'a> {
    /// The folder of a `no_std` library crate that exports entries.
    pub package: &'a Path,
    /// Where cargo keeps its work.
    pub target: &'a Path,
    /// The crate's features, as cargo takes them.
    pub features: &'a str,
    /// Variables that the crate reads as it is compiled.
    pub environment: &'a [(&'a str, &'a str)],
}

impl Build<'_> {
    /// A module for each entry of the crate, in order of name.
    pub fn compile(&self) -> Result<Vec<Module>> {
        let mut folders = library_folders()?.into_iter();
        let library =
            folders.find(|folder| folder.join("core").is_dir()).context(NO_LIBRARY_SOURCE)?;
        let output = self.target.join("kernels.ptx");
        let status = tool("CARGO")
            .current_dir(self.package)
            .env_remove("WARPFOLD_SHARD")
            .env_remove("WARPFOLD_ONLY")
            // Under `cargo clippy`, this is the linter.
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .envs(self.environment.iter().copied())
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", std::path::absolute(library)?)
            // These override any flags of the user's, which would change the output.
            .env("CARGO_ENCODED_RUSTFLAGS", TARGET_FLAGS.join("\x1f"))
            .env("CARGO_INCREMENTAL", "0")
            .args(["rustc", "--quiet", "--lib", "--features", self.features])
            .args(PROFILE.map(|setting| format!("--config=profile.ptx.{setting}")))
            .args(["--profile=ptx", "--target=nvptx64-nvidia-cuda", "--crate-type=staticlib"])
            .args(["-Zbuild-std=core", "--target-dir"])
            .arg(self.target)
            .arg("--")
            .args(KERNEL_FLAGS)
            .arg(format!("--emit=asm={}", output.display()))
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "the kernels did not compile");
        let text = fs::read_to_string(&output)
            .with_context(|| format!("cannot read {}", output.display()))?;
        Listing::parse(&link_parameters(&text)).modules()
    }

    /// The files that the last compilation of a crate called `warpfold-ops` read, from cargo's list.
    pub(crate) fn sources(&self) -> Result<Vec<PathBuf>> {
        let list =
            fs::read_to_string(self.target.join("nvptx64-nvidia-cuda/ptx/libwarpfold_ops.d"))?;
        let (_, paths) = list.split_once(": ").context("cargo listed no sources")?;
        let paths = paths.trim_end().replace("\\ ", "\0");
        Ok(paths.split(' ').map(|path| path.replace('\0', " ").into()).collect())
    }
}

/// The program that cargo names in the variable `name`, or else the one on the path.
fn tool(name: &str) -> Command {
    Command::new(env::var_os(name).unwrap_or(name.to_lowercase().into()))
}

/// Turns each entry's `extern` static `NAME_param_in_place` into the entry's own parameter.
///
/// rustc passes a struct as a value, so a kernel that indexes an array in it would first copy all
/// of it to local memory, in every thread. A static is read in place, but LLVM takes it for global
/// memory. Kernels reach real global memory only through inline assembly and may use no other
/// static, so every global load that LLVM itself writes is a load from the parameter.
fn link_parameters(text: &str) -> String {
    let mut linked = String::with_capacity(text.len());
    let mut in_assembly = false;
    for line in text.split_inclusive('\n') {
        match line.trim() {
            "// begin inline asm" => in_assembly = true,
            "// end inline asm" => in_assembly = false,
            _ if in_assembly => linked += line,
            code if code.starts_with(".extern") && code.contains(IN_PLACE) => {}
            _ => {
                linked += &line
                    .replace(IN_PLACE, "_param_0")
                    .replace("ld.global.nc.", "ld.param.")
                    .replace("ld.global.", "ld.param.");
            }
        }
    }
    linked
}

/// Where to look for the source of `core`, which has to be compiled for the GPU too.
pub(crate) fn library_folders() -> Result<Vec<PathBuf>> {
    let sysroot = tool("RUSTC").arg("--print=sysroot").output().context("cannot run rustc")?.stdout;
    let installed =
        Path::new(String::from_utf8(sysroot)?.trim_end()).join("lib/rustlib/src/rust/library");
    Ok([installed].into_iter().chain(env::var_os("WARPFOLD_RUST_SRC").map(PathBuf::from)).collect())
}

#[test]
fn only_the_compilers_own_loads_go_to_the_parameter() {
    let output = "\
.extern .global .align 8 .b8 sum_param_in_place[24];
ld.global.nc.b64 %rd1, [sum_param_in_place+8];
// begin inline asm
ld.global.nc.u32 %r1, [%rd1];
// end inline asm
ld.global.b32 %r2, [%rd2];
";
    let linked = "\
ld.param.b64 %rd1, [sum_param_0+8];
ld.global.nc.u32 %r1, [%rd1];
ld.param.b32 %r2, [%rd2];
";
    assert_eq!(link_parameters(output), linked);
}
