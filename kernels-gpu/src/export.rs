//! Makes entries visible in the PTX. The builder then cuts out each as a module of its own.

/// Which of two compiler processes builds the entry called `name`.
const fn shard(name: &str) -> u32 {
    let (bytes, mut index, mut hash) = (name.as_bytes(), 0, 0_u32);
    while index < bytes.len() {
        hash = (hash ^ bytes[index] as u32).wrapping_mul(0x9e37_79b1);
        index += 1;
    }
    hash >> 31
}

/// Whether this compiler process builds the entry called `name`. The builder drops the others.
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

/// Exports the entries of each fold, as [`with_folds`](crate::with_folds) lists them.
#[doc(hidden)]
#[macro_export]
macro_rules! export_folds {
    ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {$($(
        $crate::with_kernels! { export_entries, $crate::fold_name!($name, $element), $fold, true, }
        $crate::with_kernels! {
            export_entries,
            $crate::fold_name!(exact $name, $element),
            <$fold as $crate::fold::Fold>::Exact,
            <$fold as $crate::fold::Fold>::MAY_DOUBT,
        }
    )*)*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_entries {
    ($name:expr, $fold:ty, $is_wanted:expr, [$(($suffix:ident, $kernel:ty))*]) => {$(
        const _: () = {
            const NAME: &str = concat!($name, "_", stringify!($suffix));
            $crate::export_entry! {
                concat!($name, "_", stringify!($suffix)),
                if $is_wanted { $crate::entry::Entry::of::<$fold, $kernel>(NAME) } else { None },
                <$kernel as $crate::kernel::Kernel>::Params,
                <$kernel as $crate::kernel::Kernel>::run::<$fold, _>
            }
        };
    )*};
}

/// Exports `$run` under `$name`, if `$entry` is some and this process builds it.
#[doc(hidden)]
#[macro_export]
macro_rules! export_entry {
    ($name:expr, $entry:expr, $params:ty, $run:expr) => {
        const BLOCKS: u32 = match $entry {
            Some(entry) if $crate::export::is_selected($name) => entry.blocks_per_multiprocessor,
            _ => 0,
        };
        unsafe extern "C" {
            /// The entry's parameter where it lies; the builder makes the link. Indexing the
            /// argument itself would make every thread copy it to local memory.
            #[link_name = concat!($name, "_param_in_place")]
            static PARAMS: $params;
        }
        /// # Safety
        /// As the kernel's `run`.
        #[unsafe(export_name = $name)]
        pub unsafe extern "ptx-kernel" fn entry(_: $params) {
            $crate::ptx::launch_bounds::<BLOCKS>();
            if BLOCKS != 0 {
                // SAFETY: the caller's contract.
                unsafe { $run(&$crate::ptx::Gpu, &PARAMS) }
            }
        }
    };
}

#[cfg(feature = "entries")]
macro_rules! export_helpers {
    ($(($name:ident, $helper:ty))*) => {$(
        const _: () = {
            use crate::kernel::Helper;
            crate::export_entry! {
                concat!("helper_", stringify!($name)),
                Some(crate::entry::Entry::helper::<$helper>(stringify!($name))),
                <$helper as Helper>::Params,
                <$helper as Helper>::run
            }
        };
    )*};
}

/// What `warpfold::op!` is when the builder compiles an outside crate's file for the GPU.
#[doc(hidden)]
#[macro_export]
macro_rules! op {
    ($(#[$doc:meta])* $visibility:vis $op:ident = $operation:path { $($name:ident: $fold:ident [$($element:ident)*]),* $(,)? }) => {
        $crate::export_folds! { $($name: [$(($element, $fold<$crate::element::$element>))*])* }
    };
}

#[cfg(feature = "entries")]
crate::with_folds!(export_folds);
#[cfg(feature = "entries")]
crate::with_helpers!(export_helpers);
