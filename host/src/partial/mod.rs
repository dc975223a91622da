//! Results of parts of a tensor, which merge into the result of the whole.

mod packing;
mod slabs;
mod states;
mod store;

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};

pub(crate) use self::store::Store;
use crate::backend::Trace;
use crate::computation::Computation;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem};
use crate::{DType, Device, Error, Layout, Op, Reduction, Result, Tensor, TensorView};

/// What a reduction has learned from some of each output's elements. Partials of parts that share
/// their kept axes merge in any order and grouping.
///
/// Correctly rounded, integer, min, max and arg results have the same bits however the tensor was
/// cut. The others stay within their bounds.
/// A partial usually takes 8 to 50 bytes for each output, and a thin part no more than its elements do.
///
/// ```
/// use warpfold::ndarray::{array, s};
/// use warpfold::{Device, Op, Partial, Reduction};
///
/// let x = array![1e30_f32, 1.0, -1e30];
/// let (cpu, sum) = (Device::cpu(), Reduction::new(Op::Sum));
/// let mut total = cpu.partial(x.slice(s![..2]), &sum)?;
/// let sent = cpu.partial(x.slice(s![2..]), &sum)?.to_bytes();
/// total.merge(&Partial::from_bytes(&sent)?)?;
/// // An empty part changes nothing, even for an op that has no result on its own.
/// total.merge(&cpu.partial(x.slice(s![..0]), &sum)?)?;
/// assert_eq!(total.finish()?.to_array::<f32>()?.sum(), 1.0);
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Partial {
    header: Header,
    computation: Computation,
    result_shape: Vec<usize>,
    store: Store,
}

#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
struct Header {
    op: Op,
    input: DType,
    result: DType,
    /// With `last_index` and `ddof`, the rest of the reduction.
    skip_nan: u16,
    last_index: u16,
    ddof: f64,
    /// Elements of each output that have been seen.
    count: u64,
    /// If the fold uses positions, the elements of each output in the whole tensor.
    whole_count: u64,
    /// A reduced axis of length 0, if no element has been seen.
    empty_axis: u64,
    rank: u64,
}

/// How the serialised form starts. The states' layout is free to change between releases.
const MAGIC: &str = concat!("warpfold partial ", env!("CARGO_PKG_VERSION"), "\n");

impl Device {
    /// Reduces one part of a tensor, and stops short of the result. For the parts of an argmin or
    /// argmax, which must know where they are, use [`partial_at`](Self::partial_at).
    pub fn partial<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
    ) -> Result<Partial> {
        let input = input.into();
        let shape = input.layout().shape();
        self.partial_at(&input, reduction, &vec![0; shape.len()], shape)
    }

    /// As [`partial`](Self::partial), for the part of a tensor of shape `whole_shape` whose first
    /// element is at index `origin`. Arg ops then give indices into the whole.
    pub fn partial_at<'a>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
        origin: &[usize],
        whole_shape: &[usize],
    ) -> Result<Partial> {
        let placement = Placement { origin, whole_shape };
        Ok(Partial::new(self, &input.into(), reduction, placement, &Strategy::default())?.0)
    }
}

impl Partial {
    pub(crate) fn new(
        device: &Device,
        input: &TensorView,
        reduction: &Reduction,
        placement: Placement,
        strategy: &Strategy,
    ) -> Result<(Self, Trace)> {
        let problem = Problem::partial(input.dtype(), input.layout(), reduction, placement)?;
        let (store, trace) = device.run_problem(reduction, &problem, |backend| {
            Store::of(backend, input, (reduction, placement), strategy)
        })?;
        let Problem { computation, result_shape, .. } = problem;
        let header = Header {
            op: reduction.op,
            input: input.dtype(),
            result: computation.options.result,
            skip_nan: reduction.skip_nan.into(),
            last_index: reduction.last_index.into(),
            ddof: reduction.ddof,
            count: problem.count.elements,
            whole_count: if computation.fold.traits.uses_positions {
                problem.whole_count
            } else {
                0
            },
            empty_axis: problem.empty_axis.unwrap_or(0) as u64,
            rank: result_shape.len() as u64,
        };
        Ok((Self { header, computation, result_shape, store }, trace))
    }

