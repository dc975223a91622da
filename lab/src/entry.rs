//! The lab kernels by name, each as PTX for a GPU and as a function for the emulator.

use bytemuck::Pod;
use warpfold_emulator::{Fault, Grid, Memory, Report, Thread, Traffic};
use warpfold_kernels::{for_each_lab_entry, lab::*};

use crate::Result;

/// A lab kernel.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Its name in the PTX.
    pub name: &'static str,
    /// Its module.
    pub ptx: &'static str,
    run: fn(&Thread, &Params),
}

impl Entry {
    /// The kernel that is listed as `lab_NAME`.
    pub fn named(name: &str) -> Result<Self> {
        macro_rules! return_if_named {
            ($name:expr, $kernel:path) => {
                if $name.strip_prefix("lab_") == Some(name) {
                    return Ok(Self {
                        name: $name,
                        ptx: include_str!(concat!("../../benches/ptx/", $name, ".ptx")),
                        // SAFETY: a kernel reaches memory only through `thread`, which checks it.
                        run: |thread, params| unsafe { $kernel(thread, params) },
                    });
                }
            };
        }
        for_each_lab_entry!(return_if_named);
        Err(Fault::UnknownEntry(name.to_owned()).into())
    }

    /// Runs it on the emulator, under the checker.
    pub fn check(&self, memory: &mut Memory, grid: Grid, params: &impl Pod) -> Result<Report> {
        let params = accept(params)?;
        Ok(warpfold_emulator::check(memory, grid, |thread| (self.run)(thread, &params))?)
    }

    /// Runs it on the emulator, and only counts its traffic.
    pub fn count(&self, memory: &mut Memory, grid: Grid, params: &impl Pod) -> Result<Traffic> {
        let params = accept(params)?;
        Ok(warpfold_emulator::launch(memory, grid, |thread| (self.run)(thread, &params))?)
    }
}

/// Refuses any other size than the kernels' own. The driver would not: it takes an untyped pointer,
/// and reads as many bytes as the kernel declares.
pub(crate) fn accept(params: &impl Pod) -> Result<Params> {
    let (expected, given) = (size_of::<Params>(), size_of_val(params));
    bytemuck::try_pod_read_unaligned(bytemuck::bytes_of(params))
        .map_err(|_| Fault::ParameterSize { expected, given }.into())
}
