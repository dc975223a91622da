//! `dist`: the command-line tool as an archive, laid out like a prefix such as `~/.local`.

use std::{env::consts, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{bundle, root};

/// Where each shell looks under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/warpfold"),
    ("fish", "share/fish/vendor_completions.d/warpfold.fish"),
    ("zsh", "share/zsh/site-functions/_warpfold"),
];
const MANUAL: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];

pub fn run() -> Result<()> {
    let messages = bundle::build("release", &["--locked", "--package=warpfold", "--bin=warpfold"])?;
    let built = messages.iter().find_map(|message| message["executable"].as_str());
    let built = built.context("cargo built no executable")?;

    let name = format!("warpfold-{}-{}-{}", env!("CARGO_PKG_VERSION"), consts::ARCH, consts::OS);
    let stage = tempfile::tempdir()?;
    let prefix = stage.path().join(&name);
    let (binary, manual) = (prefix.join("bin/warpfold"), prefix.join("share/doc/warpfold"));
    create_parent(&binary)?;
    bundle::strip(built, &binary)?;
    for (shell, path) in COMPLETIONS {
        let path = prefix.join(path);
        create_parent(&path)?;
        fs::write(path, output(Command::new(&binary).args(["completions", shell]))?)?;
    }
    fs::create_dir_all(&manual)?;
    output(Command::new("cp").current_dir(root()).arg("-R").args(MANUAL).arg(manual))?;

    let archive = root().join(format!("target/dist/{name}.tar.gz"));
    create_parent(&archive)?;
    let options = ["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", &name];
    fs::write(&archive, output(Command::new("tar").current_dir(&stage).args(options))?)?;
    println!("{}", archive.display());
    Ok(())
}

fn create_parent(path: &Path) -> Result<()> {
    Ok(fs::create_dir_all(path.parent().expect("the path names a file"))?)
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok(output.stdout)
}
