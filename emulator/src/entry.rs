//! The production kernels, by name. They are instantiated for the emulator here and nowhere else.

use bytemuck::checked::{self, CheckedBitPattern};
use warpfold_kernels::{for_each_entry, kernel};

use crate::{Fault, Grid, Memory, Report, Thread, check};

/// As [`check`], for the production kernel `name`. `params` holds the bytes of its parameter struct.
pub fn launch_entry(
    memory: &mut Memory,
    name: &str,
    grid: Grid,
    params: &[u8],
) -> Result<Report, Fault> {
    macro_rules! launch_if_named {
        ($name:expr, $module:ident, $fold:ty) => {
            if name == $name {
                return launch_with(memory, grid, params, |thread, params| {
                    // SAFETY: a kernel reaches memory only through `thread`, which checks it.
                    unsafe { kernel::$module::run::<$fold, _>(thread, params) }
                });
            }
        };
    }
    for_each_entry!(launch_if_named);
    Err(Fault::UnknownEntry(name.to_owned()))
}

#[inline(never)]
fn launch_with<P: CheckedBitPattern>(
    memory: &mut Memory,
    grid: Grid,
    params: &[u8],
    kernel: fn(&Thread, &P),
) -> Result<Report, Fault> {
    if params.len() != size_of::<P>() {
        return Err(Fault::ParameterSize { expected: size_of::<P>(), given: params.len() });
    }
    let params = checked::try_pod_read_unaligned(params).map_err(|_| Fault::ParameterValue)?;
    check(memory, grid, |thread| kernel(thread, &params))
}
