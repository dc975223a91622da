//! An entry is one kernel, compiled for one fold and class of element.
//!
//! It is named `FOLD_ELEMENT_KERNEL`, after `exact_` if it runs the fold's exact counterpart.

use crate::collective::fits_registers;
use crate::dtype::DType;
use crate::element::Element;
use crate::fold::{Fold, Kernels, Value, Work};
use crate::kernel::{Helper, Kernel, Kind, digits, pairs};
use crate::number::Number;

/// Calls this crate's `$callback! { $($extra)* [(name, Kernel) ...] }`, in the order of [`Kind`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_kernels {
    ($callback:ident, $($extra:tt)*) => {
        $crate::$callback! { $($extra)* [
            (rows, $crate::kernel::rows::Rows)
            (short, $crate::kernel::short::Short)
            (columns, $crate::kernel::columns::Columns)
            (strided, $crate::kernel::strided::Strided)
            (small, $crate::kernel::small::Small)
            (recompute, $crate::kernel::recompute::Recompute)
            (segments, $crate::kernel::groups::segments::Segments)
            (carry, $crate::kernel::groups::carry::Carry)
            (table, $crate::kernel::groups::table::Table)
            (list, $crate::kernel::list::List)
            (pairs, $crate::kernel::pairs::Pairs)
            (pair_rows, $crate::kernel::pairs::PairRows)
            (pair_columns, $crate::kernel::pairs::PairColumns)
        ] }
    };
}

/// Calls `$callback! { (name, Helper) ... }`, in the order of [`Kind`] and then of width.
#[doc(hidden)]
#[macro_export]
macro_rules! with_helpers {
    ($callback:path) => {
        $callback! {
            (search, $crate::kernel::groups::search::Search)
            (sort, $crate::kernel::groups::sort::Sort)
            (select8_network, $crate::select::network::Network<u8, { $crate::select::network::NARROW }>)
            (select16_network, $crate::select::network::Network<u16, { $crate::select::network::NARROW }>)
            (select32_network, $crate::select::network::Network<u32, { $crate::select::network::NARROW }>)
            (select64_network, $crate::select::network::Network<u64, { $crate::select::network::NARROW }>)
            (select8_wide_network, $crate::select::network::Network<u8, { $crate::select::network::WIDE }>)
            (select16_wide_network, $crate::select::network::Network<u16, { $crate::select::network::WIDE }>)
            (select32_wide_network, $crate::select::network::Network<u32, { $crate::select::network::WIDE }>)
            (select64_wide_network, $crate::select::network::Network<u64, { $crate::select::network::WIDE }>)
            (select8_resident, $crate::select::resident::Resident<u8>)
            (select16_resident, $crate::select::resident::Resident<u16>)
            (select32_resident, $crate::select::resident::Resident<u32>)
            (select64_resident, $crate::select::resident::Resident<u64>)
            (select8_passes, $crate::select::passes::Passes<u8>)
            (select16_passes, $crate::select::passes::Passes<u16>)
            (select32_passes, $crate::select::passes::Passes<u32>)
            (select64_passes, $crate::select::passes::Passes<u64>)
        }
    };
}

macro_rules! helpers {
    ($(($name:ident, $helper:ty))*) => {
        /// The entries of the [`Helper`]s, as [`with_helpers`] lists them.
        pub const HELPERS: &[Entry] =
            &[$(Entry::helper::<$helper>(concat!("helper_", stringify!($name)))),*];
    };
}
with_helpers!(helpers);

/// Something for each kernel that a fold is compiled for, in the order of [`Kind`].
pub type PerKernel<T> = [Option<T>; Kind::Search as usize];

/// The [`PerKernel`] entries of `$fold`, whose names start with `$name`.
#[doc(hidden)]
#[macro_export]
macro_rules! entries {
    ($name:expr, $fold:ty) => {
        $crate::with_kernels!(entries, $name, $fold,)
    };
    ($name:expr, $fold:ty, [$(($suffix:ident, $kernel:ty))*]) => {
        [$($crate::entry::Entry::of::<$fold, $kernel>(concat!($name, "_", stringify!($suffix)))),*]
    };
}

/// What the planner and the build need to know of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name in the PTX.
    pub name: &'static str,
    /// Its kernel.
    pub kind: Kind,
    /// Bytes in its one parameter.
    pub params_size: usize,
    /// Bytes in the states that it merges.
    pub state_size: usize,
    /// Blocks of it that a multiprocessor has registers for.
    pub blocks_per_multiprocessor: u32,
    /// Its fold's [`Fold::USUAL_RESULT`].
    pub usual_result: Option<DType>,
    /// Its fold's [`Fold::WORK`].
    pub work: Work,
    /// The shared memory that it keeps the [`digits`] of an exact sum in.
    pub digit_bytes: u32,
    /// The cells in its fold's table.
    pub cells: u32,
}

impl Entry {
    /// The entry of kernel `K` for fold `F`, if that pair is compiled.
    pub const fn of<F: Fold, K: Kernel>(name: &'static str) -> Option<Self> {
        match K::KIND {
            _ if !is_compiled::<F>(K::KIND) => None,
            Kind::Recompute => Some(Self::running::<F::Exact, K>(name)),
            _ => Some(Self::running::<F, K>(name)),
        }
    }

