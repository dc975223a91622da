//! The form that takes device memory and a stream, and leaves its result on the GPU.

use std::ptr;

use fastrand::Rng;
use warpfold::gpu::cust::prelude::{CopyDestination, DeviceBuffer, Stream, StreamFlags};
use warpfold::gpu::cust::sys;
use warpfold::gpu::{Gpu, Plan, Workspace};
use warpfold::testing::Strategy;
use warpfold::{DType, Error, Layout, Op, Over, Reduction, TensorView};

use crate::case::Case;
use crate::checker::{Checker, Target};
use crate::data::Flavour;
use crate::errors::refused;
use crate::grouped::{Cut, Grouped};
use crate::lists::List;
use crate::paired::{Paired, Role};
use crate::ranked::Ranked;
use crate::reference::accuracy::Allowed;
use crate::request::{KERNELS, Request, as_if_large, forced, planned};
use crate::slow_path::{Doubt, doubtful};
use crate::view::{Arrangement, View};

/// Follows each result, and must come back untouched.
const GUARD: [u8; 16] = [0xa5; 16];

fn current_gpu() -> Gpu {
    let gpu = Gpu::new(0).expect("this test needs a GPU");
    gpu.make_current().unwrap();
    gpu
}

/// It waits for the copies that fill buffers.
fn new_stream() -> Stream {
    Stream::new(StreamFlags::DEFAULT, None).unwrap()
}

/// Within the first launch and in a second, each whole and split.
fn slow_paths() -> [Strategy; 4] {
    let [rows, tiles, strided] = KERNELS;
    [planned(), forced(strided, 3), as_if_large(forced(rows, 5)), as_if_large(forced(tiles, 1))]
}

fn doubtful_rows(doubt: Doubt, rng: &mut Rng) -> Case {
    doubtful(DType::F32, View::dense(&[5, 4001]), Request::over(Op::Sum, &[1]), doubt, rng)
}

/// A case with its plan and its input on the GPU.
struct Prepared {
    case: Case,
    expected: Vec<Allowed>,
    plan: Plan,
    input: DeviceBuffer<u8>,
}

impl Prepared {
    fn new(gpu: &Gpu, case: Case, strategy: Strategy) -> Self {
        let (layout, reduction) = (case.view.layout(), case.request.reduction());
        let plan = gpu.plan_with(case.dtype, &layout, &reduction, &strategy).unwrap();
        assert_eq!(plan.result_dtype(), case.request.result_dtype(case.dtype));
        assert_eq!(plan.result_shape(), case.request.result_shape(&case.view.shape));
        let input = DeviceBuffer::from_slice(case.bytes()).unwrap();
        Self { expected: case.expected().unwrap(), case, plan, input }
    }

    /// Split plans of each kernel, with states of different sizes, on views that are not dense.
    fn assortment(gpu: &Gpu, rng: &mut Rng) -> Vec<Self> {
        let folds = [(Op::Sum, DType::F32), (Op::Var, DType::F64), (Op::ArgMax, DType::BF16)];
        let mut all = Vec::new();
        for (op, dtype) in folds {
            for kernel in KERNELS {
                let view = View::arranged(&[5, 9001], Arrangement::Reversed, rng);
                let case =
                    Case::generated(dtype, view, Request::over(op, &[1]), Flavour::Plain, rng);
                all.push(Self::new(gpu, case, forced(kernel, rng.u32(2..40))));
            }
        }
        // Each slow path must leave the workspace fit for whatever comes next.
        for strategy in slow_paths() {
            for doubt in [Doubt::Everywhere, Doubt::Only(3), Doubt::Nowhere] {
                all.push(Self::new(gpu, doubtful_rows(doubt, rng), strategy));
            }
        }
        rng.shuffle(&mut all);
        all
    }

    fn new_output(&self) -> DeviceBuffer<u8> {
        DeviceBuffer::from_slice(&vec![GUARD[0]; self.plan.result_bytes() + GUARD.len()]).unwrap()
    }

    fn judge(&self, output: &DeviceBuffer<u8>) -> Result<(), String> {
        let bytes = output.as_host_vec().unwrap();
        let (result, guard) = bytes.split_at(self.plan.result_bytes());
        let verdict = if guard != GUARD {
            Err("bytes after the result were written".into())
        } else if self.input.as_host_vec().unwrap() != self.case.bytes() {
            Err("the input was changed".into())
        } else {
            self.case.judge_values(result, &self.expected)
        };
        verdict.map_err(|why| format!("{why}\n  {}", self.case))
    }
}

