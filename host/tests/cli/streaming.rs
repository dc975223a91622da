//! Streamed results against those of the whole tensor in memory, on every device.

use std::io::Cursor;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use warpfold::files::{StoredTensor, TensorFile, save_npy};
use warpfold::ndarray::{ArrayD, s};
use warpfold::{DType, Device, Error, Op, Reduction, Tensor};

use crate::{assert_refused, finish, warpfold};

/// Values with many ties, whose sums cancel and depend on their order unless they are exact.
fn awkward(random: &mut fastrand::Rng, shape: &[usize]) -> ArrayD<f32> {
    const VALUES: [f32; 7] = [1e20, -1e20, 1.0, -3.5, 0.0, 1e-9, 0.1];
    ArrayD::from_shape_simple_fn(shape, || VALUES[random.usize(..VALUES.len())])
}

/// Saves `array` in C order. With `fortran`, the header says that the bytes are its transpose.
fn save(path: &Path, array: &ArrayD<f32>, fortran: bool) {
    let bytes = bytemuck::cast_slice(array.as_slice().unwrap()).to_vec();
    let shape = if fortran { array.t().shape().to_vec() } else { array.shape().to_vec() };
    save_npy(path, &Tensor::new(bytes, DType::F32, shape).unwrap()).unwrap();
    if fortran {
        let mut file = std::fs::read(path).unwrap();
        let flag = file.windows(5).position(|text| text == b"False").unwrap();
        file[flag..][..5].copy_from_slice(b"True ");
        std::fs::write(path, file).unwrap();
    }
}

fn open(path: &Path, piped: bool) -> StoredTensor {
    let file = if piped {
        TensorFile::from_reader("x", Cursor::new(std::fs::read(path).unwrap()), None)
    } else {
        // SAFETY: the file is in a folder of this test's own.
        unsafe { TensorFile::open(path, None) }
    };
    file.unwrap().tensor("x").unwrap()
}

#[track_caller]
fn assert_agrees(streamed: &Tensor, whole: &Tensor, op: Op, case: &str) {
    use Op::*;
    if !matches!(op, Prod | LogSum | LogSumExp | Var | Std | MeanVar | Stats) {
        return assert!(streamed == whole, "{case}");
    }
    let values = |tensor: &Tensor| match tensor.dtype() {
        DType::F32 => tensor.to_array::<f32>().unwrap().mapv(f64::from),
        _ => tensor.to_array::<f64>().unwrap(),
    };
    assert_eq!(streamed.shape(), whole.shape(), "{case}");
    // A logarithm near 0 has an absolute bound.
    let floor = if matches!(op, LogSum | LogSumExp) { 1e-6 } else { 1e-44 };
    for (a, b) in values(streamed).into_iter().zip(values(whole)) {
        let is_close = (a - b).abs() <= 1e-6 * b.abs() + floor;
        assert!(a.to_bits() == b.to_bits() || is_close, "{case}: {a} for {b}");
    }
}

/// Streams a file of `shape` in a fraction of its size, as a file or as a pipe.
fn check(device: &Device, random: &mut fastrand::Rng, shape: &[usize], reduction: &Reduction) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let (array, fortran, piped) = (awkward(random, shape), random.bool(), random.bool());
    save(&path, &array, fortran);
    let whole = Device::cpu().reduce(if fortran { array.t() } else { array.view() }, reduction);

    let stream = |memory| {
        let (stored, read) = (open(&path, piped), AtomicU64::new(0));
        let progress = |bytes| _ = read.fetch_add(bytes, Ordering::Relaxed);
        let result = stored.reduce_within(device, reduction, memory, &progress);
        result.inspect(|_| assert_eq!(read.into_inner(), stored.size()))
    };
    let memory = 1000 + array.len() * 4 / random.usize(2..6);
    let streamed = stream(memory).or_else(|error| match error.reduction_error() {
        Some(&Error::TooLittleMemory { needed, .. }) if piped => stream(needed),
        _ => Err(error),
    });
    let case = format!("{reduction:?} of {shape:?} in {memory}, fortran {fortran}, piped {piped}");
    assert_agrees(&streamed.expect(&case), &whole.unwrap(), reduction.op(), &case);
}

fn check_every_op(device: &Device, rounds: usize) {
    let mut random = fastrand::Rng::with_seed(6);
    for &op in Op::ALL.iter().cycle().take(rounds * Op::ALL.len()) {
        let mut shape = vec![random.usize(30..90), random.usize(1..12), random.usize(1..5)];
        random.shuffle(&mut shape);
        let axes: Vec<_> = (0..3).filter(|_| random.u8(..3) > 0).collect();
        let reduction = Reduction::new(op).axes(axes).keepdims(random.bool());
        check(device, &mut random, &shape, &reduction.last_index(op == Op::ArgMin));
    }
}

