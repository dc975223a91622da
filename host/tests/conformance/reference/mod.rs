//! What each op must give. It shares no arithmetic, decoding or rounding with the product.

pub mod accuracy;
pub mod exact;
pub mod format;
mod fused;
pub mod pairs;
pub mod quantiles;

use accuracy::{Accuracy, Allowed, signed_order};
use exact::{Exact, FRACTION, fixed_exp_neg};
use format::{Class, Format, Value, is_signed, mask};
pub use fused::fields;
use warpfold::{DType, Op};

use crate::request::Request;

/// The index of an arg op that had only NaNs to skip.
pub const NO_INDEX: u64 = -1_i64 as u64;

/// The result's type when none is asked for.
pub fn natural_dtype(op: Op, input: DType) -> DType {
    match (op, input) {
        (Op::Stats | Op::Diff, _) => DType::F64,
        (Op::Any | Op::All, _) => DType::Bool,
        (Op::ArgMin | Op::ArgMax | Op::CountNonzero, _) => DType::I64,
        (_, DType::F8E4M3 | DType::F8E5M2) => DType::F32,
        (_, DType::F16 | DType::BF16 | DType::F32 | DType::F64) => input,
        (Op::AbsMax, DType::I8) => DType::U8,
        (Op::AbsMax, DType::I16) => DType::U16,
        (Op::AbsMax, DType::I32) => DType::U32,
        (Op::AbsMax, DType::I64) => DType::U64,
        (Op::Min | Op::Max | Op::MinMax | Op::AbsMax, _) => input,
        (Op::Sum | Op::Prod | Op::L1 | Op::SumSq | Op::Dot, _) => {
            if is_signed(input) || input == DType::Bool { DType::I64 } else { DType::U64 }
        }
        _ => DType::F64,
    }
}

/// Whether the result may be asked for in another float type.
pub fn takes_any_float(op: Op, input: DType) -> bool {
    !matches!(op, Op::Stats | Op::Diff) && natural_dtype(op, input).is_float()
}

/// What one output may be, given its elements in C order. Ops that need an element have one.
fn reduce(request: &Request, input: DType, mut values: Vec<Value>) -> Allowed {
    let (op, result) = (request.op, request.result_dtype(input));
    if matches!(op, Op::ArgMin | Op::ArgMax) {
        return Allowed::Bits(index_of_extreme(request, &values));
    }
    values.retain(|value| !(request.skip_nan && value.class == Class::Nan));
    let Some(format) = Format::of(result) else {
        return Allowed::Bits(whole_result(op, &values) as u64 & mask(result));
    };
    let is_integer = Format::of(input).is_none();
    let is_narrow = !is_integer && input.size() <= 4 && result.size() <= 4;
    let accuracy = Accuracy { result: format, is_narrow, is_integer, count: values.len() };
    if values.iter().any(|value| value.class == Class::Nan) {
        return accuracy.nan();
    }
    match op {
        Op::Min | Op::Max | Op::AbsMax => match extreme(op, &values) {
            None if op == Op::AbsMax => accuracy.zero(false),
            None => accuracy.nan(),
            Some(value) if value.class == Class::Infinite => accuracy.infinity(value.negative),
            Some(value) if value.is_zero() => accuracy.zero(value.negative),
            Some(value) => accuracy.rounded_once(&value.exact()),
        },
        Op::Sum | Op::Mean | Op::LogSum => signed_total(op, &values, accuracy),
        Op::L1 | Op::SumSq | Op::L2 if has_infinity(&values) => accuracy.infinity(false),
        Op::L1 => accuracy.total(&sum_of_magnitudes(&values)),
        Op::SumSq => accuracy.total(&sum_of_squares(&values)),
        Op::L2 => accuracy.total(&sum_of_squares(&values).root()),
        Op::Var | Op::Std => spread(request, &values, accuracy),
        Op::Prod => product(&values, accuracy),
        Op::LogSumExp => log_sum_exp(&values, |_| Exact::whole(1), accuracy),
        _ => panic!("the reference has no float {op}"),
    }
}

