use warpfold_emulator::{Fault, Grid, Memory, Space, Thread, check};
use warpfold_kernels::simt::Simt;

fn main() -> Result<(), Fault> {
    for (pitch, conflicts) in [(32, 32 * 31), (33, 0)] {
        let mut memory = Memory::new();
        let output = memory.scratch(32 * 4);
        let offset = |row: u32, column: u32| 4 * (row * pitch + column);
        let kernel = |thread: &Thread| {
            let lane = thread.lane_id();
            for row in 0..32 {
                // SAFETY: each lane writes its own column.
                unsafe { thread.store_shared(offset(row, lane), row as f32) };
            }
            thread.sync_threads();
            let mut sum = 0.0;
            for column in 0..32 {
                // SAFETY: the whole square was written before the barrier.
                sum += unsafe { thread.load_shared::<f32>(offset(lane, column)) };
            }
            // SAFETY: each lane writes its own word.
            unsafe { thread.store_global(output + u64::from(4 * lane), sum) };
        };
        let grid = Grid { blocks: 1, block: (32, 1), shared_bytes: offset(32, 0) };
        let report = check(&mut memory, grid, kernel)?;
        assert!(report.is_clean(), "{report}");

        print!("pitch {pitch}\n{report}");
        assert_eq!(report.traffic.loads(Space::Shared).conflicts, conflicts);
        let sums: [f32; 32] = bytemuck::pod_read_unaligned(memory.read(output, 32 * 4));
        assert_eq!(sums, std::array::from_fn(|row| 32.0 * row as f32));
    }
    Ok(())
}
