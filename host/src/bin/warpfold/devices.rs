//! The devices that `--device` can name, and the `devices` command.

use std::str::FromStr;

use warpfold::Device;

use crate::console;
use crate::failure::Failure;

#[derive(Clone, Copy)]
pub enum DeviceName {
    Auto,
    Cpu,
    Gpu(u32),
    Emulator,
}

impl FromStr for DeviceName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu(0)),
            "emulator" => Ok(Self::Emulator),
            _ => (text.strip_prefix("gpu:").and_then(|ordinal| ordinal.parse().ok()))
                .map(Self::Gpu)
                .ok_or("expected auto, cpu, gpu, gpu:N or emulator"),
        }
    }
}

impl DeviceName {
    pub fn open(self) -> Result<Device, Failure> {
        match self {
            Self::Auto => Ok(Device::auto()),
            Self::Cpu => Ok(Device::cpu()),
            Self::Gpu(ordinal) => Ok(Device::gpu(ordinal)?),
            #[cfg(feature = "emulator")]
            Self::Emulator => Ok(Device::emulator()),
            #[cfg(not(feature = "emulator"))]
            Self::Emulator => Err(Failure::Device(left_out("emulator"))),
        }
    }
}

#[cfg(not(all(feature = "gpu", feature = "emulator")))]
fn left_out(feature: &str) -> String {
    format!("this warpfold was built without the `{feature}` feature")
}

pub fn list() -> Result<(), Failure> {
    let mut rows = vec![("cpu".to_owned(), format!("{} threads", rayon::current_num_threads()))];
    match gpus() {
        Ok(gpus) if !gpus.is_empty() => rows.extend(gpus),
        Ok(_) => console::note("no GPU found"),
        Err(reason) => console::note(&reason),
    }
    if cfg!(feature = "emulator") {
        rows.push((
            "emulator".to_owned(),
            "the GPU kernels, run and checked on the CPU".to_owned(),
        ));
    }
    console::print(|out| {
        rows.iter().try_for_each(|(name, about)| writeln!(out, "{name:10}{about}"))
    })
}

/// Each GPU's name and description, or why there are none.
#[cfg(feature = "gpu")]
fn gpus() -> Result<Vec<(String, String)>, String> {
    use warpfold::Error;
    use warpfold::gpu::{Gpu, GpuInfo};

    let describe = |gpu: GpuInfo| {
        let (major, minor) = gpu.compute_capability;
        let obstacle = match Gpu::new(gpu.ordinal) {
            Ok(_) => String::new(),
            Err(Error::OldGpu { .. }) => " (too old for warpfold)".into(),
            Err(error) => format!("; unusable, because {error}"),
        };
        let about = format!(
            "{}, compute capability {major}.{minor}, {} multiprocessors, {:.1} GiB{obstacle}",
            gpu.name,
            gpu.multiprocessors,
            gpu.memory_bytes as f64 / f64::from(1 << 30),
        );
        (format!("gpu:{}", gpu.ordinal), about)
    };
    Ok(GpuInfo::all().map_err(|error| error.to_string())?.into_iter().map(describe).collect())
}

#[cfg(not(feature = "gpu"))]
fn gpus() -> Result<Vec<(String, String)>, String> {
    Err(left_out("gpu"))
}
