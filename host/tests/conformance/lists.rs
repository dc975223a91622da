//! Lists of tensors: the plain op's reference on all their elements, or on each tensor's.

use fastrand::Rng;
use warpfold::testing::{Strategy, Trace, list_traced};
use warpfold::{DType, Error, Op, Over, Reduction, Shards, TensorView, bf16, f16};

use crate::case::Case;
use crate::checker::{Checker, Path};
use crate::data::{FLAVOURS, Flavour};
use crate::errors::refused;
use crate::reference::accuracy::Allowed;
use crate::reference::format::Value;
use crate::reference::{self, takes_any_float};
use crate::request::{FLOAT_INPUTS, ROUNDED_OPS, Request, pick, planned};
use crate::view::{ARRANGEMENTS, View, random_shape};

const OPS: [Op; 8] = [Op::Sum, Op::Mean, Op::L1, Op::L2, Op::SumSq, Op::Min, Op::Max, Op::AbsMax];

/// Tensors, and one request for them.
pub struct List {
    pub members: Vec<Case>,
    /// It has the request, and the type that the list is read as.
    pub whole: Case,
}

impl List {
    pub fn new(
        request: Request,
        members: Vec<(DType, View)>,
        flavour: Flavour,
        rng: &mut Rng,
    ) -> Self {
        let dtype = match members.iter().map(|member| member.0).max_by_key(|dtype| dtype.size()) {
            Some(widest) if widest == DType::F64 || !widest.is_float() => widest,
            _ => DType::F32,
        };
        let member =
            |(dtype, view)| Case::generated(dtype, view, Request::all(request.op), flavour, rng);
        let members = members.into_iter().map(member).collect();
        Self { members, whole: Case::zeroed(dtype, View::dense(&[0]), request, 0) }
    }

    /// `None` if the op needs an element that is not there.
    pub fn expected(&self, over: Over) -> Option<Vec<Allowed>> {
        let values = |member: &Case| -> Vec<Value> {
            let (first, others) = member.view.groups(&member.request);
            let widen = |value: Value| match self.whole.dtype {
                DType::F64 => Value::decode(DType::F64, value.to_f64().to_bits()),
                DType::F32 => Value::decode(DType::F32, (value.to_f64() as f32).to_bits().into()),
                _ => value,
            };
            others.iter().map(|at| widen(member.value(first[0] + at))).collect()
        };
        let each = self.members.iter().map(values);
        let outputs =
            if over == Over::Each { each.collect() } else { vec![each.flatten().collect()] };
        let output = |values: Vec<_>| {
            let lacks = values.is_empty() && matches!(self.whole.request.op, Op::Min | Op::Max);
            (!lacks).then(|| reference::fields(&self.whole.request, self.whole.dtype, values)[0])
        };
        outputs.into_iter().map(output).collect()
    }

    fn views(&self) -> Vec<TensorView<'_>> {
        self.members.iter().map(Case::tensor).collect()
    }
}

impl Checker {
    fn check_list(&mut self, list: &List, strategy: Strategy) {
        for over in [Over::All, Over::Each] {
            let (whole, shape) =
                (&list.whole, &[list.members.len()][..usize::from(over == Over::Each)]);
            let outcome = list_traced(
                &self.target.device(),
                &list.views(),
                &whole.request.reduction(),
                over,
                strategy,
            );
            let verdict = match (&outcome, list.expected(over)) {
                (Err(Error::BadList { .. }), None) => Ok(()),
                (Ok((got, _)), Some(expected)) if got.shape() == shape => {
                    whole.first_wrong(got.bytes(), &expected).map_err(|(_, why)| why)
                }
                (Ok((got, _)), _) => Err(format!("a result of shape {:?}", got.shape())),
                (Err(error), _) => Err(format!("unexpected error: {error}")),
            };
            let members: Vec<_> =
                list.members.iter().take(6).map(|member| (member.dtype, &member.view)).collect();
            let kind = format!("{} of {} over {over:?}", whole.request.op, whole.dtype);
            self.record(
                kind,
                verdict.map_err(|why| format!("{why}\n  {members:?}\n  {:?}", whole.request)),
            );
            self.note(outcome.map_or(Trace::default(), |(_, trace)| trace));
        }
    }
}

/// A block for each so many bytes.
fn in_blocks(bytes: u32) -> Strategy {
    Strategy { box_bytes: Some(bytes), ..planned() }
}

