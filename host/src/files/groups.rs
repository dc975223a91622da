//! Groups of a stored tensor, whose offsets or ids are stored too.

use super::complex;
use super::encoding::Encoding;
use super::error::{Cause, FileError};
use super::stored::StoredTensor;
use crate::groups::{Cut, Index};
use crate::stream;
use crate::{DType, Device, Groups, Layout, Reduction, Tensor};

impl StoredTensor {
    /// As [`Device::reduce_groups`], and in `memory` bytes as [`reduce_within`](Self::reduce_within) is.
    ///
    /// The index is a vector of integers, or a table with one column of whole numbers. One that
    /// [cannot seek](Self::can_seek) is copied to a temporary file. With ids, the data is read again
    /// for each range of groups that fits, and `progress` counts every reading.
    pub fn reduce_groups_within(
        &self,
        device: &Device,
        Groups { index, cut }: Groups<&StoredTensor>,
        reduction: &Reduction,
        memory: usize,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Tensor, FileError> {
        let (dtype, layout) = (self.dtype(), &self.encoding.layout);
        if self.is_complex() {
            let (op, input) = (reduction.op(), complex::name(dtype));
            return Err(self.place.error(Cause::ComplexGroups { op, input }));
        }
        let axis = reduction.grouped_axis(layout.shape().len());
        let rows = layout.shape()[axis.map_err(|error| self.place.error(error))?];
        let (stored, index) = index.as_index(cut).map_err(|cause| index.place.error(cause))?;
        stored.with_elements(&|_| (), |source| {
            let groups = stream::groups::Stored { source, index }.survey(cut, rows, memory)?;
            Ok(self.with_elements(progress, |elements| {
                self.run(device, reduction, |backend| {
                    stream::groups::reduce(
                        backend,
                        elements,
                        (dtype, layout),
                        &groups,
                        reduction,
                        memory,
                    )
                })
            })?)
        })
    }

    /// The same numbers, as integers that can be read in any order.
    fn as_index(&self, cut: Cut) -> Result<(Self, Index), Cause> {
        let Encoding { dtype, layout, .. } = &self.encoding;
        let index = match (self.is_table(), layout.shape()) {
            (true, &[rows, 1]) => Index::new(cut, DType::I64, &Layout::c_order(&[rows])?)?,
            (true, shape) => {
                let problem = format_args!("must be one column, not {}", shape[1]);
                return Err(cut.refuse(problem).into());
            }
            (false, _) if self.is_complex() => {
                let problem = format_args!("must be integers, not {}", complex::name(*dtype));
                return Err(cut.refuse(problem).into());
            }
            (false, _) => Index::new(cut, *dtype, layout)?,
        };
        if self.can_seek() && index.dtype == *dtype {
            return Ok((self.clone(), index));
        }
        let convert = |first: usize, bytes: Vec<u8>| match dtype.is_float() {
            true => whole_numbers(&bytes, *dtype, first, cut),
            false => Ok(bytes),
        };
        Ok((self.copied(Encoding::new(index.dtype, index.layout.clone(), false)?, convert)?, index))
    }
}

/// Some of a table's floats as `i64`s. The first is number `first`.
fn whole_numbers(floats: &[u8], dtype: DType, first: usize, cut: Cut) -> Result<Vec<u8>, Cause> {
    let mut integers = Vec::with_capacity(floats.len());
    for (bytes, number) in floats.chunks(dtype.size()).zip(first + 1..) {
        let value: f64 = match dtype {
            DType::F32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            _ => bytemuck::pod_read_unaligned(bytes),
        };
        if value.fract() != 0.0 {
            let problem = format_args!("must be whole numbers, but row {number} has {value}");
            return Err(cut.refuse(problem).into());
        }
        integers.extend((value as i64).to_ne_bytes());
    }
    Ok(integers)
}
