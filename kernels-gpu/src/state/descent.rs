//! An exact sum of elements that can be read again and again, with no accumulator. Each reading adds a
//! band of their bits, from the top down, until those below can no longer change the rounding.

use super::leading::Leading;
use super::total::Float;
use crate::fold::Rereadable;

/// The most bits in a band.
const BAND: i32 = 63;
/// The length to which a total may be shifted up, leaving room for a band's sum.
const ROOM: i32 = 126;
/// The length at which a total has enough bits for any result.
const ENOUGH: i32 = ROOM - 2;
/// What is still unread comes to less than one unit for each element, so to under half of `2^GUARD`.
const GUARD: i32 = 32;

/// A sum, as far as it has been read. Places count bits from that of the least subnormal.
pub(super) struct Descent {
    /// The sum of the bits at `unit` and above.
    total: i128,
    unit: i32,
    /// The place above every bit that is unread, or 0 if none is.
    top: i32,
}

/// The mantissa of `value`, the place of its lowest bit, and the place above its highest. One that is
/// not finite counts as zero.
#[inline(always)]
fn bits_of<V: Float>(value: V) -> (u64, i32, i32) {
    let (mantissa, field) = value.mantissa_and_field();
    let lowest = field.max(1) as i32 - 1;
    match mantissa == 0 || field == V::INFINITE_FIELD {
        true => (0, 0, 0),
        false => (mantissa, lowest, lowest + V::MANTISSA_BITS as i32),
    }
}

impl Descent {
    /// Reads `elements` once, to find where to start, and shows each to `visit`.
    #[inline(always)]
    pub fn start<V: Float>(elements: &impl Rereadable<V>, mut visit: impl FnMut(V)) -> Self {
        let mut top = 0;
        elements.for_each(|value| {
            visit(value);
            top = top.max(bits_of(value).2);
        });
        Self { total: 0, unit: 0, top: elements.merge(top, i32::max) }
    }

    #[inline(always)]
    fn len(&self) -> i32 {
        (i128::BITS - self.total.unsigned_abs().leading_zeros()) as i32
    }

    /// Adds bands until the total has `len` bits, or none is left.
    #[inline(always)]
    fn read_to<V: Float>(&mut self, len: i32, elements: &impl Rereadable<V>, has_signs: bool) {
        loop {
            let goes_on = self.len() < len && self.top != 0;
            if !elements.any(goes_on) {
                return;
            }
            let width = if goes_on { BAND.min(ROOM - self.len()) } else { 0 };
            let unit = if self.total == 0 { self.top } else { self.unit } - width;
            let (mut band, mut top) = (0_i128, 0);
            elements.for_each(|value| {
                let (mantissa, lowest, above) = bits_of(value);
                let shifted = match lowest >= unit {
                    true => mantissa.unbounded_shl((lowest - unit) as u32),
                    false => mantissa.unbounded_shr((unit - lowest) as u32),
                };
                let share = (shifted & ((1 << width) - 1)) as i64;
                band += i128::from(if has_signs && value.has_minus() { -share } else { share });
                top = top.max(if lowest < unit { above } else { 0 });
            });
            let total = (self.total << width) + elements.merge(band, i128::wrapping_add);
            *self = Self { total, unit, top: elements.merge(top, i32::max).min(unit).max(0) };
        }
    }

    /// The first bits of the sum of the finite `elements`, or of their magnitudes unless it
    /// `has_signs`. `None` if that is zero. `least` is the exponent of the least subnormal.
    #[inline(always)]
    pub fn leading<V: Float>(
        mut self,
        elements: &impl Rereadable<V>,
        has_signs: bool,
        least: i32,
    ) -> Option<Leading> {
        self.read_to(ENOUGH, elements, has_signs);
        // A total that is still short is exact.
        let lacking = (ENOUGH - self.len()).max(0);
        let (total, exponent) = (self.total << lacking, least + self.unit - lacking + GUARD);
        let nearest = (total + (1 << (GUARD - 1))) >> GUARD;
        // Of the rest, only the sign matters.
        self.total = total - (nearest << GUARD);
        self.read_to(GUARD + 1, elements, has_signs);
        let is_less = self.total != 0 && (self.total < 0) != (nearest < 0);
        (nearest != 0).then(|| Leading {
            bits: nearest.unsigned_abs() - u128::from(is_less),
            exponent,
            is_inexact: self.total != 0,
            is_negative: nearest < 0,
        })
    }
}
