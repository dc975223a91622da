//! Turning a flat index into an offset, with no division instruction.

use core::ops::Add;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use crate::math::mul_high;

/// The most axes of one kind, kept or reduced, that are left once neighbours are merged.
pub const MAX_AXES: usize = 16;

/// A divisor with its reciprocal, so that dividing is a multiplication and a shift.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Divisor {
    value: u64,
    multiplier: u64,
    small_multiplier: u32,
    shift: u32,
}

impl Divisor {
    /// One.
    pub const ONE: Self =
        Self { value: 1, multiplier: 1 << 63, small_multiplier: 1 << 31, shift: 0 };

    /// Prepares to divide by `value`, which is from 1 to 2^63.
    pub fn new(value: u64) -> Self {
        let shift = value.next_power_of_two().trailing_zeros();
        let multiplier = (1_u128 << (63 + shift)).div_ceil(value.into()) as u64;
        Self { value, multiplier, small_multiplier: multiplier.div_ceil(1 << 32) as u32, shift }
    }

    /// The divisor.
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.value
    }

    /// The quotient and remainder of a `dividend` under 2^63.
    #[inline(always)]
    pub fn divide(&self, dividend: u64) -> (u64, u64) {
        let quotient =
            ((u128::from(dividend << 1) * u128::from(self.multiplier)) >> 64) as u64 >> self.shift;
        (quotient, dividend - quotient * self.value)
    }

    /// As [`divide`](Self::divide) in fewer instructions, where both numbers are under 2^31.
    #[inline(always)]
    pub fn divide_small(&self, dividend: u32) -> (u32, u32) {
        let quotient = mul_high(dividend << 1, self.small_multiplier) >> self.shift;
        (quotient, dividend - quotient * self.value as u32)
    }
}

/// Two offsets that move together: one through memory, and one through C order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Offset {
    /// In bytes.
    pub data: i64,
    /// Along kept axes it counts outputs, and along reduced axes positions.
    pub index: i64,
}

impl Offset {
    /// This step taken `count` times.
    #[inline(always)]
    pub fn times(self, count: u64) -> Self {
        Self {
            data: self.data.wrapping_mul(count as i64),
            index: self.index.wrapping_mul(count as i64),
        }
    }
}

impl Add for Offset {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            data: self.data.wrapping_add(other.data),
            index: self.index.wrapping_add(other.index),
        }
    }
}

/// One axis of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// Coordinates along it.
    pub extent: u64,
    /// From one coordinate to the next.
    pub step: Offset,
}

impl Axis {
    /// An axis with one coordinate.
    pub const UNIT: Self = Self { extent: 1, step: Offset { data: 0, index: 0 } };
}

/// Axes that a flat index counts through, innermost first.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern, Zeroable)]
#[repr(C)]
pub struct Axes {
    /// Coordinates in all.
    pub count: u64,
    /// The outermost axis stands apart: it needs no division, and is often the only one.
    outermost: Offset,
    inner_len: InnerLen,
    inner: [InnerAxis; MAX_AXES - 1],
}

/// A number under [`MAX_AXES`], which no safe cast can exceed.
#[derive(Clone, Copy, Debug, NoUninit, Zeroable)]
#[repr(transparent)]
struct InnerLen(u64);

// SAFETY: it is a `u64`, and this is its only rule.
unsafe impl CheckedBitPattern for InnerLen {
    type Bits = u64;

    fn is_valid_bit_pattern(&len: &u64) -> bool {
        len < MAX_AXES as u64
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct InnerAxis {
    extent: Divisor,
    step: Offset,
}

impl Axes {
    /// Prepares up to [`MAX_AXES`] axes, innermost first, none of them empty.
    pub fn new(axes: &[Axis]) -> Self {
        let mut this =
            Self { count: axes.iter().map(|axis| axis.extent).product(), ..Self::zeroed() };
        if let Some((outermost, inner)) = axes.split_last() {
            this.outermost = outermost.step;
            this.inner_len = InnerLen(inner.len() as u64);
            for (slot, axis) in this.inner[..inner.len()].iter_mut().zip(inner) {
                *slot = InnerAxis { extent: Divisor::new(axis.extent), step: axis.step };
            }
        }
        this
    }

    /// The step of the one axis, if there is no other.
    #[inline(always)]
    pub fn only_step(&self) -> Option<Offset> {
        (self.inner_len.0 as u32 == 0).then_some(self.outermost)
    }

    /// [`locate_small`](Self::locate_small) with no loop, if there are just two axes.
    #[inline(always)]
    pub fn two_axis_locator(&self) -> Option<impl Fn(u32) -> (u32, i64)> {
        (self.inner_len.0 as u32 == 1).then_some(|index: u32| {
            let (inner, outer) = (self.inner[0].step, self.outermost);
            let (lap, coordinate) = self.inner[0].extent.divide_small(index);
            (
                inner.data as u32 * coordinate + outer.data as u32 * lap,
                inner.index * i64::from(coordinate) + outer.index * i64::from(lap),
            )
        })
    }

    /// The offset of coordinate `index`.
    #[inline(always)]
    pub fn locate(&self, mut index: u64) -> Offset {
        let mut offset = Offset::default();
        self.for_each_inner(|InnerAxis { extent, step }| {
            let (quotient, coordinate) = extent.divide(index);
            (offset, index) = (offset + step.times(coordinate), quotient);
        });
        offset + self.outermost.times(index)
    }

    /// As [`locate`](Self::locate) in fewer instructions, where the count is under 2^31.
    #[inline(always)]
    pub fn locate_few(&self, mut index: u32) -> Offset {
        let mut offset = Offset::default();
        self.for_each_inner(|InnerAxis { extent, step }| {
            let (quotient, coordinate) = extent.divide_small(index);
            (offset, index) = (offset + step.times(coordinate.into()), quotient);
        });
        offset + self.outermost.times(index.into())
    }

    /// The low half of the `data` of [`locate_few`](Self::locate_few), and its `index`. Neither
    /// compiler would narrow that method's loop.
    #[inline(always)]
    pub fn locate_small(&self, mut index: u32) -> (u32, i64) {
        let advance = |(data, index): (u32, i64), step: Offset, coordinate: u32| {
            let data = data.wrapping_add((step.data as u32).wrapping_mul(coordinate));
            (data, index + step.index * i64::from(coordinate))
        };
        let mut offset = (0, 0);
        self.for_each_inner(|InnerAxis { extent, step }| {
            let (quotient, coordinate) = extent.divide_small(index);
            (offset, index) = (advance(offset, *step, coordinate), quotient);
        });
        advance(offset, self.outermost, index)
    }

    #[inline(always)]
    fn for_each_inner(&self, mut visit: impl FnMut(&InnerAxis)) {
        // By index and not by iterator: the parameters cannot be read through a moving pointer.
        for axis in 0..self.inner_len.0 as u32 {
            // SAFETY: an `InnerLen` is at most the array's length.
            visit(unsafe { self.inner.get_unchecked(axis as usize) });
        }
    }
}
