//! What runs where there is no GPU: the CPU device, by the wall clock.

use std::cell::LazyCell;

use criterion::{Criterion, SamplingMode, Throughput};
use warpfold::{Device, Layout, TensorView};

use crate::{Result, cases::Case, data};

pub fn bench(criterion: &mut Criterion, cases: Vec<Case>) -> Result<()> {
    let device = Device::cpu();
    let mut group = criterion.benchmark_group("cpu");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for case in cases {
        let layout = Layout::c_order(&case.shape)?;
        let words = LazyCell::new(|| data::random(case.dtype, case.input_bytes()));
        group.throughput(Throughput::BytesDecimal(case.input_bytes() as u64));
        group.bench_function(&case.name, |bencher| {
            let bytes = bytemuck::cast_slice(&words);
            bencher.iter(|| {
                let input = TensorView::new(bytes, case.dtype, layout.clone());
                input.and_then(|input| device.reduce(input, &case.reduction)).expect(&case.name)
            });
        });
    }
    Ok(())
}
