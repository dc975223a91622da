//! Turns kernels-gpu into PTX with rustc's NVPTX back end. No other file knows the compiler.

use std::{env, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use crate::root;

/// Compute capability 8.0 brings `cp.async`, `redux.sync` and bf16.
const TARGET_FLAGS: [&str; 2] = ["-Ctarget-cpu=sm_80", "-Ctarget-feature=+ptx75"];

const KERNEL_FLAGS: [&str; 7] = [
    // A module must stand alone, and a call would hide from LLVM that a shuffle may not be moved.
    "-Cllvm-args=-inline-threshold=1000000",
    // Tiles and states stay in registers only if every loop over them is unrolled.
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
    let text =
        fs::read_to_string(&output).with_context(|| format!("cannot read {}", output.display()))?;
    Ok(link_parameters(&text))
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
