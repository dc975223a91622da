//! Complex tensors, as real ones with one more axis: the last, which holds the two parts.

use std::sync::{Mutex, PoisonError};

use super::error::{Cause, FileError};
use super::stored::StoredTensor;
use crate::stream::Source;
use crate::{DType, Device, Op, Reduction, Tensor};

/// The name of the complex type with parts of type `part`.
pub(super) fn name(part: DType) -> &'static str {
    if part == DType::F32 { "c64" } else { "c128" }
}

impl StoredTensor {
    /// [`reduce_within`](Self::reduce_within), for a complex tensor.
    pub(super) fn reduce_complex(
        &self,
        device: &Device,
        reduction: &Reduction,
        memory: usize,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Tensor, FileError> {
        let request = Request::new(reduction, self.dtype(), self.shape())
            .map_err(|cause| self.place.error(cause))?;
        self.with_elements(progress, |elements| {
            let parts = match reduction.skip_nan {
                true => {
                    let source = SharedNans::new(elements, self.dtype());
                    self.stream(&source, device, &request.of_parts, memory)
                }
                false => self.stream(elements, device, &request.of_parts, memory),
            };
            Ok(request.finish(parts?)?)
        })
    }
}

/// A reduction of complex elements, in terms of their parts.
struct Request {
    op: Op,
    of_parts: Reduction,
    /// The result's shape, and its type or that of its parts.
    shape: Vec<usize>,
    dtype: DType,
    /// Whether it is a spread with no degree of freedom, which is infinite if either part varies.
    divides_by_zero: bool,
}

impl Request {
    fn new(reduction: &Reduction, part: DType, shape: &[usize]) -> Result<Self, Cause> {
        let (op, input) = (reduction.op, name(part));
        let dtype = reduction.out_dtype.unwrap_or(part);
        let (is_allowed, allowed) = match op {
            Op::Sum | Op::Mean => (matches!(dtype, DType::F32 | DType::F64), "c64 or c128"),
            Op::SumSq | Op::L2 | Op::Var | Op::Std => {
                (reduction.result_dtype(part).is_ok(), "f16, bf16, f32 or f64")
            }
            Op::Median | Op::Quantile => return Err(Cause::ComplexOp { op: op.name(), input }),
            _ => return Err(Cause::ComplexOp { op: reduction.operation()?.name, input }),
        };
        if !is_allowed {
            return Err(Cause::ComplexResult { op, input, requested: dtype, allowed });
        }
        let is_reduced = reduction.reduced_axes(shape.len())?;
        let axes = (0..shape.len()).filter(|&axis| is_reduced[axis]);
        let count: usize = axes.clone().map(|axis| shape[axis]).product();
        let divides_by_zero = matches!(op, Op::Var | Op::Std)
            && !reduction.skip_nan
            && (count as f64..f64::INFINITY).contains(&reduction.ddof);
        let axes = axes.map(|axis| axis as isize);
        let of_parts = match op {
            Op::Sum | Op::Mean => reduction.clone().axes(axes),
            Op::SumSq | Op::L2 => reduction.clone().axes(axes.chain([-1])),
            _ if divides_by_zero => Reduction::new(Op::Std).axes(axes).out_dtype(DType::F64),
            _ => reduction.clone().axes(axes).out_dtype(DType::F64),
        };
        Ok(Self { op, of_parts, shape: reduction.result_shape(shape)?, dtype, divides_by_zero })
    }

    /// The result, from that of `of_parts`.
    fn finish(self, parts: Tensor) -> crate::Result<Tensor> {
        let real = match self.op {
            Op::Sum | Op::Mean => return Ok(parts.into_complex()),
            Op::SumSq | Op::L2 => parts,
            _ => self.join_spreads(parts)?,
        };
        Tensor::new(real.into_bytes(), self.dtype, self.shape)
    }

    /// Variances add. Deviations add as the sides of a right angle, which cannot overflow midway.
    fn join_spreads(&self, spreads: Tensor) -> crate::Result<Tensor> {
        let (shape, mut bytes) = (spreads.shape().to_vec(), spreads.into_bytes());
        if self.divides_by_zero {
            for pair in bytes.as_chunks_mut().0 {
                let [real, imaginary]: [f64; 2] = bytemuck::cast::<[u8; 16], _>(*pair);
                *pair = bytemuck::cast([(real + imaginary) * f64::INFINITY; 2]);
            }
        }
        let join = Reduction::new(if self.op == Op::Var { Op::Sum } else { Op::L2 });
        let spreads = Tensor::new(bytes, DType::F64, shape)?;
        Device::cpu().reduce(&spreads, &join.axes([-1]).out_dtype(self.dtype))
    }
}

/// The parts of complex elements, where a NaN in either makes both NaN, so that both are skipped.
struct SharedNans<'a, S> {
    source: &'a S,
    part: DType,
    /// The offset and bytes of the element that a read last cut in two. A pipe cannot repeat it.
    cut: Mutex<Option<(usize, Vec<u8>)>>,
}

impl<'a, S: Source> SharedNans<'a, S> {
    fn new(source: &'a S, part: DType) -> Self {
        Self { source, part, cut: Mutex::new(None) }
    }

    fn read_whole(&self, offset: usize, out: &mut [u8]) -> Result<(), S::Error> {
        fn share<const SIZE: usize>(bytes: &mut [u8], is_nan: impl Fn([u8; SIZE]) -> bool) {
            for parts in bytes.as_chunks_mut().0.as_chunks_mut::<2>().0 {
                if let Some(nan) = parts.iter().copied().find(|&part| is_nan(part)) {
                    *parts = [nan; 2];
                }
            }
        }
        self.source.read(offset, out)?;
        match self.part {
            DType::F32 => share(out, |part| f32::from_ne_bytes(part).is_nan()),
            _ => share(out, |part| f64::from_ne_bytes(part).is_nan()),
        }
        Ok(())
    }

    /// Fills `out` with the one part at `offset`, unless it is empty.
    fn read_part(&self, offset: usize, out: &mut [u8]) -> Result<(), S::Error> {
        if out.is_empty() {
            return Ok(());
        }
        let mut cut = self.cut.lock().unwrap_or_else(PoisonError::into_inner);
        let (size, within) = (2 * out.len(), offset % (2 * out.len()));
        let (start, mut element) = cut.take().unwrap_or((usize::MAX, vec![0; size]));
        if start != offset - within {
            self.read_whole(offset - within, &mut element)?;
        }
        out.copy_from_slice(&element[within..][..out.len()]);
        *cut = Some((offset - within, element));
        Ok(())
    }
}

impl<S: Source> Source for SharedNans<'_, S> {
    type Error = S::Error;

    fn can_seek(&self) -> bool {
        self.source.can_seek()
    }

    fn read(&self, offset: usize, out: &mut [u8]) -> Result<(), S::Error> {
        let size = 2 * self.part.size();
        let (head, rest) = out.split_at_mut((offset % size).min(out.len()));
        let (whole, tail) = rest.split_at_mut(rest.len() / size * size);
        self.read_part(offset, head)?;
        self.read_whole(offset + head.len(), whole)?;
        self.read_part(offset + head.len() + whole.len(), tail)
    }
}
