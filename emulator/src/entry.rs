//! The production kernels, compiled for the emulator.

use std::marker::PhantomData;

use bytemuck::checked::{self, CheckedBitPattern};
use warpfold_kernels::dtype::DType;
use warpfold_kernels::entry::{PerKernel, is_compiled};
use warpfold_kernels::fold::{Count, Fold, Kernels, Positions, Rereadable, Table, Value, Work};
use warpfold_kernels::kernel::groups::{carry, segments, table};
use warpfold_kernels::kernel::{
    Helper, Kernel, columns, list, pairs, recompute, rows, short, small, strided,
};
use warpfold_kernels::options::Options;

use crate::{Fault, Grid, Memory, Report, Thread, check};

/// As [`check`], for one entry, given the bytes of its parameter struct.
pub type Launcher = fn(&mut Memory, Grid, &[u8]) -> Result<Report, Fault>;

/// The launchers of a fold's entries, and of its exact counterpart's.
pub type Launchers = [PerKernel<Launcher>; 2];

/// Compiles the entries of `F` in the crate that calls this.
pub const fn launchers<F: Fold>() -> Launchers {
    const fn one<F: Fold, K: Kernel>() -> Option<Launcher> {
        if is_compiled::<F>(K::KIND) { Some(launch::<Outlined<F>, K>) } else { None }
    }
    const fn all<F: Fold>() -> PerKernel<Launcher> {
        [
            one::<F, rows::Rows>(),
            one::<F, short::Short>(),
            one::<F, columns::Columns>(),
            one::<F, strided::Strided>(),
            one::<F, small::Small>(),
            one::<F, recompute::Recompute>(),
            one::<F, segments::Segments>(),
            one::<F, carry::Carry>(),
            one::<F, table::Table>(),
            one::<F, list::List>(),
            one::<F, pairs::Pairs>(),
            one::<F, pairs::PairRows>(),
            one::<F, pairs::PairColumns>(),
        ]
    }
    [all::<F>(), all::<F::Exact>()]
}

macro_rules! helpers {
    ($(($name:ident, $helper:ty))*) => {
        /// The launchers of `entry::HELPERS`.
        pub static HELPERS: &[Launcher] = &[$(launch_helper::<$helper>),*];
    };
}
warpfold_kernels::with_helpers!(helpers);

/// A fold of the catalog. Its entries are compiled here, and not again with each change to the host.
pub trait BuiltIn {
    /// Its [`launchers`].
    const LAUNCHERS: &'static Launchers;
}

macro_rules! built_in {
    ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {
        $($(impl BuiltIn for $fold {
            const LAUNCHERS: &'static Launchers = {
                static LAUNCHERS: Launchers = launchers::<$fold>();
                &LAUNCHERS
            };
        })*)*

        /// In the order of `entry::entries`.
        static ALL: &[(bool, &Launchers)] = &[$($((<$fold>::MAY_DOUBT, <$fold>::LAUNCHERS),)*)*];
    };
}
warpfold_kernels::with_folds!(built_in);

/// As [`check`], for the production kernel `name`. `params` holds the bytes of its parameter struct.
pub fn launch_entry(
    memory: &mut Memory,
    name: &str,
    grid: Grid,
    params: &[u8],
) -> Result<Report, Fault> {
    let launchers = ALL.iter().flat_map(|&(has_exact, both)| &both[..1 + usize::from(has_exact)]);
    let mut entries =
        warpfold_kernels::entry::entries().zip(launchers.flatten().flatten().chain(HELPERS));
    let (_, launch) = entries
        .find(|(entry, _)| entry.name == name)
        .ok_or_else(|| Fault::UnknownEntry(name.to_owned()))?;
    launch(memory, grid, params)
}

fn launch<F: Fold, K: Kernel>(
    memory: &mut Memory,
    grid: Grid,
    params: &[u8],
) -> Result<Report, Fault> {
    // SAFETY: a kernel reaches memory only through `thread`, which checks it.
    launch_with(memory, grid, params, |thread, params| unsafe { K::run::<F, _>(thread, params) })
}