fn index_of_extreme(request: &Request, values: &[Value]) -> u64 {
    let direction = if request.op == Op::ArgMax { 1 } else { -1 };
    let candidates = (values.iter().zip(0_i64..))
        .filter(|(value, _)| !(request.skip_nan && value.class == Class::Nan));
    let winner = candidates.max_by_key(|&(value, index)| {
        let merit = if value.class == Class::Nan { i128::MAX } else { direction * value.key };
        (merit, if request.last_index { index } else { -index })
    });
    winner.map_or(NO_INDEX, |(_, index)| index as u64)
}

fn extreme(op: Op, values: &[Value]) -> Option<Value> {
    let values = values.iter().copied();
    match op {
        Op::Min => values.min_by_key(signed_order),
        Op::Max => values.max_by_key(signed_order),
        _ => values.map(Value::abs).max_by_key(signed_order),
    }
}

/// An integer or bool result, right in its low 64 bits.
fn whole_result(op: Op, values: &[Value]) -> i128 {
    let keys = values.iter().map(|value| value.key);
    match op {
        Op::Any => values.iter().any(|value| !value.is_zero()).into(),
        Op::All => values.iter().all(|value| !value.is_zero()).into(),
        Op::CountNonzero => values.iter().filter(|value| !value.is_zero()).count() as i128,
        Op::Min | Op::Max | Op::AbsMax => extreme(op, values).map_or(0, |value| value.key),
        Op::Sum => keys.sum(),
        Op::L1 => keys.map(i128::abs).sum(),
        Op::SumSq => keys.fold(0, |sum, key| sum.wrapping_add(key.wrapping_mul(key))),
        Op::Prod => keys.fold(1, i128::wrapping_mul),
        _ => panic!("the reference has no integer {op}"),
    }
}

fn has_infinity(values: &[Value]) -> bool {
    values.iter().any(|value| value.class == Class::Infinite)
}

fn sum(values: &[Value]) -> Exact {
    Exact::sum(values.iter().map(|value| (value.negative, value.magnitude as u128, value.exponent)))
}

fn sum_of_magnitudes(values: &[Value]) -> Exact {
    Exact::sum(values.iter().map(|value| (false, value.magnitude as u128, value.exponent)))
}

fn sum_of_squares(values: &[Value]) -> Exact {
    let square = |value: &Value| value.magnitude as u128 * value.magnitude as u128;
    Exact::sum(values.iter().map(|value| (false, square(value), 2 * value.exponent)))
}

fn signed_total(op: Op, values: &[Value], accuracy: Accuracy) -> Allowed {
    let infinite = values.iter().filter(|value| value.class == Class::Infinite);
    let [above, below] =
        [false, true].map(|negative| infinite.clone().any(|value| value.negative == negative));
    if below && (above || op == Op::LogSum) || values.is_empty() && op == Op::Mean {
        return accuracy.nan();
    }
    if above || below {
        return accuracy.infinity(below);
    }
    let sum = sum(values);
    let count = Exact::whole(values.len());
    match op {
        Op::Sum => accuracy.total(&sum),
        Op::Mean => accuracy.total(&sum.over(&count)),
        _ => accuracy.log_sum(&sum),
    }
}

fn variance(values: &[Value], freedom: &Exact) -> Exact {
    let (count, sum) = (Exact::whole(values.len()), sum(values));
    (&(&count * &sum_of_squares(values)) - &(&sum * &sum)).over(&(&count * freedom))
}

fn spread(request: &Request, values: &[Value], accuracy: Accuracy) -> Allowed {
    if values.is_empty() || has_infinity(values) {
        return accuracy.nan();
    }
    let freedom = &Exact::whole(values.len()) - &Format::F64.decode(request.ddof.to_bits()).exact();
    if !freedom.is_positive() {
        // NumPy's var divides by zero. Its nanvar gives NaN, but leaves integers to var.
        let is_nan = variance(values, &Exact::whole(1)).is_zero()
            || request.skip_nan && !accuracy.is_integer;
        return if is_nan { accuracy.nan() } else { accuracy.infinity(false) };
    }
    let variance = variance(values, &freedom);
    accuracy.spread(&if request.op == Op::Std { variance.root() } else { variance })
}

