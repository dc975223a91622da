//! One input and one request, and the verdict on a result.

use std::fmt;

use fastrand::Rng;
use warpfold::{DType, Error, Op, Tensor, TensorView};

use crate::data::Flavour;
use crate::reference::accuracy::Allowed;
use crate::reference::format::{Format, Value, mask};
use crate::reference::{self, NO_INDEX};
use crate::request::{Request, pick};
use crate::view::{ARRANGEMENTS, View, random_shape};

const VECTOR: usize = 16;
/// The most elements of a wrong output that a report lists.
const ELEMENTS_SHOWN: usize = 24;

pub struct Case {
    pub dtype: DType,
    pub view: View,
    pub request: Request,
    storage: Vec<u8>,
    /// Where the buffer starts in `storage`, which fixes its address modulo 16.
    start: usize,
    /// How the elements were made.
    recipe: String,
}

impl Case {
    /// A buffer of zeros that starts `skew` bytes past a multiple of 16.
    pub fn zeroed(dtype: DType, view: View, request: Request, skew: usize) -> Self {
        let storage = vec![0; view.span() * dtype.size() + 2 * VECTOR];
        let start = storage.as_ptr().align_offset(VECTOR) + skew;
        Self { dtype, view, request, storage, start, recipe: "as written in the test".into() }
    }

    /// Elements of `flavour` for each output. Reading anything between them spoils the result.
    pub fn generated(
        dtype: DType,
        view: View,
        request: Request,
        flavour: Flavour,
        rng: &mut Rng,
    ) -> Self {
        let elements = |_, count, rng: &mut Rng| flavour.generate(dtype, count, rng);
        Self::built(dtype, view, request, &flavour, rng, elements)
    }

    /// As [`generated`](Self::generated), from `elements(output, count, rng)`.
    pub fn built(
        dtype: DType,
        view: View,
        request: Request,
        recipe: &dyn fmt::Debug,
        rng: &mut Rng,
        mut elements: impl FnMut(usize, usize, &mut Rng) -> Vec<u64>,
    ) -> Self {
        let recipe = format!("{recipe:?} from seed {:#x}", rng.get_seed());
        let skew = if rng.u8(..16) == 0 { rng.usize(..VECTOR) } else { 0 };
        let mut case = Self { recipe, ..Self::zeroed(dtype, view, request, skew) };
        case.fill(Format::of(dtype).map_or(0x7777_7777_7777_7777 & mask(dtype), Format::max));
        let (outputs, members) = case.view.groups(&case.request);
        for (output, first) in outputs.into_iter().enumerate() {
            for (member, bits) in members.iter().zip(elements(output, members.len(), rng)) {
                case.set((first + member) as usize, bits);
            }
        }
        case
    }

    /// `op` on anything, of at most about `most` elements.
    pub fn random(op: Op, most: usize, rng: &mut Rng) -> Self {
        let floats = [DType::F16, DType::BF16, DType::F32, DType::F32, DType::F64, DType::F64];
        let dtype = if rng.bool() { pick(&floats, rng) } else { pick(DType::ALL, rng) };
        let shape = random_shape(most, rng);
        let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
        // The reference spends far more on an output than on an element.
        let request = std::iter::repeat_with(|| Request::over_random_axes(op, shape.len(), rng))
            .find(|request| request.result_shape(&shape).iter().product::<usize>() <= most / 8 + 1)
            .expect("the search is endless");
        let request = request.with_random_options(dtype, rng);
        let flavour =
            if rng.bool() { Flavour::Assorted } else { pick(&crate::data::FLAVOURS, rng) };
        Self::generated(dtype, view, request, flavour, rng)
    }

    /// Sets element `index` of the buffer.
    pub fn set(&mut self, index: usize, bits: u64) {
        let size = self.dtype.size();
        self.storage[self.start + index * size..][..size]
            .copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    /// Sets every element of the buffer.
    pub fn fill(&mut self, bits: u64) {
        let pattern = bits.to_le_bytes()[..self.dtype.size()].repeat(self.view.span());
        self.storage[self.start..][..pattern.len()].copy_from_slice(&pattern);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.storage[self.start..][..self.view.span() * self.dtype.size()]
    }

    pub fn tensor(&self) -> TensorView<'_> {
        TensorView::new(self.bytes(), self.dtype, self.view.layout()).expect("the view is valid")
    }

    /// Element `index` of the buffer.
    pub fn value(&self, index: isize) -> Value {
        Value::decode(self.dtype, read(self.bytes(), self.dtype, index as usize))
    }