/// Enqueues each job `rounds` times on one new stream and workspace, with no wait in between.
fn run_back_to_back(gpu: &Gpu, jobs: &[Prepared], rounds: usize) -> Vec<Result<(), String>> {
    let mut workspace = Workspace::new(gpu, jobs.iter().map(|job| &job.plan)).unwrap();
    let queue = jobs.iter().cycle().take(rounds * jobs.len());
    let mut queue: Vec<_> = queue.map(|job| (job, job.new_output())).collect();
    let stream = new_stream();
    for (job, output) in &mut queue {
        job.plan.launch(&job.input, output, &mut workspace, &stream).unwrap();
    }
    stream.synchronize().unwrap();
    queue.iter().map(|(job, output)| job.judge(output)).collect()
}

fn record_all(checker: &mut Checker, verdicts: impl IntoIterator<Item = Result<(), String>>) {
    for (index, verdict) in verdicts.into_iter().enumerate() {
        checker.record(format!("launch {index}"), verdict);
    }
}

pub fn cust_buffers(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    let cases = Op::ALL.iter().flat_map(|&op| [op; 3]).map(|op| Case::random(op, 4000, rng));
    let cases = cases.filter(|case| !case.view.shape.contains(&0));
    let jobs: Vec<_> = cases.map(|case| Prepared::new(&gpu, case, planned())).collect();
    record_all(checker, run_back_to_back(&gpu, &jobs, 1));
}

pub fn raw_pointers(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    let stream = new_stream();
    for job in Prepared::assortment(&gpu, rng) {
        let mut workspace = Workspace::new(&gpu, [&job.plan]).unwrap();
        for stream in [stream.as_inner(), ptr::null_mut()] {
            let output = job.new_output();
            let [from, to] = [&job.input, &output].map(|buffer| buffer.as_device_ptr().as_raw());
            // SAFETY: both buffers suit the plan, and live until `judge` has waited for its copy.
            unsafe { job.plan.launch_raw(from, to, &mut workspace, stream) }.unwrap();
            checker.record(format!("{}", job.case.request.op), job.judge(&output));
        }
    }
}

pub fn one_workspace_serves_many_plans(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    record_all(checker, run_back_to_back(&gpu, &Prepared::assortment(&gpu, rng), 4));
}

pub fn threads_share_plans(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    let jobs = Prepared::assortment(&gpu, rng);
    let work = || {
        gpu.make_current().unwrap();
        run_back_to_back(&gpu, &jobs, 3)
    };
    let verdicts = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
    });
    record_all(checker, verdicts.into_iter().flatten());
}

pub fn short_buffers_are_refused(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    let (view, request) = (View::dense(&[2, 9000]).shifted(1), Request::over(Op::Sum, &[1]));
    let case = Case::generated(DType::F32, view, request, Flavour::Plain, rng);
    let job = Prepared::new(&gpu, case, forced(KERNELS[0], 2));
    let (plan, stream, mut output) = (&job.plan, new_stream(), job.new_output());
    let [mut workspace, mut empty] =
        [&[plan][..], &[]].map(|plans| Workspace::new(&gpu, plans.iter().copied()).unwrap());

    let short = DeviceBuffer::<f32>::zeroed(18_000).unwrap();
    let outcome = plan.launch(&short, &mut output, &mut workspace, &stream);
    refused!(
        checker,
        outcome,
        Error::BufferSize { buffer: "input", needed: 72_004, actual: 72_000 }
    );
    let mut short = DeviceBuffer::<u8>::zeroed(7).unwrap();
    let outcome = plan.launch(&job.input, &mut short, &mut workspace, &stream);
    refused!(checker, outcome, Error::BufferSize { buffer: "output", needed: 8, actual: 7 });
    let outcome = plan.launch(&job.input, &mut output, &mut empty, &stream);
    refused!(checker, outcome, Error::BufferSize { buffer: "workspace", .. });
    let outcome = plan.launch(&job.input, &mut output.index(1..), &mut workspace, &stream);
    refused!(checker, outcome, Error::Misaligned { buffer: "output", .. });

    plan.launch(&job.input, &mut output, &mut workspace, &stream).unwrap();
    checker.record("a launch after the refusals".into(), job.judge(&output));
}

pub fn all_nan_gives_minus_one(checker: &mut Checker, _: &mut Rng) {
    let gpu = current_gpu();
    let mut jobs = Vec::new();
    for (op, last_index) in [(Op::ArgMin, false), (Op::ArgMax, true)] {
        for kernel in KERNELS {
            let request = Request { skip_nan: true, last_index, ..Request::over(op, &[1]) };
            let mut case = Case::zeroed(DType::F32, View::dense(&[3, 5000]), request, 0);
            case.fill(f32::NAN.to_bits().into());
            case.set(5007, 0);
            let expected = [-1_i64, 7, -1].map(|index| Allowed::Bits(index as u64)).to_vec();
            jobs.push(Prepared { expected, ..Prepared::new(&gpu, case, forced(kernel, 3)) });
        }
    }
    record_all(checker, run_back_to_back(&gpu, &jobs, 1));
}

