//! One input and one request for quantiles, and the verdict on a result.

use std::fmt;

use fastrand::Rng;
use warpfold::testing::{Strategy, reduce_traced};
use warpfold::{DType, Device, Error, Method, Op, Reduction, Tensor};

use crate::case::Case;
use crate::checker::Checker;
use crate::data::Flavour;
use crate::reference::accuracy::Allowed;
use crate::reference::quantiles::Rules;
use crate::request::{FLOAT_RESULTS, Request, pick};
use crate::view::View;

pub struct Ranked {
    /// Of its request, only the axes and `keepdims` count.
    pub case: Case,
    pub rules: Rules,
    /// `None` is the median.
    pub q: Option<Vec<f64>>,
    pub out_dtype: Option<DType>,
}

impl Ranked {
    /// Random quantiles of `case`, with random options.
    pub fn new(mut case: Case, rng: &mut Rng) -> Self {
        case.request.keepdims = rng.bool();
        let rules = Rules {
            method: pick(&[&[Method::Linear; 2], Method::ALL].concat(), rng),
            absolute: rng.u8(..4) == 0,
            skip_nan: rng.u8(..4) != 0,
        };
        let draw = |rng: &mut Rng| pick(&[0.0, 1.0, 0.5, 0.25, 0.999, rng.f64(), rng.f64()], rng);
        let q = (rng.u8(..4) != 0).then(|| (0..rng.usize(1..4)).map(|_| draw(rng)).collect());
        let may_change = case.dtype.is_float() && rng.u8(..4) == 0;
        Self { case, rules, q, out_dtype: may_change.then(|| pick(&FLOAT_RESULTS, rng)) }
    }

    pub fn dense(
        dtype: DType,
        shape: &[usize],
        axes: &[isize],
        flavour: Flavour,
        rng: &mut Rng,
    ) -> Self {
        let request = Request::over(Op::Median, axes);
        Self::new(Case::generated(dtype, View::dense(shape), request, flavour, rng), rng)
    }

    pub fn reduction(&self) -> Reduction {
        let Rules { method, absolute, skip_nan } = self.rules;
        let mut reduction = self.q.clone().map_or(Reduction::new(Op::Median), Reduction::quantiles);
        if let Some(axes) = self.case.request.axes.clone() {
            reduction = reduction.axes(axes);
        }
        if let Some(dtype) = self.out_dtype {
            reduction = reduction.out_dtype(dtype);
        }
        let reduction = reduction.method(method).absolute(absolute).skip_nan(skip_nan);
        reduction.keepdims(self.case.request.keepdims)
    }

    fn result_dtype(&self) -> DType {
        self.out_dtype.unwrap_or(self.rules.natural_dtype(self.case.dtype))
    }

    /// What the reference allows for each value of the result.
    fn expected(&self) -> Vec<Allowed> {
        let (case, q) = (&self.case, self.q.as_deref().unwrap_or(&[0.5]));
        let (outputs, members) = case.view.groups(&case.request);
        let output = |first: &isize| {
            let values = members.iter().map(|at| case.value(first + at)).collect();
            self.rules.quantiles(values, q, self.result_dtype())
        };
        let outputs: Vec<_> = outputs.iter().map(output).collect();
        (0..q.len()).flat_map(|index| outputs.iter().map(move |output| output[index])).collect()
    }

    pub fn judge_values(&self, got: &[u8]) -> Result<(), String> {
        self.case.first_wrong_as(self.result_dtype(), got, &self.expected()).map_err(|(_, why)| why)
    }

    /// Whether the outcome of a synchronous call is right, and if not, why.
    fn judge(&self, outcome: &warpfold::Result<Tensor>) -> Result<(), String> {
        let Case { view, request, .. } = &self.case;
        let has_no_value = view.groups(request).1.is_empty() && !self.result_dtype().is_float();
        let shape = self.q.iter().map(Vec::len).chain(request.result_shape(&view.shape));
        let wanted = (self.result_dtype(), shape.collect::<Vec<_>>());
        match outcome {
            Err(Error::EmptyReduction { .. }) if has_no_value => Ok(()),
            Err(error) => Err(format!("unexpected error: {error}")),
            Ok(_) if has_no_value => Err("no error for an empty reduction".into()),
            Ok(got) if (got.dtype(), got.shape()) != (wanted.0, &wanted.1) => {
                Err(format!("got {:?}, not {wanted:?}", (got.dtype(), got.shape())))
            }
            Ok(got) => self.judge_values(got.bytes()),
        }
    }
}

impl fmt::Display for Ranked {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { case, rules, q, out_dtype } = self;
        write!(out, "{case}\n  q {q:?}, {rules:?}, as {out_dtype:?}")
    }
}

impl Checker {
    /// Holds the CPU's own way to the reference, and this device to the bits of that. `parts` lists the runs: with
    /// a number of them, the outputs are read in passes however short they are.
    pub fn check_ranked(&mut self, ranked: &Ranked, parts: &[Option<u32>]) {
        let (input, reduction) = (ranked.case.tensor(), ranked.reduction());
        let usual = Device::cpu().reduce(&input, &reduction);
        let verdict = ranked.judge(&usual).map_err(|why| format!("{why}\n  {ranked}"));
        self.record(format!("quantiles of {} on the CPU", ranked.case.dtype), verdict);
        for &parts in parts {
            let strategy = Strategy { parts, ..Strategy::default() };
            let outcome = reduce_traced(&self.target.device(), &input, &reduction, strategy);
            let (outcome, trace) = match outcome {
                Ok((result, trace)) => (Ok(result), trace),
                Err(error) => (Err(error), Default::default()),
            };
            self.compare_ranked(
                ranked,
                &usual,
                outcome,
                format!("{parts:?} parts of {:?}", trace.entries),
            );
            self.note(trace);
        }
    }

    /// Fails unless `outcome` is the `usual` one.
    pub fn compare_ranked(
        &mut self,
        ranked: &Ranked,
        usual: &warpfold::Result<Tensor>,
        outcome: warpfold::Result<Tensor>,
        kind: String,
    ) {
        let verdict = match (&outcome, usual) {
            (Ok(got), Ok(usual)) if got == usual => Ok(()),
            (Ok(_), _) => ranked.judge(&outcome).and(Err("its bits are not the CPU's".into())),
            (Err(_), _) => ranked.judge(&outcome),
        };
        self.record(kind, verdict.map_err(|why| format!("{why}\n  {ranked}")));
    }
}
