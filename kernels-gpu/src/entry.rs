//! The one table of what is compiled: which folds, on which elements, under which kernels.
//!
//! An entry is named `FOLD_ELEMENT_KERNEL`. Folds too slow for memory to matter, on elements that
//! seldom meet them, come only with the strided kernel. The small kernel saves a microsecond or two,
//! and is compiled only for the commonest ops on floats.

use crate::element::Element;
use crate::fold::{Fold, Value, Work};
use crate::kernel::Kind;
use crate::number::Number;
use crate::options::DType;

/// Calls `$callback!(NAME, Fold, [kernels] $extra)` for each fold and element.
#[macro_export]
macro_rules! for_each_fold {
    ($callback:path $(, $extra:path)?) => {
        $crate::for_each_fold! { @rows [$callback $(, $extra)?]
            sum:            bracket::Total<false>    [F16 BF16 F32]                       [rows short tiles strided small]
            sum:            bracket::Total<false>    [F8]                                 [rows short tiles strided]
            squares:        bracket::Total<true>     [F16 BF16 F32]                       [rows short tiles strided small]
            squares:        bracket::Total<true>     [F8]                                 [rows short tiles strided]
            var:            moments::Variance<>      [F16 BF16 F32]                       [rows short tiles strided small]
            var:            moments::Variance<>      [F8]                                 [rows short tiles strided]
            logsumexp:      logsumexp::LogSumExp<>   [F16 BF16 F32]                       [rows short tiles strided small]
            logsumexp:      logsumexp::LogSumExp<>   [F8]                                 [rows short tiles strided]
            prod:           product::Product<>       [F8 F16 BF16 F32 F64]               [rows short tiles strided]
            wide_sum:       wide::WideTotal<false>   [F64]                                [rows short tiles strided small]
            wide_sum:       wide::WideTotal<false>   [F32]                                [rows short tiles strided]
            wide_sum:       wide::WideTotal<false>   [F8 F16 BF16]                       [strided]
            wide_squares:   wide::WideTotal<true>    [F64]                                [rows short tiles strided small]
            wide_squares:   wide::WideTotal<true>    [F32]                                [rows short tiles strided]
            wide_squares:   wide::WideTotal<true>    [F8 F16 BF16]                       [strided]
            wide_var:       wide::WideVariance<>     [F64]                                [rows short tiles strided small]
            wide_var:       wide::WideVariance<>     [F32]                                [rows short tiles strided]
            wide_var:       wide::WideVariance<>     [F8 F16 BF16]                       [strided]
            wide_logsumexp: logsumexp::WideLogSumExp<> [F64]                              [rows short tiles strided small]
            wide_logsumexp: logsumexp::WideLogSumExp<> [U8 I8 X16 X32 X64 F8 F16 BF16 F32] [strided]
            sum:            integer::IntegerTotal<>  [U8 I8 X16 X32 X64]                 [rows short tiles strided]
            var:            integer::IntegerMoments<> [U8 I8 X16 X32 X64]                [rows short tiles strided]
            prod:           integer::IntegerProduct<> [U8 I8 X16 X32 X64]                [rows short tiles strided]
            stats:          stats::NarrowStats<>     [F8 F16 BF16 F32]                   [rows short tiles strided]
            wide_stats:     stats::WideStats<>       [F64]                               [rows short tiles strided]
            wide_stats:     stats::WideStats<>       [F8 F16 BF16 F32]                   [strided]
            stats:          stats::IntegerStats<>    [U8 I8 X16 X32 X64]                 [rows short tiles strided]
            exact_sum:      exact::ExactSum<>        [F8 F16 BF16 F32]                   [strided redo]
            exact_squares:  exact::ExactSquares<>    [F8 F16 BF16 F32]                   [strided redo]
            exact_stats:    stats::ExactStats<>      [F8 F16 BF16 F32]                   [strided redo]
            range:          range::Range<>           [F16 BF16 F32 F64]                   [rows short tiles strided small]
            range:          range::Range<>           [U8 I8 X16 X32 X64 F8]               [rows short tiles strided]
            arg:            arg::Arg<>               [F16 BF16 F32 F64]                   [rows short tiles strided small]
            arg:            arg::Arg<>               [U8 I8 X16 X32 X64 F8]               [rows short tiles strided]
            count:          count::Count<>           [U8 I8 X16 X32 X64 F8 F16 BF16 F32 F64] [rows short tiles strided]
        }
    };
    (@rows $call:tt $($name:ident: $module:ident::$fold:ident<$($flag:literal)?> $elements:tt $kernels:tt)*) => {
        $($crate::for_each_fold! { @row $call $name ($module::$fold $($flag)?) $elements $kernels })*
    };
    (@row $call:tt $name:ident $fold:tt [$($element:ident)*] $kernels:tt) => {
        $($crate::for_each_fold! { @one $call $name $fold $element $kernels })*
    };
    (@one [$callback:path $(, $extra:path)?] $name:ident ($module:ident::$fold:ident $($flag:literal)?) $element:ident $kernels:tt) => {
        $callback! {
            concat!(stringify!($name), "_", stringify!($element)),
            $crate::fold::$module::$fold<$crate::element::$element $(, $flag)?>,
            $kernels $($extra)?
        }
    };
}

