use warpfold_emulator::{Fault, Grid, Memory, Thread, check};
use warpfold_kernels::simt::{FULL_MASK, Simt, WARP};

fn main() -> Result<(), Fault> {
    let mut memory = Memory::new();
    let output = memory.scratch(2 * 4);
    let kernel = |thread: &Thread| {
        let index = thread.thread_idx_x();
        let warp = index / WARP;
        let mask = if warp == 0 { FULL_MASK } else { 0xff };
        let votes = thread.ballot(mask, index.is_multiple_of(3));
        if thread.lane_id() == 0 {
            // SAFETY: each warp writes its own four bytes of the output.
            unsafe { thread.store_global(output + u64::from(4 * warp), votes) };
        }
    };
    let report = check(&mut memory, Grid { blocks: 1, block: (40, 1), shared_bytes: 0 }, kernel)?;
    assert!(report.is_clean(), "{report}");

    let votes: [u32; 2] = bytemuck::pod_read_unaligned(memory.read(output, 2 * 4));
    println!("warp 0: {:032b}\nwarp 1: {:032b}", votes[0], votes[1]);
    assert_eq!(votes.map(u32::count_ones), [11, 3]);
    Ok(())
}