    /// Takes in the elements that `other` has seen. Both must come from the same reduction, of the
    /// same type and kept shape; otherwise this is an error, and nothing changes.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        *self = self.merged(&[other])?;
        Ok(())
    }

    /// A new partial for the elements of all. It takes one pass, where [`merge`](Self::merge) takes one for each.
    #[doc(hidden)]
    pub fn merged(&self, others: &[&Self]) -> Result<Self> {
        let mut merged = self.clone();
        others.iter().try_for_each(|other| merged.count_in(other))?;
        let stores: Vec<_> = others.iter().map(|other| &other.store).collect();
        Ok(Self { store: self.store.merged(&stores)?, ..merged })
    }

    /// Adds the count of `other`, if it can be merged.
    fn count_in(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (&self.computation, &other.computation);
        let count = self.header.count.saturating_add(other.header.count);
        let kind = |it: &Computation| (it.op, it.operation.name, it.options.input);
        let problem = if kind(ours) != kind(theirs) {
            let [ours, theirs] =
                [ours, theirs].map(kind).map(|(_, name, input)| format!("{name} of {input}"));
            format!("one is {ours}, the other {theirs}")
        } else if ours.options != theirs.options || !std::ptr::eq(ours.fold, theirs.fold) {
            "their reductions have different options".into()
        } else if self.result_shape != other.result_shape {
            format!(
                "their results have shapes {:?} and {:?}",
                self.result_shape, other.result_shape
            )
        } else if ours.fold.traits.uses_positions
            && (self.header.whole_count != other.header.whole_count
                || count > self.header.whole_count)
        {
            format!(
                "each part of {} needs its origin in one whole, as partial_at takes, and none may overlap",
                ours.operation.name
            )
        } else if count > crate::layout::LIMIT as u64 {
            "together they have too many elements".into()
        } else {
            self.header.count = count;
            return Ok(());
        };
        Err(Error::PartialMismatch { problem })
    }

    /// The result for the elements seen so far.
    pub fn finish(&self) -> Result<Tensor> {
        let (Header { count, whole_count, empty_axis, result, .. }, computation) =
            (self.header, &self.computation);
        computation.check_elements((count == 0).then_some(empty_axis as usize))?;
        // Positions count through the whole tensor.
        let count = if computation.options.last_index.is_on() { whole_count } else { count };
        let results = self.store.finish(count)?;
        computation.check_results(&results)?;
        Tensor::new(results, result, self.result_shape.clone())
    }

    /// The bytes of memory that it holds for its outputs.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.store.size()
    }

    /// A form for sending to another process that runs the same release. It is not for storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        let shape: Vec<u64> = self.result_shape.iter().map(|&extent| extent as u64).collect();
        let mut bytes =
            [MAGIC.as_bytes(), bytemuck::bytes_of(&self.header), bytemuck::cast_slice(&shape)]
                .concat();
        self.store.write(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Another release's, or a damaged one, is refused,
    /// and so is that of a [custom](crate::custom) op: bytes cannot say which fold to use.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let release = env!("CARGO_PKG_VERSION");
        if !bytes.starts_with(MAGIC.as_bytes()) {
            return Err(Error::BadPartial {
                problem: format!("it was not written by warpfold {release}"),
            });
        }
        let op = bytes[MAGIC.len()..].get(..size_of::<Op>());
        let problem = match op == Some(bytemuck::bytes_of(&Op::Custom)) {
            true => "it comes from a custom op",
            false => "it is cut short or damaged",
        };
        Self::parse(bytes).ok_or(Error::BadPartial { problem: problem.into() })
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let body =
            Some(body).filter(|body| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
        let (header, rest) = body.get(MAGIC.len()..)?.split_at_checked(size_of::<Header>())?;
        let header: Header = bytemuck::checked::try_pod_read_unaligned(header).ok()?;
        let (shape, states) =
            rest.split_at_checked(usize::try_from(header.rank).ok()?.checked_mul(8)?)?;
        let result_shape: Vec<usize> =
            shape.as_chunks().0.iter().map(|&extent| u64::from_ne_bytes(extent) as usize).collect();
        let reduction = Reduction::new(header.op).out_dtype(header.result).ddof(header.ddof);
        let reduction = reduction.skip_nan(header.skip_nan != 0).last_index(header.last_index != 0);
        let computation = Computation::new(&reduction, header.input).ok()?.partial();
        Layout::c_order(&result_shape).ok()?;
        let kept = result_shape.len().checked_sub((!header.op.fields().is_empty()).into())?;
        let store = Store::empty(&reduction, header.input, &result_shape[..kept]).ok()?;
        Some(Self { header, computation, store: store.read(states)?, result_shape })
    }
}

impl fmt::Debug for Partial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (op, Header { input, count, .. }) = (self.computation.operation.name, self.header);
        out.debug_struct("Partial")
            .field("op", &format_args!("{op}"))
            .field("dtype", &format_args!("{input}"))
            .field("result_shape", &self.result_shape)
            .field("elements_per_output", &count)
            .finish_non_exhaustive()
    }
}
