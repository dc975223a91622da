//! The `warpfold` command.

mod args;
mod bus_error;
mod check;
mod console;
mod destination;
mod devices;
mod diff;
mod element_type;
mod failure;
mod float_format;
mod groups;
mod input;
mod json;
mod progress;
mod random;
mod reduce;
mod rows;
mod second;
mod selection;
mod stats;
mod text;
mod value;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use warpfold::Layout;

use args::{Command, ExplainArgs};
use failure::Failure;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Reduce(args) => reduce::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Explain(args) => explain(&args),
        Command::Devices => devices::list(),
        Command::Completions { shell } => completions(shell),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn explain(args: &ExplainArgs) -> Result<(), Failure> {
    let layout = Layout::c_order(&args.shape.0)?;
    let plan = warpfold::explain(args.dtype, &layout, &args.request.reduction()?)?;
    console::print(|out| writeln!(out, "{}", plan.trim_end()))
}

fn completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "warpfold", &mut script);
    console::print(|out| out.write_all(&script))
}
