//! The statistics of one tensor, or of several together.

/// The first six are over the finite elements. NaN stands for undefined.
#[derive(Clone, Copy)]
pub struct Figures {
    min: f64,
    max: f64,
    absmax: f64,
    mean: f64,
    std: f64,
    l2: f64,
    nan: u64,
    inf: u64,
    zero: u64,
    pub elements: u64,
}

impl Figures {
    /// From the fields of `Op::Stats` over all of a tensor's `elements`.
    pub fn new(fields: [f64; 9], elements: usize) -> Self {
        let [min, max, absmax, mean, std, l2, nan, inf, zero] = fields;
        let [nan, inf, zero] = [nan, inf, zero].map(|count| count as u64);
        Self { min, max, absmax, mean, std, l2, nan, inf, zero, elements: elements as u64 }
    }

    /// The figures of all the parts' elements. No step overflows unless its result does.
    pub fn total(parts: &[Self]) -> Self {
        let sum = |count: fn(&Self) -> u64| parts.iter().map(count).sum::<u64>();
        let finite = sum(Self::finite);
        let weighted = || {
            let defined = parts.iter().filter(|part| part.finite() > 0);
            defined.map(|part| (part.finite() as f64 / finite as f64, part))
        };
        let mean = weighted().map(|(share, part)| share * part.mean).reduce(|a, b| a + b);
        let mean = mean.unwrap_or(f64::NAN);
        // Halved, so that the difference of two means cannot overflow.
        let spreads = weighted().map(|(share, part)| {
            share.sqrt() * (part.std / 2.0).hypot(part.mean / 2.0 - mean / 2.0)
        });
        let fold = |figure: fn(&Self) -> f64, start, join: fn(f64, f64) -> f64| {
            parts.iter().map(figure).fold(start, join)
        };
        let (min, max) = (fold(|x| x.min, f64::NAN, f64::min), fold(|x| x.max, f64::NAN, f64::max));
        Self {
            min,
            max,
            absmax: fold(|x| x.absmax, 0.0, f64::max),
            mean,
            // The shares need not add up to exactly 1, which would give equal values a spread.
            std: if min == max {
                0.0
            } else {
                2.0 * spreads.reduce(f64::hypot).unwrap_or(f64::NAN)
            },
            l2: fold(|x| x.l2, 0.0, f64::hypot),
            nan: sum(|x| x.nan),
            inf: sum(|x| x.inf),
            zero: sum(|x| x.zero),
            elements: sum(|x| x.elements),
        }
    }

    fn finite(&self) -> u64 {
        self.elements - self.nan - self.inf
    }

    pub fn is_finite(&self) -> bool {
        self.finite() == self.elements
    }

    /// The first fields of `Op::Stats`, where they are defined.
    pub fn measures(&self) -> [Option<f64>; 6] {
        [self.min, self.max, self.absmax, self.mean, self.std, self.l2]
            .map(|value| Some(value).filter(|value| !value.is_nan()))
    }

    /// The remaining fields.
    pub fn counts(&self) -> [u64; 3] {
        [self.nan, self.inf, self.zero]
    }
}
