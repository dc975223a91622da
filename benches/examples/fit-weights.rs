//! Fits the weights of the planner's prices to the times that `sweep.py --candidates` measured.
//!
//! It reads `candidates.jsonl` from standard input, and prints weights for `host/src/plan/cost.rs`.
//! It needs no GPU, but the times must be from the same planner, whose ranks name the candidates.

#[allow(dead_code, reason = "some fields are for timing")]
#[path = "../src/case.rs"]
mod case;

use case::{Case, Result};
use rayon::prelude::*;
use serde::Deserialize;
use warpfold::testing::{Weights, box_prices};

/// A candidate that is priced 1% higher is taken to be chosen about this many percent less often.
/// A loss that changes smoothly is less apt to fit the noise in the times.
const SHARPNESS: i32 = 60;
/// The least fall in the loss that is worth changing a weight for.
const LEAST_GAIN: f64 = 0.0002;

/// One box for one view, and its time.
#[derive(Deserialize)]
struct Timed {
    view: usize,
    us: f64,
    #[serde(flatten)]
    case: Case,
}

/// For each of `trials`, the share of time that its choice among `boxes` loses to the fastest.
fn losses_of_view(boxes: &[Timed], trials: &[Weights]) -> Result<Vec<f64>> {
    let (dtype, layout, reduction) = boxes[0].case.request()?;
    let price = |timed: &Timed| {
        let prices = box_prices(dtype, &layout, &reduction, timed.case.force.strategy(), trials)?;
        Ok(prices.ok_or("a view has no box")?)
    };
    let prices: Vec<_> = boxes.iter().map(price).collect::<Result<_>>()?;
    let fastest = boxes.iter().map(|timed| timed.us).fold(f64::INFINITY, f64::min);
    let loss = |trial: usize| {
        let chances = prices.iter().map(|each| (prices[0][trial] / each[trial]).powi(SHARPNESS));
        let lost =
            chances.clone().zip(boxes).map(|(chance, timed)| chance * (timed.us / fastest).ln());
        lost.sum::<f64>() / chances.sum::<f64>()
    };
    Ok((0..trials.len()).map(loss).collect())
}

/// The mean of that over `views`.
fn losses(views: &[&[Timed]], trials: &[Weights]) -> Result<Vec<f64>> {
    let each: Vec<_> =
        views.par_iter().map(|boxes| losses_of_view(boxes, trials)).collect::<Result<_>>()?;
    let mean = |trial| each.iter().map(|losses| losses[trial]).sum::<f64>() / views.len() as f64;
    Ok((0..trials.len()).map(mean).collect())
}

/// `weights`, and then every set that differs from it in one weight.
fn neighbours(weights: Weights) -> Vec<Weights> {
    let mut trials = vec![weights];
    for index in 0..size_of::<Weights>() / size_of::<u64>() {
        for percent in [50, 80, 125, 200] {
            let mut trial = [weights];
            let weight = &mut bytemuck::cast_slice_mut::<_, u64>(&mut trial)[index];
            *weight = (*weight * percent).div_ceil(100);
            trials.extend(trial);
        }
    }
    trials
}

fn main() -> Result<()> {
    let lines = serde_json::Deserializer::from_reader(std::io::stdin().lock());
    let mut timed: Vec<Timed> = lines.into_iter().collect::<serde_json::Result<_>>()?;
    timed.sort_by_key(|timed| timed.view);
    let views: Vec<_> = timed.chunk_by(|a, b| a.view == b.view).collect();
    let (held_out, fitted): (Vec<_>, Vec<_>) =
        views.iter().partition(|boxes| boxes[0].view % 4 == 0);
    if held_out.is_empty() || fitted.is_empty() {
        return Err("there are too few views to fit".into());
    }

    let mut weights = Weights::FITTED;
    loop {
        let trials = neighbours(weights);
        let (loss, check) = (losses(&fitted, &trials)?, losses(&held_out, &[weights])?[0]);
        eprintln!("loses {:.2}%, and {:.2}% on views held out", 100.0 * loss[0], 100.0 * check);
        match (1..trials.len()).min_by(|&a, &b| loss[a].total_cmp(&loss[b])) {
            Some(best) if loss[best] + LEAST_GAIN < loss[0] => weights = trials[best],
            _ => break,
        }
    }
    println!("{weights:#?}");
    Ok(())
}
