//! Tensors in host memory whose element type is known at run time.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayBase, ArrayD, ArrayRef, ArrayView, Data, Dimension};

use crate::{DType, Element, Error, Layout, Result};

/// A borrowed tensor with any strides. An `ndarray` array or view, or a slice, converts into one.
#[derive(Clone)]
pub struct TensorView<'a> {
    buffer: *const u8,
    dtype: DType,
    layout: Layout,
    /// Whether the bytes between its elements are borrowed too.
    borrows_gaps: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: a view only reads plain data, as a shared slice does.
unsafe impl Send for TensorView<'_> {}
// SAFETY: as above.
unsafe impl Sync for TensorView<'_> {}

impl<'a> TensorView<'a> {
    /// Views `bytes` as elements in native byte order. They need no alignment. Each `bool` must be
    /// 0 or 1; other bytes count as the `u8` they are.
    pub fn new(bytes: &'a [u8], dtype: DType, layout: Layout) -> Result<Self> {
        let needed = layout.span(dtype.size()).end;
        if bytes.len() < needed {
            return Err(Error::BufferSize { buffer: "input", needed, actual: bytes.len() });
        }
        // SAFETY: the layout stays inside `bytes`, which is borrowed for `'a`.
        let view = unsafe { Self::from_raw_parts(bytes.as_ptr(), dtype, layout) };
        Ok(Self { borrows_gaps: true, ..view })
    }

    /// As [`new`](Self::new), from the address of the buffer.
    ///
    /// # Safety
    /// For `'a`, the elements that `layout` names lie in one allocation, and nothing writes them.
    /// The bytes between them are never read.
    pub unsafe fn from_raw_parts(buffer: *const u8, dtype: DType, layout: Layout) -> Self {
        Self { buffer, dtype, layout, borrows_gaps: false, borrow: PhantomData }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The bytes of element number `index`, in C order.
    pub(crate) fn element(&self, mut index: usize) -> &'a [u8] {
        assert!(index < self.layout.len(), "there is no such element");
        let (mut at, size) = (self.layout.offset(), self.dtype.size());
        for (extent, stride) in self.layout.shape().iter().zip(self.layout.strides()).rev() {
            at = at.wrapping_add_signed((index % extent) as isize * stride);
            index /= extent;
        }
        // SAFETY: the view borrows each of its elements.
        unsafe { std::slice::from_raw_parts(self.buffer.wrapping_add(at * size), size) }
    }

    /// The elements of a view with one axis, as a type of their size.
    pub(crate) fn vector<T: bytemuck::Pod>(&self) -> impl Iterator<Item = T> {
        let (&[len], &[stride]) = (self.layout.shape(), self.layout.strides()) else {
            panic!("a vector has one axis")
        };
        assert_eq!(size_of::<T>(), self.dtype.size(), "the elements are of another size");
        let first = self.buffer.cast::<T>().wrapping_add(self.layout.offset());
        // SAFETY: the view borrows each of its elements, and any bytes are a `T`.
        (0..len as isize)
            .map(move |index| unsafe { first.wrapping_offset(index * stride).read_unaligned() })
    }

    /// The box of it that has only these coordinates along these axes.
    ///
    /// # Panics
    /// If they are not among its own.
    pub(crate) fn narrowed(&self, sides: impl Iterator<Item = (usize, Range<usize>)>) -> Self {
        let (mut shape, strides) = (self.layout.shape().to_vec(), self.layout.strides());
        let mut offset = self.layout.offset();
        for (axis, side) in sides {
            assert!(!side.is_empty() && side.end <= shape[axis], "a box leaves the view");
            shape[axis] = side.len();
            offset = offset.wrapping_add_signed((side.start as isize).wrapping_mul(strides[axis]));
        }
        Self { layout: Layout::unchecked(&shape, strides, offset), ..*self }
    }

    /// The same elements, with `axis` moved before the others.
    pub(crate) fn with_first(&self, axis: usize) -> Self {
        let (mut shape, mut strides) =
            (self.layout.shape().to_vec(), self.layout.strides().to_vec());
        shape[..=axis].rotate_right(1);
        strides[..=axis].rotate_right(1);
        Self { layout: Layout::unchecked(&shape, &strides, self.layout.offset()), ..*self }
    }

    /// A dense copy of its elements, with all its axes in this `order`, slowest first.
    pub(crate) fn gather(&self, order: &[usize]) -> Result<Vec<u8>> {
        let (layout, size) = (&self.layout, self.dtype.size());
        let mut copy = allocate(layout.len().saturating_mul(size))?;
        let moving = order.iter().filter(|&&axis| layout.shape()[axis] > 1);
        if !copy.is_empty() {
            let axes: Vec<_> = moving
                .map(|&axis| (layout.shape()[axis], layout.strides()[axis] * size as isize))
                .collect();
            let first = self.buffer.wrapping_add(layout.offset() * size);
            // SAFETY: the view borrows each of its elements.
            unsafe {
                match size {
                    1 => gather::<1>(first, &axes, copy.as_chunks_mut().0),
                    2 => gather::<2>(first, &axes, copy.as_chunks_mut().0),
                    4 => gather::<4>(first, &axes, copy.as_chunks_mut().0),
                    _ => gather::<8>(first, &axes, copy.as_chunks_mut().0),
                }
            }
        }
        Ok(copy)
    }

