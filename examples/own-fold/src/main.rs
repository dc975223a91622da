//! Finds the two largest values of each row, on every device that there is.

use own_fold::TOP_TWO;
use warpfold::ndarray::array;
use warpfold::{Device, Reduction, Result};

fn main() -> Result<()> {
    let x = array![[3.0_f32, 9.0, 4.0, 1.0], [7.0, 2.0, 7.0, 5.0]];
    let rows = Reduction::custom(&TOP_TWO).axes([1]);
    for device in [Device::cpu(), Device::emulator()] {
        println!("{device}:\n{}", device.reduce(&x, &rows)?.to_array::<f32>()?);
    }
    match Device::gpu(0).and_then(|gpu| Ok((gpu.reduce(&x, &rows)?, gpu))) {
        Ok((top, gpu)) => println!("{gpu}:\n{}", top.to_array::<f32>()?),
        Err(error) => println!("gpu: {error}"),
    }
    Ok(())
}
