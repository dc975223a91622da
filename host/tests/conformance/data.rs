//! The elements of one output, plain or hard.

use fastrand::Rng;
use warpfold::DType;

use crate::reference::format::{Format, mask};
use crate::request::pick;

/// What floats are like. Integers have fewer parts to be hard, and take the nearest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    /// Between -4 and 4.
    Plain,
    /// Never zero or negative, so that every element shows in a sum.
    Positive,
    /// Factors whose product stays in range.
    NearOne,
    /// Small differences on a large value.
    Offset,
    /// Any finite bits.
    FullRange,
    /// A few binades, anywhere in the range.
    Scaled,
    Huge,
    Subnormal,
    /// Zeros of both signs, and now and then something else.
    Zeros,
    /// Three values, many times over.
    Ties,
    /// Values and their negations, and a little that is left.
    Cancelling,
    /// Large values that cancel, and small ones that they hide from an `f64` sum.
    Doubtful,
    /// Factors of any size, and their reciprocals.
    Reciprocals,
    /// A sum at or beside the midpoint of two results.
    Halfway,
    /// Every element beats those before it.
    Rising,
    /// Logarithms of probabilities, whose logsumexp is nearly zero.
    LogProbabilities,
    /// Plain, with a few infinities and NaNs.
    Sprinkled,
    /// Infinities and NaNs, with a few plain values.
    NonFinite,
    /// Another flavour for each output.
    Assorted,
}

use Flavour::*;

pub const FLAVOURS: [Flavour; 18] = [
    Plain,
    Positive,
    NearOne,
    Offset,
    FullRange,
    Scaled,
    Huge,
    Subnormal,
    Zeros,
    Ties,
    Cancelling,
    Doubtful,
    Reciprocals,
    Halfway,
    Rising,
    LogProbabilities,
    Sprinkled,
    NonFinite,
];

impl Flavour {
    /// The bits of `count` elements.
    pub fn generate(self, dtype: DType, count: usize, rng: &mut Rng) -> Vec<u64> {
        let flavour = if self == Assorted { pick(&FLAVOURS, rng) } else { self };
        match Format::of(dtype) {
            _ if count == 0 => Vec::new(),
            Some(format) => floats(flavour, format, count, rng),
            None => integers(flavour, mask(dtype), count, rng),
        }
    }
}

fn integers(flavour: Flavour, mask: u64, count: usize, rng: &mut Rng) -> Vec<u64> {
    let (signed_max, base) = (mask >> 1, rng.u64(..));
    let extremes = [0, 1, mask, mask - 1, signed_max, signed_max + 1];
    let (few, extreme) = ([(); 3].map(|()| rng.u64(..)), pick(&extremes, rng));
    let element = |index: usize| match flavour {
        Plain | Cancelling | Doubtful => rng.i64(-100..=100) as u64,
        Positive => rng.u64(1..=signed_max.clamp(1, 1000)),
        NearOne | Reciprocals => rng.u64(..) | 1,
        Offset | LogProbabilities => base ^ rng.u64(..8),
        Scaled | Halfway => rng.u64(..) >> (base % 64),
        Huge => extreme,
        Subnormal => rng.u64(..3),
        Zeros => u64::from(rng.usize(..count) == 0) << rng.u32(..mask.count_ones()),
        Ties => pick(&few, rng),
        Rising => index as u64,
        Sprinkled | NonFinite => pick(&extremes, rng),
        FullRange | Assorted => rng.u64(..),
    };
    (0..count).map(element).map(|bits| bits & mask).collect()
}

fn floats(flavour: Flavour, format: Format, count: usize, rng: &mut Rng) -> Vec<u64> {
    let (binade, max) = (1_u64 << format.fraction_bits, format.max());
    let signed = |unsigned: u64, rng: &mut Rng| format.sign(rng.bool()) | unsigned.min(max);
    let any = |rng: &mut Rng| signed(rng.u64(..=max), rng);
    let plain = |rng: &mut Rng| format.truncate(8.0 * rng.f64() - 4.0);
    // NaNs come with either sign and any payload, signalling ones too.
    let special = |kind: u8, rng: &mut Rng| match kind {
        0 | 1 => format.infinity(kind == 0),
        _ => format.sign(rng.bool()) | rng.u64(format.infinity(false) + 1..format.sign(true)),
    };
    let (base, sign, kind) = (rng.u64(..=max), format.sign(rng.bool()), rng.u8(..4));
    let few = [plain(rng), plain(rng), any(rng)];
    let element = |index: usize| match flavour {
        Plain | Assorted => plain(rng),
        Positive => format.truncate(0.5 + rng.f64()),
        NearOne => {
            let step = (rng.f64() - 0.5) / (count as f64).sqrt();
            signed(format.truncate(step.exp() + 0.4 / binade as f64), rng)
        }
        Offset => sign | (base + rng.u64(..=1 << (2 * kind))).min(max),
        FullRange | Reciprocals => any(rng),
        Scaled => signed(base + rng.u64(..4 * binade), rng),
        Cancelling if kind < 2 => plain(rng),
        Cancelling => any(rng),
        Doubtful if index % 3 == 2 || count - index <= count % 3 => plain(rng),
        // Two `f64`s hold a sum of terms of two sizes, but not of three.
        Doubtful if format == Format::F64 => signed(rng.u64(max / 8 * 5..max - max / 16), rng),
        Doubtful => signed(rng.u64(max - max / 8..max - max / 16), rng),
        Huge => signed(max - rng.u64(..=u64::from(kind) * binade), rng),
        Subnormal => signed(rng.u64(..if kind == 0 { 4 } else { 2 * binade }), rng),
        Zeros if rng.usize(..2 * count) == 0 => any(rng),
        Zeros if kind == 0 => sign,
        Zeros | Halfway => signed(0, rng),
        Ties => pick(&few, rng),
        Rising => format.truncate((index as f64 - 9.0) * [0.01, 0.3, 1.0, 50.0][kind as usize]),
        LogProbabilities => format.truncate(((0.5 + rng.f64()) / count as f64).ln()),
        Sprinkled if rng.usize(..count) < 2 => special(rng.u8(kind..4), rng),
        NonFinite if rng.usize(..2 * count) != 0 => special(pick(&[kind, kind, 3], rng), rng),
        Sprinkled | NonFinite => plain(rng),
    };
    let mut elements: Vec<u64> = (0..count).map(element).collect();

    let value = |bits: u64| format.decode(bits).to_f64();
    match flavour {
        Cancelling | Reciprocals => {
            for pair in elements.chunks_exact_mut(2) {
                pair[1] = match flavour {
                    Cancelling => pair[0] ^ format.sign(true),
                    _ => format.truncate(1.0 / value(pair[0])),
                };
            }
        }
        Doubtful => {
            elements.chunks_exact_mut(3).for_each(|trio| trio[1] = trio[0] ^ format.sign(true));
        }
        Halfway => {
            let half_ulp = (value(base) - value(base.saturating_sub(1))) / 2.0;
            let nudge = if kind == 0 { 0 } else { signed(rng.u64(..=base / 4), rng) };
            let terms = [base, format.truncate(half_ulp), nudge];
            elements.iter_mut().zip(terms).for_each(|(element, term)| *element = sign ^ term);
        }
        _ => return elements,
    }
    rng.shuffle(&mut elements);
    elements
}
