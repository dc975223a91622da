//! How a tensor is stored: what every format's header boils down to.

use std::cmp::Ordering;

use super::error::Cause;
use crate::{DType, Layout};

/// The most axes that NumPy allows.
pub(super) const RANK_LIMIT: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Encoding {
    pub dtype: DType,
    pub layout: Layout,
    /// Whether the last axis of `layout` is none of the tensor's, but holds two parts of type `dtype`.
    pub is_complex: bool,
    /// Whether the byte order differs from this machine's.
    swapped: bool,
}

impl Encoding {
    pub fn new(dtype: DType, layout: Layout, swapped: bool) -> Result<Self, Cause> {
        let rank = layout.shape().len();
        if rank > RANK_LIMIT {
            return Err(Cause::HighRank { rank, limit: RANK_LIMIT });
        }
        Ok(Self { dtype, layout, is_complex: false, swapped: swapped && dtype.size() > 1 })
    }

    /// The same tensor, with a complex number of two such parts in place of each element.
    pub fn into_complex(self) -> Result<Self, Cause> {
        let shape = [self.layout.shape(), &[2]].concat();
        let strides = self.layout.strides().iter().map(|stride| stride.saturating_mul(2));
        let layout = Layout::new(&shape, &Vec::from_iter(strides.chain([1])), 0)?;
        Ok(Self { layout, is_complex: true, ..self })
    }

    /// Bytes from the start of the data to the end of the last element.
    pub fn bytes(&self) -> u64 {
        self.layout.span(self.dtype.size()).end as u64
    }

    /// Whether the stored bytes need no decoding.
    pub fn is_native(&self) -> bool {
        !self.swapped && self.dtype != DType::Bool
    }

    /// Turns stored elements into native ones.
    pub fn decode(&self, bytes: &mut [u8]) {
        fn swap<const N: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
        }
        match (self.swapped, self.dtype.size()) {
            (true, 2) => swap::<2>(bytes),
            (true, 4) => swap::<4>(bytes),
            (true, _) => swap::<8>(bytes),
            // NumPy reads any nonzero byte as true, and saves it as it is: Pillow's masks hold 255.
            _ if self.dtype == DType::Bool => bytes.iter_mut().for_each(|b| *b = (*b).min(1)),
            _ => {}
        }
    }
}

/// Checks that a header is followed by just the data that it promises.
pub(super) fn check_size(expected: u64, found: u64) -> Result<(), Cause> {
    match found.cmp(&expected) {
        Ordering::Less => Err(Cause::Truncated { expected, found }),
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err(Cause::Surplus { expected }),
    }
}
