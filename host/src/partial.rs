//! Results of parts of a tensor, which merge into the result of the whole.

use std::fmt;

use bytemuck::{CheckedBitPattern, NoUninit};
use warpfold_kernels::algebra::Algebra;
use warpfold_kernels::options::Options;

use crate::device::into_tensor;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem, fold_for, is_arg};
use crate::tensor::allocate;
use crate::{Device, Error, Layout, Reduction, Result, Tensor, TensorView};

/// What a reduction has learned from some of each output's elements. Partials of parts that share
/// their kept axes merge in any order and grouping.
///
/// Correctly rounded, integer, min, max and arg results have the same bits however the tensor was
/// cut. The others stay within their bounds. A partial takes up to 176 bytes for each output.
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
    fold: Algebra,
    result_shape: Vec<usize>,
    states: Vec<u8>,
}

#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
struct Header {
    /// Its count is that of the elements seen so far.
    options: Options,
    /// For arg ops, the elements of each output in the whole tensor.
    whole_count: u64,
    /// A reduced axis of length 0, if no element has been seen.
    empty_axis: u64,
    rank: u64,
}

/// How the serialised form starts. The states' layout is free to change between releases.
const TAG: &str = concat!("warpfold partial ", env!("CARGO_PKG_VERSION"), "\n");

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
        let input = input.into();
        let problem = Problem::partial(
            input.dtype(),
            input.layout(),
            reduction,
            Placement { origin, whole_shape },
        )?;
        let (states, _) = self.solve(&input, &problem, &Strategy::default())?;
        Ok(Partial::new(&problem, states))
    }
}

impl Partial {
    /// Wraps the states that a device gave for a [partial](Problem::partial) problem.
    pub(crate) fn new(problem: &Problem, states: Vec<u8>) -> Self {
        let header = Header {
            options: problem.options,
            whole_count: if is_arg(problem.options.op) { problem.whole_count } else { 0 },
            empty_axis: problem.empty_axis.unwrap_or(0) as u64,
            rank: problem.result_shape.len() as u64,
        };
        Self { header, fold: problem.fold, result_shape: problem.result_shape.clone(), states }
    }

    /// Takes in the elements that `other` has seen. Both must come from the same reduction, of the
    /// same type and kept shape; otherwise this is an error, and nothing changes.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.header.options, other.header.options);
        let count = ours.count.saturating_add(theirs.count);
        let problem = if (ours.op, ours.input) != (theirs.op, theirs.input) {
            format!(
                "one is {} of {}, the other {} of {}",
                ours.op, ours.input, theirs.op, theirs.input
            )
        } else if ours != (Options { count: ours.count, reciprocal: ours.reciprocal, ..theirs }) {
            "their reductions have different options".into()
        } else if self.result_shape != other.result_shape {
            format!(
                "their results have shapes {:?} and {:?}",
                self.result_shape, other.result_shape
            )
        } else if is_arg(ours.op)
            && (self.header.whole_count != other.header.whole_count
                || count > self.header.whole_count)
        {
            format!(
                "the parts of {} must be placed in one whole, with partial_at, and not overlap",
                ours.op
            )
        } else if count > crate::layout::LIMIT as u64 {
            "together they have too many elements".into()
        } else {
            (self.fold.merge)(&mut self.states, &other.states);
            self.header.options.count = count;
            return Ok(());
        };
        Err(Error::PartialMismatch { problem })
    }

    /// The result for the elements seen so far.
    pub fn finish(&self) -> Result<Tensor> {
        let Header { options, whole_count, empty_axis, .. } = self.header;
        if options.count == 0 && crate::problem::needs_an_element(options.op) {
            return Err(Error::EmptyReduction { op: options.op, axis: empty_axis as usize });
        }
        let count = if is_arg(options.op) { whole_count } else { options.count };
        let options = Options { count, reciprocal: 1.0 / count as f64, ..options };
        let mut result =
            allocate(self.result_shape.iter().product::<usize>() * options.result.size())?;
        (self.fold.finish)(&self.states, &options, &mut result);
        into_tensor(result, &options, self.result_shape.clone())
    }

    /// A form for sending to another process that runs the same release. It is not for storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        let shape: Vec<u64> = self.result_shape.iter().map(|&extent| extent as u64).collect();
        let mut bytes = [
            TAG.as_bytes(),
            bytemuck::bytes_of(&self.header),
            bytemuck::cast_slice(&shape),
            &self.states,
        ]
        .concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Another release's, or a damaged one, is refused.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let release = env!("CARGO_PKG_VERSION");
        if !bytes.starts_with(TAG.as_bytes()) {
            return Err(Error::BadPartial {
                problem: format!("it was not written by warpfold {release}"),
            });
        }
        Self::parse(bytes).ok_or(Error::BadPartial { problem: "it is cut short or damaged".into() })
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let body =
            Some(body).filter(|body| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
        let (header, rest) = body.get(TAG.len()..)?.split_at_checked(size_of::<Header>())?;
        let header: Header = bytemuck::checked::try_pod_read_unaligned(header).ok()?;
        let (shape, states) =
            rest.split_at_checked(usize::try_from(header.rank).ok()?.checked_mul(8)?)?;
        let result_shape: Vec<usize> =
            shape.as_chunks().0.iter().map(|&extent| u64::from_ne_bytes(extent) as usize).collect();
        let fold = fold_for(&header.options).exact();
        let outputs = Layout::c_order(&result_shape)
            .ok()?
            .len()
            .checked_div(header.options.fields as usize)?;
        (states.len() == outputs * fold.state_size).then(|| Self {
            header,
            fold,
            result_shape,
            states: states.to_vec(),
        })
    }
}

impl fmt::Debug for Partial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Options { op, input, count, .. } = self.header.options;
        out.debug_struct("Partial")
            .field("op", &format_args!("{op}"))
            .field("dtype", &format_args!("{input}"))
            .field("result_shape", &self.result_shape)
            .field("elements_per_output", &count)
            .finish_non_exhaustive()
    }
}
