//! The `stats` command.

mod figures;
mod report;

use std::path::Path;

use warpfold::files::StoredTensor;
use warpfold::{Device, Op};

use self::figures::Figures;
use crate::args::StatsArgs;
use crate::failure::Failure;
use crate::progress::Progress;
use crate::selection::with_unreadable;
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

/// A real tensor, or one part of a complex one.
struct Row<'a> {
    found: &'a Found<'a>,
    part: Option<&'static str>,
    figures: Figures,
    first_nonfinite: Option<Vec<usize>>,
}

/// How many tensors have a NaN or an infinity, and how many there are.
fn count_spoiled(rows: &[Row]) -> (usize, usize) {
    let tensors = rows.chunk_by(|a, b| std::ptr::eq(a.found, b.found));
    let is_spoiled = |parts: &&[Row]| parts.iter().any(|row| !row.figures.is_finite());
    (tensors.clone().filter(is_spoiled).count(), tensors.count())
}

pub fn run(args: &StatsArgs) -> Result<(), Failure> {
    let (found, unreadable) = find(args)?;
    with_unreadable(found.len(), unreadable, || measure(args, &found))
}

fn measure(args: &StatsArgs, found: &[Found]) -> Result<(), Failure> {
    let device = choose(&args.placement.device.open()?, found);
    let progress =
        Progress::new(found.iter().map(|x| x.tensor.size()).fold(0, u64::saturating_add));
    let memory = args.placement.memory;
    let mut rows = Vec::new();
    for found in found {
        bus_error::blame(found.source);
        let surveys = found.tensor.survey_within(&device, memory, &|n| progress.add(n))?;
        rows.extend(surveys.into_iter().zip(["real", "imag"]).map(|(survey, part)| Row {
            found,
            part: found.tensor.is_complex().then_some(part),
            figures: Figures::new(survey.stats, found.tensor.shape().iter().product()),
            first_nonfinite: survey.first_nonfinite,
        }));
    }
    drop(progress);
    let write = if args.json { report::json } else { report::table };
    console::print(|out| write(out, &rows))?;

    let (spoiled, count) = count_spoiled(&rows);
    if args.fail_on_nonfinite && spoiled > 0 {
        console::note(&format!("check failed: NaN or infinity in {spoiled} of {count} tensors"));
        return Err(Failure::Check);
    }
    Ok(())
}

/// The wanted tensors, and the errors of those that cannot be read. Every header is read before
/// any data, so that a bad file is reported at once.
fn find(args: &StatsArgs) -> Result<(Vec<Found<'_>>, Vec<Failure>), Failure> {
    let (mut found, mut unreadable) = (Vec::new(), Vec::new());
    for path in &args.files {
        let file = (args.files.len() > 1).then_some(path.as_path());
        let tensors = args.selection.open(path)?.into_iter();
        for (name, tensor) in tensors.filter(|(name, _)| args.selection.wants(name)) {
            match tensor {
                Ok(tensor) => found.push(Found { source: path, file, name, tensor }),
                Err(error) => unreadable.push(error),
            }
        }
    }
    args.selection.check_found(found.len() + unreadable.len())?;
    Ok((found, unreadable))
}

/// One device for all the tensors, since a GPU is started only once.
fn choose(device: &Device, found: &[Found]) -> Device {
    let seekable = || found.iter().map(|found| &found.tensor).filter(|tensor| tensor.can_seek());
    let dtype = seekable().max_by_key(|tensor| tensor.size()).map(StoredTensor::dtype);
    let bytes = seekable().map(StoredTensor::size).sum();
    device.choose(Op::Stats, dtype.unwrap_or(warpfold::DType::F32), bytes)
}
