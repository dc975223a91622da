//! Results of parts of a tensor, which merge into the result of the whole.

mod description;
pub(crate) mod packing;
mod slabs;
mod states;
mod store;

use std::fmt;

pub(crate) use self::description::Description;
use self::description::Header;
pub(crate) use self::store::Store;
use crate::backend::Trace;
use crate::pairs::Paired;
use crate::plan::Strategy;
use crate::problem::{Placement, Problem};
use crate::{Device, Reduction, Result, Second, Tensor, TensorView};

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
    description: Description,
    store: Store,
}

const KIND: &str = "partial";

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

    /// As [`partial_at`](Self::partial_at), with the part of a `second` input that goes with it.
    #[doc(hidden)]
    pub fn partial_of_pairs(
        &self,
        input: &TensorView,
        second: &Second<TensorView>,
        reduction: &Reduction,
        (origin, whole_shape): (&[usize], &[usize]),
    ) -> Result<Partial> {
        let (first, placement) =
            ((input.dtype(), input.layout()), Placement { origin, whole_shape });
        let problem = Paired::partial(first, second.typed(), reduction, placement)?;
        let description = Description::new(reduction, &problem.first);
        let store = self.run_problem(reduction, &problem.first, |backend| {
            let (inputs, kept) = ([input, &second.input], description.output_shape());
            Store::of_pairs(backend, inputs, (reduction, &problem), kept)
        })?;
        Ok(Partial { description, store })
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
        Ok((Self { description: Description::new(reduction, &problem), store }, trace))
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
        others.iter().try_for_each(|other| merged.description.count_in(&other.description))?;
        let stores: Vec<_> = others.iter().map(|other| &other.store).collect();
        Ok(Self { store: self.store.merged(&stores)?, ..merged })
    }

    /// The result for the elements seen so far.
    pub fn finish(&self) -> Result<Tensor> {
        let Description { header, computation, result_shape } = &self.description;
        let Header { count, whole_count, empty_axis, result, .. } = *header;
        computation.check_elements((count == 0).then_some(empty_axis as usize))?;
        // Positions count through the whole tensor.
        let count = if computation.options.last_index.is_on() { whole_count } else { count };
        let results = self.store.finish(count)?;
        computation.check_results(&results)?;
        Tensor::new(results, result, result_shape.clone())
    }

    /// The bytes of memory that it holds for its outputs.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.store.size()
    }

    /// A form for sending to another process that runs the same release. It is not for storage.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.description.to_bytes(KIND, |bytes| self.store.write(bytes))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Another release's, or a damaged one, is refused,
    /// and so is that of a [custom](crate::custom) op: bytes cannot say which fold to use.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Description::read(KIND, bytes, |description, states| {
            let (header, kept) = (description.header, description.output_shape());
            let store = Store::empty(&header.reduction(), header.input, kept).ok()?.read(states)?;
            Some(Self { description, store })
        })
    }
}

impl fmt::Debug for Partial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Description { header, computation, result_shape } = &self.description;
        let (op, Header { input, count, .. }) = (computation.operation.name, header);
        out.debug_struct("Partial")
            .field("op", &format_args!("{op}"))
            .field("dtype", &format_args!("{input}"))
            .field("result_shape", result_shape)
            .field("elements_per_output", count)
            .finish_non_exhaustive()
    }
}
