//! The lab kernels on the GPU. Each is checked against the host before it is timed.

use warpfold::{
    DType,
    gpu::{
        Gpu,
        cust::prelude::{DeviceBuffer, Module},
    },
};
use warpfold_kernels::{
    for_each_lab_entry,
    lab::{Params, SHARED_BYTES, THREADS, read::TILE_WORDS},
    simt::WARP,
};

use crate::{
    Result, data,
    timing::{Session, Timer, median},
};

/// 1 GiB: far more than any L2 cache holds.
const WORDS: usize = 1 << 28;
const ROWS: usize = WORDS / WARP as usize;
const WARP_SUMS: [&str; 3] = ["shuffle_down", "butterfly", "shared_tree"];
/// With 256 threads in each, this many blocks fill a multiprocessor.
const RESIDENT_BLOCKS: u32 = 8;

/// Random words on the GPU, and what their rows add up to.
pub struct Lab<'a> {
    timer: &'a Timer,
    multiprocessors: u32,
    input: DeviceBuffer<u32>,
    row_sums: Vec<u32>,
}

impl<'a> Lab<'a> {
    pub fn new(gpu: &Gpu, timer: &'a Timer) -> Result<Self> {
        let data = data::random(DType::U32, 4 * WORDS);
        let words: &[u32] = bytemuck::cast_slice(&data);
        Ok(Self {
            timer,
            multiprocessors: gpu.multiprocessors(),
            input: DeviceBuffer::from_slice(words)?,
            row_sums: words.chunks(WARP as usize).map(wrapping_sum).collect(),
        })
    }

    /// The card's read rate in bytes per second: that of the load-only kernel on its best grid.
    pub fn read_rate(&self) -> Result<f64> {
        const LAUNCHES: u64 = 20;
        let total = wrapping_sum(&self.row_sums);
        let tiles = (WORDS as u64 / TILE_WORDS) as u32;
        let by_chip = [2, 4, 6, 8, 16, 32].map(|blocks| blocks * self.multiprocessors);
        let mut best = 0.0;
        for blocks in by_chip.into_iter().chain([tiles / 4, tiles]) {
            let kernel = Kernel::new(self, "read", blocks, (blocks * THREADS / WARP) as usize)?;
            if wrapping_sum(&kernel.result()?) != total {
                return Err(format!("the read kernel's sum is wrong on {blocks} blocks").into());
            }
            let mut times = [0.0; 5];
            for time in &mut times {
                *time = self.timer.time(LAUNCHES, || kernel.launch())?.as_secs_f64();
            }
            let rate = (4 * WORDS as u64 * LAUNCHES) as f64 / median(&mut times);
            println!("read rate on {blocks:>5} blocks: {:.0} GB/s", rate / 1e9);
            best = rate.max(best);
        }
        Ok(best)
    }

    pub fn bench_warp_sums(&self, session: &mut Session) {
        for name in WARP_SUMS {
            session.bench("warp", name, 4 * WORDS, || {
                let kernel = Kernel::new(self, name, RESIDENT_BLOCKS * self.multiprocessors, ROWS)?;
                if kernel.result()? != self.row_sums {
                    return Err("its sums differ from the host's".into());
                }
                Ok(move || kernel.launch())
            });
        }
    }
}

/// A lab kernel with its grid and its output.
struct Kernel<'a> {
    lab: &'a Lab<'a>,
    entry: String,
    module: Module,
    blocks: u32,
    output: DeviceBuffer<u32>,
}

impl<'a> Kernel<'a> {
    /// `outputs` is how many words the kernel writes on this grid.
    fn new(lab: &'a Lab, name: &str, blocks: u32, outputs: usize) -> Result<Self> {
        let entry = format!("lab_{name}");
        let module = Module::from_ptx(ptx(&entry).ok_or("no such lab kernel")?, &[])?;
        Ok(Self {
            lab,
            entry,
            module,
            blocks,
            output: DeviceBuffer::from_slice(&vec![0; outputs])?,
        })
    }

    fn launch(&self) -> Result<()> {
        let mut params = Params {
            input: self.lab.input.as_device_ptr().as_raw(),
            words: WORDS as u64,
            output: self.output.as_device_ptr().as_raw(),
        };
        let function = self.module.get_function(&self.entry)?;
        let (stream, arguments) = (&self.lab.timer.stream, [(&raw mut params).cast()]);
        // SAFETY: every lab kernel takes this struct and this block, and the output fits its grid.
        Ok(unsafe { stream.launch(&function, self.blocks, THREADS, SHARED_BYTES, &arguments) }?)
    }

    fn result(&self) -> Result<Vec<u32>> {
        self.launch()?;
        self.lab.timer.stream.synchronize()?;
        Ok(self.output.as_host_vec()?)
    }
}

fn ptx(entry: &str) -> Option<&'static str> {
    macro_rules! return_if_named {
        ($name:expr, $kernel:path) => {
            if entry == $name {
                return Some(include_str!(concat!("../ptx/", $name, ".ptx")));
            }
        };
    }
    for_each_lab_entry!(return_if_named);
    None
}

fn wrapping_sum(words: &[u32]) -> u32 {
    words.iter().fold(0, |sum, &word| sum.wrapping_add(word))
}