fn product(values: &[Value], accuracy: Accuracy) -> Allowed {
    let negative = values.iter().filter(|value| value.negative).count() % 2 == 1;
    match (values.iter().any(Value::is_zero), has_infinity(values)) {
        (true, true) => accuracy.nan(),
        (true, false) => accuracy.zero(negative),
        (false, true) => accuracy.infinity(negative),
        (false, false) if values.is_empty() => accuracy.rounded_once(&Exact::whole(1)),
        (false, false) => {
            let times = |product: Exact, value: &Value| (&product * &value.exact()).shortened();
            let product = values.iter().fold(Exact::whole(1), times);
            // Far outside every format, and adding a subnormal to it would take a huge integer.
            match product.log2() {
                Some(2000..) => accuracy.infinity(negative),
                Some(log2 @ ..-2000) => {
                    accuracy.product(&(&product * &Exact::power_of_two(-2000 - log2)))
                }
                _ => accuracy.product(&product),
            }
        }
    }
}

/// Each value has the positive `weight` of its index.
fn log_sum_exp(values: &[Value], weight: impl Fn(usize) -> Exact, accuracy: Accuracy) -> Allowed {
    let peak = match extreme(Op::Max, values) {
        None => return accuracy.infinity(true),
        Some(peak) if peak.class == Class::Infinite => return accuracy.infinity(peak.negative),
        Some(peak) => peak,
    };
    // In fixed point and modulo 2^128, which keeps the small differences that matter.
    let fixed = |value: &Value| {
        let (magnitude, shift) = (value.magnitude as u128, value.exponent + FRACTION as i32);
        let magnitude = match shift {
            0.. => magnitude.unbounded_shl(shift as u32),
            _ => magnitude.unbounded_shr(shift.unsigned_abs()),
        };
        if value.negative { magnitude.wrapping_neg() } else { magnitude }
    };
    let (rough_peak, fixed_peak) = (peak.to_f64(), fixed(&peak));
    let near = values.iter().enumerate().filter(|(_, value)| rough_peak - value.to_f64() < 1e6);
    let terms = near.fold(Exact::whole(0), |terms, (index, value)| {
        let term = Exact::new(fixed_exp_neg(fixed_peak.wrapping_sub(fixed(value))), -FRACTION);
        &terms + &(&term * &weight(index))
    });
    accuracy.log_sum_exp(&(&peak.exact() + &terms.ln()))
}

/// What each field may be for the elements of a group, or of a mask, with their indices among all.
pub fn selected(
    request: &Request,
    input: DType,
    (indices, values): (&[usize], Vec<Value>),
    fill: Option<u8>,
) -> Vec<Allowed> {
    if values.is_empty() {
        return of_nothing(request, input, fill);
    }
    let mut fields = fields(request, input, values);
    if let (Op::ArgMin | Op::ArgMax, Allowed::Bits(index)) = (request.op, &mut fields[0])
        && *index != NO_INDEX
    {
        *index = indices[*index as usize] as u64;
    }
    fields
}

fn of_nothing(request: &Request, input: DType, fill: Option<u8>) -> Vec<Allowed> {
    let result = request.result_dtype(input);
    let greatest =
        if result == DType::Bool { 1 } else { mask(result) >> u8::from(is_signed(result)) };
    let least = if is_signed(result) { greatest + 1 } else { 0 };
    let limits = match (fill, request.op) {
        (Some(fill), _) => {
            let bits =
                Format::of(result).map_or(fill.into(), |format| format.truncate(fill.into()));
            vec![bits; request.fields().unwrap_or(1)]
        }
        (None, Op::Min) if !result.is_float() => vec![greatest],
        (None, Op::Max) if !result.is_float() => vec![least],
        (None, Op::MinMax) if !result.is_float() => vec![greatest, least],
        _ => return fields(request, input, Vec::new()),
    };
    limits.into_iter().map(Allowed::Bits).collect()
}
