//! `gpu-bundle`: everything that needs a GPU, packed for a machine that has no Rust.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::root;

const MAX_BYTES: u64 = 50_000_000;

pub fn run(profile: &str) -> Result<()> {
    let packages = ["--package=warpfold", "--package=warpfold-benches", "--package=warpfold-lab"];
    let artifacts =
        build(profile, &[&packages[..], &["--bins", "--test=*", "--bench=*"]].concat())?;
    let bundle = root().join("target/gpu-bundle");
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    let binaries = tempfile::tempdir()?;
    for folder in [&bundle, &binaries.path().join("tests"), &binaries.path().join("benches")] {
        fs::create_dir_all(folder)?;
    }

    for artifact in artifacts {
        let target = &artifact["target"];
        let (Some(executable), Some(name)) =
            (artifact["executable"].as_str(), target["name"].as_str())
        else {
            continue;
        };
        let folder = match target["kind"][0].as_str() {
            Some("bin") => "",
            Some("bench") => "benches",
            _ if has_ignored_tests(executable)? => "tests",
            _ => continue,
        };
        strip(executable, &binaries.path().join(folder).join(name))?;
    }
    // Every binary embeds the same kernels. A window that spans two binaries stores them once.
    let archive = bundle.join("binaries.tar.xz");
    let mut tar = Command::new("tar");
    tar.env("XZ_OPT", "-T1 --lzma2=preset=1,dict=64MiB").arg("-cJf").arg(&archive);
    let status = tar.arg("-C").arg(binaries.path()).arg(".").status();
    ensure!(status.context("cannot run tar")?.success(), "cannot pack the binaries");
    fs::copy(root().join("xtask/run-bundle.sh"), bundle.join("run"))?;
    let total = fs::metadata(archive)?.len();
    ensure!(total <= MAX_BYTES, "the bundle takes {total} bytes; the limit is {MAX_BYTES}");
    println!(
        "{} ({} MB): copy it to a GPU machine and start `run`",
        bundle.display(),
        total / 1_000_000
    );
    Ok(())
}

/// Builds the targets that cargo's `selection` flags name, and returns cargo's messages.
pub fn build(profile: &str, selection: &[&str]) -> Result<Vec<Value>> {
    let output = Command::new(env!("CARGO"))
        .current_dir(root())
        .args(["build", "--message-format=json-render-diagnostics", "--profile", profile])
        .args(selection)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "the build failed");
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()?)
}

/// The tests that need a GPU are the ignored ones.
fn has_ignored_tests(executable: &str) -> Result<bool> {
    let list = Command::new(executable).args(["--list", "--ignored", "--format=terse"]).output()?;
    ensure!(list.status.success(), "{executable} cannot list its tests");
    Ok(!list.stdout.is_empty())
}

/// Copies an executable without its symbols.
pub fn strip(executable: &str, copy: &Path) -> Result<()> {
    let status = Command::new("strip").arg("-o").arg(copy).arg(executable).status();
    ensure!(status.context("cannot run strip")?.success(), "cannot strip {executable}");
    Ok(())
}
