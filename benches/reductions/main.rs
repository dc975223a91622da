//! Times the lab's variants and the library on GPU 0, against the card's read rate.
//!
//! `cargo bench` runs the variants and the headline cases of `cases.json`. A filter, given before
//! any option, picks among all the cases: `cargo bench rows`, or `cargo bench .` for every one.

mod cases;
mod cpu;
mod data;
mod lab;
mod library;
mod timing;

use std::{env, time::Duration};

use criterion::Criterion;
use warpfold_lab::{Card, Result};

use cases::Case;
use timing::Session;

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
    match Card::open() {
        Ok(card) => on_gpu(&card, &mut criterion, cases),
        Err(error) => {
            println!("No kernel is timed, only the CPU: {error}");
            warpfold_lab::tables::counts()?;
            println!();
            cpu::bench(&mut criterion, cases)
        }
    }
}

fn on_gpu(card: &Card, criterion: &mut Criterion, cases: Vec<Case>) -> Result<()> {
    let mut session = Session::new(criterion, card);
    let lab = lab::Lab::new(card)?;
    let read_rate = lab.read_rate()?;
    lab.bench(&mut session)?;
    drop(lab);
    library::bench(&card.gpu, cases, &mut session);
    session.print_table(read_rate);
    Ok(())
}

/// Criterion applies the filter, but does not tell whether there is one.
fn has_filter() -> bool {
    let first = env::args().skip(1).find(|argument| argument != "--bench" && argument != "--exact");
    first.is_some_and(|argument| !argument.starts_with('-'))
}
