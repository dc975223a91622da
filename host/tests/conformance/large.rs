//! Inputs large enough for the planner to fill a real chip by its own choices.

use fastrand::Rng;
use warpfold::{DType, Op};

use crate::case::Case;
use crate::checker::Checker;
use crate::data::Flavour;
use crate::request::{Request, as_if_large, pick, planned};
use crate::view::View;

/// A few ops over `axes` of a dense tensor, on elements of every size.
pub fn default_plans(checker: &mut Checker, rng: &mut Rng, shape: &[usize], axes: &[isize]) {
    let cases = [
        (pick(&[Op::Sum, Op::L2], rng), DType::F32, Flavour::Plain),
        (pick(&[Op::ArgMax, Op::ArgMin, Op::LogSumExp], rng), DType::BF16, Flavour::Plain),
        (
            pick(&[Op::Var, Op::Mean, Op::MeanVar], rng),
            pick(&[DType::F32, DType::F64], rng),
            Flavour::Offset,
        ),
        (Op::Sum, DType::U8, Flavour::FullRange),
    ];
    for (op, dtype, flavour) in cases {
        let view = View::dense(shape).shifted(usize::from(rng.u8(..4) == 0));
        let case = Case::generated(dtype, view, Request::over(op, axes), flavour, rng);
        checker.check(&case, &[as_if_large(planned())]);
    }
}