/// One capture, replayed on inputs that do and do not need the slow path.
pub fn graphs_replay(checker: &mut Checker, rng: &mut Rng) {
    let gpu = current_gpu();
    let succeeds = |status: sys::CUresult| assert_eq!(status, sys::CUresult::CUDA_SUCCESS);
    for strategy in slow_paths() {
        let mut job = Prepared::new(&gpu, doubtful_rows(Doubt::Nowhere, rng), strategy);
        let mut workspace = Workspace::new(&gpu, [&job.plan]).unwrap();
        let output = job.new_output();
        let [from, to] = [&job.input, &output].map(|buffer| buffer.as_device_ptr().as_raw());
        let (mut stream, mut graph, mut executable) =
            (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: each handle is written before it is read, and both buffers suit the plan and outlive the graph.
        unsafe {
            // Other tests use the default stream, which during a capture on a blocking one fails or
            // crashes the driver. `Stream::new` drops this flag.
            let flags = StreamFlags::NON_BLOCKING.bits();
            succeeds(sys::cuStreamCreateWithPriority(&mut stream, flags, 0));
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
            succeeds(sys::cuStreamBeginCapture_v2(stream, mode));
            job.plan.launch_raw(from, to, &mut workspace, stream).unwrap();
            succeeds(sys::cuStreamEndCapture(stream, &mut graph));
            let (node, log) = (ptr::null_mut(), ptr::null_mut());
            succeeds(sys::cuGraphInstantiate_v2(&mut executable, graph, node, log, 0));
        }
        for doubt in [Doubt::Everywhere, Doubt::Nowhere, Doubt::Only(4), Doubt::Everywhere] {
            job.case = doubtful_rows(doubt, rng);
            job.expected = job.case.expected().unwrap();
            job.input.copy_from(job.case.bytes()).unwrap();
            // SAFETY: what the graph uses is live. The first call waits for the copy.
            unsafe {
                succeeds(sys::cuStreamSynchronize(ptr::null_mut()));
                succeeds(sys::cuGraphLaunch(executable, stream));
                succeeds(sys::cuStreamSynchronize(stream));
            }
            checker.record(format!("a replay of {strategy:?}"), job.judge(&output));
        }
        // SAFETY: no handle is used again.
        unsafe {
            succeeds(sys::cuGraphExecDestroy(executable));
            succeeds(sys::cuGraphDestroy(graph));
            succeeds(sys::cuStreamDestroy_v2(stream));
        }
    }
}

/// The input is larger than the GPU, and never touched, so this takes no memory from other tests.
pub fn an_input_larger_than_the_gpu_streams(checker: &mut Checker, _: &mut Rng) {
    let count = current_gpu().memory().unwrap().1 + (1 << 30);
    let mut bytes = memmap2::MmapOptions::new().len(count).no_reserve_swap().map_anon().unwrap();
    (bytes[0], bytes[count - 1]) = (3, 4);
    let input = TensorView::new(&bytes, DType::U8, Layout::c_order(&[count]).unwrap()).unwrap();
    let verdict = match Target::Gpu.device().reduce(input, &Reduction::new(Op::Sum)) {
        Ok(sum) if sum.bytes() == 7_u64.to_ne_bytes() => Ok(()),
        other => Err(format!("got {other:?}")),
    };
    checker.record("more than the GPU holds".into(), verdict);
}

/// Groups and lists in the GPU's own memory, one after another in the workspace of one stream.
pub fn several_inputs(checker: &mut Checker, rng: &mut Rng) {
    let (gpu, stream) = (current_gpu(), new_stream());
    for op in [Op::Sum, Op::Var, Op::ArgMax] {
        for cut in [Cut::random_ids(9001, 70, rng), Cut::random_offsets(9001, 70, rng)] {
            let view = View::arranged(&[9001, 3], Arrangement::Reversed, rng);
            let job = Grouped::new(
                DType::F32,
                view,
                Request::over(op, &[0]),
                cut,
                Flavour::Doubtful,
                rng,
            );
            let (input, layout) =
                (DeviceBuffer::from_slice(job.case.bytes()).unwrap(), job.case.view.layout());
            let index = DeviceBuffer::from_slice(job.cut.values()).unwrap();
            let size = job.case.request.result_dtype(DType::F32).size();
            let mut output = DeviceBuffer::<u8>::zeroed(70 * 3 * size).unwrap();
            let (tensor, groups) = ((&*input, DType::F32, &layout), job.cut.groups(&*index));
            gpu.reduce_groups(tensor, groups, &job.reduction(), &mut output, &stream).unwrap();
            stream.synchronize().unwrap();
            let verdict = job.case.first_wrong(&output.as_host_vec().unwrap(), &job.expected());
            checker.record(format!("{op} of groups"), verdict.map_err(|(_, why)| why));

            let uncounted = warpfold::Groups::ids(&*index);
            let outcome =
                gpu.reduce_groups(tensor, uncounted, &job.reduction(), &mut output, &stream);
            refused!(checker, outcome, Error::BadGroups { .. });
        }
        let members = [DType::F16, DType::F32, DType::BF16]
            .map(|dtype| (dtype, View::dense(&[50_001]).shifted(1)));
        let list = List::new(Request::all(Op::L2), members.into(), Flavour::Plain, rng);
        let held = |case: &Case| {
            (DeviceBuffer::from_slice(case.bytes()).unwrap(), case.dtype, case.view.layout())
        };
        let held: Vec<_> = list.members.iter().map(held).collect();
        let tensors: Vec<_> =
            held.iter().map(|(buffer, dtype, layout)| (&**buffer, *dtype, layout)).collect();
        let mut output = DeviceBuffer::<u8>::zeroed(3 * 4).unwrap();
        gpu.reduce_list(&tensors, &Reduction::new(Op::L2), Over::Each, &mut output, &stream)
            .unwrap();
        stream.synchronize().unwrap();
        let verdict = list
            .whole
            .first_wrong(&output.as_host_vec().unwrap(), &list.expected(Over::Each).unwrap());
        checker.record("a list".into(), verdict.map_err(|(_, why)| why));
    }
}

pub fn second_inputs(checker: &mut Checker, rng: &mut Rng) {
    let (gpu, stream) = (current_gpu(), new_stream());
    for (role, op, dtype) in [
        (Role::Mask, Op::Sum, DType::Bool),
        (Role::Weights, Op::Var, DType::F16),
        (Role::Other, Op::Dot, DType::F32),
    ] {
        for arrangement in [Arrangement::Dense, Arrangement::Reversed, Arrangement::Broadcast] {
            let views = [View::dense(&[5, 4000]), View::arranged(&[5, 4000], arrangement, rng)];
            let job = Paired::new(
                role,
                [DType::F32, dtype],
                views,
                Request::over(op, &[1]),
                Flavour::Doubtful,
                rng,
            );
            let [a, b] = [&job.first, &job.second]
                .map(|case| DeviceBuffer::from_slice(case.bytes()).unwrap());
            let (layouts, mut output) = (
                [job.first.view.layout(), job.second_layout()],
                DeviceBuffer::<u8>::zeroed(5 * 4).unwrap(),
            );
            let second = job.in_role((&*b, dtype, &layouts[1]));
            gpu.reduce_pairs(
                (&*a, DType::F32, &layouts[0]),
                second,
                &job.reduction(),
                &mut output,
                &stream,
            )
            .unwrap();
            stream.synchronize().unwrap();
            let verdict = job.judge_values(&output.as_host_vec().unwrap(), &job.expected());
            checker.record(format!("{op} with {role:?}"), verdict);
        }
    }
}

/// Each kernel that selects, by a kept plan and by one's own. The input starts at an odd element, which no plan knows.
pub fn quantiles_on_a_stream(checker: &mut Checker, rng: &mut Rng) {
    let (gpu, stream) = (current_gpu(), new_stream());
    for shape in [[700, 12], [9, 1000], [2, 100_000]] {
        let ranked = Ranked::dense(DType::F32, &shape, &[1], Flavour::Sprinkled, rng);
        let (layout, reduction) = (ranked.case.view.layout(), ranked.reduction());
        let input = DeviceBuffer::from_slice(&[&[0; 4], ranked.case.bytes()].concat()).unwrap();
        let plan = gpu.plan(DType::F32, &layout, &reduction).unwrap();
        let mut workspace = Workspace::new(&gpu, [&plan]).unwrap();
        let blank = [&vec![0; plan.result_bytes()][..], &GUARD].concat();
        let mut outputs = [(); 2].map(|()| DeviceBuffer::from_slice(&blank).unwrap());
        let input = input.index(4..);
        gpu.reduce(&input, DType::F32, &layout, &reduction, &mut outputs[0], &stream).unwrap();
        plan.launch(&input, &mut outputs[1], &mut workspace, &stream).unwrap();
        stream.synchronize().unwrap();
        for output in outputs {
            let bytes = output.as_host_vec().unwrap();
            let result = bytes.strip_suffix(&GUARD).ok_or("it wrote past the result".to_owned());
            let verdict = result.and_then(|result| ranked.judge_values(result));
            checker.record(format!("quantiles of {shape:?}"), verdict);
        }
    }
}
