//! `check-ptx`: assembles the committed PTX, which needs no GPU.

use std::{env, fs, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    all_or_report,
    catalog::{self, Kernel},
    in_parallel,
};

const ARCHITECTURE: &str = "sm_90";
const WORKERS: usize = 2;

pub fn run(only: Option<&str>) -> Result<()> {
    let kernels = catalog::select(only)?;
    ptxas().arg("--version").output().context(
        "cannot run ptxas: put it on PATH or set PTXAS to it \
         (the CUDA toolkit has it, and so has PyPI's nvidia-cuda-nvcc)",
    )?;
    println!("{:<40} registers  stack bytes  spilled bytes", "kernel");
    let results = in_parallel(0..WORKERS, |worker| {
        let share = kernels.iter().skip(worker).step_by(WORKERS);
        share.map(|kernel| assemble(kernel).context(kernel.name)).collect()
    });
    let spills = all_or_report(results)?;
    let spilling = spills.iter().filter(|&&bytes| bytes > 0).count();
    println!("{} modules assembled for {ARCHITECTURE}; {spilling} spill", spills.len());
    Ok(())
}

fn ptxas() -> Command {
    Command::new(env::var_os("PTXAS").unwrap_or("ptxas".into()))
}

/// Prints the kernel's row of the table, and returns how many bytes it spills.
fn assemble(kernel: &Kernel) -> Result<u32> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("kernel.ptx");
    fs::write(&source, kernel.read()?)?;
    let output = ptxas()
        .args(["--verbose", "--gpu-name", ARCHITECTURE, "--output-file"])
        .args([&source.with_extension("cubin"), &source])
        .output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "ptxas failed:\n{report}");

    let figure = |unit: &str| {
        let number = report.split_once(unit).and_then(|(before, _)| before.rsplit(' ').next());
        number
            .and_then(|number| number.parse::<u32>().ok())
            .with_context(|| format!("ptxas did not report{unit}:\n{report}"))
    };
    let registers = figure(" registers")?;
    let stack = figure(" bytes stack frame")?;
    let spilled = figure(" bytes spill stores")?;
    println!("{:<40} {registers:>9} {stack:>12} {spilled:>14}", kernel.name);
    Ok(spilled)
}
