//! Where a tensor's elements lie in a buffer.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Error, Result};

/// No count or offset may pass this many elements, so that it fits an `isize` in bytes too.
pub(crate) const LIMIT: usize = isize::MAX as usize / 256;

/// A value for each axis. The usual ranks need no allocation, which a small call would notice.
pub(crate) type PerAxis<T> = SmallVec<[T; 6]>;

/// A shape, with strides and an offset counted in elements. Strides may be negative or zero.
///
/// ```
/// use warpfold::Layout;
///
/// // The rows of a 2x3 matrix, last row first.
/// let flipped = Layout::new(&[2, 3], &[-3, 1], 3)?;
/// assert_eq!(flipped.len(), 6);
/// assert!(Layout::c_order(&[2, 0])?.is_empty());
/// # Ok::<(), warpfold::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
}

impl Layout {
    /// A layout whose element `[0, 0, ...]` is `offset` elements into its buffer.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        if shape.len() != strides.len() {
            return Err(Error::StrideCount { rank: shape.len(), strides: strides.len() });
        }
        let layout = Self::unchecked(shape, strides, offset);
        layout.check()?;
        Ok(layout)
    }

    /// A dense layout in which the last axis varies fastest.
    pub fn c_order(shape: &[usize]) -> Result<Self> {
        let mut strides = dense_strides(shape.iter().rev());
        strides.reverse();
        Self::new(shape, &strides, 0)
    }

    /// A dense layout in which the first axis varies fastest.
    pub fn fortran_order(shape: &[usize]) -> Result<Self> {
        Self::new(shape, &dense_strides(shape.iter()), 0)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The elements before element `[0, 0, ...]` in the buffer.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// A layout that must pass [`check`](Self::check) before it is used.
    pub(crate) fn unchecked(shape: &[usize], strides: &[isize], offset: usize) -> Self {
        Self { shape: PerAxis::from_slice(shape), strides: PerAxis::from_slice(strides), offset }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let count =
            self.shape.iter().fold(1_usize, |count, &extent| count.saturating_mul(extent.max(1)));
        let (before, after) = self.reach();
        if count > LIMIT || self.offset.saturating_add(after) > LIMIT {
            return Err(Error::TooLarge { shape: self.shape.to_vec() });
        }
        if before > self.offset {
            return Err(Error::BeforeBuffer { elements: before - self.offset });
        }
        Ok(())
    }

    /// The same elements, repeated to fill `shape` by NumPy's rules, which must allow that.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mut strides = PerAxis::from_elem(0, shape.len() - self.shape.len());
        let own = self.shape.iter().zip(&self.strides);
        strides.extend(own.map(|(&extent, &stride)| if extent == 1 { 0 } else { stride }));
        Self::new(shape, &strides, self.offset)
    }

    /// How many elements the view reaches before and after element `[0, 0, ...]`.
    pub(crate) fn reach(&self) -> (usize, usize) {
        if self.is_empty() {
            return (0, 0);
        }
        let towards = |sign: isize| {
            let axes =
                self.shape.iter().zip(&self.strides).filter(|(_, stride)| stride.signum() == sign);
            axes.fold(0_usize, |reach, (extent, stride)| {
                reach.saturating_add((extent - 1).saturating_mul(stride.unsigned_abs()))
            })
        };
        (towards(-1), towards(1))
    }

    /// The bytes of the buffer from the lowest element to the end of the highest.
    pub(crate) fn span(&self, element_size: usize) -> Range<usize> {
        let (before, after) = self.reach();
        if self.is_empty() {
            0..0
        } else {
            (self.offset - before) * element_size..(self.offset + after + 1) * element_size
        }
    }
}

/// Strides for axes given innermost first. They saturate, for `check` to refuse.
pub(crate) fn dense_strides<'a>(extents: impl Iterator<Item = &'a usize>) -> PerAxis<isize> {
    let mut next = 1_isize;
    extents
        .map(|&extent| {
            let after = next.saturating_mul(extent.max(1).try_into().unwrap_or(isize::MAX));
            std::mem::replace(&mut next, after)
        })
        .collect()
}
