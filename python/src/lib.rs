//! `warpfold._native`: reductions of borrowed memory. It knows DLPack, NumPy and XLA's C interface,
//! and links to no framework: `warpfold/_kinds` picks streams and allocates their results.

mod array;
mod companion;
mod cpu;
mod dlpack;
mod dtype;
mod error;
mod fill;
mod input;
mod ndarray;
mod owned;
mod partial;
mod ranks;
mod reduction;
mod shards;
mod xla;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::array::Array;
    #[pymodule_export]
    use crate::dtype::dtype_named;
    #[pymodule_export]
    use crate::error::{ComplexError, ResultTypeError};
    #[pymodule_export]
    use crate::input::{Joined, List, check_offsets};
    #[pymodule_export]
    use crate::owned::Owned;
    #[pymodule_export]
    use crate::partial::Partial;
    #[pymodule_export]
    use crate::reduction::Reduction;
    #[pymodule_export]
    use crate::shards::Shards;
    #[pymodule_export]
    use crate::xla::xla_handlers;

    /// The name, summary, number of fields and number of operands of each op in the catalog.
    #[pyo3::pyfunction]
    fn ops() -> Vec<(&'static str, &'static str, usize, usize)> {
        use warpfold::Op;
        // Diff is the command line's.
        let of_pairs = Op::OF_PAIRS.iter().filter(|&&op| op != Op::Diff).map(|op| (op, 2));
        let ops = Op::ALL.iter().chain(Op::OF_RANKS).map(|op| (op, 1)).chain(of_pairs);
        ops.map(|(op, operands)| (op.name(), op.summary(), op.fields().len(), operands)).collect()
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
