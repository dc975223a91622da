//! Reductions inside XLA's programs, through its foreign function interface. XLA calls these
//! handlers on its own threads, with no GIL. `warpfold/_jax/primitive.py` writes the calls.

mod abi;

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::str::FromStr;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use warpfold::gpu::{Gpu, RawTensor};
use warpfold::{DType, Error, Layout, Reduction, TensorView};

use self::abi::{Api, Attributes, Buffer, CallFrame, Handler, Header, Query, Status};
use crate::companion::Role;
use crate::cpu;
use crate::fill::Fill;
use crate::ranks::{self, Q, Ranks};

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
    let run = |Call { reduction, input, companion, output }| {
        // SAFETY: the buffers are in host memory, have these sizes, and are lent until we return.
        let (input, companion, output) = unsafe {
            let companion = companion.map(|(role, companion)| (role, companion.view()));
            let bytes = output.layout.len() * output.dtype.size();
            (input.view(), companion, cpu::bytes_at(output.address, bytes))
        };
        let outcome = match companion {
            None => cpu::run_without_python(input.layout().len(), |cpu| {
                cpu.reduce_into_bytes(input, &reduction, output)
            }),
            Some((role, companion)) => {
                let views = [input, companion];
                cpu::run_without_python(role.work(&views, output.len()), |cpu| {
                    role.run_on_cpu(cpu, views, &reduction, output)
                })
            }
        };
        match outcome? {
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
    let run = |Call { reduction, input, companion, output }| {
        // SAFETY: every table has its header.
        if unsafe { (*frame.api).header.struct_size } < size_of::<Api>() {
            return Err("this JAX is too old to say which GPU a call is on".into());
        }
        // SAFETY: the table is that long, and the functions are its own.
        let (ordinal, stream) = unsafe {
            let Api { get_device_ordinal, get_stream, .. } = *frame.api;
            (ask(frame, get_device_ordinal, 0)?, ask(frame, get_stream, ptr::null_mut())?)
        };
        let (input, output, stream) = (input.raw(), output.address as u64, stream.cast());
        let gpu = Gpu::new(ordinal as u32)?;
        // SAFETY: the buffers suit the reduction and are on that GPU, whose primary context XLA
        // uses. It orders all other uses of them with the stream.
        Ok(unsafe {
            match &companion {
                None => gpu.reduce_raw(input.0, input.1, input.2, &reduction, output, stream),
                Some((role, companion)) => {
                    role.launch(&gpu, [input, companion.raw()], &reduction, output, stream)
                }
            }
        }?)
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

/// One of XLA's buffers.
struct Dense {
    address: usize,
    dtype: DType,
    layout: Layout,
}

impl Dense {
    fn of(buffer: &Buffer) -> Result<Self, Failure> {
        let dtype = buffer.dtype().ok_or("an unsupported element type")?;
        let layout = Layout::c_order(&buffer.shape())?;
        Ok(Self { address: buffer.data.expose_provenance(), dtype, layout })
    }

    fn raw(&self) -> RawTensor<'_> {
        (self.address as u64, self.dtype, &self.layout)
    }

    /// # Safety
    /// It is in host memory, and is lent for `'a`.
    unsafe fn view<'a>(&self) -> TensorView<'a> {
        let start = ptr::with_exposed_provenance(self.address);
        // SAFETY: the caller's contract.
        unsafe { TensorView::from_raw_parts(start, self.dtype, self.layout.clone()) }
    }
}

/// A reduction, and buffers that suit it.
struct Call {
    reduction: Reduction,
    input: Dense,
    companion: Option<(Role, Dense)>,
    output: Dense,
}

impl Call {
    fn read(frame: &CallFrame) -> Result<Self, Failure> {
        let (operands, results) = (frame.operands.all(), frame.results.all());
        let (input, companion, output) = match (operands.as_deref(), results.as_deref()) {
            (Some([input, companion @ ..]), Some([output])) if companion.len() <= 1 => {
                (Dense::of(input)?, companion.first(), Dense::of(output)?)
            }
            _ => return Err("a call needs one or two operands, and one result".into()),
        };
        let attributes = &frame.attributes;
        let companion = match companion {
            None => None,
            Some(companion) => Some((role(attributes)?, Dense::of(companion)?)),
        };
        let result = |reduction: &Reduction| match &companion {
            None => Ok((
                reduction.result_dtype(input.dtype)?,
                reduction.result_shape(input.layout.shape())?,
            )),
            Some((role, companion)) => role.result([input.raw(), companion.raw()], reduction),
        };
        // Any other type than the op's own is refused where the op cannot give it.
        let reduction = requested(attributes)?.out_dtype(output.dtype);
        if result(&reduction)?.1 != output.layout.shape() {
            return Err("the output does not suit the result".into());
        }
        Ok(Self { reduction, input, companion, output })
    }
}

/// Every attribute is a string, so that one reader serves for all.
fn parse<T: FromStr>(attributes: &Attributes, name: &str) -> Result<T, Failure> {
    attributes.text(name).and_then(|text| text.parse().ok()).ok_or_else(|| bad(name))
}

fn optional<T: FromStr>(attributes: &Attributes, name: &str) -> Result<Option<T>, Failure> {
    attributes.text(name).map(|_| parse(attributes, name)).transpose()
}

fn bad(name: &str) -> Failure {
    format!("the attribute {name} is missing or malformed").into()
}

fn role(attributes: &Attributes) -> Result<Role, Failure> {
    let count = optional(attributes, "groups")?;
    attributes.text("role").and_then(|name| Role::named(name, count)).ok_or_else(|| bad("role"))
}

fn requested(attributes: &Attributes) -> Result<Reduction, Failure> {
    let ranks = match optional(attributes, "q")? {
        Some(q) => {
            Some(Ranks(Q::One(q), parse(attributes, "method")?, parse(attributes, "absolute")?))
        }
        None => None,
    };
    let reduction = ranks::named(attributes.text("op").ok_or_else(|| bad("op"))?, ranks)?;
    let axes: Option<Vec<_>> = attributes
        .text("axes")
        .and_then(|axes| axes.split_whitespace().map(|axis| axis.parse().ok()).collect());
    Ok(Fill::give(optional(attributes, "fill")?, reduction)
        .ord(optional(attributes, "ord")?.unwrap_or(2.0))
        .axes(axes.ok_or_else(|| bad("axes"))?)
        .keepdims(parse(attributes, "keepdims")?)
        .skip_nan(parse(attributes, "skip_nan")?)
        .last_index(parse(attributes, "last_index")?)
        .ddof(parse(attributes, "ddof")?))
}
