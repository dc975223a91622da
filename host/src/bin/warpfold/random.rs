//! The data of `--random`. Element `i` depends only on the seed, the type and `i`, so it is the
//! same on every machine and at any thread count. docs/cli.md gives the definition.

use half::{bf16, f16};
use memmap2::MmapMut;
use rayon::prelude::*;
use warpfold::{DType, Layout, TensorView};

use crate::failure::Failure;
use crate::float_format::FloatFormat;

const ELEMENTS_PER_TASK: usize = 1 << 16;

pub struct RandomTensor {
    /// Anonymous pages: allocation can fail cleanly, and each thread faults in its own.
    bytes: MmapMut,
    dtype: DType,
    layout: Layout,
}

impl RandomTensor {
    pub fn new(dtype: DType, shape: &[usize], seed: u64) -> Result<Self, Failure> {
        let layout = Layout::c_order(shape)?;
        let count = layout.len();
        let mut bytes = MmapMut::map_anon(count.saturating_mul(dtype.size())).map_err(|error| {
            Failure::Input(format!("{count} elements of {dtype} do not fit in memory: {error}"))
        })?;
        match FloatFormat::of(dtype) {
            Some(format) => fill_floats(&mut bytes, seed, format),
            None => fill_integers(&mut bytes, seed, dtype),
        }
        Ok(Self { bytes, dtype, layout })
    }

    pub fn view(&self) -> warpfold::Result<TensorView<'_>> {
        TensorView::new(&self.bytes, self.dtype, self.layout.clone())
    }
}

/// Uniform over the type's whole range.
fn fill_integers(bytes: &mut [u8], seed: u64, dtype: DType) {
    match dtype.size() {
        1 if dtype == DType::Bool => fill(bytes, seed, |bits| [(bits >> 63) as u8]),
        1 => fill(bytes, seed, |bits| [(bits >> 56) as u8]),
        2 => fill(bytes, seed, |bits| ((bits >> 48) as u16).to_ne_bytes()),
        4 => fill(bytes, seed, |bits| ((bits >> 32) as u32).to_ne_bytes()),
        _ => fill(bytes, seed, u64::to_ne_bytes),
    }
}

/// Uniform in [0, 1), on a grid that the type holds exactly, so no conversion below rounds.
fn fill_floats(bytes: &mut [u8], seed: u64, format: FloatFormat) {
    let step = 1.0 / (1_u64 << format.precision) as f64;
    let wide = |bits: u64| (bits >> (64 - format.precision)) as i64 as f64 * step;
    let unit = |bits: u64| wide(bits) as f32;
    let half = |value: f32| f16::from_f32(value).to_bits();
    match format.dtype {
        // An 8-bit float is a slice of an f16's bits; E4M3's exponent bias is smaller by 8.
        DType::F8E4M3 => fill(bytes, seed, |bits| [(half(unit(bits) / 256.0) >> 7) as u8]),
        DType::F8E5M2 => fill(bytes, seed, |bits| [(half(unit(bits)) >> 8) as u8]),
        DType::F16 => fill(bytes, seed, |bits| half(unit(bits)).to_ne_bytes()),
        DType::BF16 => fill(bytes, seed, |bits| bf16::from_f32(unit(bits)).to_ne_bytes()),
        DType::F32 => fill(bytes, seed, |bits| unit(bits).to_ne_bytes()),
        _ => fill(bytes, seed, |bits| wide(bits).to_ne_bytes()),
    }
}

fn fill<const N: usize>(bytes: &mut [u8], seed: u64, element: impl Fn(u64) -> [u8; N] + Sync) {
    let (elements, _) = bytes.as_chunks_mut();
    elements.par_chunks_mut(ELEMENTS_PER_TASK).enumerate().for_each(|(task, elements)| {
        for (slot, index) in elements.iter_mut().zip(task * ELEMENTS_PER_TASK..) {
            *slot = element(split_mix(seed, index as u64));
        }
    });
}

/// Output `index` of SplitMix64. It is written out because the data is a promise to users, which
/// must not move with a dependency's version, and because any output can be had without the rest.
fn split_mix(seed: u64, index: u64) -> u64 {
    let mut z = seed.wrapping_add((index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
