//! A case with a second input, and the verdict on its result.

use fastrand::Rng;
use warpfold::testing::{Strategy, Trace, pairs_streamed, pairs_traced};
use warpfold::{DType, Layout, Op, Reduction, Result, Second, Tensor, TensorView};

use crate::case::Case;
use crate::checker::Checker;
use crate::data::Flavour;
use crate::partials::{Piece, cut, merge_at_random};
use crate::reference::accuracy::Allowed;
use crate::reference::format::{Class, Format, Value, mask};
use crate::reference::{self, pairs::common_type};
use crate::request::{Request, pick};
use crate::view::View;

/// What the second input is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Mask,
    Weights,
    Other,
}

/// Two inputs of one shape. An axis of stride 0 in the second is given to the product with length 1.
pub struct Paired {
    pub first: Case,
    pub second: Case,
    pub role: Role,
    pub ord: f64,
    pub fill: Option<u8>,
}

impl Role {
    /// The type that the op is of.
    pub fn common_type(self, [a, b]: [DType; 2]) -> DType {
        if self == Self::Mask { a } else { common_type(a, b, self == Self::Weights) }
    }

    /// Elements of a second input, to go with `first`.
    fn elements(
        self,
        first: &Case,
        dtype: DType,
        flavour: Flavour,
        count: usize,
        rng: &mut Rng,
    ) -> Vec<u64> {
        let (op, share) = (first.request.op, pick(&[0.0, 0.03, 0.5, 0.5, 0.9, 0.9, 1.0, 1.0], rng));
        let is_wide = first.request.result_dtype(self.common_type([first.dtype, dtype])).size() > 4
            || first.dtype.size().max(dtype.size()) > 2
                && (first.dtype, dtype) != (DType::F32, DType::F32);
        let values = match (self, op) {
            (Self::Other, _) => return flavour.generate(dtype, count, rng),
            (Self::Mask, _) if dtype == DType::Bool => vec![1; count],
            (Self::Mask, _) => (0..count).map(|_| pick(&[1, 2, 0x80, 0xff], rng)).collect(),
            (_, Op::Sum) => flavour.generate(dtype, count, rng),
            (_, Op::Mean) if !is_wide => flavour.generate(dtype, count, rng),
            // The bounds of these are for weights that do not cancel.
            (_, Op::LogSumExp) => Flavour::Positive.generate(dtype, count, rng),
            _ => {
                let values = pick(&[Flavour::Positive, Flavour::Scaled, Flavour::FullRange], rng);
                let values = values.generate(dtype, count, rng).into_iter();
                values.map(|bits| bits & (mask(dtype) >> 1)).collect()
            }
        };
        values.into_iter().map(|bits| if rng.f64() < share { bits } else { 0 }).collect()
    }
}

impl Paired {
    /// Both inputs are of `flavour` where the reference can follow. Hidden elements would spoil any result.
    pub fn new(
        role: Role,
        dtypes: [DType; 2],
        [view, beside]: [View; 2],
        request: Request,
        flavour: Flavour,
        rng: &mut Rng,
    ) -> Self {
        let flavour = if request.op == Op::Diff { Flavour::Ties } else { flavour };
        let first = Case::generated(dtypes[0], view, request.clone(), flavour, rng);
        let other = if request.op == Op::Diff || rng.bool() { flavour } else { Flavour::Plain };
        let elements =
            |_, count, rng: &mut Rng| role.elements(&first, dtypes[1], other, count, rng);
        let second = Case::built(dtypes[1], beside, request, &other, rng, elements);
        let (ord, fill) = (pick(&[1.0, 2.0, f64::INFINITY], rng), (rng.u8(..4) == 0).then_some(1));
        let mut paired =
            Self { first, second, role, ord, fill: fill.filter(|_| role == Role::Mask) };
        paired.adjust(rng);
        paired
    }

    /// Spoils hidden elements, and keeps those of a diff finite.
    fn adjust(&mut self, rng: &mut Rng) {
        let is_diff = self.first.request.op == Op::Diff;
        let spoiler =
            Format::of(self.first.dtype).filter(|_| self.role != Role::Other && rng.bool());
        for [a, b] in self.places().into_iter().flatten() {
            if let Some(format) = spoiler.filter(|_| self.second.value(b).is_zero()) {
                self.first.set(a as usize, pick(&[format.nan(), format.max()], rng));
            }
            for (case, at) in [(&mut self.first, a), (&mut self.second, b)] {
                if is_diff && case.value(at).class != Class::Finite {
                    case.set(at as usize, 0);
                }
            }
        }
    }

    /// Where the pairs of each output are.
    fn places(&self) -> Vec<Vec<[isize; 2]>> {
        let [(a, along_a), (b, along_b)] =
            [&self.first, &self.second].map(|case| case.view.groups(&case.request));
        let output = |(a, b)| along_a.iter().zip(&along_b).map(|(i, j)| [a + i, b + j]).collect();
        a.into_iter().zip(b).map(output).collect()
    }

    /// Only the general kernel takes inputs that are not.
    pub fn is_aligned(&self) -> bool {
        [&self.first, &self.second]
            .iter()
            .all(|case| case.bytes().as_ptr().addr().is_multiple_of(16))
    }

    pub fn result_dtype(&self) -> DType {
        self.first
            .request
            .result_dtype(self.role.common_type([self.first.dtype, self.second.dtype]))
    }

    pub fn reduction(&self) -> Reduction {
        let reduction = self.first.request.reduction().ord(self.ord);
        self.fill.map_or(reduction.clone(), |fill| reduction.fill(fill))
    }

