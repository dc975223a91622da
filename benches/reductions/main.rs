//! Times the warp-sum variants and the library on GPU 0, against the card's read rate.
//!
//! `cargo bench` runs the variants and the headline cases of `cases.json`. A filter, given before
//! any option, picks among all the cases: `cargo bench rows`, or `cargo bench .` for every one.

mod cases;
mod cpu;
mod data;
mod lab;
mod library;
mod timing;

use std::{env, error::Error, time::Duration};

use criterion::Criterion;
use warpfold::gpu::Gpu;

use cases::Case;
use timing::{Session, Timer};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(timing::SAMPLES)
        .nresamples(10_000)
        .configure_from_args();
    let mut cases = cases::all()?;
    if !has_filter() {
        cases.retain(Case::is_headline);
    }
    match Gpu::new(0) {
        Ok(gpu) => on_gpu(&gpu, &mut criterion, cases),
        Err(error) => {
            println!("Only the CPU is timed: {error}\n");
            cpu::bench(&mut criterion, cases)
        }
    }
}

fn on_gpu(gpu: &Gpu, criterion: &mut Criterion, cases: Vec<Case>) -> Result<()> {
    gpu.make_current()?;
    let timer = Timer::new()?;
    let mut session = Session::new(criterion, &timer);
    let lab = lab::Lab::new(gpu, &timer)?;
    let read_rate = lab.read_rate()?;
    lab.bench_warp_sums(&mut session);
    drop(lab);
    library::bench(gpu, cases, &mut session);
    session.print_table(gpu.name(), read_rate);
    Ok(())
}

/// Criterion applies the filter, but does not tell whether there is one.
fn has_filter() -> bool {
    let first = env::args().skip(1).find(|argument| argument != "--bench" && argument != "--exact");
    first.is_some_and(|argument| !argument.starts_with('-'))
}
