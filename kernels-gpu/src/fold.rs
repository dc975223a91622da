//! A fold: an algebra of four steps, which are identity, absorb, merge and finish. It knows nothing
//! of warps or memory, so the same one runs on every device.

use bytemuck::{Pod, Zeroable};

use crate::dtype::DType;
use crate::element::Element;
use crate::math::{opaque, rarely};
use crate::number::Number;
use crate::options::Options;

/// The widened element that fold `F` reads.
pub type Value<F> = <<F as Fold>::Element as Element>::Value;

/// A reduction, as a state that absorbs elements and merges with others in any order.
pub trait Fold: 'static {
    /// What it reads.
    type Element: Element;
    /// What it carries. The size is a multiple of four bytes.
    type State: Pod + Send + Sync;
    /// What an op tells it at run time, in up to 32 bytes; or `()`.
    type Params: Pod;
    /// The fold that settles what this one leaves in doubt; itself, if it never does.
    type Exact: Fold<Element = Self::Element, Params = Self::Params>;
    /// Whether [`finish`](Self::finish) can give `None`.
    const MAY_DOUBT: bool = false;
    /// Whether [`finish`](Self::finish) can give more than one field.
    const HAS_FIELDS: bool = false;
    /// Whether it looks at [`Positions`]. If not, it is given ones that mean nothing.
    const USES_POSITIONS: bool = false;
    /// The kernels that it is compiled for.
    const KERNELS: Kernels = Kernels::Large;
    /// Blocks that should fit on a multiprocessor at once, which caps the registers of its kernels.
    const RESIDENT_BLOCKS: u32 = 4;
    /// The type of its results unless another is asked for, if they share one. An integer result
    /// need only have this type's size.
    const USUAL_RESULT: Option<DType> = None;
    /// What it costs, for the planner.
    const WORK: Work = Work::LIGHT;

    /// How atomics can build its state, if they can.
    #[doc(hidden)]
    const TABLE: Table = Table::NONE;
    /// The `i64` digits of its state that a kernel may keep in shared memory, which unlike registers
    /// can be indexed.
    #[doc(hidden)]
    const DIGITS: u32 = 0;
    /// Whether it is compiled for lists of tensors.
    #[doc(hidden)]
    const TAKES_LISTS: bool = false;
    /// Whether it reads two inputs. A batch then holds some elements of the first, followed by those that go
    /// with them, and its positions are those of the pairs. A pair of zeros must change nothing.
    #[doc(hidden)]
    const IS_BINARY: bool = false;

    /// The state of no elements.
    fn identity() -> Self::State;

    /// Takes in a batch of 1 to 16 elements, which it may overwrite.
    fn absorb(
        state: &mut Self::State,
        batch: &mut [Value<Self>],
        positions: Positions,
        options: &Options<Self::Params>,
    );

    /// The state of the elements of both.
    fn merge(a: Self::State, b: Self::State) -> Self::State;

    /// [`merge`](Self::merge), in place. Worth writing only for a state too large for registers, which
    /// a GPU is slow to copy.
    #[inline(always)]
    fn merge_into(state: &mut Self::State, other: &Self::State) {
        *state = Self::merge(*state, *other);
    }

    /// The bits of one field of the result, in the low bytes. `None` means that the state does not
    /// settle the correctly rounded value, and that [`Exact`](Self::Exact) must compute it again.
    fn finish(
        state: &Self::State,
        field: u32,
        count: Count,
        options: &Options<Self::Params>,
    ) -> Option<u64>;

    /// [`absorb`](Self::absorb), while the [`DIGITS`](Self::DIGITS) are outside the state. They start at
    /// zero, and `add(digit, amount)` returns what one then holds.
    #[doc(hidden)]
    #[inline(always)]
    fn absorb_outside(
        _state: &mut Self::State,
        _batch: &mut [Value<Self>],
        _options: &Options<Self::Params>,
        _add: impl FnMut(u32, i64) -> i64,
    ) {
    }

    /// Adds to `state` the digits that were outside it.
    #[doc(hidden)]
    #[inline(always)]
    fn bring_in(_state: &mut Self::State, _digit: impl Fn(u32) -> i64) {}

    /// Merges the states of `2^steps` threads, digit by digit. `partner(value, step)` gives the value
    /// of the thread that this one meets at that step.
    #[doc(hidden)]
    #[inline(always)]
    fn merge_digits(_state: &mut Self::State, _steps: u32, _partner: impl Fn(u64, u32) -> u64) {}

    /// The bits of the result, if the fold can find them with no state, by reading the `elements` several
    /// times. There are under 2^31.
    #[doc(hidden)]
    #[inline(always)]
    fn reread(
        _elements: &impl Rereadable<Value<Self>>,
        _count: Count,
        _options: &Options<Self::Params>,
    ) -> Option<u64> {
        None
    }

    /// How many elements `state` has taken, if that may be fewer than it was given.
    #[doc(hidden)]
    #[inline(always)]
    fn own_count(_state: &Self::State) -> Option<u64> {
        None
    }

    /// What a batch may be filled up with, at no change to the state, if its first element is `first`.
    #[doc(hidden)]
    #[inline(always)]
    fn padding(_first: Value<Self>) -> Option<Value<Self>> {
        None
    }

    /// Deposit number `number` of an element: a cell of the [`Table`], and an amount, which does
    /// nothing if it is zero. `None` if these options need that deposit of no element.
    #[doc(hidden)]
    #[inline(always)]
    fn deposit(
        _value: Value<Self>,
        _position: u64,
        _number: u32,
        _options: &Options<Self::Params>,
    ) -> Option<(u32, u64)> {
        None
    }

    /// The state for which the cells stand.
    #[doc(hidden)]
    #[inline(always)]
    fn collect(_cell: impl Fn(u32) -> u64, _options: &Options<Self::Params>) -> Self::State {
        Self::identity()
    }

    /// Whether, with a [`Table`], [`finish`](Self::finish) needs the true count.
    #[doc(hidden)]
    #[inline(always)]
    fn needs_count(_options: &Options<Self::Params>) -> bool {
        false
    }
}

