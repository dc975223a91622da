//! Writing a result into the caller's array.

use ndarray::{ArrayViewMut, Dimension};

use crate::{Device, Element, Error, Reduction, Result, TensorView};

impl Device {
    /// As [`reduce`](Self::reduce), into `output`: a mutable array, view or slice with any strides.
    /// It must have the result's shape and element type. An error leaves it as it was.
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
        let result = self.reduce(input, reduction)?;
        let values = result.bytes().chunks_exact(size_of::<T>()).map(T::read);
        output.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    }
}
