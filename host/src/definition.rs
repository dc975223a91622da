//! A fold as a value: all that the planner and the devices need to run it on one class of element.

use std::fmt;

use warpfold_cpu::OnCpu;
use warpfold_kernels::algebra::Traits;
use warpfold_kernels::entry::{Entry, PerKernel};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::operation::Choice;

use crate::DType;

/// A fold, compiled for every device.
pub struct Definition {
    /// What it reads, carries and gives.
    pub traits: Traits,
    /// Its kernels.
    pub entries: PerKernel<Entry>,
    /// The [archive](warpfold_kernels::archive) that holds them as PTX.
    pub ptx: &'static [u8],
    /// The same kernels on the emulator.
    pub emulated: &'static Emulated,
    /// Its lanes, and its algebra.
    pub on_cpu: &'static OnCpu,
    /// The fold that settles what this one leaves in doubt, if it ever does.
    pub exact: Option<&'static Definition>,
}

/// A fold's kernels on the emulator.
#[cfg(feature = "emulator")]
pub type Emulated = PerKernel<warpfold_emulator::Launcher>;
/// A fold's kernels on the emulator, in a build that has none.
#[cfg(not(feature = "emulator"))]
pub type Emulated = ();

/// Some folds, each defined for the classes of element that it reads.
pub type Folds = [&'static [Definition]];

/// The [`Definition`] of `$fold`. The last two arguments are pairs: for it, and for its exact counterpart.
#[doc(hidden)]
#[macro_export]
macro_rules! definition {
    ($name:ident, $element:ident, $fold:ty, $ptx:expr, $emulated:expr, $on_cpu:expr) => {{
        use $crate::plumbing::Definition;
        use $crate::plumbing::kernels::{algebra::Traits, entries, fold::Fold, fold_name};
        static EXACT: Definition = Definition {
            traits: Traits::of::<<$fold as Fold>::Exact>(),
        entries: entries!(fold_name!(exact $name, $element), <$fold as Fold>::Exact),
            ptx: $ptx,
            emulated: &$emulated[1],
            on_cpu: &$on_cpu[1],
            exact: None,
        };
        Definition {
            traits: Traits::of::<$fold>(),
            entries: entries!(fold_name!($name, $element), $fold),
            ptx: $ptx,
            emulated: &$emulated[0],
            on_cpu: &$on_cpu[0],
            exact: if <$fold as Fold>::MAY_DOUBT { Some(&EXACT) } else { None },
        }
    }};
}

impl Definition {
    /// The one of `folds` that `choice` means for an input of type `input`, or why there is none.
    pub(crate) fn chosen(
        folds: &Folds,
        choice: &Choice,
        input: DType,
    ) -> Result<&'static Self, String> {
        let is_chosen =
            |classes: &&&[Self]| classes.iter().any(|fold| fold.traits.id == choice.fold);
        let classes =
            folds.iter().find(is_chosen).ok_or("chooses a fold that is not listed with it")?;
        let fold = classes.iter().find(|fold| fold.traits.inputs.contains(&input));
        fold.ok_or_else(|| format!("is not compiled for an input of {input}"))
    }

    /// The fold that computes the same and is never in doubt.
    pub(crate) fn never_in_doubt(&'static self) -> &'static Self {
        self.exact.unwrap_or(self)
    }

    pub(crate) fn entry(&self, kind: Kind) -> Option<Entry> {
        self.entries[kind as usize]
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.entries.iter().flatten().map(|entry| entry.name)).finish()
    }
}
