//! Writing a result into the caller's array.

use std::slice;

use ndarray::{ArrayViewMut, Dimension};

use crate::{DType, Device, Element, Error, Reduction, Result, TensorView};

impl Device {
    /// As [`reduce`](Self::reduce), into `output`: a mutable array, view or slice with any strides.
    /// It must have the result's shape and element type. A refusal leaves it as it was.
    ///
    /// ```
    /// use warpfold::ndarray::{Array2, Axis, array};
    /// use warpfold::{Device, Op, Reduction};
    ///
    /// let mut table = Array2::<f32>::zeros((2, 2));
    /// let norms = Reduction::new(Op::L2).over(Axis(1));
    /// Device::cpu().reduce_into(&array![[3.0_f32, 4.0], [5.0, 12.0]], &norms, table.column_mut(1))?;
    /// assert_eq!(table, array![[0.0, 5.0], [0.0, 13.0]]);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn reduce_into<'a, 'b, T: Element, D: Dimension>(
        &self,
        input: impl Into<TensorView<'a>>,
        reduction: &Reduction,
        output: impl Into<ArrayViewMut<'b, T, D>>,
    ) -> Result<()> {
        let (input, mut output) = (input.into(), output.into());
        let shape = reduction.result_shape(input.layout().shape())?;
        if output.shape() != shape {
            return Err(Error::WrongOutputShape { needed: shape, actual: output.shape().to_vec() });
        }
        let dtype = reduction.result_dtype(input.dtype())?;
        if T::DTYPE != dtype {
            return Err(Error::WrongOutputDtype { needed: dtype, actual: T::DTYPE });
        }
        // A bool's byte may need mending, and an index may turn out to be missing.
        let needs_a_look = dtype == DType::Bool || (dtype == DType::I64 && reduction.skip_nan);
        if let Some(dense) = output.as_slice_mut().filter(|_| !needs_a_look) {
            let (len, start) = (size_of_val(dense), dense.as_mut_ptr().cast());
            // SAFETY: every element type but `bool` is a plain number, for which any bytes will do.
            let bytes = unsafe { slice::from_raw_parts_mut(start, len) };
            return self.reduce_into_bytes(input, reduction, bytes);
        }
        let result = self.reduce(input, reduction)?;
        let values = result.bytes().chunks_exact(size_of::<T>()).map(T::read);
        output.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    }
}
