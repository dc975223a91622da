//! The types that the command line names: the library's, and the complex ones.

use std::fmt;

use warpfold::files::StoredTensor;
use warpfold::{DType, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub struct ElementType {
    /// The type itself, or that of each part.
    pub scalar: DType,
    pub is_complex: bool,
}

impl ElementType {
    pub fn all() -> impl Iterator<Item = Self> {
        let real = DType::ALL.iter().map(|&scalar| Self { scalar, is_complex: false });
        real.chain([DType::F32, DType::F64].map(|scalar| Self { scalar, is_complex: true }))
    }

    pub fn of_stored(tensor: &StoredTensor) -> Self {
        Self { scalar: tensor.dtype(), is_complex: tensor.is_complex() }
    }

    pub fn of_result(result: &Tensor) -> Self {
        Self { scalar: result.dtype(), is_complex: result.is_complex() }
    }

    pub fn real(self) -> Option<DType> {
        (!self.is_complex).then_some(self.scalar)
    }

    pub fn name(self) -> &'static str {
        match self.real() {
            Some(dtype) => dtype.name(),
            None if self.scalar == DType::F32 => "c64",
            None => "c128",
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The shape of `result`, counting each complex value once.
pub fn shape_of(result: &Tensor) -> &[usize] {
    &result.shape()[..result.shape().len() - usize::from(result.is_complex())]
}
