mod above;

use warpfold::ndarray::array;
use warpfold::{Device, Reduction, Result};

fn main() -> Result<()> {
    let x = array![[1.0_f32, 5.0, 2.0, 8.0, 3.0], [9.0, f32::NAN, 7.0, 4.0, 6.0]];
    let rows = Reduction::custom(&above::SHARE_ABOVE).arguments([4.0]).axes([1]).skip_nan(true);
    let gpu = Device::gpu(0).inspect_err(|error| println!("gpu: {error}"));
    for device in [Device::cpu(), Device::emulator()].into_iter().chain(gpu) {
        let shares = device.reduce(&x, &rows)?.to_array::<f32>()?;
        println!("{device}: {shares}");
        assert_eq!(shares, array![0.4, 0.75].into_dyn());
    }
    Ok(())
}
