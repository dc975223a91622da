//! Launches that could overlap never share a workspace, and what is kept for them is bounded.

use std::collections::HashSet;
use std::process::Command;
use std::ptr;

use warpfold::gpu::cust::prelude::{DeviceBuffer, Stream};
use warpfold::gpu::cust::sys::{self, CUgraph, CUresult};
use warpfold::gpu::{Plan, Workspace};
use warpfold::{DType, Layout, Op, Reduction};

use crate::stand_in::{FLAGS, StandIn, buffer, stream};

/// A sum that many blocks share. Its methods return the address of the workspace that was used.
struct Job {
    input: DeviceBuffer<f32>,
    output: DeviceBuffer<f32>,
    layout: Layout,
    plan: Plan,
    driver: StandIn,
}

impl Job {
    fn new() -> Self {
        let (driver, layout) = (StandIn::take(), Layout::c_order(&[1 << 22]).unwrap());
        let plan = driver.gpu.plan(DType::F32, &layout, &Reduction::new(Op::Sum)).unwrap();
        Self { input: buffer(layout.len()), output: buffer(1), layout, plan, driver }
    }

    fn workspace(&self) -> Workspace {
        Workspace::new(&self.driver.gpu, [&self.plan]).unwrap()
    }

    fn launch(&mut self, workspace: &mut Workspace, stream: &Stream) -> u64 {
        self.plan.launch(&self.input, &mut self.output, workspace, stream).unwrap();
        self.used()
    }

    fn reduce(&mut self, stream: &Stream) -> u64 {
        let (gpu, sum) = (&self.driver.gpu, Reduction::new(Op::Sum));
        gpu.reduce(&self.input, DType::F32, &self.layout, &sum, &mut self.output, stream).unwrap();
        self.used()
    }

    fn used(&self) -> u64 {
        Some(self.driver.notes().workspace).filter(|&address| address != 0).unwrap()
    }
}

fn capture<T>(stream: &Stream, work: impl FnOnce() -> T) -> (T, CUgraph) {
    let (mode, mut graph) =
        (sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL, ptr::null_mut());
    // SAFETY: the stream is live.
    unsafe {
        assert_eq!(sys::cuStreamBeginCapture_v2(stream.as_inner(), mode), CUresult::CUDA_SUCCESS);
        let outcome = work();
        assert_eq!(sys::cuStreamEndCapture(stream.as_inner(), &mut graph), CUresult::CUDA_SUCCESS);
        (outcome, graph)
    }
}

#[test]
fn a_workspace_serves_only_its_first_stream() {
    let mut job = Job::new();
    let (mut workspace, first, second) = (job.workspace(), stream(), stream());
    let before = job.driver.notes();
    let own = job.launch(&mut workspace, &first);
    assert_eq!(job.driver.notes().allocations, before.allocations);
    assert_ne!(job.launch(&mut workspace, &second), own);
    assert_eq!(job.launch(&mut workspace, &first), own);
    let (captured, _) = capture(&second, || job.launch(&mut workspace, &second));
    assert_eq!(captured, own, "a capture after a warm-up allocates nothing");

    let handle = first.as_inner();
    drop(first);
    let heir = stream();
    assert_eq!(heir.as_inner(), handle);
    assert_ne!(job.launch(&mut workspace, &heir), own);
}

#[test]
fn both_handles_of_the_default_stream_share_one_workspace_and_need_no_event() {
    let mut job = Job::new();
    let (other, before) = (job.reduce(&stream()), job.driver.notes());
    let [null, legacy] = [0, 1].map(|handle| {
        let (input, output) =
            (job.input.as_device_ptr().as_raw(), job.output.as_device_ptr().as_raw());
        let (sum, stream) = (Reduction::new(Op::Sum), ptr::without_provenance_mut(handle));
        // SAFETY: the buffers suit the layout, and outlive the work.
        unsafe { job.driver.gpu.reduce_raw(input, DType::F32, &job.layout, &sum, output, stream) }
            .unwrap();
        job.used()
    });
    assert!(null == legacy && null != other);
    assert_eq!(job.driver.notes().event_records, before.event_records);
}

#[test]
fn streams_with_one_handle_share_nothing_and_hoard_nothing() {
    let mut job = Job::new();
    let (lasting, before) = (stream(), job.driver.notes());
    let kept = job.reduce(&lasting);
    let mut seen = HashSet::from([kept]);
    for _ in 0..400 {
        assert!(seen.insert(job.reduce(&stream())));
        assert_eq!(job.reduce(&lasting), kept);
    }
    let after = job.driver.notes();
    assert_eq!(after.allocations - before.allocations, 401);
    assert!(after.frees - before.frees >= 401 - 128);
    assert_eq!(after.event_records, before.event_records);
}

#[test]
fn with_no_stream_ids_launches_are_ordered_by_events() {
    if std::env::var_os(FLAGS).is_none() {
        // A process loads only one driver.
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output =
            again.arg("with_no_stream_ids").env(FLAGS, "-DNO_STREAM_IDS").output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let mut job = Job::new();
    let first = job.reduce(&stream());
    assert_eq!(job.launch(&mut job.workspace(), &stream()), first);
    let notes = job.driver.notes();
    assert_eq!((notes.event_waits, notes.event_records), (2, 2));
}

#[test]
fn a_graph_holds_its_workspace_until_it_is_destroyed() {
    let (mut job, stream) = (Job::new(), stream());
    let eager = job.reduce(&stream);
    let ([first, again], graph) = capture(&stream, || [(); 2].map(|()| job.reduce(&stream)));
    let (second, _) = capture(&stream, || job.reduce(&stream));
    assert!(first == again && first != eager && second != first && second != eager);
    // SAFETY: the graph is not used again.
    assert_eq!(unsafe { sys::cuGraphDestroy(graph) }, CUresult::CUDA_SUCCESS);
    assert_eq!(capture(&stream, || job.reduce(&stream)).0, first);
}

/// Using it would end a capture on any blocking stream.
#[test]
fn nothing_touches_the_default_stream() {
    let (mut job, stream) = (Job::new(), stream());
    let before = job.driver.notes().default_stream_uses;
    job.launch(&mut job.workspace(), &stream);
    job.reduce(&stream);
    capture(&stream, || job.reduce(&stream));
    let host = warpfold::ndarray::array![1.0_f32];
    warpfold::Device::gpu(0).unwrap().reduce(&host, &Reduction::new(Op::Sum)).unwrap();
    assert_eq!(job.driver.notes().default_stream_uses, before);
}
