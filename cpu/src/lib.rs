//! The CPU device behind warpfold.

use warpfold_kernels::element::Element;
use warpfold_kernels::fold::{Fold, Ranks};
use warpfold_kernels::index::{Axis, Offset};
use warpfold_kernels::options::Options;

/// One reduction of a strided view. No extent is 0.
pub struct Task<'a> {
    /// The element with the lowest address. It may be unaligned.
    pub input: *const u8,
    /// The kept axes, smallest stride first. Data steps are not negative; tags step the output.
    pub kept: &'a [Axis],
    /// The reduced axes, likewise. Tags step the rank.
    pub reduced: &'a [Axis],
    /// The output that the first element belongs to.
    pub first_output: i64,
    /// The rank of the first element.
    pub first_rank: i64,
    /// The fold's parameters.
    pub options: Options,
    /// Forces a split of the reduced elements, for tests.
    pub ways: Option<u32>,
}

/// Runs the fold that `for_each_fold!` calls `fold`, and writes the whole result in C order.
///
/// # Safety
/// Every element of the task's view must be readable, and unchanged during the call.
///
/// # Panics
/// If there is no such fold, or `output` is too short.
pub unsafe fn reduce(fold: &str, task: &Task, output: &mut [u8]) {
    macro_rules! try_fold {
        ($name:expr, $fold:ty, $kernels:tt) => {
            if fold == $name {
                // SAFETY: the caller's contract.
                return unsafe { run::<$fold>(task, output) };
            }
        };
    }
    warpfold_kernels::for_each_fold!(try_fold);
    panic!("there is no fold called {fold}");
}

fn visit(axes: &[Axis], origin: Offset, action: &mut dyn FnMut(Offset)) {
    let Some((outer, inner)) = axes.split_last() else { return action(origin) };
    (0..outer.extent).for_each(|index| visit(inner, origin + outer.step.times(index), action));
}

/// # Safety
/// As [`reduce`].
unsafe fn run<F: Fold>(task: &Task, output: &mut [u8]) {
    let (options, size) = (&task.options, task.options.result_size as usize);
    visit(task.kept, Offset { data: 0, tag: task.first_output }, &mut |kept| {
        let (mut total, mut state, mut count) = (F::identity(), F::identity(), 0_u64);
        visit(task.reduced, Offset { data: kept.data, tag: task.first_rank }, &mut |at| {
            let mut bytes = [0; 8];
            // SAFETY: this is an element of the view.
            unsafe {
                task.input.offset(at.data as isize).copy_to(bytes.as_mut_ptr(), F::Element::SIZE)
            };
            let value = F::Element::widen(u64::from_le_bytes(bytes), options.input);
            F::absorb(&mut state, &mut [value], Ranks { first: at.tag, step: 0 }, options);
            count += 1;
            if count % 1024 == 0 {
                total = F::merge(total, std::mem::replace(&mut state, F::identity()));
            }
        });
        let bits = F::finish(&F::merge(total, state), options).to_le_bytes();
        output[kept.tag as usize * size..][..size].copy_from_slice(&bits[..size]);
    });
}
