//! What safe code must show of its buffers before a kernel is let loose on them.

use std::any::type_name;

use cust::memory::{DeviceCopy, DeviceSlice};

use crate::problem::Problem;
use crate::span::Footprint;
use crate::{DType, Error, Op, Result};

/// The addresses of `input` and `output`, if they suit `problem`.
pub(super) fn addresses<T: DeviceCopy, U: DeviceCopy>(
    problem: &Problem,
    input: &DeviceSlice<T>,
    output: &DeviceSlice<U>,
) -> Result<(u64, u64)> {
    for (buffer, needed, actual) in [
        ("input", problem.span.end, input.len().saturating_mul(size_of::<T>())),
        ("output", problem.result_bytes(), output.len().saturating_mul(size_of::<U>())),
    ] {
        if actual < needed {
            return Err(Error::BufferSize { buffer, needed, actual });
        }
    }
    let (op, result) = (problem.computation.op, problem.computation.options.result);
    // A custom op may write anything.
    let gives_bools = result == DType::Bool && op != Op::Custom;
    if has_invalid_bits::<U>() && !(is_bools::<U>() && gives_bools) {
        return Err(Error::BadOutputType { op, result, output: type_name::<U>() });
    }
    let (input, output) = (input.as_device_ptr().as_raw(), output.as_device_ptr().as_raw());
    // A `DeviceSlice` is `Copy`, so `&mut` does not rule this out.
    if overlaps(problem, input, output) {
        return Err(Error::Overlap);
    }
    Ok((input, output))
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

/// Whether the result would be written over an element of the input.
fn overlaps(problem: &Problem, input: u64, output: u64) -> bool {
    let first = input + problem.span.start as u64;
    let offset = |address: u64| (address.saturating_sub(first) as usize).min(problem.span.len());
    let window = offset(output)..offset(output + problem.result_bytes() as u64);
    if window.is_empty() {
        return false;
    }
    let axes = problem.kept.iter().chain(&problem.reduced);
    let axes = axes.map(|axis| (axis.extent as usize, axis.step.data as usize));
    let mut is_hit = false;
    Footprint::new(problem.element_size() as usize, axes).visit(&window, &mut |_| is_hit = true);
    is_hit
}
