//! Timing by CUDA events, and the closing table.

use criterion::{Criterion, SamplingMode, Throughput};
use warpfold_lab::{Card, median};

use crate::Result;

/// Batches of launches that are timed for each benchmark.
pub const SAMPLES: usize = 20;

/// Runs benchmarks under criterion, and remembers their times.
pub struct Session<'a> {
    criterion: &'a mut Criterion,
    pub card: &'a Card,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    bytes: usize,
    seconds: f64,
}

impl<'a> Session<'a> {
    pub fn new(criterion: &'a mut Criterion, card: &'a Card) -> Self {
        Self { criterion, card, rows: Vec::new() }
    }

    /// Times a launch that reads `bytes`. `prepare` makes it, and runs only if the filter lets it.
    pub fn bench<L: FnMut() -> Result<()>>(
        &mut self,
        group: &str,
        name: &str,
        bytes: usize,
        mut prepare: impl FnMut() -> Result<L>,
    ) {
        let mut launch = None;
        let mut times = Vec::new();
        self.criterion
            .benchmark_group(group)
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::BytesDecimal(bytes as u64))
            .bench_function(name, |bencher| {
                let launch = launch.get_or_insert_with(|| or_stop(name, prepare()));
                bencher.iter_custom(|count| {
                    let time = or_stop(name, self.card.time(count, &mut *launch));
                    times.push(time.as_secs_f64() / count as f64);
                    time
                });
            });
        if !times.is_empty() {
            let warm_up = times.len().saturating_sub(SAMPLES);
            let seconds = median(&mut times[warm_up..]);
            self.rows.push(Row { name: format!("{group}/{name}"), bytes, seconds });
        }
    }

    /// `read_rate` is in bytes per second.
    pub fn print_table(&self, read_rate: f64) {
        let card = self.card.gpu.name();
        println!("\n{card}: a kernel that only loads reads {:.0} GB/s.", read_rate / 1e9);
        println!("Times are medians, by CUDA events. Rates count the input's bytes only.");
        println!("The warp steps sum bytes that are already in registers.\n");
        println!("| {:<28} | microseconds |   GB/s | of read rate |", "benchmark");
        println!("|{:-<30}|-------------:|-------:|-------------:|", "");
        for Row { name, bytes, seconds } in &self.rows {
            let rate = *bytes as f64 / seconds;
            let (micros, gigabytes, share) = (seconds * 1e6, rate / 1e9, 100.0 * rate / read_rate);
            println!("| {name:<28} | {micros:>12.1} | {gigabytes:>6.0} | {share:>11.1}% |");
        }
    }
}

/// Criterion has no way to take an error from a benchmark.
fn or_stop<T>(name: &str, result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("{name}: {error}"))
}
