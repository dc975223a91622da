//! What the `stats` command learns of a stored tensor in one reading.

use super::error::FileError;
use super::stored::StoredTensor;
use crate::stream::{self, FirstNonfinite};
use crate::{Device, Op, Reduction};

/// Of a real tensor, or of one part of a complex one.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Survey {
    /// The fields of [`Op::Stats`].
    pub stats: [f64; 9],
    /// The coordinates of the first NaN or infinity in C order.
    pub first_nonfinite: Option<Vec<usize>>,
}

impl StoredTensor {
    /// A survey of the elements; or two, of their real and imaginary parts. The arguments are those
    /// of [`reduce_within`](Self::reduce_within).
    #[doc(hidden)]
    pub fn survey_within(
        &self,
        device: &Device,
        memory: usize,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Vec<Survey>, FileError> {
        let (dtype, layout, rank) = (self.dtype(), &self.encoding.layout, self.shape().len());
        let stats = Reduction::new(Op::Stats).axes(0..rank as isize);
        self.with_elements(progress, |elements| {
            self.run(device, &stats, |backend| {
                let mut first = FirstNonfinite::new(dtype, layout.shape(), rank);
                let (tensor, search) = ((dtype, layout), Some(&mut first));
                let result =
                    stream::reduce_with(backend, elements, tensor, &stats, memory, search)?;
                let outputs = bytemuck::pod_collect_to_vec(result.bytes()).into_iter();
                let survey = |(stats, first_nonfinite)| Survey { stats, first_nonfinite };
                Ok(outputs.zip(first.found).map(survey).collect())
            })
        })
    }
}
