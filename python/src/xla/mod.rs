//! Reductions inside XLA's programs, through its foreign function interface. XLA calls these
//! handlers on its own threads, with no GIL. `warpfold/_jax/primitive.py` writes the calls.

mod abi;

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::slice;
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpfold::gpu::Gpu;
use warpfold::{DType, Error, Layout, Op, Reduction, TensorView};

use self::abi::{Api, Attributes, CallFrame, Handler, Header, Query, Status};
use crate::cpu;

/// The handler for each platform, as `jax.ffi.register_ffi_target` takes them.
#[pyfunction]
pub fn xla_handlers(py: Python<'_>) -> PyResult<Vec<(&'static str, Bound<'_, PyCapsule>)>> {
    let capsule = |(platform, handler): (_, Handler)| {
        let pointer = NonNull::new(handler as *mut c_void).expect("a function has an address");
        // SAFETY: a function lives as long as the process.
        let capsule =
            unsafe { PyCapsule::new_with_pointer(py, pointer, c"xla._CUSTOM_CALL_TARGET") };
        Ok((platform, capsule?))
    };
    [("cpu", on_cpu as Handler), ("CUDA", on_cuda)].into_iter().map(capsule).collect()
}

/// # Safety
/// `frame` is from XLA's CPU runtime.
unsafe extern "C" fn on_cpu(frame: &CallFrame) -> Status {
    let run = |Call { reduction, input, dtype, layout, output, output_bytes }| {
        // SAFETY: the buffers are in host memory, have these sizes, and are lent until we return.
        let (input, output) = unsafe {
            let output = match output_bytes {
                // An empty buffer's address may be null.
                0 => &mut [][..],
                _ => slice::from_raw_parts_mut(output, output_bytes),
            };
            (TensorView::from_raw_parts(input, dtype, layout), output)
        };
        let reduce =
            |cpu: &warpfold::Device, input| cpu.reduce_into_bytes(input, &reduction, output);
        match cpu::run_without_python(input, reduce)? {
            // The index is then -1, as on a GPU and in JAX's own arg ops.
            Err(Error::AllNan { .. }) => Ok(()),
            outcome => Ok(outcome?),
        }
    };
    // SAFETY: the caller's contract.
    unsafe { handle(frame, run) }
}

/// It only enqueues, on the stream that XLA runs the rest of the program on.
///
/// # Safety
/// `frame` is from XLA's CUDA runtime.
unsafe extern "C" fn on_cuda(frame: &CallFrame) -> Status {
    let run = |Call { reduction, input, dtype, layout, output, .. }| {
        // SAFETY: every table has its header.
        if unsafe { (*frame.api).header.struct_size } < size_of::<Api>() {
            return Err("this JAX is too old to say which GPU a call is on".into());
        }
        // SAFETY: the table is that long, and the functions are its own.
        let (ordinal, stream) = unsafe {
            let Api { get_device_ordinal, get_stream, .. } = *frame.api;
            (ask(frame, get_device_ordinal, 0)?, ask(frame, get_stream, ptr::null_mut())?)
        };
        let (input, output) = (input.addr() as u64, output.addr() as u64);
        let gpu = Gpu::new(ordinal as u32)?;
        // SAFETY: the buffers suit the reduction and are on that GPU, whose primary context XLA
        // uses. It orders all other uses of them with the stream.
        Ok(unsafe { gpu.reduce_raw(input, dtype, &layout, &reduction, output, stream.cast()) }?)
    };
    // SAFETY: the caller's contract.
    unsafe { handle(frame, run) }
}

