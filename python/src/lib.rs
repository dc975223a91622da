//! `warpfold._native`: reductions of borrowed memory. It knows DLPack and NumPy's array interface,
//! and no framework: `warpfold/_kinds` picks streams and allocates results.

mod array;
mod cpu;
mod dtype;
mod error;
mod owned;
mod reduction;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::error::ResultTypeError;
    #[pymodule_export]
    use crate::owned::Owned;
    #[pymodule_export]
    use crate::reduction::Reduction;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
