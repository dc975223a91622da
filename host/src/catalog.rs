//! The definitions of the folds in the [catalog](mod@warpfold_kernels::catalog) of built-in ops.

use crate::definition::Folds;

#[cfg(feature = "gpu")]
macro_rules! ptx {
    ($name:ident) => {
        include_bytes!(concat!("../ptx/", stringify!($name), ".ptx.br"))
    };
}
#[cfg(not(feature = "gpu"))]
macro_rules! ptx {
    ($name:ident) => {
        &[]
    };
}

/// The archive of the kernels that have no fold.
#[cfg(feature = "gpu")]
pub(crate) static HELPERS_PTX: &[u8] = ptx!(helpers);

#[cfg(feature = "emulator")]
macro_rules! emulated {
    ($fold:ty) => {
        <$fold as warpfold_emulator::BuiltIn>::LAUNCHERS
    };
}
#[cfg(not(feature = "emulator"))]
macro_rules! emulated {
    ($fold:ty) => {
        [(); 2]
    };
}

macro_rules! built_in {
    ($($name:ident: [$(($element:ident, $fold:ty))*])*) => {
        pub(crate) static BUILT_IN: &Folds = &[$({
            static PTX: &[u8] = ptx!($name);
            &[$(crate::definition!(
                $name, $element, $fold, PTX, emulated!($fold), <$fold as warpfold_cpu::BuiltIn>::COMPILED
            )),*]
        }),*];
    };
}
warpfold_kernels::with_folds!(built_in);
