//! The `stats` command.

mod figures;
mod report;

use std::path::Path;

use warpfold::files::{FileError, StoredTensor};
use warpfold::{Device, Op, Reduction};

use self::figures::Figures;
use crate::args::StatsArgs;
use crate::failure::Failure;
use crate::input::open_file;
use crate::progress::Progress;
use crate::{bus_error, console};

struct Found<'a> {
    source: &'a Path,
    /// Its file, if several were given.
    file: Option<&'a Path>,
    name: String,
    tensor: StoredTensor,
}

impl Found<'_> {
    /// What text output calls it.
    fn label(&self) -> String {
        let file = self.file.map(|file| format!("{}:", file.display())).unwrap_or_default();
        console::printable(&(file + &self.name))
    }
}

pub fn run(args: &StatsArgs) -> Result<(), Failure> {
    let (found, mut unreadable) = find(args)?;
    if !found.is_empty() || unreadable.is_empty() {
        match measure(args, &found) {
            // Status 2 outranks a failed check.
            Err(Failure::Check) if !unreadable.is_empty() => {}
            outcome => outcome?,
        }
    }
    let count = unreadable.len();
    if found.is_empty() && count == 1 {
        return Err(unreadable.remove(0).into());
    }
    unreadable.into_iter().for_each(|error| _ = Failure::from(error).report());
    match count {
        0 => Ok(()),
        _ => Err(Failure::Input(format!(
            "{count} of {} tensors cannot be read; --match picks the tensors to read",
            count + found.len()
        ))),
    }
}

fn measure(args: &StatsArgs, found: &[Found]) -> Result<(), Failure> {
    let device = choose(&args.placement.device.open()?, found);
    let progress =
        Progress::new(found.iter().map(|x| x.tensor.size()).fold(0, u64::saturating_add));
    let (stats, memory) = (Reduction::new(Op::Stats), args.placement.memory);
    let mut rows = Vec::new();
    for found in found {
        bus_error::blame(found.source);
        let result = found.tensor.reduce_within(&device, &stats, memory, &|n| progress.add(n))?;
        rows.push((found, Figures::new(&result, found.tensor.shape().iter().product())));
    }
    drop(progress);
    let write = if args.json { report::json } else { report::table };
    console::print(|out| write(out, &rows))?;

    let spoiled = rows.iter().filter(|(_, figures)| !figures.is_finite()).count();
    if args.fail_on_nonfinite && spoiled > 0 {
        console::note(&format!(
            "check failed: NaN or infinity in {spoiled} of {} tensors",
            rows.len()
        ));
        return Err(Failure::Check);
    }
    Ok(())
}

/// The wanted tensors, and the errors of those that cannot be read. Every header is read before
/// any data, so that a bad file is reported at once.
fn find(args: &StatsArgs) -> Result<(Vec<Found<'_>>, Vec<FileError>), Failure> {
    let is_wanted = |name: &str| {
        args.patterns.is_empty() || args.patterns.iter().any(|pattern| pattern.matches(name))
    };
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for path in &args.files {
        let file = open_file(path, &args.table.options(args.dtype), None)?;
        let mut wanted: Vec<_> = file.tensors().filter(|(name, _)| is_wanted(name)).collect();
        wanted.sort_by_cached_key(|&(name, _)| natural_order(name));
        for (name, tensor) in wanted {
            let file = (args.files.len() > 1).then_some(path.as_path());
            match tensor {
                Ok(tensor) => found.push(Found { source: path, file, name: name.into(), tensor }),
                Err(error) => unreadable.push(error),
            }
        }
    }
    // Otherwise a mistyped pattern would pass --fail-on-nonfinite.
    if found.is_empty() && unreadable.is_empty() && !args.patterns.is_empty() {
        let message = "no tensor's name matches; a pattern covers the whole name, as '*.bias' does";
        return Err(Failure::Input(message.into()));
    }
    Ok((found, unreadable))
}

/// A key that puts `layer.2` before `layer.10`.
fn natural_order(name: &str) -> Vec<(usize, &[u8])> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run)).collect()
}

/// One device for all the tensors, since a GPU is started only once.
fn choose(device: &Device, found: &[Found]) -> Device {
    let seekable = || found.iter().map(|found| &found.tensor).filter(|tensor| tensor.can_seek());
    let dtype = seekable().max_by_key(|tensor| tensor.size()).map(StoredTensor::dtype);
    let bytes = seekable().map(StoredTensor::size).sum();
    device.choose(Op::Stats, dtype.unwrap_or(warpfold::DType::F32), bytes)
}
