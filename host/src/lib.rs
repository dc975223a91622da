//! Sums, norms, variances, argmax and the rest, over any axes, on NVIDIA GPUs and on the CPU.
//!
//! ```
//! use warpfold::prelude::*;
//! use warpfold::ndarray::{Axis, array};
//!
//! let x = array![[3.0_f32, 4.0], [5.0, 12.0]];
//! assert_eq!(x.l2(Axis(1))?, array![5.0, 13.0]);
//! # Ok::<(), warpfold::Error>(())
//! ```
//!
//! [`Reduce`](prelude::Reduce) has a method for each op. A [`Reduction`] has every option, and a
//! [`Device`] picks where it runs. For data that is already on a GPU, see [`gpu`].

mod auto;
mod axes;
mod backend;
mod catalog;
mod computation;
pub mod custom;
mod debug;
mod definition;
mod device;
mod element;
mod error;
#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "gpu")]
pub mod gpu;
mod groups;
mod into_array;
mod layout;
mod list;
mod methods;
mod pairs;
mod partial;
// A build with only the CPU still explains plans, but never launches one.
#[cfg_attr(not(any(feature = "gpu", feature = "emulator")), allow(dead_code))]
mod plan;
mod problem;
mod quantiles;
mod reduction;
mod span;
// A build with no files has little to stream.
#[cfg_attr(not(feature = "files"), allow(dead_code))]
mod stream;
mod tensor;
#[doc(hidden)]
pub mod testing;

pub use axes::{AxisIndex, IntoAxes};
pub use device::Device;
pub use element::{Element, F8E4M3, F8E5M2};
pub use error::{Error, Result};
#[doc(hidden)]
pub use groups::GroupPartial;
pub use groups::Groups;
pub use half::{bf16, f16};
pub use layout::Layout;
pub use list::Over;
#[doc(hidden)]
pub use list::Shards;
pub use methods::{ResultTypes, Stats};
pub use ndarray;
pub use pairs::Second;
pub use partial::Partial;
pub use reduction::Reduction;
pub use tensor::{Tensor, TensorView};
pub use warpfold_kernels::catalog::Op;
pub use warpfold_kernels::dtype::DType;
pub use warpfold_kernels::select::Method;

/// Gives arrays and slices their methods. `use warpfold::*` does not, since other crates' traits
/// have methods of the same names, such as `argmax`.
pub mod prelude {
    pub use crate::methods::Reduce;
}

/// What [`op!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod plumbing {
    pub use warpfold_cpu::{OnCpu, plain};
    #[cfg(feature = "emulator")]
    pub use warpfold_emulator::launchers;
    pub use warpfold_kernels as kernels;

    pub use crate::definition::{Definition, Emulated, Folds};

    #[cfg(not(feature = "emulator"))]
    pub const fn launchers<F>() -> [Emulated; 2] {
        [(); 2]
    }
}

/// Reduces a tensor in host memory on whichever device should finish sooner.
///
/// ```
/// use warpfold::ndarray::{Array2, array};
/// use warpfold::{Op, Reduction, reduce};
///
/// let x = array![[1, 9, 5], [2, 4, 6]];
/// let best = reduce(x.t(), &Reduction::new(Op::ArgMax).axes([0]))?;
/// assert_eq!(best.to_array::<i64>()?, array![1, 2].into_dyn());
///
/// // Nothing sums to zero, and has no maximum.
/// let empty = Array2::<f32>::zeros((3, 0));
/// assert_eq!(reduce(&empty, &Reduction::new(Op::Sum))?.to_array::<f32>()?.sum(), 0.0);
/// assert!(reduce(&empty, &Reduction::new(Op::Max)).is_err());
/// # Ok::<(), warpfold::Error>(())
/// ```
pub fn reduce<'a>(input: impl Into<TensorView<'a>>, reduction: &Reduction) -> Result<Tensor> {
    Device::auto().reduce(input, reduction)
}

/// Describes in words how an H100 would run a reduction. It needs no GPU. The wording may change.
///
/// ```
/// use warpfold::{DType, Layout, Op, Reduction};
///
/// let layout = Layout::c_order(&[400, 500, 256])?;
/// println!("{}", warpfold::explain(DType::F32, &layout, &Reduction::new(Op::L2).axes([0, 1]))?);
/// # Ok::<(), warpfold::Error>(())
/// ```
pub fn explain(dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<String> {
    testing::explain_with(dtype, layout, reduction, plan::Strategy::default())
}

#[cfg(all(doctest, feature = "driver-loader", feature = "files"))]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/install.md")]
    struct Installation;
    #[doc = include_str!("../../docs/rust.md")]
    struct Rust;
}
