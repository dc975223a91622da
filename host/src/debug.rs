//! How tensors look in `{:?}`: their values and not their bytes, and only the ends of a long one.

use std::fmt::{self, Debug, Formatter};

use crate::{Element, F8E4M3, F8E5M2, Tensor, TensorView, bf16, f16};

/// How many values are shown at each end.
const EDGE: usize = 5;

/// The values of a view, in C order.
struct Values<'a>(&'a TensorView<'a>);

fn boxed<T: Element + Debug>(bytes: &[u8]) -> Box<dyn Debug> {
    Box::new(T::read(bytes))
}

impl Values<'_> {
    fn list(&self, read: fn(&[u8]) -> Box<dyn Debug>, out: &mut Formatter) -> fmt::Result {
        let (len, value) = (self.0.layout().len(), |index| read(self.0.element(index)));
        if len <= 2 * EDGE {
            return out.debug_list().entries((0..len).map(value)).finish();
        }
        let (first, last) = ((0..EDGE).map(value), (len - EDGE..len).map(value));
        out.debug_list().entries(first).entry(&format_args!("...")).entries(last).finish()
    }
}

impl Debug for Values<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        macro_rules! list_as_one_of {
            ($($type:ty),*) => {$(
                if self.0.dtype() == <$type>::DTYPE {
                    return self.list(boxed::<$type>, out);
                }
            )*};
        }
        list_as_one_of!(bool, u8, u16, u32, u64, i8, i16, i32, i64);
        list_as_one_of!(F8E4M3, F8E5M2, f16, bf16, f32, f64);
        out.debug_list().finish_non_exhaustive()
    }
}

impl Debug for TensorView<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.debug_struct("TensorView")
            .field("dtype", &format_args!("{}", self.dtype()))
            .field("shape", &self.layout().shape())
            .field("strides", &self.layout().strides())
            .field("values", &Values(self))
            .finish()
    }
}

impl Debug for Tensor {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.debug_struct("Tensor")
            .field("dtype", &format_args!("{}", self.dtype()))
            .field("shape", &self.shape())
            .field("values", &Values(&self.into()))
            .finish()
    }
}
