use warpfold_emulator::{Fault, Grid, Memory, Thread, check};
use warpfold_kernels::simt::{FULL_MASK, Simt};

fn main() -> Result<(), Fault> {
    let values = [0.5_f32; 20];
    let mut memory = Memory::new();
    let (input, output) = (memory.input(bytemuck::cast_slice(&values), 0), memory.scratch(4));
    let kernel = |thread: &Thread| {
        let lane = u64::from(thread.lane_id());
        // SAFETY: the first 20 lanes read inside the input.
        let mut sum: f32 =
            if lane < 20 { unsafe { thread.load_input(input + 4 * lane) } } else { 0.0 };
        for distance in [16, 8, 4, 2, 1] {
            sum += f32::from_bits(thread.shuffle_xor(FULL_MASK, sum.to_bits(), distance));
        }
        if lane == 0 {
            // SAFETY: no other thread touches the output.
            unsafe { thread.store_global(output, sum) };
        }
    };
    let report = check(&mut memory, Grid { blocks: 1, block: (32, 1), shared_bytes: 0 }, kernel)?;
    assert!(report.is_clean(), "{report}");

    let sum: f32 = bytemuck::pod_read_unaligned(memory.read(output, 4));
    println!("sum: {sum}");
    assert_eq!(sum, 10.0);
    Ok(())
}
