//! The `reduce` command.

use std::path::Path;
use std::time::Instant;

use warpfold::files::save_npy;

use crate::args::ReduceArgs;
use crate::check::Theirs;
use crate::element_type::{ElementType, shape_of};
use crate::failure::Failure;
use crate::groups::Index;
use crate::input::Input;
use crate::second::SecondInput;
use crate::{console, destination, json, text};

pub fn run(args: &ReduceArgs) -> Result<(), Failure> {
    let reduction = args.reduction()?;
    let mut stopwatch = Stopwatch { shown: args.time, since: Instant::now() };

    // Every file is opened before the work starts, so that a bad one leaves no output behind.
    let output = args.output.as_deref();
    let theirs = args.check.as_deref().map(|path| Theirs::read(path, output)).transpose()?;
    for (path, what) in
        [(args.groups.path(), "its offsets or ids"), (args.second.path(), "a second input")]
    {
        if [args.input.file.as_deref(), path] == [Some(Path::new("-")); 2] {
            return Err(Failure::Input(format!(
                "standard input cannot hold both the data and {what}"
            )));
        }
    }
    let second = SecondInput::open(args, reduction.op())?;
    let index = Index::open(&args.groups, output)?;
    let input = Input::open(&args.input, &reduction, output)?;
    let (dtype, bytes) = input.size()?;
    if let Some(wanted) = args.out_dtype.filter(|wanted| wanted.is_complex && !input.is_complex()) {
        let op = reduction.op();
        return Err(Failure::Input(format!("{op} of {dtype} cannot give {wanted}; it is real")));
    }
    stopwatch.lap("input", |_| format!("{bytes} bytes"));

    let device = args.placement.device.open()?;
    let chosen = input.choose(&device, &reduction)?;
    stopwatch.lap("device", |_| chosen.to_string());

    let beside = (index.as_ref(), second.as_ref());
    let result = input.reduce(&device, beside, &reduction, args.placement.memory)?;
    stopwatch.lap("reduce", |seconds| format!("{:.2} GB/s", bytes as f64 / seconds / 1e9));

    let report = theirs.map(|theirs| theirs.compare(&result, args.max_ulp)).transpose()?;
    if let Some(path) = output {
        save_npy(path, &result)?;
        destination::warn_of_other_format(path);
    }
    console::print(|out| {
        if args.json {
            return json::write(out, reduction.op(), &result, report.as_ref());
        }
        match input.column_names().filter(|_| args.keeps_columns()) {
            Some(names) => text::write_columns(out, reduction.op(), &result, names)?,
            None => text::write(out, reduction.op(), &result)?,
        }
        report.iter().try_for_each(|report| writeln!(out, "{report}"))
    })?;
    stopwatch.lap("output", |_| {
        format!("{} {}", ElementType::of_result(&result), text::tuple(shape_of(&result)))
    });

    if report.is_some_and(|report| !report.passed()) { Err(Failure::Check) } else { Ok(()) }
}

/// The wall-clock time of each step, for `--time`.
struct Stopwatch {
    shown: bool,
    since: Instant,
}

impl Stopwatch {
    /// Ends a step. `detail` gets its length in seconds.
    fn lap(&mut self, step: &str, detail: impl FnOnce(f64) -> String) {
        if self.shown {
            let seconds = self.since.elapsed().as_secs_f64();
            console::note(&format!("{step:6} {:10.3} ms  {}", seconds * 1e3, detail(seconds)));
            self.since = Instant::now();
        }
    }
}
