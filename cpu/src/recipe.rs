//! A fold as the CPU runs it.

use warpfold_kernels::algebra::Algebra;
use warpfold_kernels::dtype::DType;
use warpfold_kernels::element::Element;
use warpfold_kernels::fold::Fold;
use warpfold_kernels::options::Options;

use crate::cells::{Maker, Plain};
use crate::folder::{Folder, plain_folder, vector_folder};
use crate::isa::Isa;
use crate::lanes::{LANES, Lanes};
use crate::lossless::Lossless;
use crate::pairs::Binary;
use crate::widen::{Stretch, Widen, Widening, copy_all, widen_to_f64};

/// All that a walker needs of a fold and its element.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// Bytes in an element.
    pub element_size: usize,
    /// Bytes in a value.
    pub value_size: usize,
    /// Whether an element is its own value.
    pub is_native: bool,
    /// Lanes in a set.
    pub lanes: usize,
    /// [`Widen::widen_all`].
    pub widen: unsafe fn(Stretch, DType, Isa),
    /// The steps of the fold that the folder runs.
    pub algebra: Algebra,
    /// Makes a folder.
    pub folder: fn(Options, Isa) -> Box<dyn Folder>,
    /// Makes tables of cells, which take the same values.
    pub cells: Maker,
}

impl Recipe {
    const fn widening<E: Widen, F: Fold>(
        folder: fn(Options, Isa) -> Box<dyn Folder>,
        cells: Maker,
    ) -> Self {
        Self {
            element_size: E::SIZE,
            value_size: size_of::<E::Value>(),
            is_native: E::SIZE == size_of::<E::Value>(),
            lanes: LANES,
            widen: E::widen_all,
            algebra: Algebra::of::<F>(),
            folder,
            cells,
        }
    }

    /// The fold `F` as it is written, on the values of elements `E`.
    pub const fn plain<E: Widen, F: Fold<Element: Element<Value = E::Value>>>() -> Self {
        Self::widening::<E, F>(plain_folder::<F>, Maker::of::<Plain<F>, E::Value>())
    }

    /// The lanes `L`, on the values of elements `E`.
    pub const fn lanes<E: Widen, L: Lanes<Input = E::Value>>() -> Self {
        Self::widening::<E, L::Fold>(vector_folder::<L, LANES>, L::CELLS)
    }

    /// The lanes `L`, on the `f64` nearest to each element.
    pub const fn in_f64<E: Element, L: Lanes<Input = f64>>() -> Self {
        let is_native = matches!(E::OWN_RESULT, DType::F64);
        Self {
            element_size: E::SIZE,
            is_native,
            widen: widen_to_f64::<E>,
            ..Self::stored::<L, LANES>()
        }
    }

    /// Sets of `N` lanes that take elements as they are stored.
    pub const fn stored<L: Lanes<N>, const N: usize>() -> Self {
        let size = size_of::<L::Input>();
        Self {
            element_size: size,
            value_size: size,
            is_native: true,
            lanes: N,
            widen: copy_all,
            algebra: Algebra::of::<L::Fold>(),
            folder: vector_folder::<L, N>,
            cells: L::CELLS,
        }
    }

    /// How its elements become values.
    pub fn values(&self) -> Widening {
        let Self { element_size, value_size, is_native, widen, .. } = *self;
        Widening { element_size, value_size, is_native, widen }
    }

    /// As many elements as take the time that `elements` do in sets of the usual size.
    pub fn scaled(&self, elements: u64) -> u64 {
        elements * (self.lanes / LANES) as u64
    }
}

/// What runs a fold, by how many inputs it reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Compiled {
    /// For other inputs, and for signed integers.
    Unary([Recipe; 2]),
    Binary(Binary),
}

/// A fold, compiled for the CPU.
#[derive(Clone, Copy, Debug)]
pub struct OnCpu {
    pub(crate) compiled: Compiled,
    /// Bytes a second that one core reduces, where that is much slower than it can upload them.
    pub slow_rate: Option<f64>,
    /// If its states can stand for exact ones.
    pub lossless: Option<Lossless>,
}

impl OnCpu {
    pub(crate) const fn new(recipe: Recipe) -> Self {
        Self::by_sign([recipe; 2])
    }

    pub(crate) const fn by_sign(recipes: [Recipe; 2]) -> Self {
        Self { compiled: Compiled::Unary(recipes), slow_rate: None, lossless: None }
    }

    pub(crate) const fn at_rate(self, slow_rate: Option<f64>) -> Self {
        Self { slow_rate, ..self }
    }

    /// The fold's steps that read no input.
    pub fn algebra(&self) -> &Algebra {
        match &self.compiled {
            Compiled::Unary([recipe, _]) => &recipe.algebra,
            Compiled::Binary(binary) => &binary.algebra,
        }
    }

    pub(crate) fn recipe(&self, input: DType) -> Recipe {
        let Compiled::Unary(recipes) = &self.compiled else { panic!("this fold reads two inputs") };
        recipes[usize::from(input.is_signed_integer())]
    }
}

/// Compiles any fold, with plain lanes, in the crate that calls this.
pub const fn plain<F: Fold<Element: Widen>>() -> OnCpu {
    if F::IS_BINARY {
        OnCpu { compiled: Compiled::Binary(Binary::of::<F>()), slow_rate: None, lossless: None }
    } else {
        OnCpu::new(Recipe::plain::<F::Element, F>())
    }
}
