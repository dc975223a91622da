//! The vector of offsets or ids.

use warpfold_kernels::kernel::groups::Integers;
use warpfold_kernels::simt::Address;

use super::fill::limits;
use super::{Cut, Fill};
use crate::{DType, Device, Error, Layout, Op, Reduction, Result, TensorView};

/// Where some integers lie in their buffer.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub dtype: DType,
    /// It has one axis.
    pub layout: Layout,
}

impl Cut {
    /// What messages call the index.
    pub fn name(self) -> &'static str {
        if self.is_by_ids { "ids" } else { "offsets" }
    }

    pub fn refuse(self, problem: impl std::fmt::Display) -> Error {
        Error::BadGroups { problem: format!("the {} {problem}", self.name()) }
    }
}

impl Index {
    pub fn new(cut: Cut, dtype: DType, layout: &Layout) -> Result<Self> {
        layout.check()?;
        if dtype.is_float() || dtype == DType::Bool {
            return Err(cut.refuse(format_args!("must be integers, not {dtype}")));
        }
        if layout.shape().len() != 1 {
            return Err(
                cut.refuse(format_args!("must be a vector, not of shape {:?}", layout.shape()))
            );
        }
        Ok(Self { dtype, layout: layout.clone() })
    }

    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// As a kernel reads them, if the lowest is at `lowest`.
    pub fn at(&self, lowest: Address) -> Integers {
        let size = self.dtype.size();
        Integers {
            address: lowest + (self.layout.reach().0 * size) as u64,
            stride: (self.layout.strides()[0] as i64).wrapping_mul(size as i64),
            greatest: limits(self.dtype)[1] as u64,
            size: size as u64,
        }
    }
}

/// Calls `each` with every integer of a vector. A negative one wraps around.
pub(crate) fn each_integer(index: &TensorView, mut each: impl FnMut(u64)) {
    macro_rules! read_as {
        ($type:ty) => {
            index.vector::<$type>().for_each(|integer| each(integer as u64))
        };
    }
    match index.dtype() {
        DType::U8 => read_as!(u8),
        DType::U16 => read_as!(u16),
        DType::U32 => read_as!(u32),
        DType::I8 => read_as!(i8),
        DType::I16 => read_as!(i16),
        DType::I32 => read_as!(i32),
        _ => read_as!(i64),
    }
}

/// One more than the greatest of `ids`, or 0.
pub(crate) fn groups_named_by(ids: &TensorView) -> Result<usize> {
    if ids.layout().is_empty() {
        return Ok(0);
    }
    let greatest = Device::cpu().reduce(ids, &Reduction::new(Op::Max))?;
    let Fill::Integer(greatest) = Fill::of(ids.dtype(), greatest.bytes()) else {
        unreachable!("ids are integers")
    };
    Ok(usize::try_from((greatest + 1).max(0)).unwrap_or(usize::MAX))
}

/// Fails if `offsets` fall, or leave an axis of so many `rows`. Messages number them from `first`.
pub(crate) fn check_offsets(offsets: &TensorView, first: usize, rows: u64) -> Result<()> {
    /// The first that is out of place: its number, its value and the one before.
    fn first_bad<T: bytemuck::Pod + Into<i128>>(
        offsets: &TensorView,
        rows: u64,
    ) -> Option<(usize, i128, i128)> {
        let mut before = 0;
        offsets.vector::<T>().map(Into::into).enumerate().find_map(|(index, offset)| {
            let before = std::mem::replace(&mut before, offset);
            (offset < before || offset > rows.into()).then_some((index, offset, before))
        })
    }
    let find = match offsets.dtype() {
        DType::U8 => first_bad::<u8>,
        DType::U16 => first_bad::<u16>,
        DType::U32 => first_bad::<u32>,
        DType::U64 => first_bad::<u64>,
        DType::I8 => first_bad::<i8>,
        DType::I16 => first_bad::<i16>,
        DType::I32 => first_bad::<i32>,
        _ => first_bad::<i64>,
    };
    let problem =
        match find(offsets, rows).map(|(index, offset, before)| (first + index, offset, before)) {
            None => return Ok(()),
            Some((index, offset, before)) if (0..before).contains(&offset) => {
                format!("the offsets must not fall, but offset {index} is {offset}, after {before}")
            }
            Some((index, offset, _)) => {
                format!("offset {index} is {offset}, which is outside an axis of length {rows}")
            }
        };
    Err(Error::BadGroups { problem })
}
