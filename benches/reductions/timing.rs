//! Timing by CUDA events, and the closing table.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use warpfold::gpu::cust::prelude::{Event, EventFlags, Stream, StreamFlags};

use crate::Result;

/// Batches of launches that are timed for each benchmark.
pub const SAMPLES: usize = 20;

/// A stream, and a stopwatch on the GPU for it.
pub struct Timer {
    pub stream: Stream,
    start: Event,
    end: Event,
}

impl Timer {
    pub fn new() -> Result<Self> {
        let event = || Event::new(EventFlags::DEFAULT);
        Ok(Self {
            stream: Stream::new(StreamFlags::DEFAULT, None)?,
            start: event()?,
            end: event()?,
        })
    }

    /// The time that `count` launches take back to back, the gaps between them included.
    pub fn time(&self, count: u64, mut launch: impl FnMut() -> Result<()>) -> Result<Duration> {
        // The GPU is busy with this one while the host enqueues the first that counts.
        launch()?;
        self.start.record(&self.stream)?;
        for _ in 0..count {
            launch()?;
        }
        self.end.record(&self.stream)?;
        self.end.synchronize()?;
        Ok(self.end.elapsed(&self.start)?)
    }
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Runs benchmarks under criterion, and remembers their times.
pub struct Session<'a> {
    criterion: &'a mut Criterion,
    pub timer: &'a Timer,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    bytes: usize,
    seconds: f64,
}

impl<'a> Session<'a> {
    pub fn new(criterion: &'a mut Criterion, timer: &'a Timer) -> Self {
        Self { criterion, timer, rows: Vec::new() }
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
                    let time = or_stop(name, self.timer.time(count, &mut *launch));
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
    pub fn print_table(&self, card: &str, read_rate: f64) {
        println!("\n{card}: a kernel that only loads reads {:.0} GB/s.", read_rate / 1e9);
        println!("Times are medians, by CUDA events. Rates count the input's bytes only.\n");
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
