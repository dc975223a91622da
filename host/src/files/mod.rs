//! Tensors in files of any size.
//!
//! ```
//! use warpfold::files::{TensorFile, save_npy};
//! use warpfold::{DType, Device, Op, Reduction, Tensor};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("x.npy");
//! save_npy(&path, &Tensor::new(vec![1, 9, 5], DType::U8, vec![3])?)?;
//!
//! // SAFETY: nothing else knows of the file.
//! let file = unsafe { TensorFile::open(&path, None) }?;
//! let greatest = file.tensor("x")?.reduce(&Device::auto(), &Reduction::new(Op::Max))?;
//! assert_eq!(greatest.bytes(), [9]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod atomic;
mod checkpoint;
mod complex;
mod encoding;
mod error;
mod groups;
mod npy;
mod npz;
mod open;
mod options;
mod pairs;
mod safetensors;
mod source;
mod stored;
mod survey;
mod table;

use std::path::Path;

pub use error::FileError;
pub use open::TensorFile;
pub use options::ReadOptions;
pub use stored::StoredTensor;
#[doc(hidden)]
pub use survey::Survey;

use crate::Tensor;

/// Saves a tensor as `.npy`. NumPy has no bf16, so bf16 is saved as f32, which loses nothing. A
/// [complex](Tensor::is_complex) result is saved as complex numbers.
///
/// The file appears whole or not at all: after a failure, an earlier file at `path` is unchanged.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<(), FileError> {
    let path = path.as_ref();
    atomic::write(path, |writer| npy::write(writer, tensor))
        .map_err(|cause| error::Place::file(path).error(error::Cause::Write(cause)))
}
