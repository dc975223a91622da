//! Seeded random input.

use bytemuck::Pod;
use fastrand::Rng;
use rayon::prelude::*;
use warpfold::{DType, bf16, f16};

/// Words that are drawn from one seed, so that the data does not depend on the thread count.
const CHUNK: usize = 1 << 16;

/// At least `bytes` of standard normal floats, or of uniform integers or bools. They are kept in
/// `u64`s to be aligned for every type.
pub fn random(dtype: DType, bytes: usize) -> Vec<u64> {
    let mut words = vec![0; bytes.div_ceil(8)];
    words.par_chunks_mut(CHUNK).enumerate().for_each(|(index, chunk)| {
        let rng = &mut Rng::with_seed(index as u64);
        match dtype {
            DType::Bool => chunk.fill_with(|| rng.u64(..) & 0x0101_0101_0101_0101),
            DType::F8E4M3 => fill_normal(chunk, rng, |value| {
                let bits = f16::from_f64(value / 256.0).to_bits();
                (bits >> 8 & 0x80 | bits >> 7 & 0x7f) as u8
            }),
            DType::F8E5M2 => {
                fill_normal(chunk, rng, |value| (f16::from_f64(value).to_bits() >> 8) as u8)
            }
            DType::F16 => fill_normal(chunk, rng, f16::from_f64),
            DType::BF16 => fill_normal(chunk, rng, bf16::from_f64),
            DType::F32 => fill_normal(chunk, rng, |value| value as f32),
            DType::F64 => fill_normal(chunk, rng, |value| value),
            _ => chunk.fill_with(|| rng.u64(..)),
        }
    });
    words
}

/// The Box-Muller transform.
fn fill_normal<T: Pod>(words: &mut [u64], rng: &mut Rng, narrow: impl Fn(f64) -> T) {
    for pair in bytemuck::cast_slice_mut::<_, T>(words).chunks_mut(2) {
        let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
        let (sin, cos) = (std::f64::consts::TAU * rng.f64()).sin_cos();
        for (element, value) in pair.iter_mut().zip([sin, cos]) {
            *element = narrow(radius * value);
        }
    }
}
