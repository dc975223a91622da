//! Lab kernels on a GPU, timed by CUDA events.

use std::time::Duration;

use bytemuck::Pod;
use warpfold::gpu::{
    Gpu,
    cust::{
        prelude::{CopyDestination, DeviceBuffer, Event, EventFlags, Module, Stream, StreamFlags},
        sys,
    },
};
use warpfold_emulator::Grid;
use warpfold_kernels::lab::Params;

use crate::{Entry, Experiment, Result, Stage, entry::accept};

/// GPU 0, with a stream and a stopwatch for it.
pub struct Card {
    /// The GPU, which is current on the thread that opened it.
    pub gpu: Gpu,
    /// Where every launch goes.
    pub stream: Stream,
    start: Event,
    end: Event,
}

impl Card {
    /// With no GPU, the error says what is missing.
    pub fn open() -> Result<Self> {
        let gpu = Gpu::new(0)?;
        gpu.make_current()?;
        let event = || Event::new(EventFlags::DEFAULT);
        let stream = Stream::new(StreamFlags::DEFAULT, None)?;
        Ok(Self { gpu, stream, start: event()?, end: event()? })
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

    /// Compiles `stages`, and gives each its output.
    ///
    /// # Safety
    /// They keep their kernels' contracts on this input.
    pub unsafe fn load<'a>(
        &'a self,
        stages: &[Stage],
        input: &'a DeviceBuffer<u32>,
    ) -> Result<Loaded<'a>> {
        let load = |stage: &Stage| {
            // SAFETY: any bits are a valid word. They stay unwritten so that initcheck can tell.
            let output = unsafe { DeviceBuffer::uninitialized(stage.outputs) }?;
            Ok((stage.clone(), Kernel::compile(Entry::named(&stage.kernel)?)?, output))
        };
        Ok(Loaded { card: self, input, stages: stages.iter().map(load).collect::<Result<_>>()? })
    }

    /// Runs an experiment once, and returns its output. It fails if the input was changed.
    ///
    /// # Safety
    /// As [`load`](Self::load), or nothing else in this process relies on the GPU's memory.
    pub unsafe fn run(&self, experiment: &Experiment) -> Result<Vec<u32>> {
        let input = DeviceBuffer::from_slice(&experiment.input)?;
        // SAFETY: the caller's contract.
        let output = unsafe { self.load(&experiment.stages, &input) }?.output()?;
        if download(&input)? != *experiment.input {
            return Err(format!("{}: the input was changed", experiment.name).into());
        }
        Ok(output)
    }
}

/// A lab kernel that the driver has compiled.
pub struct Kernel {
    name: &'static str,
    module: Module,
}

impl Kernel {
    /// Compiles `entry` for the current GPU.
    pub fn compile(entry: Entry) -> Result<Self> {
        Ok(Self { name: entry.name, module: Module::from_ptx(entry.ptx, &[])? })
    }

    /// Enqueues it. Parameters of the wrong size are refused.
    ///
    /// # Safety
    /// `grid` and `params` keep the kernel's contract until the launch is done.
    pub unsafe fn launch(&self, stream: &Stream, grid: Grid, params: &impl Pod) -> Result<()> {
        let mut params = accept(params)?;
        let (function, arguments) =
            (self.module.get_function(self.name)?, [(&raw mut params).cast()]);
        // SAFETY: every lab kernel takes this one struct; the caller vouches for the rest.
        Ok(unsafe {
            stream.launch(&function, grid.blocks, grid.block, grid.shared_bytes, &arguments)
        }?)
    }
}

/// Stages that are ready to launch.
pub struct Loaded<'a> {
    card: &'a Card,
    input: &'a DeviceBuffer<u32>,
    stages: Vec<(Stage, Kernel, DeviceBuffer<u32>)>,
}

impl Loaded<'_> {
    /// Enqueues every stage, and the zeroing that any needs.
    pub fn launch(&self) -> Result<()> {
        let (stream, mut input) = (&self.card.stream, self.input);
        for (stage, kernel, output) in &self.stages {
            let params = Params {
                input: input.as_device_ptr().as_raw(),
                words: input.len() as u64,
                output: output.as_device_ptr().as_raw(),
            };
            if stage.zeroed {
                // SAFETY: these bytes are the output, and the stream is live.
                match unsafe {
                    sys::cuMemsetD8Async(params.output, 0, 4 * output.len(), stream.as_inner())
                } {
                    sys::CUresult::CUDA_SUCCESS => {}
                    status => return Err(format!("cannot zero the output: {status:?}").into()),
                }
            }
            // SAFETY: the contract of `Card::load`.
            unsafe { kernel.launch(stream, stage.grid, &params) }?;
            input = output;
        }
        Ok(())
    }

    /// Launches, and waits for the last stage's output.
    pub fn output(&self) -> Result<Vec<u32>> {
        self.launch()?;
        self.card.stream.synchronize()?;
        download(self.stages.last().map_or(self.input, |(_, _, output)| output))
    }

    /// Seconds for each launch: the median of 5 batches of 20.
    pub fn seconds(&self) -> Result<f64> {
        const LAUNCHES: u64 = 20;
        let mut times = [0.0; 5];
        for time in &mut times {
            *time = self.card.time(LAUNCHES, || self.launch())?.as_secs_f64();
        }
        Ok(median(&mut times) / LAUNCHES as f64)
    }
}

fn download(buffer: &DeviceBuffer<u32>) -> Result<Vec<u32>> {
    let mut words = vec![0; buffer.len()];
    buffer.copy_to(&mut words)?;
    Ok(words)
}

/// The middle one of some times.
pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
