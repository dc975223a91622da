//! The op against a sort, over every subset of the axes of strided views.

use own_fold::TOP_TWO;
use warpfold::ndarray::{ArrayD, ArrayViewD, Axis, Slice};
use warpfold::{DType, Device, Reduction, f16};

fn sorted_top(view: ArrayViewD<f32>, reduced: &[usize]) -> Vec<f32> {
    let kept = (0..view.ndim()).filter(|axis| !reduced.contains(axis));
    let count = reduced.iter().map(|&axis| view.shape()[axis]).product();
    let order: Vec<_> = kept.chain(reduced.iter().copied()).collect();
    let mut values: Vec<f32> = view.permuted_axes(order).iter().copied().collect();
    let top = |output: &mut [f32]| {
        output.sort_by(|a, b| b.total_cmp(a));
        [output[0], *output.get(1).unwrap_or(&f32::NEG_INFINITY)]
    };
    values.chunks_mut(count).flat_map(top).collect()
}

/// Inputs over 2 MiB take the kernels that read at memory speed.
fn check(device: &Device, shapes: &[&[usize]]) {
    let mut rng = fastrand::Rng::with_seed(1);
    for shape in shapes {
        let x = ArrayD::from_shape_simple_fn(*shape, || rng.f32() - 0.5);
        let flipped = x.slice_axis(Axis(0), Slice::new(0, None, -2)).reversed_axes();
        for view in [x.view(), flipped] {
            for subset in 0..1 << shape.len() {
                let axes: Vec<_> =
                    (0..shape.len()).filter(|axis| subset >> axis & 1 == 1).collect();
                if axes.is_empty() && view.len() > 10_000 {
                    continue;
                }
                let reduction = Reduction::custom(&TOP_TWO).over(&axes);
                let top =
                    device.reduce(view.view(), &reduction).unwrap().to_array::<f32>().unwrap();
                assert!(top.iter().eq(&sorted_top(view.view(), &axes)), "{shape:?} over {axes:?}");
            }
        }
    }

    let halves = [1.0, f32::NAN, 3.0, 2.0].map(f16::from_f32);
    let reduction = Reduction::custom(&TOP_TWO).skip_nan(true).out_dtype(DType::F64);
    let top = device.reduce(&halves[..], &reduction).unwrap().to_array::<f64>().unwrap();
    assert_eq!(top.as_slice().unwrap(), [3.0, 2.0]);
    let error = device.reduce(&[1_u8][..], &Reduction::custom(&TOP_TWO)).unwrap_err();
    assert_eq!(error.to_string(), "top_two is not compiled for an input of u8");
}

#[test]
fn on_the_cpu() {
    check(&Device::cpu(), &[&[7, 33, 5], &[3, 70, 4, 9], &[130, 4100]]);
}

#[test]
fn on_the_emulator() {
    check(&Device::emulator(), &[&[7, 33, 5], &[130, 4100]]);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    check(&Device::gpu(0).unwrap(), &[&[7, 33, 5], &[130, 4100], &[60_001, 17], &[50, 81, 256]]);
}
