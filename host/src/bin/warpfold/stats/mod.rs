//! The `stats` command.

mod figures;
mod report;

use std::path::Path;

use warpfold::files::StoredTensor;
use warpfold::{Device, Op, Reduction};

use self::figures::Figures;
use crate::args::StatsArgs;
use crate::console;
use crate::failure::Failure;
use crate::input::open_file;
use crate::progress::Progress;

struct Found<'a> {
    /// Its file, if several were given.
    file: Option<&'a Path>,
    name: String,
    tensor: StoredTensor,
}

pub fn run(args: &StatsArgs) -> Result<(), Failure> {
    let found = find(args)?;
    let device = choose(&args.placement.device.open()?, &found);
    let progress =
        Progress::new(found.iter().map(|x| x.tensor.size()).fold(0, u64::saturating_add));
    let (stats, memory) = (Reduction::new(Op::Stats), args.placement.memory);
    let mut rows = Vec::new();
    for found in &found {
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

/// Every header is read before any data, so that a bad file is reported at once.
fn find(args: &StatsArgs) -> Result<Vec<Found<'_>>, Failure> {
    let is_wanted = |name: &str| {
        args.patterns.is_empty() || args.patterns.iter().any(|pattern| pattern.matches(name))
    };
    let mut found = Vec::new();
    for path in &args.files {
        let file = open_file(path, args.dtype)?;
        let mut wanted: Vec<_> = file.tensors().filter(|(name, _)| is_wanted(name)).collect();
        wanted.sort_by_cached_key(|&(name, _)| natural_order(name));
        for (name, tensor) in wanted {
            let tensor = tensor.map_err(|error| match file.names().len() {
                2.. if !error.needs_dtype() => {
                    Failure::Input(format!("{error}\n--match picks the tensors to read"))
                }
                _ => error.into(),
            })?;
            let file = (args.files.len() > 1).then_some(path.as_path());
            found.push(Found { file, name: name.to_owned(), tensor });
        }
    }
    // Otherwise a mistyped pattern would pass --fail-on-nonfinite.
    if found.is_empty() && !args.patterns.is_empty() {
        let message = "no tensor's name matches; a pattern covers the whole name, as '*.bias' does";
        return Err(Failure::Input(message.into()));
    }
    Ok(found)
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
