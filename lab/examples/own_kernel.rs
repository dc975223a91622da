//! Checks the kernel in `kernels-gpu/src/lab/example.rs` on the emulator, then launches it.
//! `docs/lab.md` walks through it, under "Adding a kernel".

use warpfold::gpu::cust::prelude::DeviceBuffer;
use warpfold_emulator::{Grid, Memory, check};
use warpfold_kernels::lab::{Params, example::count_odd};
use warpfold_lab::{Card, Entry, Kernel, Result};

fn main() -> Result<()> {
    let input: Vec<u32> = (0..1000).collect();
    let words = input.len() as u64;
    let grid = Grid { blocks: words.div_ceil(256) as u32, block: (256, 1), shared_bytes: 0 };

    let mut memory = Memory::new();
    let params = Params {
        input: memory.input(bytemuck::cast_slice(&input), 0),
        words,
        output: memory.zeroed(4),
    };
    // SAFETY: the emulator checks every access.
    let report = check(&mut memory, grid, |thread| unsafe { count_odd(thread, &params) })?;
    print!("{report}");
    assert!(report.is_clean());
    println!(
        "emulator: {} odd words",
        bytemuck::pod_read_unaligned::<u32>(memory.read(params.output, 4))
    );

    let Ok(card) = Card::open().inspect_err(|error| println!("not launched: {error}")) else {
        return Ok(());
    };
    let (input, output) = (DeviceBuffer::from_slice(&input)?, DeviceBuffer::from_slice(&[0_u32])?);
    let params = Params {
        input: input.as_device_ptr().as_raw(),
        words,
        output: output.as_device_ptr().as_raw(),
    };
    let kernel = Kernel::compile(Entry::named("example")?)?;
    // SAFETY: the checker has just passed this grid on buffers of these sizes.
    unsafe { kernel.launch(&card.stream, grid, &params) }?;
    card.stream.synchronize()?;
    println!("{}: {} odd words", card.gpu.name(), output.as_host_vec()?[0]);
    Ok(())
}
