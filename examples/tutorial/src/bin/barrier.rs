use warpfold_emulator::{Fault, Grid, Memory, Thread, check};
use warpfold_kernels::simt::{FULL_MASK, Simt, WARP};

fn main() -> Result<(), Fault> {
    let mut memory = Memory::new();
    let output = memory.scratch(4);
    let kernel = |thread: &Thread| {
        let index = thread.thread_idx_x();
        let mut sum = index as f32;
        for distance in [16, 8, 4, 2, 1] {
            sum += f32::from_bits(thread.shuffle_xor(FULL_MASK, sum.to_bits(), distance));
        }
        if thread.lane_id() == 0 {
            // SAFETY: each warp writes its own word.
            unsafe { thread.store_shared(4 * (index / WARP), sum) };
        }
        thread.sync_threads();
        if index == 0 {
            // SAFETY: all eight words were written before the barrier.
            let total: f32 =
                (0..8).map(|warp| unsafe { thread.load_shared::<f32>(4 * warp) }).sum();
            // SAFETY: no other thread touches the output.
            unsafe { thread.store_global(output, total) };
        }
    };
    let grid = Grid { blocks: 1, block: (256, 1), shared_bytes: 8 * 4 };
    let report = check(&mut memory, grid, kernel)?;
    assert!(report.is_clean(), "{report}");

    let total: f32 = bytemuck::pod_read_unaligned(memory.read(output, 4));
    println!("0 + 1 + ... + 255 = {total}");
    assert_eq!(total, 255.0 * 256.0 / 2.0);
    Ok(())
}