/// Chunks of several pieces, which are mapped or pass through every pinned buffer.
fn check_large(device: &Device, length: usize) {
    let mut random = fastrand::Rng::with_seed(7);
    for (op, axes) in
        [(Op::Sum, &[0, 1][..]), (Op::Sum, &[0]), (Op::Sum, &[1]), (Op::ArgMax, &[0, 1])]
    {
        let reduction = Reduction::new(op).axes(axes.iter().copied());
        // Rows of a round length are read with wider loads.
        let width = if axes == [0] { 4096 } else { 4001 };
        check(device, &mut random, &[length, width], &reduction);
    }
}

fn check_views(device: &Device) {
    let array = awkward(&mut fastrand::Rng::with_seed(8), &[20, 6, 30]);
    let (turned, row) = (array.slice(s![..;-1, 1.., ..;2]), array.slice(s![3, .., ..;-1]));
    for view in [turned, row.broadcast([9, 6, 30]).unwrap()] {
        for reduction in [Reduction::new(Op::ArgMax), Reduction::new(Op::Sum).axes([0])] {
            let streamed = device.reduce_within(view, &reduction, 3000).unwrap();
            assert_eq!(streamed, Device::cpu().reduce(view, &reduction).unwrap());
        }
    }
}

#[test]
fn on_the_cpu() {
    check_every_op(&Device::cpu(), 20);
    check_large(&Device::cpu(), 1500);
}

#[cfg(feature = "emulator")]
#[test]
fn on_the_emulator() {
    check_every_op(&Device::emulator(), 1);
    check_views(&Device::emulator());
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    let gpu = Device::gpu(0).unwrap();
    check_large(&gpu, 1500);
    check_views(&gpu);
}

#[test]
#[ignore = "needs a GPU"]
fn every_op_on_a_gpu() {
    check_every_op(&Device::gpu(0).unwrap(), 2);
}

#[cfg(feature = "gpu")]
#[test]
#[ignore = "needs a GPU"]
fn a_view_larger_than_the_gpu_is_streamed() {
    use warpfold::{Layout, TensorView};

    // Rows far apart in pages that are never touched, so the host needs little memory.
    let (_, total) = warpfold::gpu::Gpu::new(0).unwrap().memory().unwrap();
    let (rows, width, stride) = (41, 3_000_001, total / 39);
    let mut pages =
        memmap2::MmapOptions::new().no_reserve_swap().len(rows * stride).map_anon().unwrap();
    for row in 0..rows {
        pages[row * stride..][..width].fill(row as u8);
    }
    let layout = Layout::new(&[rows, width], &[stride as isize, 1], 0).unwrap();
    let view = TensorView::new(&pages, DType::U8, layout).unwrap();
    let sums = Device::gpu(0).unwrap().reduce(view, &Reduction::new(Op::Sum).axes([1])).unwrap();
    assert!(sums.to_array::<u64>().unwrap().into_iter().eq((0..rows).map(|r| (r * width) as u64)));
}

#[test]
fn a_pipe_that_does_not_fit_says_what_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    save(&path, &awkward(&mut fastrand::Rng::with_seed(9), &[100, 500]), false);
    let piped = |memory: &str| {
        let mut command = warpfold(&format!("reduce sum - --axes 0 --json --memory {memory}"));
        command.stdin(std::fs::File::open(&path).unwrap());
        command
    };
    let (_, message) = finish(&mut piped("4K"), 2);
    let needed = message.split_once("--memory ").unwrap().1.split_once(',').unwrap().0;
    let seeking = finish(warpfold("reduce sum --axes 0 --json --memory 4K").arg(&path), 0);
    assert_eq!(finish(&mut piped(needed), 0), seeking);
    assert_refused(&mut piped("256"), 2, "256M");
}

/// Such totals use every digit of their accumulators, so they take far more room than is usual.
#[test]
fn totals_that_span_the_whole_range_of_f64() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut random) = (folder.path().join("x.npy"), fastrand::Rng::with_seed(10));
    let shape = vec![64, 6000];
    let bits: Vec<_> = (0..shape[0] * shape[1]).map(|_| random.u64(..) & !(1 << 56)).collect();
    let tensor = Tensor::new(bytemuck::cast_slice(&bits).to_vec(), DType::F64, shape).unwrap();
    save_npy(&path, &tensor).unwrap();
    let (cpu, mean) = (Device::cpu(), Reduction::new(Op::Mean).axes([0]));
    let whole = cpu.reduce(&tensor, &mean).unwrap();
    let stream = |piped, memory| open(&path, piped).reduce_within(&cpu, &mean, memory, &|_| ());
    assert!(stream(false, 1 << 20).unwrap() == whole);
    let error = stream(true, 1 << 20).unwrap_err();
    let Some(&Error::TooLittleMemory { needed, .. }) = error.reduction_error() else {
        panic!("{error}");
    };
    assert!(stream(true, needed).unwrap() == whole);
}
