//! `cargo xtask lab`.

use std::{env, process::ExitCode};

use warpfold::Device;
use warpfold_emulator::{Space, Traffic};
use warpfold_lab::{Card, Experiment, Result, faults, lessons, production, tables, variants};

const USAGE: &str = "\
usage: cargo xtask lab [COMMAND]
  (none)          the next three
  lessons         the lessons, on the emulator and on a GPU if there is one
  faults          the checker's verdicts on the planted faults
  counts          the emulator's counts for the variants and the production kernels
  times           the lessons on a GPU alone
  list            the names that the commands below take, after their group
  check NAME...   the checker's full report, line by line
  totals NAME...  the emulator's totals, as CSV
  run NAME...     one launch on a GPU, for compute-sanitizer or ncu to watch";

fn main() -> ExitCode {
    let arguments: Vec<_> =
        env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => ["lessons", "faults", "counts"].into_iter().try_for_each(|command| run(&[command])),
        ["lessons"] => {
            let card =
                Card::open().inspect_err(|error| println!("Only the emulator runs: {error}"));
            tables::lessons(true, card.ok().as_ref())
        }
        ["faults"] => tables::faults(),
        ["counts"] => tables::counts(),
        ["times"] => tables::lessons(false, Some(&Card::open()?)),
        ["list"] => {
            subjects().for_each(|(group, subject)| println!("{group} {}", subject.name()));
            Ok(())
        }
        ["check", names @ ..] => for_each_named(names, |subject| {
            println!("{}", subject.emulate()?);
            Ok(())
        }),
        ["totals", names @ ..] => for_each_named(names, |subject| {
            let traffic = subject.emulate()?;
            let (loads, stores) = (traffic.loads(Space::Global), traffic.stores(Space::Global));
            let shared = [traffic.loads(Space::Shared), traffic.stores(Space::Shared)];
            let totals = [
                loads.requests,
                loads.sectors,
                stores.sectors,
                shared[0].conflicts,
                shared[1].conflicts,
            ];
            println!("{},{}", subject.name(), totals.map(|total| total.to_string()).join(","));
            Ok(())
        }),
        ["run", names @ ..] => {
            let card = Card::open()?;
            for_each_named(names, |subject| {
                println!(
                    "{}: right answer, in {} launches",
                    subject.name(),
                    subject.launch(&card)?
                );
                Ok(())
            })
        }
        ["help" | "--help"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(USAGE.into()),
    }
}

/// Something that can be named on the command line.
enum Subject {
    Lab(Experiment),
    Production(production::Job),
}

impl Subject {
    fn name(&self) -> &str {
        match self {
            Self::Lab(experiment) => &experiment.name,
            Self::Production(job) => job.name,
        }
    }

    /// Prints any findings, and returns the traffic.
    fn emulate(&self) -> Result<Traffic> {
        match self {
            Self::Lab(experiment) => {
                let run = experiment.emulate()?;
                run.findings.iter().for_each(|finding| println!("{finding}"));
                Ok(run.traffic)
            }
            Self::Production(job) => Ok(job.run(&Device::emulator())?.traffic),
        }
    }

    /// Returns the number of launches. A wrong answer is an error.
    fn launch(&self, card: &Card) -> Result<usize> {
        match self {
            Self::Lab(experiment) => {
                // SAFETY: a planted fault can harm only this process, which keeps nothing on the GPU.
                experiment.verify(&unsafe { card.run(experiment) }?)?;
                Ok(experiment.stages.len())
            }
            Self::Production(job) => Ok(job.run(&Device::gpu(0)?)?.entries.len()),
        }
    }
}

/// Every subject, after the name of its group. The lessons' large inputs come last, and only if
/// the search gets that far.
fn subjects() -> impl Iterator<Item = (&'static str, Subject)> {
    let planted = faults::all()
        .into_iter()
        .flat_map(|planted| [("faulty", planted.faulty), ("mended", planted.mended)]);
    let variants = variants::counted().into_iter().map(|variant| ("variant", variant));
    let cases = lessons::ALL.into_iter().flat_map(|make| make(1).cases);
    let lab = planted.chain(variants).chain(cases.map(|case| ("lesson", case.experiment)));
    let jobs = production::ALL.into_iter().map(|job| ("production", Subject::Production(job)));
    jobs.chain(lab.map(|(group, experiment)| (group, Subject::Lab(experiment))))
}

fn for_each_named(names: &[&str], act: impl Fn(&Subject) -> Result<()>) -> Result<()> {
    if names.is_empty() {
        return Err(USAGE.into());
    }
    let find = |&name: &&str| {
        let found = subjects().map(|(_, subject)| subject).find(|subject| subject.name() == name);
        found.ok_or(format!("nothing is named {name:?}: see `cargo xtask lab list`").into())
    };
    names.iter().map(find).collect::<Result<Vec<_>>>()?.iter().try_for_each(act)
}
