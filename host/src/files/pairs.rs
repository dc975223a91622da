//! A stored tensor, together with a second one that is stored too.

use super::complex;
use super::encoding::Encoding;
use super::error::{Cause, FileError};
use super::stored::StoredTensor;
use crate::pairs::Role;
use crate::stream::Source;
use crate::stream::pairs::{self, Layouts};
use crate::{DType, Device, Layout, Op, Reduction, Second, Tensor, TensorView};

impl StoredTensor {
    /// As [`Device::reduce_pairs`], and in `memory` bytes as [`reduce_within`](Self::reduce_within) is.
    /// `progress` counts the bytes of this tensor alone, each time that they are read.
    ///
    /// A mask may also be numbers that are all 0 or 1. Beside a vector, a table with one column is a
    /// vector too. An input that [cannot seek](Self::can_seek) is copied to a temporary file if it is
    /// broadcast, or stored in another order than the other. [`Op::Diff`] alone takes complex tensors,
    /// with their parts as one more axis.
    pub fn reduce_pairs_within(
        &self,
        device: &Device,
        second: Second<&StoredTensor>,
        reduction: &Reduction,
        memory: usize,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Tensor, FileError> {
        let (op, both) = (reduction.op(), [self, second.input]);
        if let Some(tensor) = both.iter().find(|tensor| tensor.is_complex())
            && !(op == Op::Diff && both.iter().all(|tensor| tensor.is_complex()))
        {
            let input = complex::name(tensor.dtype());
            return Err(tensor.place.error(Cause::ComplexPairs { op, input }));
        }
        let blame = |cause: Cause| self.place.error(cause);
        let [a, b] = [self.beside(second.input), second.input.beside(self)];
        let (a, mut b) = (a.map_err(blame)?, b.map_err(blame)?);
        let layouts = Layouts::new(&a.encoding.layout, second.with(&b.encoding.layout));
        let layouts = layouts.map_err(|error| blame(error.into()))?;
        if second.role == Role::Mask && (b.dtype().size() > 1 || b.dtype().is_float()) {
            b = b.as_mask()?;
        }
        let readable =
            |tensor: Self, input: usize| match tensor.can_seek() || layouts.reads_in_order(input) {
                true => Ok(tensor),
                false => tensor.copied(tensor.native(tensor.dtype())?, |_, bytes| Ok(bytes)),
            };
        let (a, b) = (readable(a, 0)?, readable(b, 1)?);
        let tensors =
            ((a.dtype(), &a.encoding.layout), second.with((b.dtype(), &b.encoding.layout)));
        a.with_elements(progress, |first| {
            Ok(b.with_elements(&|_| (), |other| {
                let sources: [&dyn Source<Error = Cause>; 2] = [first, other];
                Ok(a.run(device, &reduction.beside(second.with(b.dtype())), |backend| {
                    pairs::reduce(backend, sources, tensors, reduction, memory)
                })
                .map_err(blame))
            })??)
        })
    }

    /// This tensor, which is a vector if it is one column of a table and `other` is a vector.
    fn beside(&self, other: &Self) -> Result<Self, Cause> {
        let mut tensor = self.clone();
        if let (true, &[rows, 1], [_]) = (self.is_table(), self.shape(), other.shape()) {
            tensor.encoding.layout = Layout::c_order(&[rows])?;
        }
        Ok(tensor)
    }

    /// The encoding of native elements of `dtype`, laid out as this tensor's are.
    fn native(&self, dtype: DType) -> Result<Encoding, FileError> {
        Encoding::new(dtype, self.encoding.layout.clone(), false).map_err(|it| self.place.error(it))
    }

    /// A copy of these numbers as bools.
    fn as_mask(&self) -> Result<Self, FileError> {
        let each_as_f64 = Reduction::new(Op::Mean).axes([]).out_dtype(DType::F64);
        self.copied(self.native(DType::Bool)?, |_, bytes| {
            let layout = Layout::c_order(&[bytes.len() / self.dtype().size()])?;
            let numbers = TensorView::new(&bytes, self.dtype(), layout)?;
            let numbers = Device::cpu().reduce(numbers, &each_as_f64)?.to_array::<f64>()?;
            let flag = |number: f64| match number {
                0.0 | 1.0 => Ok(number as u8),
                _ => Err(Cause::MaskValue(number)),
            };
            numbers.into_iter().map(flag).collect()
        })
    }
}
