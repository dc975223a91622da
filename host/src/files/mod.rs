//! Tensors in files.
//!
//! ```
//! use warpfold::files::{StoredTensor, save_npy};
//! use warpfold::{Op, Reduction, Tensor, DType};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("x.npy");
//! save_npy(&path, &Tensor::new(vec![1, 9, 5], DType::U8, vec![3])?)?;
//!
//! // SAFETY: nothing else knows of the file.
//! let stored = unsafe { StoredTensor::open(&path, None) }?;
//! let greatest = warpfold::reduce(stored.view(), &Reduction::new(Op::Max))?;
//! assert_eq!(greatest.bytes(), [9]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod error;
mod npy;
mod stored;

use std::path::Path;

pub use error::FileError;
pub use stored::StoredTensor;

use crate::Tensor;

/// Saves a tensor as `.npy`. NumPy has no bf16, so bf16 is saved as f32, which loses nothing.
///
/// The file appears whole or not at all: after a failure, an earlier file at `path` is unchanged.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<(), FileError> {
    let path = path.as_ref();
    atomic::write(path, |writer| npy::write(writer, tensor))
        .map_err(|cause| FileError::new(path, error::Cause::Write(cause)))
}
