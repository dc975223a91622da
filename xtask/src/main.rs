//! Development tasks, run as `cargo xtask TASK`.

mod build_ptx;
mod bundle;
mod catalog;
mod check_ptx;
mod dist;
mod sass;

use std::{
    ffi::OsString,
    io::Write,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, bail, ensure};
use pico_args::Arguments;

const USAGE: &str = "\
usage: cargo xtask TASK
  build-ptx [--check] [--only SUBSTRING]  regenerate the committed PTX, or fail if it is stale
  check-ptx [--only SUBSTRING]            assemble it; print registers and spills; check hot loops
  show-ptx NAME                           print one kernel's PTX
  dist                                    pack the CLI, its completions and the manual for release
  lab [COMMAND]                           run the lessons and the checker; `lab help` says more
  gpu-bundle [--profile PROFILE]          pack the CLI, GPU tests and benchmarks for a GPU machine";

fn main() -> ExitCode {
    match parse(Arguments::from_env()).and_then(|task| task()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn parse(mut args: Arguments) -> Result<Box<dyn FnOnce() -> Result<()>>> {
    let task: Box<dyn FnOnce() -> Result<()>> = match args.subcommand()?.as_deref() {
        Some("build-ptx") => {
            let check = args.contains("--check");
            let only: Option<String> = args.opt_value_from_str("--only")?;
            Box::new(move || build_ptx::run(check, only.as_deref()))
        }
        Some("check-ptx") => {
            let only: Option<String> = args.opt_value_from_str("--only")?;
            Box::new(move || check_ptx::run(only.as_deref()))
        }
        Some("show-ptx") => {
            let name: String = args.free_from_str().context("show-ptx needs a kernel's name")?;
            Box::new(move || show_ptx(&name))
        }
        Some("dist") => Box::new(dist::run),
        Some("lab") => return Ok(Box::new(move || lab(args.finish()))),
        Some("gpu-bundle") => {
            let profile: Option<String> = args.opt_value_from_str("--profile")?;
            Box::new(move || bundle::run(profile.as_deref().unwrap_or("release")))
        }
        _ => bail!("expected a task\n{USAGE}"),
    };
    let rest = args.finish();
    ensure!(rest.is_empty(), "unexpected arguments {rest:?}\n{USAGE}");
    Ok(task)
}

fn show_ptx(name: &str) -> Result<()> {
    let similar = catalog::select(Some(name))?;
    let Some(kernel) = similar.iter().find(|kernel| kernel.name == name) else {
        let names: Vec<_> = similar.iter().map(|kernel| kernel.name).collect();
        bail!("no kernel is named {name:?}; there are: {}", names.join(", "));
    };
    Ok(std::io::stdout().write_all(kernel.read()?.as_bytes())?)
}

/// The lab needs the library and the emulator, which xtask would be slow to build with.
fn lab(arguments: Vec<OsString>) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["run", "--package=warpfold-lab", "--"]).args(arguments);
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the lab failed");
    Ok(())
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Does `work` on each part in a thread of its own, and joins the results in order.
fn in_parallel<P: Send, T: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> Vec<T> + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = parts.into_iter().map(|part| scope.spawn(|| work(part))).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a worker panicked")).collect()
    })
}

/// Prints every failure, so that one long run shows them all, and then fails if there was one.
fn all_or_report<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let count = results.len();
    let report = |result: Result<T>| result.inspect_err(|error| eprintln!("{error:#}")).ok();
    let values: Vec<_> = results.into_iter().filter_map(report).collect();
    ensure!(values.len() == count, "{} failed; see above", count - values.len());
    Ok(values)
}