/// Answers XLA's question about the handler itself, or else does `run` and reports how it went.
///
/// # Safety
/// `frame` is from XLA.
unsafe fn handle(frame: &CallFrame, run: impl FnOnce(Call) -> Result<(), Failure>) -> Status {
    let extension = frame.header.extension;
    // SAFETY: an extension's kind says which struct it starts, and the metadata is ours to fill.
    unsafe {
        if !extension.is_null() && (*extension).kind == abi::METADATA_EXTENSION {
            let metadata = (*extension.cast::<abi::MetadataExtension>()).metadata;
            let header = Header::of::<abi::Version>();
            (*metadata).version = abi::Version { header, major_and_minor: abi::VERSION };
            (*metadata).traits = 0;
            return ptr::null_mut();
        }
    }
    // Unwinding into XLA would abort the process.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| run(Call::read(frame)?)));
    match outcome.unwrap_or_else(|_| Err("a panic, whose message is on stderr".into())) {
        Ok(()) => ptr::null_mut(),
        Err(Failure::Xla(status)) => status,
        Err(Failure::Ours(cause)) => {
            let text = CString::new(format!("warpfold: {cause}")).unwrap_or_default();
            let (header, code) = (Header::of::<abi::NewError>(), abi::UNKNOWN_ERROR);
            let mut error = abi::NewError { header, message: text.as_ptr(), code };
            // SAFETY: every table has this function, which copies the message.
            unsafe { ((*frame.api).create_error)(&mut error) }
        }
    }
}

/// # Safety
/// `function` is from the table of `frame`.
unsafe fn ask<T>(
    frame: &CallFrame,
    function: unsafe extern "C" fn(&mut Query<T>) -> Status,
    answer: T,
) -> Result<T, Failure> {
    let mut query = Query { header: Header::of::<Query<T>>(), context: frame.context, answer };
    // SAFETY: the caller's contract.
    let status = unsafe { function(&mut query) };
    if status.is_null() { Ok(query.answer) } else { Err(Failure::Xla(status)) }
}

enum Failure {
    Xla(Status),
    Ours(String),
}

impl<T: ToString> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self::Ours(cause.to_string())
    }
}

/// A reduction, and buffers that suit it.
struct Call {
    reduction: Reduction,
    input: *const u8,
    dtype: DType,
    layout: Layout,
    output: *mut u8,
    output_bytes: usize,
}

impl Call {
    fn read(frame: &CallFrame) -> Result<Self, Failure> {
        let buffers = frame.operands.only().zip(frame.results.only());
        let (input, output) = buffers.ok_or("a call needs one operand and one result")?;
        let dtypes = input.dtype().zip(output.dtype());
        let (dtype, result_dtype) = dtypes.ok_or("an unsupported element type")?;
        let (shape, result_shape) = (input.shape(), output.shape());
        let mut reduction = requested(&frame.attributes)?;
        if reduction.result_dtype(dtype)? != result_dtype {
            reduction = reduction.out_dtype(result_dtype);
        }
        let result = (reduction.result_dtype(dtype)?, reduction.result_shape(&shape)?);
        if (result.0, &result.1) != (result_dtype, &result_shape) {
            return Err("the output does not suit the result".into());
        }
        Ok(Self {
            reduction,
            input: input.data,
            dtype,
            layout: Layout::c_order(&shape)?,
            output: output.data,
            output_bytes: Layout::c_order(&result_shape)?.len() * result_dtype.size(),
        })
    }
}

/// Every attribute is a string, so that one reader serves for all.
fn requested(attributes: &Attributes) -> Result<Reduction, Failure> {
    fn parse<T: FromStr>(attributes: &Attributes, name: &str) -> Result<T, Failure> {
        attributes.text(name).and_then(|text| text.parse().ok()).ok_or_else(|| bad(name))
    }
    fn bad(name: &str) -> Failure {
        format!("the attribute {name} is missing or malformed").into()
    }
    let op = attributes.text("op").and_then(Op::from_name).ok_or_else(|| bad("op"))?;
    let axes: Option<Vec<_>> = attributes
        .text("axes")
        .and_then(|axes| axes.split_whitespace().map(|axis| axis.parse().ok()).collect());
    Ok(Reduction::new(op)
        .axes(axes.ok_or_else(|| bad("axes"))?)
        .keepdims(parse(attributes, "keepdims")?)
        .skip_nan(parse(attributes, "skip_nan")?)
        .last_index(parse(attributes, "last_index")?)
        .ddof(parse(attributes, "ddof")?))
}
