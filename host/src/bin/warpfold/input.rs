//! Where the tensor to reduce comes from.

use std::path::Path;

use warpfold::files::{FileError, StoredTensor};
use warpfold::{DType, Reduction, TensorView};

use crate::args::InputArgs;
use crate::failure::Failure;
use crate::random::RandomTensor;

pub enum Input {
    File(StoredTensor),
    Random(RandomTensor),
}

impl Input {
    pub fn open(args: &InputArgs, reduction: &Reduction) -> Result<Self, Failure> {
        match (&args.file, &args.random) {
            (Some(path), _) => open_file(path, args.dtype).map(Self::File).map_err(|error| {
                let hint = if error.needs_dtype() { "; say which with --dtype" } else { "" };
                Failure::Input(format!("{error}{hint}"))
            }),
            (None, Some(shape)) => {
                let dtype = args.dtype.unwrap_or(DType::F32);
                // Refuse a bad request before spending time and memory on its data.
                reduction.result_dtype(dtype)?;
                reduction.result_shape(&shape.0)?;
                RandomTensor::new(dtype, &shape.0, args.seed).map(Self::Random)
            }
            (None, None) => unreachable!("the grammar requires a file or --random"),
        }
    }

    pub fn view(&self) -> warpfold::Result<TensorView<'_>> {
        match self {
            Self::File(stored) => Ok(stored.view()),
            Self::Random(random) => random.view(),
        }
    }
}

pub fn open_file(path: &Path, dtype: Option<DType>) -> Result<StoredTensor, FileError> {
    // SAFETY: this program never writes into an existing file (`-o` renames a new one over it),
    // and the manual tells users not to change a file while it is being reduced.
    unsafe { StoredTensor::open(path, dtype) }
}