fn launch_helper<H: Helper>(
    memory: &mut Memory,
    grid: Grid,
    params: &[u8],
) -> Result<Report, Fault> {
    // SAFETY: as in `launch`.
    launch_with(memory, grid, params, |thread, params| unsafe { H::run(thread, params) })
}

#[inline(never)]
fn launch_with<P: CheckedBitPattern>(
    memory: &mut Memory,
    grid: Grid,
    params: &[u8],
    kernel: fn(&Thread, &P),
) -> Result<Report, Fault> {
    if params.len() != size_of::<P>() {
        return Err(Fault::ParameterSize { expected: size_of::<P>(), given: params.len() });
    }
    let params = checked::try_pod_read_unaligned(params).map_err(|_| Fault::ParameterValue)?;
    check(memory, grid, |thread| kernel(thread, &params))
}

/// `F`, with one copy of each step. Its kernels would otherwise hold dozens, which take long to compile.
struct Outlined<F>(PhantomData<F>);

impl<F: Fold> Fold for Outlined<F> {
    type Element = F::Element;
    type State = F::State;
    type Params = F::Params;
    type Exact = Outlined<F::Exact>;
    const MAY_DOUBT: bool = F::MAY_DOUBT;
    const HAS_FIELDS: bool = F::HAS_FIELDS;
    const USES_POSITIONS: bool = F::USES_POSITIONS;
    const KERNELS: Kernels = F::KERNELS;
    const RESIDENT_BLOCKS: u32 = F::RESIDENT_BLOCKS;
    const USUAL_RESULT: Option<DType> = F::USUAL_RESULT;
    const WORK: Work = F::WORK;
    const TABLE: Table = F::TABLE;
    const DIGITS: u32 = F::DIGITS;
    const IS_BINARY: bool = F::IS_BINARY;

    fn identity() -> F::State {
        F::identity()
    }

    #[inline(never)]
    fn absorb(
        state: &mut F::State,
        batch: &mut [Value<F>],
        positions: Positions,
        options: &Options<F::Params>,
    ) {
        F::absorb(state, batch, positions, options);
    }

    #[inline(never)]
    fn merge(a: F::State, b: F::State) -> F::State {
        F::merge(a, b)
    }

    #[inline(never)]
    fn finish(
        state: &F::State,
        field: u32,
        count: Count,
        options: &Options<F::Params>,
    ) -> Option<u64> {
        F::finish(state, field, count, options)
    }

    fn absorb_outside(
        state: &mut F::State,
        batch: &mut [Value<F>],
        options: &Options<F::Params>,
        add: impl FnMut(u32, i64) -> i64,
    ) {
        F::absorb_outside(state, batch, options, add);
    }

    fn bring_in(state: &mut F::State, digit: impl Fn(u32) -> i64) {
        F::bring_in(state, digit);
    }

    fn merge_digits(state: &mut F::State, steps: u32, partner: impl Fn(u64, u32) -> u64) {
        F::merge_digits(state, steps, partner);
    }

    fn reread(
        elements: &impl Rereadable<Value<F>>,
        count: Count,
        options: &Options<F::Params>,
    ) -> Option<u64> {
        F::reread(elements, count, options)
    }

    fn padding(first: Value<F>) -> Option<Value<F>> {
        F::padding(first)
    }

    fn deposit(
        value: Value<F>,
        position: u64,
        number: u32,
        options: &Options<F::Params>,
    ) -> Option<(u32, u64)> {
        F::deposit(value, position, number, options)
    }

    fn collect(cell: impl Fn(u32) -> u64, options: &Options<F::Params>) -> F::State {
        F::collect(cell, options)
    }

    fn needs_count(options: &Options<F::Params>) -> bool {
        F::needs_count(options)
    }
}
