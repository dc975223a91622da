//! What safe code must show of its buffers before a kernel is let loose on them.

use std::any::type_name;
use std::ops::Range;

use cust::memory::{DeviceCopy, DeviceSlice};

use crate::computation::Computation;
use crate::problem::Problem;
use crate::span::Footprint;
use crate::{DType, Error, Layout, Op, Result};

/// The addresses of `input` and `output`, if they suit `problem`.
pub(super) fn addresses<T: DeviceCopy, U: DeviceCopy>(
    problem: &Problem,
    input: &DeviceSlice<T>,
    output: &DeviceSlice<U>,
) -> Result<(u64, u64)> {
    let result = self::output(&problem.computation, problem.result_bytes(), output)?;
    Ok((self::input(problem, input, &result)?, result.start))
}

fn check_size<T: DeviceCopy>(
    buffer: &'static str,
    needed: usize,
    slice: &DeviceSlice<T>,
) -> Result<u64> {
    match slice.len().saturating_mul(size_of::<T>()) {
        actual if actual < needed => Err(Error::BufferSize { buffer, needed, actual }),
        _ => Ok(slice.as_device_ptr().as_raw()),
    }
}

/// The addresses that a result of so many `bytes` takes in `output`, if it may go there.
pub(super) fn output<U: DeviceCopy>(
    computation: &Computation,
    bytes: usize,
    output: &DeviceSlice<U>,
) -> Result<Range<u64>> {
    let start = check_size("output", bytes, output)?;
    let (op, result) = (computation.op, computation.options.result);
    // A custom op may write anything.
    let gives_bools = result == DType::Bool && op != Op::Custom;
    if has_invalid_bits::<U>() && !(is_bools::<U>() && gives_bools) {
        return Err(Error::BadOutputType { op, result, output: type_name::<U>() });
    }
    Ok(start..start + bytes as u64)
}

/// The address of `input`, if it suits `problem` and has no element where the `result` goes.
pub(super) fn input<T: DeviceCopy>(
    problem: &Problem,
    input: &DeviceSlice<T>,
    result: &Range<u64>,
) -> Result<u64> {
    let start = check_size("input", problem.span.end, input)?;
    let axes = problem.kept.iter().chain(&problem.reduced);
    let axes = axes.map(|axis| (axis.extent as usize, axis.step.data as usize));
    check_elements(start, &problem.span, (problem.element_size() as usize, axes), result)
}

/// As [`input`], for a tensor that an error calls `name`.
pub(super) fn tensor<T: DeviceCopy>(
    name: &'static str,
    (input, dtype, layout): (&DeviceSlice<T>, DType, &Layout),
    result: &Range<u64>,
) -> Result<u64> {
    let (size, span) = (dtype.size(), layout.span(dtype.size()));
    let strides = layout.strides().iter().map(|stride| stride.unsigned_abs().wrapping_mul(size));
    let axes = layout.shape().iter().copied().zip(strides);
    check_elements(check_size(name, span.end, input)?, &span, (size, axes), result)
}

/// Fails if the `result` would be written over any of `input`.
pub(super) fn check_apart(input: Range<u64>, result: &Range<u64>) -> Result<()> {
    if input.start.max(result.start) < input.end.min(result.end) {
        Err(Error::Overlap)
    } else {
        Ok(())
    }
}

/// Whether the compiler knows of bits that are no `T`: it then uses them for `None`. A trait bound
/// would be surer, but would shut out callers' own structs.
fn has_invalid_bits<T>() -> bool {
    size_of::<Option<T>>() == size_of::<T>()
}

/// Whether `T` is `bool`, or arrays and tuples of it. `TypeId` would need `T: 'static`.
fn is_bools<T>() -> bool {
    let mut words = type_name::<T>().split(|c: char| "[]();, ".contains(c));
    words.all(|word| word == "bool" || word.bytes().all(|byte| byte.is_ascii_digit()))
}

/// `start`, unless the result would be written over an element of the buffer there. A `DeviceSlice` is
/// `Copy`, so `&mut` does not rule that out. `size` and `axes` are as [`Footprint::new`] takes them.
fn check_elements(
    start: u64,
    span: &Range<usize>,
    (size, axes): (usize, impl Iterator<Item = (usize, usize)>),
    result: &Range<u64>,
) -> Result<u64> {
    let first = start + span.start as u64;
    let offset = |address: u64| (address.saturating_sub(first) as usize).min(span.len());
    let (window, mut is_hit) = (offset(result.start)..offset(result.end), false);
    if !window.is_empty() {
        Footprint::new(size, axes).visit(&window, &mut |_| is_hit = true);
    }
    if is_hit { Err(Error::Overlap) } else { Ok(start) }
}
