//! Cuts some outputs into slabs: boxes that follow one another in C order, each with so few outputs
//! that their unpacked states stay in a cache.

use std::ops::Range;

use crate::layout::PerAxis;

/// The most bytes that a slab's unpacked states take.
const BYTES: usize = 512 << 10;

/// Axes of length 1 make no difference to the cut.
#[derive(Clone)]
pub(super) struct Slabs {
    shape: PerAxis<usize>,
    /// The extents of a whole slab.
    take: PerAxis<usize>,
}

impl Slabs {
    /// For outputs of this `shape`.
    pub fn new(shape: &[usize], state_size: usize) -> Self {
        let (mut take, mut room) = (PerAxis::from_slice(shape), BYTES / state_size);
        for take in take.iter_mut().rev() {
            let extent = (*take).max(1);
            // Pieces of about equal length.
            (*take, room) = (extent.div_ceil(extent.div_ceil(room.max(1))), room / extent);
        }
        Self { shape: shape.into(), take }
    }

    pub fn outputs(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().zip(&self.take).map(|(extent, &take)| extent.div_ceil(take)).product()
    }

    /// The coordinates of slab number `index` along each axis, last axis first.
    pub fn sides(&self, mut index: usize) -> impl Iterator<Item = Range<usize>> {
        self.shape.iter().zip(&self.take).rev().map(move |(&extent, &take)| {
            let pieces = extent.div_ceil(take);
            let start = index % pieces * take;
            index /= pieces;
            start..extent.min(start + take)
        })
    }

    /// Its outputs.
    pub fn range(&self, index: usize) -> Range<usize> {
        let (mut start, mut len, mut step) = (0, 1, 1);
        for (side, extent) in self.sides(index).zip(self.shape.iter().rev()) {
            (start, len, step) = (start + side.start * step, len * side.len(), step * extent);
        }
        start..start + len
    }
}

#[test]
fn slabs_follow_one_another_and_fit() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let shape: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..12)).collect();
        let room = rng.usize(1..200);
        let ranges = |shape: &[usize]| {
            let slabs = Slabs::new(shape, BYTES / room);
            (0..slabs.len()).map(|index| slabs.range(index)).collect::<Vec<_>>()
        };
        assert!(ranges(&shape).into_iter().flatten().eq(0..shape.iter().product()));
        assert!(ranges(&shape).iter().all(|range| (1..=room).contains(&range.len())));
        let with_units: Vec<_> = shape.iter().flat_map(|&extent| [1, extent, 1]).collect();
        assert_eq!(ranges(&with_units), ranges(&shape));
    }
}
