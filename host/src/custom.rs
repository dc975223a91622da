//! Ops of your own, which run on the same planner and kernels as the built-in ones.
//!
//! An op is one `no_std` file that holds a [`Fold`], an [`Operation`] and a call of
//! [`op!`](crate::op). The crate's `build.rs` names that file to `warpfold_builder::compile_ops`,
//! and [`Reduction::custom`](crate::Reduction::custom) runs it. `examples/own-fold` in the repository
//! is such a crate, and `docs/writing-a-kernel.md` builds one step by step.

use std::{fmt, ptr};

pub use warpfold_kernels::custom::*;

use crate::definition::Folds;
use crate::plan::MAX_SHARED_BYTES;

/// An op that [`op!`](crate::op) has compiled for every device.
pub struct CustomOp {
    pub(crate) operation: Operation,
    pub(crate) folds: &'static Folds,
}

impl CustomOp {
    #[doc(hidden)]
    pub const fn new(operation: Operation, folds: &'static Folds) -> Self {
        Self { operation, folds }
    }
}

/// Stops the build if the kernels could not run `F`.
#[doc(hidden)]
pub const fn check_fold<F: Fold>() {
    check_state::<F>();
    check_state::<F::Exact>();
    // A kernel would write its results where there is room only for its states.
    assert!(!F::Exact::MAY_DOUBT, "a fold's `Exact` must not set `MAY_DOUBT`");
    assert!(
        F::HAS_FIELDS == F::Exact::HAS_FIELDS && F::USES_POSITIONS == F::Exact::USES_POSITIONS,
        "a fold and its `Exact` must agree on `HAS_FIELDS` and `USES_POSITIONS`"
    );
}

/// A GPU merges the states of `F` in shared memory.
const fn check_state<F: Fold>() {
    const MAX_STATE: usize = 220;
    // Every thread of a block but one may hand over a state.
    const { assert!((warpfold_kernels::BLOCK as u64 - 1) * MAX_STATE as u64 <= MAX_SHARED_BYTES) };
    // Kernels trust the digits and cells that a fold names.
    assert!(F::DIGITS == 0 && F::TABLE.cells == 0, "a fold must not set hidden constants");
    assert!(size_of::<F::State>() <= MAX_STATE, "a fold's state takes at most 220 bytes");
}

/// Whether the path `file` ends with one of `endings`, whose separator is `/`.
#[doc(hidden)]
pub const fn is_listed(file: &str, endings: &[&str]) -> bool {
    let [ending, others @ ..] = endings else { return false };
    let (mut path, mut ending) = (file.as_bytes(), ending.as_bytes());
    while let ([before @ .., a], [rest @ .., b]) = (path, ending)
        && (*a == *b || *a == b'\\' && *b == b'/')
    {
        (path, ending) = (before, rest);
    }
    matches!((path, ending), ([] | [.., b'/' | b'\\'], [])) || is_listed(file, others)
}

/// The path of a file that `warpfold_builder::compile_ops` writes.
#[doc(hidden)]
#[macro_export]
macro_rules! built {
    ($file:literal) => {
        concat!(
            env!(
                "WARPFOLD_OPS",
                "`warpfold::op!` needs a build.rs that calls `warpfold_builder::compile_ops`"
            ),
            "/",
            $file
        )
    };
}

impl PartialEq for CustomOp {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl fmt::Debug for CustomOp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("CustomOp").field(&self.operation.name).finish()
    }
}

/// Defines a [`CustomOp`](crate::custom::CustomOp), as a `static`.
///
/// It takes the op's [`Operation`](crate::custom::Operation), and then each fold that the op may
/// choose: a name for its kernels, unique in the crate; its type, whose one parameter is the element;
/// and the [classes of element](crate::custom::element) that it reads.
///
/// ```text
/// warpfold::op!(pub TOP_TWO = OPERATION { top_two: TopTwo [F16 BF16 F32 F64] });
/// ```
///
/// The crate's `build.rs` must name this file to `warpfold_builder::compile_ops`. A fold's state takes
/// a multiple of four bytes, and at most 220.
#[macro_export]
macro_rules! op {
    ($(#[$doc:meta])* $visibility:vis $op:ident = $operation:path { $($name:ident: $fold:ident [$($element:ident)*]),* $(,)? }) => {
        $(#[$doc])*
        $visibility static $op: $crate::custom::CustomOp = $crate::custom::CustomOp::new($operation, {
            // A GPU would otherwise find no kernels, or those of another fold of the same name.
            const _: () = assert!(
                $crate::custom::is_listed(file!(), &include!($crate::built!("warpfold-files.rs"))),
                "{}",
                concat!("build.rs must name ", file!(), " to `warpfold_builder::compile_ops`")
            );
            static PTX: &[u8] = include_bytes!($crate::built!("warpfold.ptx.br"));
            static FOLDS: &$crate::plumbing::Folds = &[$(&[$({
                type Compiled = $fold<$crate::custom::element::$element>;
                $crate::custom::check_fold::<Compiled>();
                static EMULATED: [$crate::plumbing::Emulated; 2] = $crate::plumbing::launchers::<Compiled>();
                static ON_CPU: [$crate::plumbing::OnCpu; 2] = [
                    $crate::plumbing::plain::<Compiled>(),
                    $crate::plumbing::plain::<<Compiled as $crate::custom::Fold>::Exact>(),
                ];
                $crate::definition!($name, $element, Compiled, PTX, EMULATED, ON_CPU)
            }),*]),*];
            FOLDS
        });
    };
}

#[test]
fn a_file_is_listed_by_whole_names() {
    let listed = |file| is_listed(file, &["src/a.rs", "src/op.rs"]);
    assert!(["src/op.rs", "/crate/src/op.rs", r"crate\src\op.rs"].into_iter().all(listed));
    assert!(!["op.rs", "src/top.rs", "my_src/op.rs", "src/b/op.rs"].into_iter().any(listed));
}
