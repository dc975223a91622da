//! Streams and graphs on a real GPU. This is a process of its own, and its tests take turns: during
//! a capture on a blocking stream, no thread may use the default one.

use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpfold::gpu::cust::prelude::{CopyDestination, DeviceBuffer, Stream, StreamFlags};
use warpfold::gpu::cust::sys::{self, CUgraphExec, CUresult};
use warpfold::gpu::{Gpu, Workspace};
use warpfold::ndarray::{Array2, s};
use warpfold::{DType, Device, Layout, Op, Reduction};

/// Enough that many blocks share each sum, and meet in the workspace.
const LEN: usize = 1 << 22;

fn take_turn() -> (MutexGuard<'static, ()>, Gpu) {
    static TURN: Mutex<()> = Mutex::new(());
    let (turn, gpu) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), Gpu::new(0).unwrap());
    gpu.make_current().unwrap();
    (turn, gpu)
}

fn new_stream() -> Stream {
    Stream::new(StreamFlags::DEFAULT, None).unwrap()
}

fn filled(value: usize) -> DeviceBuffer<f32> {
    DeviceBuffer::from_slice(&vec![value as f32; LEN]).unwrap()
}

fn mean() -> (Layout, Reduction) {
    (Layout::c_order(&[LEN]).unwrap(), Reduction::new(Op::Mean))
}

#[track_caller]
fn succeeds(status: CUresult) {
    assert_eq!(status, CUresult::CUDA_SUCCESS);
}