    pub(crate) fn borrows_gaps(&self) -> bool {
        self.borrows_gaps
    }

    /// From the lowest element to the end of the highest. To read it, use [`Span`](crate::span::Span).
    pub(crate) fn span(&self) -> *const [u8] {
        let span = self.layout.span(self.dtype.size());
        std::ptr::slice_from_raw_parts(self.buffer.wrapping_add(span.start), span.len())
    }

    /// Where past a 16-byte boundary a device's copy of the span starts: where the original does,
    /// if that suits the type, so that the copy is read as the original would be.
    #[cfg(any(feature = "gpu", feature = "emulator"))]
    pub(crate) fn skew(&self) -> usize {
        Some(self.span().addr() % 16)
            .filter(|skew| skew.is_multiple_of(self.dtype.size()))
            .unwrap_or(0)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for TensorView<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        let (before, _) = Layout::unchecked(view.shape(), view.strides(), 0).reach();
        let layout = Layout::unchecked(view.shape(), view.strides(), before);
        // SAFETY: the layout names exactly the elements that `view` borrows for `'a`.
        unsafe { Self::from_raw_parts(view.as_ptr().wrapping_sub(before).cast(), T::DTYPE, layout) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for TensorView<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for TensorView<'a> {
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element> From<&'a [T]> for TensorView<'a> {
    fn from(slice: &'a [T]) -> Self {
        ndarray::aview1(slice).into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for TensorView<'a> {
    fn from(vector: &'a Vec<T>) -> Self {
        vector.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for TensorView<'a> {
    fn from(array: &'a [T; N]) -> Self {
        array.as_slice().into()
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        // SAFETY: a tensor's bytes hold its whole layout.
        unsafe { Self::from_raw_parts(tensor.bytes.as_ptr(), tensor.dtype, tensor.layout.clone()) }
    }
}

impl<'a> From<&TensorView<'a>> for TensorView<'a> {
    fn from(view: &TensorView<'a>) -> Self {
        view.clone()
    }
}

/// An owned tensor in C order: the result of a reduction. Equality compares bits.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    bytes: Vec<u8>,
    dtype: DType,
    layout: Layout,
    is_complex: bool,
}

impl Tensor {
    /// A tensor of the elements in `bytes`, in native byte order.
    pub fn new(bytes: Vec<u8>, dtype: DType, shape: Vec<usize>) -> Result<Self> {
        let layout = Layout::c_order(&shape)?;
        let needed = layout.len() * dtype.size();
        if bytes.len() != needed {
            return Err(Error::BufferSize { buffer: "tensor", needed, actual: bytes.len() });
        }
        Ok(Self { bytes, dtype, layout, is_complex: false })
    }

    /// Marks the last axis, which has length 2, as the parts of complex numbers.
    #[cfg(feature = "files")]
    pub(crate) fn into_complex(self) -> Self {
        Self { is_complex: true, ..self }
    }

    /// Whether this is the sum or mean of a complex tensor in a file. Its last axis then holds the
    /// real and the imaginary part of each value, and its type is theirs.
    pub fn is_complex(&self) -> bool {
        self.is_complex
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The elements, in native byte order.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements, in native byte order.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Copies the elements into an array. It is an error if they are not of type `T`.
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        if T::DTYPE != self.dtype {
            return Err(Error::WrongDtype { actual: self.dtype, requested: T::DTYPE });
        }
        let elements = self.bytes.chunks_exact(size_of::<T>()).map(T::read).collect();
        ArrayD::from_shape_vec(self.shape(), elements)
            .map_err(|_| Error::TooLarge { shape: self.shape().to_vec() })
    }
}

/// Zeroed bytes, or an error where `vec!` would abort.
pub(crate) fn allocate(bytes: usize) -> Result<Vec<u8>> {
    bytemuck::allocation::try_zeroed_vec(bytes).map_err(|()| Error::OutOfMemory { bytes })
}

/// Fills `copy` with the elements that `axes`, as extents and strides in bytes, reach from `first`.
///
/// # Safety
/// They are readable, and as many as `copy` has.
unsafe fn gather<const SIZE: usize>(
    first: *const u8,
    axes: &[(usize, isize)],
    copy: &mut [[u8; SIZE]],
) {
    let (&(extent, stride), inner) = axes.split_first().unwrap_or((&(1, 0), &[]));
    let start = |index: usize| first.wrapping_offset(index as isize * stride);
    // SAFETY: the caller's contract.
    unsafe {
        if !inner.is_empty() {
            for (index, part) in copy.chunks_exact_mut(copy.len() / extent).enumerate() {
                gather(start(index), inner, part);
            }
        } else if stride == SIZE as isize {
            copy.copy_from_slice(std::slice::from_raw_parts(first.cast(), extent));
        } else {
            for (index, element) in copy.iter_mut().enumerate() {
                *element = start(index).cast::<[u8; SIZE]>().read();
            }
        }
    }
}