/// The elements of one output, as one of the threads that share them sees them. Threads that work side
/// by side must all make the same calls.
#[doc(hidden)]
pub trait Rereadable<V> {
    /// Visits this thread's share.
    fn for_each(&self, visit: impl FnMut(V));
    /// What `own` comes to, when merged with those of the threads that share the output.
    fn merge<T: Pod>(&self, own: T, merge: impl Fn(T, T) -> T) -> T;
    /// Whether any of the threads that work side by side passed `true`.
    fn any(&self, predicate: bool) -> bool;
}

/// A state as a few `u64` cells that start at zero, to which each element makes a few deposits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    /// How many cells; none if the fold has no such form.
    pub cells: u32,
    /// How many deposits.
    pub deposits: u32,
    /// Whether a cell adds its amounts, which are then signed and under 2^35. If not, it keeps the greatest.
    pub adds: bool,
}

impl Table {
    /// No such form.
    pub const NONE: Self = Self { cells: 0, deposits: 0, adds: false };
    /// log2 of the most elements, so that no cell overflows. Positions are under that number too.
    pub const COUNT_BITS: u32 = 28;
}

/// Whether a fold of a list can have the class `E`: a list of floats is read as `f32` or `f64`.
pub(crate) const fn is_list_class<E: Element>() -> bool {
    E::Value::NAN.is_none() || E::SIZE >= 4
}

/// Which kernels a fold is compiled for. Each costs room and build time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// Only the one that takes any strides: for a fold that is too slow for memory to matter.
    General,
    /// Also those that read large inputs at memory speed.
    Large,
    /// Also the one that saves a microsecond or two on small inputs.
    All,
}

impl Kernels {
    /// What a common op deserves: all of them for floats of 16 bits or more.
    pub const fn common<E: Element>() -> Self {
        if E::SIZE > 1 && E::Value::NAN.is_some() { Self::All } else { Self::Large }
    }
}

/// How many elements an output has, NaNs included.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Count {
    /// That number.
    pub elements: u64,
    /// Its reciprocal, to spare each output a division; or 0, until one is needed.
    reciprocal: f64,
}

impl Count {
    /// The count of so many elements.
    pub fn new(elements: u64) -> Self {
        Self { elements, reciprocal: 1.0 / elements as f64 }
    }

    /// The count of one output alone, whose fold may never ask for the reciprocal.
    #[inline(always)]
    pub(crate) fn lone(elements: u64) -> Self {
        Self { elements, reciprocal: 0.0 }
    }

    /// How many elements are left without `skipped` of them, and the reciprocal of that.
    #[inline(always)]
    pub fn divisor(self, skipped: u64) -> (f64, f64) {
        if skipped == 0 && self.reciprocal.to_bits() >> 32 != 0 {
            (self.elements as f64, self.reciprocal)
        } else {
            rarely();
            let left = (self.elements - skipped) as f64;
            (left, 1.0 / left)
        }
    }
}

/// Roughly the instructions that a GPU spends on a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// For each element.
    pub absorb: u64,
    /// For each batch, the loop around it included.
    pub batch: u64,
    /// To shuffle a state and merge it.
    pub merge: u64,
}

impl Work {
    /// That of a sum, and of most other folds.
    pub const LIGHT: Self = Self { absorb: 5, batch: 12, merge: 30 };

    /// Whether it is one of those that work to `f64` accuracy, or run several folds at once.
    pub const fn is_heavy(self) -> bool {
        self.absorb > 2 * Self::LIGHT.absorb
    }
}

/// The positions of a batch's elements. An element's position counts in C order over the reduced
/// axes, from the end if [`Options::last_index`] is on. The lowest position wins a tie.
#[derive(Clone, Copy, Debug)]
pub struct Positions {
    /// The position of the first element.
    pub first: i64,
    /// What each further element adds. It may be negative.
    pub step: i64,
}

/// If NaNs are to be left out, replaces them by `filler`. Returns `skipped` plus how many it replaced.
#[inline(always)]
pub fn fill_nans<V: Number, P>(
    batch: &mut [V],
    filler: V,
    skipped: u64,
    options: &Options<P>,
) -> u64 {
    if V::NAN.is_none() || !options.skip_nan.is_on() {
        return skipped;
    }
    rarely();
    let mut filled = 0_u32;
    for value in batch {
        if value.is_nan() {
            *value = filler;
            filled += 1;
        }
    }
    skipped + u64::from(opaque(filled))
}
