//! Times many reductions on GPU 0, quickly. `sweep.py` drives it.
//!
//! It reads a JSON array of cases from standard input, and writes a line of JSON for each.

#[path = "../case.rs"]
mod case;
#[path = "../../reductions/data.rs"]
mod data;

use std::time::Instant;

use case::{Case, Result};
use rayon::prelude::*;
use serde_json::json;
use warpfold::DType;
use warpfold::gpu::cust::prelude::{
    CopyDestination, DeviceBuffer, Event, EventFlags, Stream, StreamFlags,
};
use warpfold::gpu::{Gpu, Plan, Workspace};

/// Launches take turns over this much input, so that none finds its own in L2.
const POOL_BYTES: usize = 2 << 30;
/// The pool repeats this much random data.
const PATTERN_BYTES: usize = 32 << 20;
const BATCHES: usize = 3;
const LAUNCHES: usize = 4;

struct Prepared<'a> {
    case: &'a Case,
    dtype: DType,
    plan: Plan,
}

impl Case {
    fn prepare(&self, gpu: &Gpu) -> Result<Prepared<'_>> {
        let (dtype, layout, reduction) = self.request()?;
        let plan = gpu.plan_with(dtype, &layout, &reduction, &self.force.strategy())?;
        Ok(Prepared { case: self, dtype, plan })
    }
}

/// Random floats of nearly every magnitude, in which the second half of each output's elements cancels
/// the first, along the one reduced axis.
fn doubtful_input(case: &Case, dtype: DType) -> Vec<u8> {
    let axis = case.axes[0] as usize;
    let (half, inner) = (case.shape[axis] / 2, case.shape[axis + 1..].iter().product::<usize>());
    let magnitudes = if dtype == DType::F64 { 160 << 52..1840 << 52 } else { 20 << 23..230 << 23 };
    let mut bytes = vec![0; case.shape.iter().product::<usize>() * dtype.size()];
    bytes.par_chunks_mut(dtype.size()).enumerate().for_each(|(index, element)| {
        let position = index / inner % case.shape[axis];
        let twin = if position < half { index } else { index - half * inner };
        let magnitude = fastrand::Rng::with_seed(twin as u64).u64(magnitudes.clone());
        let sign = u64::from(position >= half) << (8 * element.len() - 1);
        if position != 2 * half {
            element.copy_from_slice(&(sign | magnitude).to_le_bytes()[..element.len()]);
        }
    });
    bytes
}

fn fill(pool: &mut DeviceBuffer<u8>, dtype: DType) -> Result<()> {
    let pattern =
        DeviceBuffer::<u8>::from_slice(bytemuck::cast_slice(&data::random(dtype, PATTERN_BYTES)))?;
    for start in (0..POOL_BYTES).step_by(PATTERN_BYTES) {
        pool.index(start..start + PATTERN_BYTES).copy_from(&pattern)?;
    }
    Ok(())
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let cases: Vec<Case> = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    let gpu = Gpu::new(0)?;
    gpu.make_current()?;
    let mut cases: Vec<_> =
        cases.par_iter().map(|case| case.prepare(&gpu)).collect::<Result<_>>()?;
    cases.sort_by_key(|prepared| (prepared.case.doubtful, prepared.dtype.name()));

    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let (start, end) = (Event::new(EventFlags::DEFAULT)?, Event::new(EventFlags::DEFAULT)?);
    let mut workspace = Workspace::new(&gpu, cases.iter().map(|prepared| &prepared.plan))?;
    let mut pool = DeviceBuffer::<u8>::zeroed(POOL_BYTES)?;
    let mut output = DeviceBuffer::<u8>::zeroed(
        cases.iter().map(|prepared| prepared.plan.result_bytes()).max().unwrap_or(1),
    )?;
    let mut filled = None;
    for Prepared { case, dtype, plan } in &cases {
        let bytes = case.shape.iter().product::<usize>() * dtype.size();
        let spacing = (bytes + case.offset * dtype.size()).next_multiple_of(256);
        let mut inputs = (POOL_BYTES / spacing).max(1);
        if case.doubtful {
            pool.index(..bytes).copy_from(&doubtful_input(case, *dtype))?;
            inputs = 1;
        } else if filled.replace(*dtype) != Some(*dtype) {
            fill(&mut pool, *dtype)?;
        }
        let recomputed = workspace.times_recomputed()?;
        let (mut times, mut host_times) = (Vec::new(), Vec::new());
        for _ in 0..BATCHES {
            // The GPU is busy with the first launch while the host enqueues those that count.
            for turn in 0..=LAUNCHES {
                let (input, called) = (pool.index(turn % inputs * spacing..), Instant::now());
                plan.launch(&input, &mut output, &mut workspace, &stream)?;
                host_times.push(called.elapsed().as_secs_f32() * 1e6);
                if turn == 0 {
                    start.record(&stream)?;
                }
            }
            end.record(&stream)?;
            end.synchronize()?;
            times.push(end.elapsed_time_f32(&start)? * 1e3 / LAUNCHES as f32);
        }
        let row = json!({
            "name": case.name, "card": gpu.name(), "us": median(times), "host_us": median(host_times),
            "read": bytes, "written": plan.result_bytes(),
            "entry": plan.entries().first(), "recomputed": workspace.times_recomputed()? != recomputed,
        });
        println!("{row}");
    }
    Ok(())
}
