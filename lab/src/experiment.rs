//! Launches with an input and the answer that they should give.

use std::rc::Rc;

use warpfold_emulator::{Finding, Grid, Memory, Traffic};
use warpfold_kernels::lab::{Params, SHARED_BYTES, THREADS};

use crate::{Entry, Result};

/// The history that finds races takes tens of bytes for each word, so larger inputs are only counted.
const MOST_CHECKED_WORDS: usize = 1 << 20;

/// One launch. Its input is the output of the stage before it.
#[derive(Clone)]
pub struct Stage {
    /// The kernel, without its `lab_`.
    pub kernel: String,
    /// Its grid.
    pub grid: Grid,
    /// Words that it writes.
    pub outputs: usize,
    /// Whether they must start as zeros.
    pub zeroed: bool,
}

impl Stage {
    /// A launch in the lab's usual blocks.
    pub fn new(kernel: &str, blocks: u32, outputs: usize) -> Self {
        let grid = Grid { blocks, block: (THREADS, 1), shared_bytes: SHARED_BYTES };
        Self { kernel: kernel.to_owned(), grid, outputs, zeroed: false }
    }

    /// With blocks of another shape, and a shared word for each thread.
    pub fn block(mut self, x: u32, y: u32) -> Self {
        (self.grid.block, self.grid.shared_bytes) = ((x, y), 4 * x * y);
        self
    }

    /// With its output zeroed before each launch.
    pub fn zeroed(self) -> Self {
        Self { zeroed: true, ..self }
    }
}

/// Launches with a known answer.
#[derive(Clone)]
pub struct Experiment {
    /// Its name on the command line.
    pub name: String,
    /// The launches, in order.
    pub stages: Vec<Stage>,
    /// What the first reads.
    pub input: Rc<Vec<u32>>,
    /// What the last should write.
    pub expected: Vec<u32>,
}

/// What the emulator made of an experiment.
#[derive(Default)]
pub struct Emulated {
    /// What the last launch wrote.
    pub output: Vec<u32>,
    /// The rules that were broken.
    pub findings: Vec<Finding>,
    /// The cost of all the launches.
    pub traffic: Traffic,
}

impl Experiment {
    /// One launch, named after its kernel.
    pub fn single(stage: Stage, input: impl Into<Rc<Vec<u32>>>, expected: Vec<u32>) -> Self {
        Self { name: stage.kernel.clone(), stages: vec![stage], input: input.into(), expected }
    }

    /// Runs it on the emulator.
    pub fn emulate(&self) -> Result<Emulated> {
        let (mut memory, mut run) = (Memory::new(), Emulated::default());
        let (mut input, mut words) =
            (memory.input(bytemuck::cast_slice(&self.input), 0), self.input.len());
        for Stage { kernel, grid, outputs, zeroed } in &self.stages {
            let output =
                if *zeroed { memory.zeroed(4 * outputs) } else { memory.scratch(4 * outputs) };
            let (entry, params) =
                (Entry::named(kernel)?, Params { input, words: words as u64, output });
            if words > MOST_CHECKED_WORDS {
                run.traffic += entry.count(&mut memory, *grid, &params)?;
            } else {
                let report = entry.check(&mut memory, *grid, &params)?;
                run.findings.extend(report.findings);
                run.traffic += report.traffic;
            }
            (input, words) = (output, *outputs);
        }
        run.output = bytemuck::pod_collect_to_vec(memory.read(input, 4 * words));
        Ok(run)
    }

    /// As [`emulate`](Self::emulate), but a finding or a wrong answer is an error.
    pub fn emulate_cleanly(&self) -> Result<Emulated> {
        let run = self.emulate()?;
        if let Some(finding) = run.findings.first() {
            return Err(format!("{}: {finding}", self.name).into());
        }
        self.verify(&run.output)?;
        Ok(run)
    }

    /// Fails unless `output` is the expected one.
    pub fn verify(&self, output: &[u32]) -> Result<()> {
        if output == self.expected {
            return Ok(());
        }
        let index = output.iter().zip(&self.expected).take_while(|(a, b)| a == b).count();
        let (found, expected) = (output.get(index), self.expected.get(index));
        Err(format!("{}: word {index} is {found:?}, not {expected:?}", self.name).into())
    }
}

/// Seeded random words.
pub fn random_words(count: usize) -> Vec<u32> {
    let mut words = vec![0; count];
    fastrand::Rng::with_seed(count as u64).fill(bytemuck::cast_slice_mut(&mut words));
    words
}

/// The low half of the exact sum.
pub fn wrapping_sum(words: &[u32]) -> u32 {
    words.iter().copied().map(u64::from).sum::<u64>() as u32
}