    /// What the reference allows for each field of each output, or `None` if there is nothing to choose from.
    pub fn expected(&self) -> Option<Vec<Allowed>> {
        let (outputs, members) = self.view.groups(&self.request);
        if members.is_empty()
            && matches!(self.request.op, Op::Min | Op::Max | Op::MinMax | Op::ArgMin | Op::ArgMax)
        {
            return None;
        }
        let output = |first: isize| {
            let values = members.iter().map(|at| self.value(first + at));
            reference::fields(&self.request, self.dtype, values.collect())
        };
        Some(outputs.into_iter().flat_map(output).collect())
    }

    /// Whether the outcome of a synchronous call is right, and if not, why.
    pub fn judge(
        &self,
        outcome: Result<&Tensor, &Error>,
        expected: Option<&[Allowed]>,
    ) -> Result<(), String> {
        let lacks_index = matches!(self.request.op, Op::ArgMin | Op::ArgMax)
            && expected.into_iter().flatten().any(|only| only.admits(DType::I64, NO_INDEX));
        let wanted =
            (self.request.result_dtype(self.dtype), self.request.result_shape(&self.view.shape));
        match (outcome, expected) {
            (Err(Error::EmptyReduction { .. }), None) => Ok(()),
            (Err(Error::AllNan { .. }), _) if lacks_index => Ok(()),
            (Err(error), _) => Err(format!("unexpected error: {error}")),
            (Ok(_), None) => Err("no error for an empty reduction".into()),
            (Ok(_), _) if lacks_index => Err("no error for an output of only NaNs".into()),
            (Ok(got), _) if (got.dtype(), got.shape()) != (wanted.0, &wanted.1) => {
                Err(format!("got {:?}, not {wanted:?}", (got.dtype(), got.shape())))
            }
            (Ok(got), Some(expected)) => self.judge_values(got.bytes(), expected),
        }
    }

    pub fn judge_values(&self, got: &[u8], expected: &[Allowed]) -> Result<(), String> {
        self.first_wrong(got, expected).map_err(|(output, why)| match output {
            Some(output) => format!("{why}\n  {}", self.list_elements(output)),
            None => why,
        })
    }

    /// What is wrong with the values, and with which output, if with one.
    pub fn first_wrong(
        &self,
        got: &[u8],
        expected: &[Allowed],
    ) -> Result<(), (Option<usize>, String)> {
        self.first_wrong_as(self.request.result_dtype(self.dtype), got, expected)
    }

    /// As [`first_wrong`](Self::first_wrong), for a result of type `dtype`.
    pub fn first_wrong_as(
        &self,
        dtype: DType,
        got: &[u8],
        expected: &[Allowed],
    ) -> Result<(), (Option<usize>, String)> {
        if got.len() != expected.len() * dtype.size() {
            return Err((None, format!("got {} bytes for {} outputs", got.len(), expected.len())));
        }
        let is_wrong = |&index: &usize| !expected[index].admits(dtype, read(got, dtype, index));
        let wrong: Vec<usize> = (0..expected.len()).filter(is_wrong).collect();
        let Some(&index) = wrong.first() else { return Ok(()) };
        let show = |bits: u64| format!("{} ({bits:#x})", number(dtype, bits));
        let allowed = match expected[index] {
            Allowed::Bits(bits) => show(bits),
            Allowed::Range { low, high, .. } => format!("{} to {}", show(low), show(high)),
        };
        let (count, shown) = (wrong.len(), show(read(got, dtype, index)));
        let why = format!(
            "{count} of {} outputs are wrong; output {index} is {shown}, not {allowed}",
            expected.len()
        );
        Err((Some(index / self.request.fields().unwrap_or(1)), why))
    }

    pub fn list_elements(&self, output: usize) -> String {
        if self.view.shape.iter().product::<usize>() > 1 << 24 {
            return "too many elements to list".into();
        }
        let (outputs, members) = self.view.groups(&self.request);
        let element = |member: &isize| {
            number(self.dtype, read(self.bytes(), self.dtype, (outputs[output] + member) as usize))
        };
        let shown: Vec<String> = members.iter().take(ELEMENTS_SHOWN).map(element).collect();
        format!("its {} elements start: {}", members.len(), shown.join(", "))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, view, request, recipe, .. } = self;
        let skew = self.bytes().as_ptr().addr() % VECTOR;
        write!(formatter, "{dtype} {view:?}, buffer at {skew} mod 16, data {recipe}\n  {request:?}")
    }
}

fn read(bytes: &[u8], dtype: DType, index: usize) -> u64 {
    let (mut word, size) = ([0; 8], dtype.size());
    word[..size].copy_from_slice(&bytes[index * size..][..size]);
    u64::from_le_bytes(word)
}

fn number(dtype: DType, bits: u64) -> String {
    let value = Value::decode(dtype, bits);
    if dtype.is_float() { format!("{:?}", value.to_f64()) } else { value.key.to_string() }
}
