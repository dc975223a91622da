use warpfold_emulator::{Fault, Grid, Memory, Thread, check};
use warpfold_kernels::simt::Simt;

fn main() -> Result<(), Fault> {
    for mended in [false, true] {
        let mut memory = Memory::new();
        let output = memory.scratch(4);
        let kernel = |thread: &Thread| {
            let index = thread.thread_idx_x();
            let mut sum = index as f32;
            for distance in [32, 16, 8, 4, 2, 1] {
                // SAFETY: only if `mended`. The emulator checks every access, so it comes to no harm.
                unsafe {
                    thread.store_shared(4 * index, sum);
                    thread.sync_threads();
                    sum += thread.load_shared::<f32>(4 * (index ^ distance));
                }
                if mended {
                    thread.sync_threads();
                }
            }
            if index == 0 {
                // SAFETY: no other thread touches the output.
                unsafe { thread.store_global(output, sum) };
            }
        };
        let grid = Grid { blocks: 1, block: (64, 1), shared_bytes: 64 * 4 };
        let report = check(&mut memory, grid, kernel)?;

        let sum: f32 = bytemuck::pod_read_unaligned(memory.read(output, 4));
        println!("mended: {mended}, sum: {sum}");
        report.findings.iter().for_each(|finding| println!("  {finding}"));
        assert_eq!((report.is_clean(), sum), (mended, 63.0 * 64.0 / 2.0));
    }
    Ok(())
}
