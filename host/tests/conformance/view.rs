//! Shapes, and parts to lay them out in memory.

use fastrand::Rng;
use warpfold::Layout;

use crate::request::{Request, pick};

/// A layout as plain data, in elements.
#[derive(Clone, Debug)]
pub struct View {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrangement {
    Dense,
    Fortran,
    Transposed,
    Reversed,
    Broadcast,
    /// Dense rows with spare elements after each.
    Padded,
    Gapped,
    Overlapping,
    /// Each axis in its own way.
    Mixed,
}

use Arrangement::*;

pub const ARRANGEMENTS: [Arrangement; 9] =
    [Dense, Fortran, Transposed, Reversed, Broadcast, Padded, Gapped, Overlapping, Mixed];

impl View {
    pub fn dense(shape: &[usize]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        Self { shape: shape.to_vec(), strides: (0..shape.len()).map(stride).collect(), offset: 0 }
    }

    /// The same view, `elements` further into its buffer.
    pub fn shifted(self, elements: usize) -> Self {
        Self { offset: self.offset + elements, ..self }
    }

    pub fn arranged(shape: &[usize], arrangement: Arrangement, rng: &mut Rng) -> Self {
        let mut innermost_first: Vec<usize> = (0..shape.len()).rev().collect();
        match arrangement {
            Fortran => innermost_first.reverse(),
            Transposed | Mixed => rng.shuffle(&mut innermost_first),
            _ => {}
        }
        let mut view = Self::dense(shape);
        let mut next = 1;
        for axis in innermost_first {
            let own = if arrangement == Mixed { pick(&ARRANGEMENTS, rng) } else { arrangement };
            let stride = match own {
                Broadcast if rng.bool() => 0,
                Padded if next > 1 => next + rng.usize(1..6),
                Gapped if next < 1 << 14 => next * rng.usize(1..4),
                Overlapping => rng.usize(1..=next),
                _ => next,
            };
            let last = stride * shape[axis].saturating_sub(1);
            view.strides[axis] = stride as isize;
            if own == Reversed && rng.u8(..4) != 0 {
                view.strides[axis] *= -1;
                view.offset += last;
            }
            next = next.max(last + if own == Overlapping { next } else { stride });
        }
        view.shifted(if rng.bool() { rng.usize(1..18) } else { 0 })
    }

    /// Elements in the shortest buffer that holds the view.
    pub fn span(&self) -> usize {
        if self.shape.contains(&0) {
            return self.offset;
        }
        let reach = |(&extent, &stride): (&usize, &isize)| (extent - 1) * stride.max(0) as usize;
        self.offset + self.shape.iter().zip(&self.strides).map(reach).sum::<usize>() + 1
    }

    /// Where each output's first element is, and where its elements are from there; in C order.
    pub fn groups(&self, request: &Request) -> (Vec<isize>, Vec<isize>) {
        let (mut outputs, mut members) = (vec![self.offset as isize], vec![0]);
        for (axis, (&extent, &stride)) in self.shape.iter().zip(&self.strides).enumerate() {
            let is_reduced = request.reduces(axis, self.shape.len());
            let offsets = if is_reduced { &mut members } else { &mut outputs };
            let along = |&start: &isize| (0..extent as isize).map(move |at| start + at * stride);
            *offsets = offsets.iter().flat_map(along).collect();
        }
        (outputs, members)
    }

    pub fn layout(&self) -> Layout {
        Layout::new(&self.shape, &self.strides, self.offset).expect("the layout is valid")
    }
}

/// 0, and the sizes within one of each power of two up to `most`. Vectors, tiles, warps, batches,
/// blocks and boxes all hold a power of two of elements.
pub fn boundaries(most: usize) -> Vec<usize> {
    let around = (2..=most.ilog2()).flat_map(|log| [(1 << log) - 1, 1 << log, (1 << log) + 1]);
    (0..3).chain(around).collect()
}

/// A shape of rank 0 to 16 with at most about `most` elements.
pub fn random_shape(most: usize, rng: &mut Rng) -> Vec<usize> {
    let rank = if rng.u8(..8) == 0 { rng.usize(..=16) } else { rng.usize(1..=4) };
    let mut room = most;
    let mut extent = |axes_left: usize| {
        let extent = match rng.u8(..64) {
            0 => 0,
            _ if axes_left > 4 => rng.usize(1..=room.min(3)),
            1..24 => pick(&boundaries(room)[1..], rng),
            _ => rng.usize(1..=room.min(if axes_left == 1 { 2000 } else { 24 })),
        };
        room = (room / extent.max(1)).max(1);
        extent
    };
    let mut shape: Vec<usize> = (1..=rank).rev().map(&mut extent).collect();
    rng.shuffle(&mut shape);
    shape
}
