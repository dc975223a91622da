//! A view's span: the bytes from its lowest element to the end of its highest. The gaps between
//! elements may belong to another view, which may be writing them, so they are never read.

use std::ops::Range;

use crate::TensorView;

/// Which bytes of a span are elements.
pub(crate) struct Footprint {
    /// Innermost first. The first steps through the bytes of one run of elements.
    levels: Vec<Level>,
}

#[derive(Clone, Copy)]
struct Level {
    extent: usize,
    stride: usize,
}

impl Footprint {
    /// `axes` gives the extent and the size of the stride, in bytes, of each axis. None is empty.
    pub fn new(element_size: usize, axes: impl Iterator<Item = (usize, usize)>) -> Self {
        let moving = axes.filter(|&(extent, stride)| extent > 1 && stride > 0);
        let mut levels = vec![Level { extent: element_size, stride: 1 }];
        levels.extend(moving.map(|(extent, stride)| Level { extent, stride }));
        levels.sort_by_key(|level| level.stride);
        levels.dedup_by(|outer, inner| {
            let steps = outer.stride / inner.stride;
            let continues = outer.stride.is_multiple_of(inner.stride) && steps <= inner.extent;
            if continues {
                inner.extent += (outer.extent - 1) * steps;
            }
            continues
        });
        Self { levels }
    }

    /// Calls `each` with every run of elements, cut to `window`. Runs may overlap.
    pub fn visit(&self, window: &Range<usize>, each: &mut impl FnMut(Range<usize>)) {
        visit_from(0, &self.levels, window, each);
    }
}

fn visit_from(
    start: usize,
    levels: &[Level],
    window: &Range<usize>,
    each: &mut impl FnMut(Range<usize>),
) {
    let Some((&Level { extent, stride }, inner)) = levels.split_last() else { return };
    if inner.is_empty() {
        let run = start.max(window.start)..(start + extent).min(window.end);
        if !run.is_empty() {
            each(run);
        }
        return;
    }
    let reach: usize = inner.iter().map(|level| (level.extent - 1) * level.stride).sum();
    let steps_to = |end: usize| end.saturating_sub(start).div_ceil(stride).min(extent);
    for index in steps_to(window.start.saturating_sub(reach))..steps_to(window.end) {
        visit_from(start + index * stride, inner, window, each);
    }
}

/// The bytes of a view's span that it borrows.
pub(crate) struct Span<'a> {
    view: &'a TensorView<'a>,
    /// Where the span is in the view's buffer.
    range: Range<usize>,
    /// Which bytes are borrowed, unless all are.
    footprint: Option<Footprint>,
}

impl<'a> Span<'a> {
    pub fn of(view: &'a TensorView<'a>) -> Self {
        let (layout, size) = (view.layout(), view.dtype().size());
        let strides =
            layout.strides().iter().map(|stride| stride.unsigned_abs().wrapping_mul(size));
        let footprint = (!view.borrows_gaps() && !layout.is_empty())
            .then(|| Footprint::new(size, layout.shape().iter().copied().zip(strides)))
            .filter(|footprint| footprint.levels.len() > 1);
        Self { view, range: layout.span(size), footprint }
    }

    /// The whole span: where it lies if all of it is borrowed, or else a copy with zeros in the gaps.
    #[cfg(any(feature = "emulator", test))]
    pub fn bytes(&self) -> crate::Result<std::borrow::Cow<'a, [u8]>> {
        Ok(match self.footprint {
            None if self.range.is_empty() => Vec::new().into(),
            // SAFETY: the view borrows every one of these bytes.
            None => unsafe { &*self.view.span() }.into(),
            Some(_) => {
                let mut copy = crate::tensor::allocate(self.range.len())?;
                self.read(self.range.start, &mut copy);
                copy.into()
            }
        })
    }

    /// Fills `out` from byte `offset` of the view's buffer. Where the view does not borrow a byte,
    /// `out` stays as it is.
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        let Range { start, end } = self.range;
        assert!(
            start <= offset && offset.saturating_add(out.len()) <= end,
            "a read leaves the view"
        );
        let (first, window) =
            (self.view.span().cast::<u8>(), offset - start..offset - start + out.len());
        let mut copy = |run: Range<usize>| {
            let to = &mut out[run.start - window.start..run.end - window.start];
            // SAFETY: the view borrows the run, which `out` therefore cannot be part of.
            unsafe { first.add(run.start).copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) }
        };
        match &self.footprint {
            Some(footprint) => footprint.visit(&window, &mut copy),
            None => copy(window.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use ndarray::{Array2, s};

    use super::*;
    use crate::{DType, Layout};

    #[test]
    fn every_element_is_read_and_no_gap() {
        let mut random = fastrand::Rng::with_seed(1);
        let buffer: Vec<u8> = (0..4000).map(|_| random.u8(1..)).collect();
        for _ in 0..3000 {
            let dtype = random.choice([DType::U8, DType::F16, DType::F32]).unwrap();
            let shape: Vec<_> = (0..random.usize(..5)).map(|_| random.usize(1..5)).collect();
            let most = random.isize(1..30);
            let strides: Vec<_> = shape.iter().map(|_| random.isize(-most..=most)).collect();
            let mut expected = vec![0; buffer.len()];
            for index in ndarray::indices(&shape[..]) {
                let at: isize = (0..shape.len()).map(|a| index[a] as isize * strides[a]).sum();
                let element =
                    (500 + at) as usize * dtype.size()..(501 + at) as usize * dtype.size();
                expected[element.clone()].copy_from_slice(&buffer[element]);
            }
            let layout = Layout::new(&shape, &strides, 500).unwrap();
            // SAFETY: the layout stays inside the buffer.
            let view = unsafe { TensorView::from_raw_parts(buffer.as_ptr(), dtype, layout) };
            let span = Span::of(&view);
            assert_eq!(*span.bytes().unwrap(), expected[span.range.clone()], "{view:?}");

            let from = random.usize(span.range.clone());
            let mut piece = vec![0; random.usize(..=span.range.end - from)];
            span.read(from, &mut piece);
            assert_eq!(piece, expected[from..][..piece.len()], "{view:?}");
        }
    }

    #[test]
    fn a_view_with_no_gaps_is_not_copied() {
        let x = Array2::<f32>::ones((4, 6));
        let is_copied = |view: TensorView| matches!(Span::of(&view).bytes(), Ok(Cow::Owned(_)));
        assert!(!is_copied(x.t().into()));
        assert!(!is_copied(x.slice(s![1..;-1, ..;-1]).into()));
        assert!(!is_copied(x.broadcast((3, 4, 6)).unwrap().into()));
        assert!(is_copied(x.slice(s![.., 1..]).into()));
    }
}
