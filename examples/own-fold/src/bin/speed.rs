//! Times the op on 1 GiB of `f32` that is already on GPU 0, beside the built-in `max`.

use own_fold::TOP_TWO;
use warpfold::gpu::Gpu;
use warpfold::gpu::cust::prelude::{DeviceBuffer, Event, EventFlags, Stream, StreamFlags};
use warpfold::{DType, Layout, Op, Reduction};

const ELEMENTS: usize = 1 << 28;
const WIDTH: usize = 4096;
const LAUNCHES: usize = 20;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let gpu = Gpu::new(0)?;
    gpu.make_current()?;
    let scrambled = (0..ELEMENTS as u32).map(|index| index.wrapping_mul(0x9e37_79b1) as i32 as f32);
    let input = DeviceBuffer::from_slice(&Vec::from_iter(scrambled))?;
    let mut output = DeviceBuffer::<f32>::zeroed(2 * ELEMENTS / WIDTH)?;
    let (stream, layout) =
        (Stream::new(StreamFlags::DEFAULT, None)?, Layout::c_order(&[ELEMENTS / WIDTH, WIDTH])?);
    let (start, end) = (Event::new(EventFlags::DEFAULT)?, Event::new(EventFlags::DEFAULT)?);

    println!("{}, GB/s", gpu.name());
    for (name, axes) in [("all", &[0, 1][..]), ("rows", &[1]), ("columns", &[0])] {
        print!("{name:<8}");
        for (op, reduction) in
            [("top_two", Reduction::custom(&TOP_TWO)), ("max", Reduction::new(Op::Max))]
        {
            let reduction = reduction.over(axes);
            // The first launch compiles the kernel, and is not timed.
            for launch in 0..=LAUNCHES {
                gpu.reduce(&input, DType::F32, &layout, &reduction, &mut output, &stream)?;
                if launch == 0 {
                    start.record(&stream)?;
                }
            }
            end.record(&stream)?;
            end.synchronize()?;
            let seconds = end.elapsed_time_f32(&start)? / 1e3 / LAUNCHES as f32;
            print!("  {op} {:.0}", (4 * ELEMENTS) as f32 / seconds / 1e9);
        }
        println!();
    }
    Ok(())
}
