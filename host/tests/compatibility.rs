//! What a caller relies on that no signature shows. Most of it is checked by compiling.

use std::panic::{RefUnwindSafe, UnwindSafe};

use warpfold::*;

fn is_plain<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}

const _: &[fn()] = &[
    is_plain::<Device>,
    is_plain::<Error>,
    is_plain::<Layout>,
    is_plain::<Partial>,
    is_plain::<Reduction>,
    is_plain::<Tensor>,
    is_plain::<TensorView>,
];

#[cfg(feature = "gpu")]
const _: &[fn()] = &[
    is_plain::<gpu::Gpu>,
    is_plain::<gpu::GpuInfo>,
    is_plain::<gpu::Plan>,
    is_plain::<gpu::Workspace>,
];

#[cfg(feature = "files")]
const _: fn() = || {
    use std::fs::*;
    use warpfold::files::*;

    fn is_shared<T: Send + Sync + Unpin>() {}
    let _ = [is_shared::<TensorFile>, is_shared::<StoredTensor>, is_shared::<FileError>];
    let _ = OpenOptions::new();
};

#[test]
fn a_glob_import_leaves_other_methods_alone() {
    trait Theirs {
        fn argmax(&self) -> &'static str {
            "theirs"
        }
    }
    impl Theirs for [f32] {}
    impl<D> Theirs for ndarray::ArrayRef<f32, D> {}

    assert_eq!([1.0_f32].argmax(), "theirs");
    assert_eq!(ndarray::array![1.0_f32].argmax(), "theirs");
}