/// Every op of a list on every type, to each class of result. That reaches every entry for lists.
pub fn every_op_on_lists(checker: &mut Checker, rng: &mut Rng) {
    for (&dtype, op) in DType::ALL.iter().flat_map(|dtype| OPS.map(|op| (dtype, op))) {
        let out_dtype = (takes_any_float(op, dtype) && dtype == DType::F16).then_some(DType::F64);
        let members = vec![
            (dtype, View::dense(&[rng.usize(1..300)]).shifted(1)),
            (dtype, View::dense(&[2, 3])),
        ];
        let request = Request { out_dtype, skip_nan: rng.bool(), ..Request::all(op) };
        checker.check_list(&List::new(request, members, Flavour::Assorted, rng), planned());
    }
    checker.require_entries("", &["list"]);
}

/// Any types of float, views and lengths, with empty tensors and empty lists.
pub fn random_lists(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..checker.rounds(40) {
        let types = &FLOAT_INPUTS[..pick(&[5, 6], rng)];
        let member = |rng: &mut Rng| match rng.u8(..4) {
            0 => {
                (pick(types, rng), View::dense(&[rng.usize(8000..12_000)]).shifted(rng.usize(..3)))
            }
            _ => (
                pick(types, rng),
                View::arranged(&random_shape(500, rng), pick(&ARRANGEMENTS, rng), rng),
            ),
        };
        let members = (0..rng.usize(..5)).map(|_| member(rng)).collect();
        let request = Request::all(pick(&OPS, rng)).with_random_options(DType::F32, rng);
        let list = List::new(request, members, pick(&FLAVOURS, rng), rng);
        checker.check_list(&list, if rng.bool() { planned() } else { in_blocks(4000) });
    }
}

/// Also the cases for compute-sanitizer.
pub fn lists_in_doubt(checker: &mut Checker, rng: &mut Rng) {
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        for (path, flavour) in [(Path::Slow, Flavour::Doubtful), (Path::Fast, Flavour::Positive)] {
            let members = [5000, 0, 9, 700].map(|len| (dtype, View::dense(&[len]))).into();
            let list = List::new(Request::all(Op::Sum), members, flavour, rng);
            checker.takes(path, format!("a list of {dtype}"), |checker| {
                checker.check_list(&list, in_blocks(1024))
            });
        }
    }
}

/// However a list is shared out, its shards' states finish as the list does.
pub fn sharded_lists(checker: &mut Checker, rng: &mut Rng) {
    let device = checker.target.device();
    for op in ROUNDED_OPS.into_iter().chain([Op::Max, Op::AbsMax]) {
        let members =
            (0..5).map(|_| (pick(&FLOAT_INPUTS, rng), View::dense(&[rng.usize(1..400)]))).collect();
        let list = List::new(Request::all(op), members, Flavour::Cancelling, rng);
        let (views, cut) = (list.views(), rng.usize(..=5));
        let shards = Shards::new(&Reduction::new(op), views.iter().map(TensorView::dtype)).unwrap();
        let states =
            [&views[cut..], &[], &views[..cut]].map(|shard| shards.state(&device, shard).unwrap());
        let elements = views.iter().map(|view| view.layout().len() as u64).sum();
        let got = shards.finish(&states.concat(), elements).unwrap();
        let verdict = list.whole.first_wrong(got.bytes(), &list.expected(Over::All).unwrap());
        checker.record(op.to_string(), verdict.map_err(|(_, why)| why));
    }
}

pub fn lists_by_hand(checker: &mut Checker, _: &mut Rng) {
    let (device, l2) = (checker.target.device(), Reduction::new(Op::L2));
    let (half, single, brain, none) =
        ([f16::from_f32(24576.0)], [32768.0_f32], [bf16::from_f32(98304.0)], [0.0_f32; 0]);
    let list = [(&half).into(), (&none).into(), (&none).into(), (&single).into(), (&brain).into()];
    let norm = device.reduce_list(&list, &l2, Over::All).unwrap().to_array::<f32>().unwrap().sum();
    checker.record("l2".into(), if norm == 106_496.0 { Ok(()) } else { Err(norm.to_string()) });

    let max = Reduction::new(Op::Max);
    for (outcome, cause) in [
        (device.reduce_list(&list, &Reduction::new(Op::Var), Over::All), "and not var"),
        (device.reduce_list(&list, &l2.clone().axes([0]), Over::All), "no axes may be named"),
        (device.reduce_list(&list, &max, Over::Each), "tensor 1 has none"),
        (device.reduce_list(&[], &max, Over::All), "it has none"),
        (device.reduce_list(&[(&single).into(), (&[1]).into()], &l2, Over::All), "not f32 and i32"),
    ] {
        refused!(checker, outcome, Error::BadList { ref problem } if problem.contains(cause));
    }
}
