//! What the caller wants for an output with no elements.

use std::num::ParseFloatError;
use std::str::FromStr;

use pyo3::prelude::*;
use warpfold::Reduction;

/// A number, in the first of these types that holds it.
#[derive(Clone, Copy, FromPyObject)]
pub enum Fill {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Fill {
    pub fn give(fill: Option<Self>, reduction: Reduction) -> Reduction {
        match fill {
            None => reduction,
            Some(Self::Signed(value)) => reduction.fill(value),
            Some(Self::Unsigned(value)) => reduction.fill(value),
            Some(Self::Float(value)) => reduction.fill(value),
        }
    }
}

impl FromStr for Fill {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text.parse().map(Self::Signed))
            .or_else(|_| text.parse().map(Self::Unsigned))
            .or_else(|_| text.parse().map(Self::Float))
    }
}