    /// The entry of helper `H`.
    pub const fn helper<H: Helper>(name: &'static str) -> Self {
        Self {
            name,
            kind: H::KIND,
            params_size: size_of::<H::Params>(),
            state_size: 0,
            blocks_per_multiprocessor: H::RESIDENT_BLOCKS,
            usual_result: None,
            work: Work::LIGHT,
            digit_bytes: 0,
            cells: 0,
        }
    }

    const fn running<F: Fold, K: Kernel>(name: &'static str) -> Self {
        Self {
            name,
            kind: K::KIND,
            params_size: size_of::<K::Params>(),
            state_size: match K::KIND {
                Kind::Pairs | Kind::PairRows | Kind::PairColumns => pairs::state_size::<F>(K::KIND),
                _ => size_of::<F::State>(),
            },
            blocks_per_multiprocessor: resident_blocks::<F>(K::KIND),
            usual_result: F::USUAL_RESULT,
            work: F::WORK,
            digit_bytes: digits::shared_bytes(match K::KIND {
                Kind::Rows => F::Exact::DIGITS,
                Kind::Strided | Kind::Recompute => F::DIGITS,
                _ => 0,
            }),
            cells: F::TABLE.cells,
        }
    }
}

/// Whether fold `F` is compiled for the kernel `kind`.
pub const fn is_compiled<F: Fold>(kind: Kind) -> bool {
    match kind {
        Kind::Pairs => true,
        Kind::PairRows | Kind::PairColumns => {
            matches!(F::KERNELS, Kernels::All)
                && matches!(F::Element::SIZE, 2 | 4)
                && fits_registers(pairs::state_size::<F>(kind))
        }
        _ if F::IS_BINARY => false,
        Kind::Strided | Kind::Segments => true,
        Kind::Rows | Kind::Short | Kind::Columns => !matches!(F::KERNELS, Kernels::General),
        Kind::Small => matches!(F::KERNELS, Kernels::All),
        Kind::Recompute => F::MAY_DOUBT,
        Kind::Carry => !F::MAY_DOUBT,
        Kind::Table => F::TABLE.cells > 0,
        Kind::List => F::TAKES_LISTS,
        Kind::Search | Kind::Sort => false,
        Kind::Network | Kind::WideNetwork | Kind::Resident | Kind::Passes => false,
    }
}

/// As many blocks as leave the loops that read input enough registers not to spill.
const fn resident_blocks<F: Fold>(kind: Kind) -> u32 {
    let is_large = size_of::<F::State>() > 64;
    // Finding a float's position keeps its batch in registers, and those of `f8` and `f64` take 16.
    let holds_batch =
        F::USES_POSITIONS && <Value<F>>::NAN.is_some() && !matches!(F::Element::SIZE, 2 | 4);
    let is_lean = !is_large && !holds_batch && size_of::<Value<F>>() <= 8 && !F::WORK.is_heavy();
    match kind {
        // It never merges across warps, so it needs fewer registers than its fold allows for.
        Kind::Short if is_lean => F::RESIDENT_BLOCKS + 1,
        // They hold the places of two boxes besides the state, or a second state.
        Kind::Columns | Kind::Carry if is_large => 2,
        // They hold packets of two inputs besides the state.
        Kind::Pairs | Kind::PairRows | Kind::PairColumns => match pairs::state_size::<F>(kind) {
            ..64 if size_of::<Value<F>>() <= 4 && !F::WORK.is_heavy() => 3,
            _ if is_large && F::WORK.is_heavy() => 1,
            _ => 2,
        },
        // More would leave no cache for its loads.
        Kind::Table => 3,
        // With four, every thread would spill the place of its output.
        Kind::Rows | Kind::List
            if F::MAY_DOUBT && F::Exact::DIGITS > 0 && F::Element::SIZE == 8 =>
        {
            3
        }
        // It holds the places of a warp, a column and a segment besides the state.
        Kind::Segments if !is_lean => {
            if is_large {
                2
            } else {
                3
            }
        }
        _ => F::RESIDENT_BLOCKS,
    }
}

/// Every built-in entry.
#[cfg(not(target_arch = "nvptx64"))]
pub fn entries() -> impl Iterator<Item = Entry> + Clone {
    built_in().map(|(_, entry)| entry)
}

/// Every built-in entry, with the name of its fold, or of the helpers.
#[cfg(not(target_arch = "nvptx64"))]
pub fn built_in() -> impl Iterator<Item = (&'static str, Entry)> + Clone {
    macro_rules! table {
        ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {
            static TABLE: &[(&str, [PerKernel<Entry>; 2])] = &[$($((stringify!($name), [
                crate::entries!(crate::fold_name!($name, $element), $fold),
                if <$fold>::MAY_DOUBT {
                    crate::entries!(crate::fold_name!(exact $name, $element), <$fold as Fold>::Exact)
                } else {
                    [None; _]
                },
            ]),)*)*];
        };
    }
    crate::with_folds!(table);
    TABLE
        .iter()
        .flat_map(|(fold, entries)| entries.iter().flatten().flatten().map(|&entry| (*fold, entry)))
        .chain(HELPERS.iter().map(|&entry| ("helpers", entry)))
}

/// How the names start of the entries of a fold, or of its exact counterpart.
#[doc(hidden)]
#[macro_export]
macro_rules! fold_name {
    (exact $name:ident, $element:ident) => {
        concat!("exact_", $crate::fold_name!($name, $element))
    };
    ($name:ident, $element:ident) => {
        concat!(stringify!($name), "_", stringify!($element))
    };
}