/// Runs `launch` for many inputs, each on a stream that is destroyed with the work pending. Every
/// stream first waits for one long job, so that they all start together.
fn check_with_short_lived_streams(
    gpu: &Gpu,
    mut launch: impl FnMut(&DeviceBuffer<f32>, &DeviceBuffer<f32>, &Stream),
) {
    let inputs: Vec<_> = (0..7).map(filled).collect();
    let outputs: Vec<_> = (0..300).map(|_| DeviceBuffer::from_slice(&[-1_f32]).unwrap()).collect();
    let (long, spare) = (Layout::new(&[20_000, LEN], &[0, 1], 0).unwrap(), filled(0));
    for (index, output) in outputs.iter().enumerate() {
        if index % 50 == 0 {
            let [from, to] = [&inputs[1], &spare].map(|buffer| buffer.as_device_ptr().as_raw());
            // SAFETY: both buffers suit the request, and outlive the last wait.
            unsafe { gpu.reduce_raw(from, DType::F32, &long, &mean().1, to, ptr::null_mut()) }
                .unwrap();
        }
        launch(&inputs[index % 7], output, &new_stream());
    }
    // SAFETY: the GPU is current.
    succeeds(unsafe { sys::cuCtxSynchronize() });
    for (index, output) in outputs.iter().enumerate() {
        assert_eq!(output.as_host_vec().unwrap(), [(index % 7) as f32], "launch {index}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn one_workspace_on_many_streams_at_once() {
    let ((_turn, gpu), (layout, mean)) = (take_turn(), mean());
    let plan = gpu.plan(DType::F32, &layout, &mean).unwrap();
    let mut workspace = Workspace::new(&gpu, [&plan]).unwrap();
    check_with_short_lived_streams(&gpu, |input, output, stream| {
        plan.launch(input, &mut output.index(..), &mut workspace, stream).unwrap();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_call_on_many_streams_at_once() {
    let ((_turn, gpu), (layout, mean)) = (take_turn(), mean());
    check_with_short_lived_streams(&gpu, |input, output, stream| {
        gpu.reduce(input, DType::F32, &layout, &mean, &mut output.index(..), stream).unwrap();
    });
}

/// More shapes than plans are kept, twice over, with options that change the answer.
#[test]
#[ignore = "needs a GPU"]
fn a_kept_plan_is_that_of_its_request() {
    let ((_turn, gpu), stream) = (take_turn(), new_stream());
    let (ones, output) = (filled(1), DeviceBuffer::<i64>::zeroed(5000).unwrap());
    for _ in 0..2 {
        for index in 0..output.len() {
            let layout = Layout::c_order(&[index / 2 + 1]).unwrap();
            let argmax = Reduction::new(Op::ArgMax).last_index(index % 2 == 1);
            gpu.reduce(&ones, DType::F32, &layout, &argmax, &mut output.index(index), &stream)
                .unwrap();
        }
        let expected = (0..5000).map(|index| index / 2 * (index % 2));
        assert!(output.as_host_vec().unwrap().into_iter().eq(expected));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn any_goes_into_bools() {
    let ((_turn, gpu), stream) = (take_turn(), new_stream());
    let input = DeviceBuffer::from_slice(&[0_u8, 255, 0, 0]).unwrap();
    let mut output = DeviceBuffer::from_slice(&[false, true]).unwrap();
    let (layout, any) = (Layout::c_order(&[2, 2]).unwrap(), Reduction::new(Op::Any).over(1));
    gpu.reduce(&input, DType::Bool, &layout, &any, &mut output, &stream).unwrap();
    assert_eq!(bytemuck::cast_slice::<bool, u8>(&output.as_host_vec().unwrap()), [1, 0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_view_with_gaps_is_uploaded_whole() {
    let _turn = take_turn();
    let x = Array2::from_shape_fn((3000, 1001), |(row, column)| (row * 7 + column * column) as i32);
    let (gpu, sum) = (Device::gpu(0).unwrap(), Reduction::new(Op::Sum).over(0));
    for view in [x.slice(s![..;-1, ..;3]), x.slice(s![..;2, 5..])] {
        let expected = view.mapv(i64::from).sum_axis(warpfold::ndarray::Axis(0)).into_dyn();
        assert_eq!(gpu.reduce(view, &sum).unwrap().to_array::<i64>().unwrap(), expected);
    }
}

/// Captures `work` in the strictest mode, and keeps only the graph's executable form.
fn capture(stream: &Stream, work: impl FnOnce()) -> CUgraphExec {
    let (mut graph, mut executable) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the stream is live, and each handle is written before it is read.
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
        succeeds(sys::cuStreamBeginCapture_v2(stream.as_inner(), mode));
        work();
        succeeds(sys::cuStreamEndCapture(stream.as_inner(), &mut graph));
        let (node, log) = (ptr::null_mut(), ptr::null_mut());
        succeeds(sys::cuGraphInstantiate_v2(&mut executable, graph, node, log, 0));
        succeeds(sys::cuGraphDestroy(graph));
    }
    executable
}

#[test]
#[ignore = "needs a GPU"]
fn graphs_of_a_blocking_stream_replay_at_once() {
    let ((_turn, gpu), stream) = (take_turn(), new_stream());
    // No other test compiles this kernel, so the first capture does.
    let (layout, max) = (mean().0, Reduction::new(Op::Max));
    let mut jobs: Vec<_> = (0..8).map(|value| (filled(value), filled(99), new_stream())).collect();
    let graphs: Vec<_> = (jobs.iter_mut())
        .map(|(input, output, _)| {
            capture(&stream, || {
                gpu.reduce(input, DType::F32, &layout, &max, output, &stream).unwrap()
            })
        })
        .collect();
    for round in 0..3 {
        for (value, (input, ..)) in jobs.iter_mut().enumerate() {
            input.copy_from(&vec![(value + round) as f32; LEN]).unwrap();
        }
        for ((.., stream), &graph) in jobs.iter().zip(&graphs).cycle().take(400) {
            // SAFETY: the graph and its buffers are live.
            succeeds(unsafe { sys::cuGraphLaunch(graph, stream.as_inner()) });
        }
        for (value, (_, output, _)) in jobs.iter().enumerate() {
            assert_eq!(output.index(0).as_host_vec().unwrap(), [(value + round) as f32]);
        }
    }
}

/// It reads the card's free memory, so no other process may allocate meanwhile.
#[test]
#[ignore = "needs a GPU"]
fn destroyed_graphs_give_their_workspaces_back() {
    let ((_turn, gpu), (layout, mean), stream) = (take_turn(), mean(), new_stream());
    let (input, mut output) = (filled(3), filled(0));
    let mut free_after = |graphs| {
        for _ in 0..graphs {
            let work =
                || gpu.reduce(&input, DType::F32, &layout, &mean, &mut output, &stream).unwrap();
            let graph = capture(&stream, work);
            // SAFETY: the graph and its buffers are live, and it is not used again.
            unsafe {
                succeeds(sys::cuGraphLaunch(graph, stream.as_inner()));
                succeeds(sys::cuGraphExecDestroy(graph));
            }
            stream.synchronize().unwrap();
        }
        gpu.memory().unwrap().0
    };
    // Each workspace has more than 64 KiB.
    let lost = free_after(50).saturating_sub(free_after(2000));
    assert!(lost < 500 * (64 << 10), "{lost} bytes");
    assert_eq!(output.index(0).as_host_vec().unwrap(), [3.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_outlives_warpfolds_other_work() {
    let ((_turn, gpu), (layout, mean), stream) = (take_turn(), mean(), new_stream());
    let (input, mut output) = (filled(5), filled(0));
    let graph = capture(&stream, || {
        let plan = gpu.plan(DType::F32, &layout, &mean).unwrap();
        drop(Workspace::new(&gpu, [&plan]).unwrap());
        gpu.reduce(&input, DType::F32, &layout, &mean, &mut output, &stream).unwrap();
    });
    // SAFETY: the graph and its buffers are live.
    succeeds(unsafe { sys::cuGraphLaunch(graph, stream.as_inner()) });
    assert_eq!(output.index(0).as_host_vec().unwrap(), [5.0]);
}
