//! `check-ptx`: assembles the committed PTX, which needs no GPU, and fails if a hot loop spills.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    all_or_report,
    catalog::{self, Kernel},
    in_parallel, sass,
};

const ARCHITECTURE: &str = "sm_90";
const WORKERS: usize = 2;

pub fn run(only: Option<&str>) -> Result<()> {
    let kernels = catalog::select(only)?;
    for (name, package) in [("ptxas", "nvcc"), ("nvdisasm", "nvdisasm")] {
        tool(name).arg("--version").output().with_context(|| {
            format!(
                "cannot run {name}: put it on PATH or set {} to it \
                 (the CUDA toolkit has it, and so has PyPI's nvidia-cuda-{package})",
                name.to_uppercase()
            )
        })?;
    }
    println!("{:<40} registers  stack bytes  spilled bytes", "kernel");
    let results = in_parallel(0..WORKERS, |worker| {
        let share = kernels.iter().skip(worker).step_by(WORKERS);
        share.map(|kernel| assemble(kernel).context(kernel.name)).collect()
    });
    let spills = all_or_report(results)?;
    let spilling = spills.iter().filter(|&&bytes| bytes > 0).count();
    println!(
        "{} modules assembled for {ARCHITECTURE}; {spilling} spill, none in a hot loop",
        spills.len()
    );
    Ok(())
}

fn tool(name: &str) -> Command {
    Command::new(env::var_os(name.to_uppercase()).unwrap_or(name.into()))
}

fn check_hot_loops(kernel: &Kernel, binary: &Path) -> Result<()> {
    let output = tool("nvdisasm").arg("--print-code").arg(binary).output()?;
    ensure!(
        output.status.success(),
        "nvdisasm failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let spills = sass::hot_spills(&String::from_utf8_lossy(&output.stdout), kernel.stages);
    ensure!(spills == 0, "{spills} instruction(s) spill in a loop that reads input");
    Ok(())
}

/// Prints the kernel's row of the table, and returns how many bytes it spills.
fn assemble(kernel: &Kernel) -> Result<u32> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("kernel.ptx");
    fs::write(&source, kernel.read()?)?;
    let output = tool("ptxas")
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
    if spilled > 0 && !kernel.has_large_state {
        check_hot_loops(kernel, &source.with_extension("cubin"))?;
    }
    Ok(spilled)
}
