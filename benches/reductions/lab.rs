//! The lab's variants on the GPU. Each is checked against the host before it is timed.

use std::rc::Rc;

use warpfold::{
    DType, Layout, Op, Reduction,
    gpu::{Workspace, cust::prelude::DeviceBuffer},
};
use warpfold_kernels::{
    lab::{THREADS, read::TILE_WORDS, warp_sum::ROUNDS},
    simt::WARP,
};
use warpfold_lab::{Card, Experiment, Stage, random_words, variants, wrapping_sum};

use crate::{Result, timing::Session};

/// 1 GiB: far more than any L2 cache holds.
const WORDS: usize = 1 << 28;
/// With 256 threads in each, this many blocks fill a multiprocessor.
const RESIDENT_BLOCKS: u32 = 8;
/// Times that the warp steps fill the chip, so that the launch itself hardly counts.
const STEP_WAVES: u32 = 8;

/// Random words, on the host and on the GPU.
pub struct Lab<'a> {
    card: &'a Card,
    words: Rc<Vec<u32>>,
    sum: u32,
    input: DeviceBuffer<u32>,
}

impl<'a> Lab<'a> {
    pub fn new(card: &'a Card) -> Result<Self> {
        let words = Rc::new(random_words(WORDS));
        Ok(Self {
            card,
            sum: wrapping_sum(&words),
            input: DeviceBuffer::from_slice(&words)?,
            words,
        })
    }

    /// The card's read rate in bytes per second: that of the load-only kernel on its best grid.
    pub fn read_rate(&self) -> Result<f64> {
        let tiles = (WORDS as u64 / TILE_WORDS) as u32;
        let by_chip = [2, 4, 6, 8, 16, 32].map(|blocks| blocks * self.card.gpu.multiprocessors());
        let mut best = 0.0;
        for blocks in by_chip.into_iter().chain([tiles / 4, tiles]) {
            let stage = Stage::new("read", blocks, (blocks * THREADS / WARP) as usize);
            // SAFETY: the output has a word for each warp.
            let loaded = unsafe { self.card.load(&[stage], &self.input) }?;
            if wrapping_sum(&loaded.output()?) != self.sum {
                return Err(format!("the read kernel's sum is wrong on {blocks} blocks").into());
            }
            let rate = (4 * WORDS) as f64 / loaded.seconds()?;
            println!("read rate on {blocks:>5} blocks: {:.0} GB/s", rate / 1e9);
            best = rate.max(best);
        }
        Ok(best)
    }

    pub fn bench(&self, session: &mut Session) -> Result<()> {
        let blocks = RESIDENT_BLOCKS * self.card.gpu.multiprocessors();
        for variant in variants::sums(&self.words, blocks) {
            session.bench("sum", &variant.name, 4 * WORDS, || self.launcher(&variant, &self.input));
        }
        session.bench("sum", "production", 4 * WORDS, || self.production());
        for step in variants::warp_steps(STEP_WAVES * blocks) {
            // These bytes are summed in registers, so their rate can pass memory's.
            let bytes = 4 * step.input.len() * ROUNDS as usize;
            let input = DeviceBuffer::from_slice(&step.input)?;
            session.bench("warp", &step.name, bytes, || self.launcher(&step, &input));
        }
        Ok(())
    }

    fn launcher<'b>(
        &'b self,
        variant: &Experiment,
        input: &'b DeviceBuffer<u32>,
    ) -> Result<impl FnMut() -> Result<()> + use<'b>> {
        // SAFETY: the variants keep their kernels' contracts, as the emulator shows.
        let loaded = unsafe { self.card.load(&variant.stages, input) }?;
        variant.verify(&loaded.output()?)?;
        Ok(move || loaded.launch())
    }

    /// The library's sum of the same words. It keeps all 64 bits.
    fn production(&self) -> Result<impl FnMut() -> Result<()>> {
        let Card { gpu, stream, .. } = self.card;
        let plan = gpu.plan(DType::U32, &Layout::c_order(&[WORDS])?, &Reduction::new(Op::Sum))?;
        let mut workspace = Workspace::new(gpu, [&plan])?;
        let mut output = DeviceBuffer::from_slice(&[0_u64])?;
        plan.launch(&self.input, &mut output, &mut workspace, stream)?;
        stream.synchronize()?;
        if output.as_host_vec()?[0] as u32 != self.sum {
            return Err("its sum differs from the host's".into());
        }
        Ok(move || Ok(plan.launch(&self.input, &mut output, &mut workspace, stream)?))
    }
}
