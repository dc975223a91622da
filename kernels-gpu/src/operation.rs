//! What an op is: a name, the type and fields of its result, and the fold that computes it.

use core::any::TypeId;

use crate::dtype::DType;
use crate::fold::Fold;
use crate::options::AnyParams;

/// The description of an op.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Operation {
    /// What messages, the command line and Python call it.
    pub name: &'static str,
    /// The type of its result, for each type of input.
    pub result: fn(DType) -> DType,
    /// The fold that computes a request.
    pub fold: fn(&Request) -> Choice,
    /// See [`with_fields`](Self::with_fields).
    pub fields: &'static [&'static str],
    /// See [`needing_an_element`](Self::needing_an_element).
    pub needs_an_element: bool,
    /// See [`giving_an_index`](Self::giving_an_index).
    pub gives_an_index: bool,
    /// See [`with_fixed_options`](Self::with_fixed_options).
    pub has_fixed_options: bool,
    /// For an integer result of an op that needs an element: whether each field of an empty group is
    /// the greatest value of the type, and not the least.
    #[doc(hidden)]
    pub empty_is_greatest: &'static [bool],
    /// Whether it reads two inputs, with a binary fold.
    #[doc(hidden)]
    pub takes_pairs: bool,
    /// The binary fold that computes a request with weights, if it takes them.
    #[doc(hidden)]
    pub weighted: Option<fn(&Request) -> Choice>,
}

impl Operation {
    /// An op with one value for each output. Its value for no elements is what its fold makes of
    /// the identity. Where `result` gives a float, a caller may ask for another float type.
    pub const fn new(
        name: &'static str,
        result: fn(DType) -> DType,
        fold: fn(&Request) -> Choice,
    ) -> Self {
        Self {
            name,
            result,
            fold,
            fields: &[],
            needs_an_element: false,
            gives_an_index: false,
            has_fixed_options: false,
            empty_is_greatest: &[],
            takes_pairs: false,
            weighted: None,
        }
    }

    /// It gives these values for each output, along one more axis of the result.
    pub const fn with_fields(self, fields: &'static [&'static str]) -> Self {
        Self { fields, ..self }
    }

    /// It is an error for no elements.
    pub const fn needing_an_element(self) -> Self {
        Self { needs_an_element: true, ..self }
    }

    /// Its result is the `i64` index of an element, or -1 if all were NaNs that were left out.
    pub const fn giving_an_index(self) -> Self {
        Self { gives_an_index: true, ..self.needing_an_element() }
    }

    /// It gives no other type of result, and treats NaNs alike with and without `skip_nan`.
    pub const fn with_fixed_options(self) -> Self {
        Self { has_fixed_options: true, ..self }
    }

    /// It reads two inputs.
    pub(crate) const fn of_pairs(self) -> Self {
        Self { takes_pairs: true, ..self }
    }

    /// It may be given weights, and then has this `fold`.
    pub(crate) const fn with_weights(self, fold: fn(&Request) -> Choice) -> Self {
        Self { weighted: Some(fold), ..self }
    }
}

/// What an op chooses its fold and parameters by.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The input's type; or for a binary fold, one that holds the elements of both.
    pub input: DType,
    /// The result's type.
    pub result: DType,
    /// What a variance subtracts from the count. It is finite.
    pub ddof: f64,
    /// The caller's arguments to an op of their own, followed by zeros.
    pub arguments: [f64; 4],
    /// The order of a distance: 1, 2 or infinity.
    #[doc(hidden)]
    pub ord: f64,
}

/// The arithmetic that a request needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The input is integers or bools.
    Integer,
    /// The input and the result are floats of up to 32 bits.
    Narrow,
    /// The input is floats, and it or the result is `f64`.
    Wide,
}

impl Request {
    #[doc(hidden)]
    pub fn new(input: DType, result: DType, ddof: f64, arguments: [f64; 4]) -> Self {
        Self { input, result, ddof, arguments, ord: 2.0 }
    }

    /// The arithmetic that it needs.
    pub fn precision(&self) -> Precision {
        if !self.input.is_float() {
            Precision::Integer
        } else if self.input == DType::F64 || self.result == DType::F64 {
            Precision::Wide
        } else {
            Precision::Narrow
        }
    }
}

/// A fold, and its parameters.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Choice {
    #[doc(hidden)]
    pub fold: TypeId,
    #[doc(hidden)]
    pub params: AnyParams,
}

impl Choice {
    /// The fold `F`. A fold is listed once for several classes of element, and any one of those
    /// names them all: the input's type picks among them.
    pub fn of<F: Fold>(params: F::Params) -> Self {
        Self { fold: TypeId::of::<F>(), params: AnyParams::new(params) }
    }
}

/// The result of an op that picks elements: the input's type, or `f32` for a float of 8 bits.
pub fn same_type(input: DType) -> DType {
    if input.is_float() && input.size() == 1 { DType::F32 } else { input }
}

/// The result of an op whose values are not whole: `f64` for integers, else [`same_type`].
pub fn float_type(input: DType) -> DType {
    if input.is_float() { same_type(input) } else { DType::F64 }
}

/// The result of an op that adds or multiplies: 64 bits for integers, else [`same_type`].
pub fn total_type(input: DType) -> DType {
    if input.is_float() {
        same_type(input)
    } else if input.is_signed_integer() || input == DType::Bool {
        DType::I64
    } else {
        DType::U64
    }
}
