//! Times one reduction on the CPU device and with ndarray. The `cpu*.py` scripts drive it.
//!
//! Usage: `time-cpu CASE SECONDS FOLDER`, with the case as JSON. It reads the elements
//! from `FOLDER/input`, writes each side's result beside that, and prints their best times as JSON.

mod with_ndarray;

use std::error::Error;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use bytemuck::Pod;
use memmap2::MmapMut;
use serde::Deserialize;
use serde_json::json;
use warpfold::ndarray::NdFloat;
use warpfold::{DType, Device, Groups, Layout, Op, Reduction, TensorView};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Deserialize)]
struct Case {
    op: String,
    dtype: String,
    shape: Vec<usize>,
    /// In elements. Without them the input is in C order, and ndarray is timed too.
    strides: Option<Vec<isize>>,
    axes: Vec<usize>,
    #[serde(default)]
    skip_nan: bool,
    /// Goes by way of a partial result, as streaming does.
    #[serde(default)]
    partial: bool,
    /// Reduces groups, whose index is the `i64`s of `FOLDER/index`.
    groups: Option<Cut>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cut {
    Offsets,
    /// Into so many groups.
    Ids(usize),
}

/// The least time of at least three runs that together take `seconds`, and the last result.
fn best_of<T>(seconds: f64, mut run: impl FnMut() -> T) -> (f64, T) {
    let (start, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    loop {
        let before = Instant::now();
        let result = run();
        (best, runs) = (best.min(before.elapsed().as_secs_f64()), runs + 1);
        if runs >= 3 && start.elapsed().as_secs_f64() > seconds {
            return (best, result);
        }
    }
}

fn time_ndarray<T: NdFloat + Pod>(
    case: &Case,
    op: Op,
    input: &[u8],
    seconds: f64,
) -> Option<(f64, Vec<u8>)> {
    let run =
        || with_ndarray::reduce::<T>(op, bytemuck::cast_slice(input), &case.shape, &case.axes);
    let (best, result) = best_of(seconds, run);
    Some((best, bytemuck::cast_slice(&result?).to_vec()))
}

/// The file's bytes, in huge pages if the system has them, as NumPy keeps its arrays.
fn read(path: &Path) -> Result<MmapMut> {
    let mut file = File::open(path)?;
    let mut bytes = MmapMut::map_anon(file.metadata()?.len().try_into()?)?;
    #[cfg(target_os = "linux")]
    bytes.advise(memmap2::Advice::HugePage).ok();
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn main() -> Result<()> {
    let [_, case, seconds, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: time-cpu CASE SECONDS FOLDER".into());
    };
    let (case, seconds, folder): (Case, f64, _) =
        (serde_json::from_str(case)?, seconds.parse()?, Path::new(folder));
    let op = Op::from_name(&case.op).ok_or("unknown op")?;
    let dtype = DType::from_name(&case.dtype).ok_or("unknown type")?;
    let input = read(&folder.join("input"))?;
    let index = case.groups.map(|_| read(&folder.join("index"))).transpose()?;
    let index: &[i64] = index.as_deref().map_or(&[], bytemuck::cast_slice);

    let axes = case.axes.iter().map(|&axis| axis as isize);
    let (cpu, reduction) = (Device::cpu(), Reduction::new(op).axes(axes).skip_nan(case.skip_nan));
    let (ours, result) = best_of(seconds, || {
        let layout = match &case.strides {
            Some(strides) => Layout::new(&case.shape, strides, 0)?,
            None => Layout::c_order(&case.shape)?,
        };
        let view = TensorView::new(&input, dtype, layout)?;
        match case.groups {
            Some(Cut::Offsets) => cpu.reduce_groups(view, Groups::offsets(index), &reduction),
            Some(Cut::Ids(count)) => {
                cpu.reduce_groups(view, Groups::ids(index).count(count), &reduction)
            }
            None if case.partial => cpu.partial(view, &reduction)?.finish(),
            None => cpu.reduce(view, &reduction),
        }
    });
    let result = result?;
    fs::write(folder.join("warpfold"), result.bytes())?;

    let theirs = match dtype {
        _ if case.skip_nan || case.strides.is_some() || case.groups.is_some() => None,
        DType::F32 => time_ndarray::<f32>(&case, op, &input, seconds),
        DType::F64 => time_ndarray::<f64>(&case, op, &input, seconds),
        _ => None,
    };
    if let Some((_, bytes)) = &theirs {
        fs::write(folder.join("ndarray"), bytes)?;
    }
    let (theirs, result) = (theirs.map(|(best, _)| best), result.dtype().name());
    println!("{}", json!({ "warpfold": ours, "ndarray": theirs, "result": result }));
    Ok(())
}