/// Calls `$callback!(NAME, kernel, Fold)` for each entry.
#[macro_export]
macro_rules! for_each_entry {
    ($callback:path) => {
        $crate::for_each_fold! { $crate::entries_of_fold, $callback }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! entries_of_fold {
    ($name:expr, $fold:ty, [$($kernel:ident)*] $callback:path) => {
        $($callback! { concat!($name, "_", stringify!($kernel)), $kernel, $fold })*
    };
}

/// What the host and the build need to know of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name in the PTX.
    pub name: &'static str,
    /// The name of its fold and element.
    pub fold: &'static str,
    /// Its kernel.
    pub kind: Kind,
    /// Bytes in its one parameter.
    pub params_size: usize,
    /// Bytes in its fold's state.
    pub state_size: usize,
    /// Blocks of it that a multiprocessor has registers for.
    pub blocks_per_multiprocessor: u32,
    /// Its fold's [`Fold::USUAL_RESULT`].
    pub usual_result: Option<DType>,
    /// Its fold's [`Fold::WORK`].
    pub work: Work,
}

impl Entry {
    const fn of<F: Fold, Params>(name: &'static str, fold: &'static str, kind: Kind) -> Self {
        Self {
            name,
            fold,
            kind,
            params_size: size_of::<Params>(),
            state_size: size_of::<F::State>(),
            blocks_per_multiprocessor: resident_blocks::<F>(kind),
            usual_result: F::USUAL_RESULT,
            work: F::WORK,
        }
    }
}

/// As many blocks as leave the loops that read input enough registers not to spill.
const fn resident_blocks<F: Fold>(kind: Kind) -> u32 {
    let is_large = size_of::<F::State>() > 64;
    // Finding a float's rank keeps its tile in registers, and those of `f8` and `f64` take 16.
    let holds_tile =
        F::USES_RANKS && <Value<F>>::NAN.is_some() && !matches!(F::Element::SIZE, 2 | 4);
    let is_lean = !is_large && !holds_tile && size_of::<Value<F>>() <= 8 && !F::WORK.is_heavy();
    match kind {
        // It never merges across warps, so it needs fewer registers than its fold allows for.
        Kind::Short if is_lean => F::RESIDENT_BLOCKS + 1,
        // It holds the places of two boxes besides the state.
        Kind::Tiles if is_large => 2,
        _ => F::RESIDENT_BLOCKS,
    }
}

/// Every entry.
pub fn entries() -> impl Iterator<Item = Entry> + Clone {
    const COUNT: usize = {
        let mut count = 0;
        macro_rules! tally {
            ($($entry:tt)*) => {
                count += 1;
            };
        }
        crate::for_each_entry!(tally);
        count
    };
    static TABLE: [Option<Entry>; COUNT] = {
        let (mut table, mut count) = ([None; COUNT], 0);
        macro_rules! describe {
            ($name:expr, $fold:ty, [$($kernel:ident)*]) => {$(
                table[count] = Some(Entry::of::<$fold, crate::kernel::$kernel::Params>(
                    concat!($name, "_", stringify!($kernel)),
                    $name,
                    crate::kernel::$kernel::KIND,
                ));
                count += 1;
            )*};
        }
        crate::for_each_fold!(describe);
        assert!(count == COUNT);
        table
    };
    TABLE.iter().flatten().copied()
}

/// Which of the two compiler processes builds the entry called `name`.
pub const fn shard(name: &str) -> u32 {
    let (bytes, mut index, mut hash) = (name.as_bytes(), 0, 0_u32);
    while index < bytes.len() {
        hash = (hash ^ bytes[index] as u32).wrapping_mul(0x9e37_79b1);
        index += 1;
    }
    hash >> 31
}

/// Whether this compiler process builds the entry called `name`. The others come out empty.
pub const fn is_selected(name: &str) -> bool {
    if let Some(wanted) = option_env!("WARPFOLD_SHARD")
        && !wanted.is_empty()
        && shard(name) != (wanted.as_bytes()[0] - b'0') as u32
    {
        return false;
    }
    let Some(part) = option_env!("WARPFOLD_ONLY") else { return true };
    let (name, part, mut start) = (name.as_bytes(), part.as_bytes(), 0);
    while start + part.len() <= name.len() {
        let mut matched = 0;
        while matched < part.len() && name[start + matched] == part[matched] {
            matched += 1;
        }
        if matched == part.len() {
            return true;
        }
        start += 1;
    }
    false
}

#[cfg(all(target_arch = "nvptx64", feature = "entries"))]
mod exported {
    macro_rules! export {
        ($name:expr, $kernel:ident, $fold:ty) => {
            const _: () = {
                unsafe extern "C" {
                    /// The entry's parameter where it lies; `build-ptx` makes the link. Indexing
                    /// the argument itself would make every thread copy it to local memory.
                    #[link_name = concat!($name, "_param_in_place")]
                    static PARAMS: crate::kernel::$kernel::Params;
                }
                /// # Safety
                /// As the kernel's `run`.
                #[unsafe(export_name = $name)]
                pub unsafe extern "ptx-kernel" fn entry(_: crate::kernel::$kernel::Params) {
                    if const { super::is_selected($name) } {
                        // SAFETY: the caller's contract.
                        unsafe {
                            crate::kernel::$kernel::run::<$fold, _>(&crate::ptx::Gpu, &PARAMS)
                        }
                    }
                }
            };
        };
    }
    crate::for_each_entry!(export);
}