    pub fn in_role<T>(&self, second: T) -> Second<T> {
        match self.role {
            Role::Mask => Second::mask(second),
            Role::Weights => Second::weights(second),
            Role::Other => Second::other(second),
        }
    }

    /// The second input's layout, before it is broadcast.
    pub fn second_layout(&self) -> Layout {
        let View { shape, strides, offset } = &self.second.view;
        let extent =
            |(&extent, &stride): (&usize, &isize)| if stride == 0 { extent.min(1) } else { extent };
        let shape: Vec<usize> = shape.iter().zip(strides).map(extent).collect();
        let skipped = shape.iter().take_while(|&&extent| extent == 1).count();
        Layout::new(&shape[skipped..], &strides[skipped..], *offset).unwrap()
    }

    fn second(&self) -> Second<TensorView<'_>> {
        let Self { second, .. } = self;
        self.in_role(TensorView::new(second.bytes(), second.dtype, self.second_layout()).unwrap())
    }

    pub fn expected(&self) -> Vec<Allowed> {
        let Case { request, dtype, .. } = &self.first;
        let output = |places: Vec<[isize; 2]>| {
            let pair = |[a, b]: [isize; 2]| [self.first.value(a), self.second.value(b)];
            let pairs: Vec<[Value; 2]> = places.into_iter().map(pair).collect();
            if self.role != Role::Mask {
                let common = self.role.common_type([*dtype, self.second.dtype]);
                return reference::pairs::fields(request, self.ord, common, pairs);
            }
            let shown = pairs.iter().enumerate().filter(|(_, [_, mask])| !mask.is_zero());
            let (indices, values): (Vec<_>, _) = shown.map(|(index, [a, _])| (index, *a)).unzip();
            reference::selected(request, *dtype, (&indices, values), self.fill)
        };
        self.places().into_iter().flat_map(output).collect()
    }

    pub fn judge_values(&self, got: &[u8], expected: &[Allowed]) -> Result<(), String> {
        self.first.first_wrong_as(self.result_dtype(), got, expected).map_err(|(output, why)| {
            let list = |case: &Case| output.map(|output| case.list_elements(output));
            let [a, b] = [&self.first, &self.second].map(|case| list(case).unwrap_or_default());
            format!("{why}\n  {a}\n  {b}")
        })
    }

    fn judge(&self, outcome: Result<Tensor>, expected: &[Allowed]) -> Result<(), String> {
        let Self { first, second, role, ord, fill } = self;
        let wanted = (self.result_dtype(), first.request.result_shape(&first.view.shape));
        let verdict = match outcome {
            Err(error) => Err(format!("unexpected error: {error}")),
            Ok(got) if (got.dtype(), got.shape()) != (wanted.0, &wanted.1) => {
                Err(format!("got {:?}, not {wanted:?}", (got.dtype(), got.shape())))
            }
            Ok(got) => self.judge_values(got.bytes(), expected),
        };
        let beside =
            format!("{role:?} {} {:?}, ord {ord}, fill {fill:?}", second.dtype, second.view);
        verdict.map_err(|why| format!("{why}\n  {first}\n  {beside}"))
    }

    fn kind(&self, way: impl std::fmt::Debug) -> String {
        format!("{} of {} with {:?} {way:?}", self.first.request.op, self.first.dtype, self.role)
    }
}

impl Checker {
    pub fn check_pairs(&mut self, paired: &Paired, strategies: &[Strategy]) {
        let (device, expected) = (self.target.device(), paired.expected());
        for &strategy in strategies {
            let (first, second) = (paired.first.tensor(), paired.second());
            let outcome = pairs_traced(&device, &first, &second, &paired.reduction(), strategy);
            let trace = outcome.as_ref().map_or(Trace::default(), |(_, trace)| trace.clone());
            let verdict = paired.judge(outcome.map(|(result, _)| result), &expected);
            let verdict = verdict.map_err(|why| format!("{why}\n  {strategy:?}"));
            self.record(paired.kind(&trace.entries), verdict);
            self.note(trace);
        }
    }

    /// As if only `memory` bytes were free.
    pub fn check_pairs_streamed(&mut self, paired: &Paired, memory: usize) {
        let (first, second) = (paired.first.tensor(), paired.second());
        let outcome =
            pairs_streamed(&self.target.device(), &first, &second, &paired.reduction(), memory);
        self.record(paired.kind("streamed"), paired.judge(outcome, &paired.expected()));
    }

    pub fn check_pairs_in_pieces(&mut self, paired: &Paired, cuts: usize, rng: &mut Rng) {
        let Paired { first, second, .. } = paired;
        let partial = |Piece { origin, view }: Piece| {
            let moved =
                origin.iter().zip(&second.view.strides).map(|(&at, stride)| at as isize * stride);
            let offset = second.view.offset.strict_add_signed(moved.sum());
            let beside = Layout::new(&view.shape, &second.view.strides, offset)?;
            self.target.device().partial_of_pairs(
                &TensorView::new(first.bytes(), first.dtype, view.layout())?,
                &paired.in_role(TensorView::new(second.bytes(), second.dtype, beside)?),
                &paired.reduction(),
                (&origin, &first.view.shape),
            )
        };
        let partials: Result<_> = cut(first, cuts, rng).into_iter().map(partial).collect();
        let outcome = partials.and_then(|partials| merge_at_random(partials, rng));
        self.record(paired.kind("in pieces"), paired.judge(outcome, &paired.expected()));
    }
}
