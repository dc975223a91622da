//! The fused ops, in terms of the single ones.

use warpfold::{DType, Op};

use super::accuracy::{Accuracy, Allowed};
use super::exact::Exact;
use super::format::{Class, Format, Value};
use super::{reduce, sum, sum_of_squares, variance};
use crate::request::Request;

/// What each field of one output may be. A single op has one.
pub fn fields(request: &Request, input: DType, values: Vec<Value>) -> Vec<Allowed> {
    let pair = match request.op {
        Op::MinMax => [Op::Min, Op::Max],
        Op::MeanVar => [Op::Mean, Op::Var],
        Op::Stats => return stats(request.ddof, input, &values),
        _ => return vec![reduce(request, input, values)],
    };
    pair.map(|op| reduce(&Request { op, ..request.clone() }, input, values.clone())).into()
}

fn stats(ddof: f64, input: DType, values: &[Value]) -> Vec<Allowed> {
    let of_class = |class| values.iter().copied().filter(move |value| value.class == class);
    let finite: Vec<Value> = of_class(Class::Finite).collect();
    let (count, single) = (finite.len(), Format::of(DType::F32).expect("a float"));
    let accuracy = Accuracy { result: Format::F64, is_narrow: false, is_integer: false, count };
    // The errors that the single ops have in `f32`, with no overflow.
    let within_ulps = |log2: i64, exact: Exact| match exact.is_zero() {
        true => accuracy.zero(false),
        false => accuracy.within(&exact, &(&single.ulp(&exact) * &Exact::power_of_two(log2))),
    };
    let is_narrow = input.is_float() && input != DType::F64 && count > 0;
    let freedom = &Exact::whole(count) - &Format::F64.decode(ddof.to_bits()).exact();
    let measure = |op| match op {
        Op::Mean if is_narrow => within_ulps(-1, sum(&finite).over(&Exact::whole(count))),
        Op::L2 if is_narrow => within_ulps(-1, sum_of_squares(&finite).root()),
        Op::L2 => accuracy.within_an_ulp(&sum_of_squares(&finite).root()),
        Op::Std if is_narrow && freedom.is_positive() => {
            within_ulps(0, variance(&finite, &freedom).root())
        }
        _ => reduce(
            &Request { out_dtype: Some(DType::F64), ddof, ..Request::all(op) },
            input,
            finite.clone(),
        ),
    };
    let zeros = finite.iter().filter(|value| value.is_zero()).count();
    let counts = [of_class(Class::Nan).count(), of_class(Class::Infinite).count(), zeros];
    let measures = [Op::Min, Op::Max, Op::AbsMax, Op::Mean, Op::Std, Op::L2].map(measure);
    measures
        .into_iter()
        .chain(counts.map(|count| accuracy.rounded_once(&Exact::whole(count))))
        .collect()
}
