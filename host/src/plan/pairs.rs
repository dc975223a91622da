//! Plans for two inputs. The first is planned as a walk over packets, and the second follows it.

use warpfold_kernels::entry::Entry;
use warpfold_kernels::index::{Axes, Axis};
use warpfold_kernels::kernel::Kind;
use warpfold_kernels::kernel::pairs::{self, COLUMNS};
use warpfold_kernels::simt::Address;

use super::{Chip, Kernel, Launch, Params, Plan, Planner, Strategy, VECTOR, check_axes, vacancy};
use crate::Result;
use crate::pairs::{Beside, Paired};

/// A problem whose axes count the packets of one kernel.
struct Packed {
    problem: Paired,
    entry: Entry,
    /// Of the inputs' lowest elements.
    addresses: [Address; 2],
    /// As in the kernel's parameters.
    repeats: bool,
    output_step: i64,
}

impl Plan {
    /// The launches for two inputs, whose lowest elements are at these addresses, in the caller's order.
    pub fn paired(
        problem: &Paired,
        chip: Chip,
        strategy: &Strategy,
        lowest: [Address; 2],
    ) -> Result<Self> {
        if problem.first.outputs == 0 {
            return Ok(Self::default());
        }
        check_axes(problem.first.kept.len().max(problem.first.reduced.len()))?;
        let (chip, lowest) = (chip.tuned(strategy), problem.in_order(lowest));
        let tuned = |kernel: Kernel, kind: Kind| {
            let is_wanted = strategy.kernel.is_none_or(|forced| forced == kernel);
            is_wanted.then(|| Packed::tuned(problem, kind, lowest)).flatten()
        };
        let fast =
            tuned(Kernel::Rows, Kind::PairRows).or_else(|| tuned(Kernel::Boxes, Kind::PairColumns));
        strategy.require(
            strategy.kernel.is_none_or(|kernel| fast.is_some() || kernel == Kernel::Strided),
            || format!("kernel {:?} does not take these layouts, or this fold", strategy.kernel),
        )?;
        let packed = fast.unwrap_or_else(|| Packed::general(problem.clone(), lowest));
        let planner = packed.planner(chip, strategy);
        let mut first = match packed.entry.kind {
            Kind::PairRows => {
                packed.launch(planner.rows_of(planner.problem.reduced[0].extent)?, Some(0))
            }
            _ => packed.launch(planner.strided()?, planner.strided_run()),
        };
        strategy.check_split(&first.params.job().split)?;
        let Some(exact) = problem.first.computation.fold.exact else {
            return Ok(Self::of_splits(vec![first]));
        };

        let (mut ordered, origin) = problem.in_result_order();
        ordered.first.computation.fold = exact;
        let packed = Packed::general(ordered, lowest);
        let mut planner = packed.planner(chip, strategy);
        planner.entry.kind = Kind::Recompute;
        let second = packed.launch(planner.recompute(origin)?, planner.strided_run());
        first.params.job_mut().doubts = second.params.job().doubts;
        Ok(Self::of_splits(vec![first, second]))
    }
}

impl Packed {
    /// For packets of one element.
    fn general(problem: Paired, addresses: [Address; 2]) -> Self {
        let entry = problem.first.computation.fold.entry(Kind::Pairs).expect("every fold has it");
        Self { problem, entry, addresses, repeats: false, output_step: 0 }
    }

    /// For the wider packets of the kernel `kind`, if both inputs are made of whole and aligned ones.
    fn tuned(problem: &Paired, kind: Kind, addresses: [Address; 2]) -> Option<Self> {
        let computation = &problem.first.computation;
        let (entry, dtype) = (computation.fold.entry(kind)?, computation.options.input);
        let is_alike = computation.is_masked() || problem.second.dtype == dtype;
        if !is_alike
            || !computation.fold.traits.inputs.contains(&dtype)
            || problem.first.input_bytes() == 0
        {
            return None;
        }
        let (mut problem, is_rows) = (problem.clone(), kind == Kind::PairRows);
        let (first, second) = (&mut problem.first, &mut problem.second);
        let len = if is_rows { VECTOR / first.element_size() } else { COLUMNS as u64 };
        let axes = match is_rows {
            true => [first.reduced.first_mut()?, second.reduced.first_mut()?],
            false => [first.kept.first_mut()?, second.kept.first_mut()?],
        };
        let sizes = [dtype.size() as i64, second.dtype.size() as i64];
        let (repeats, output_step) = (axes[1].step.data == 0, axes[0].step.index);
        let is_dense = axes[0].step.data == sizes[0] && (repeats || axes[1].step.data == sizes[1]);
        if !is_dense || !axes[0].extent.is_multiple_of(len) {
            return None;
        }
        for axis in axes {
            *axis = Axis { extent: axis.extent / len, step: axis.step.times(len) };
        }
        let is_aligned = |start: Address, axes: [&[Axis]; 2], size: i64| {
            let strides = axes.into_iter().flatten().map(|axis| axis.step.data as u64);
            strides.chain([start]).all(|bytes| bytes.is_multiple_of(len * size as u64))
        };
        let start = addresses[1].wrapping_add_signed(second.origin);
        let are_aligned = is_aligned(addresses[0], [&first.kept, &first.reduced], sizes[0])
            && (repeats || is_aligned(start, [&second.kept, &second.reduced], sizes[1]));
        first.outputs /= if is_rows { 1 } else { len };
        are_aligned.then_some(Self { problem, entry, addresses, repeats, output_step })
    }

    fn planner<'a>(&'a self, chip: Chip, strategy: &'a Strategy) -> Planner<'a> {
        Planner { problem: &self.problem.first, chip, strategy, entry: self.entry }
    }

    /// `launch`, which walks the first input along reduced axis number `run`, with the second beside it.
    fn launch(&self, launch: Launch, run: Option<usize>) -> Launch {
        let Params::Walk(mut walk) = launch.params else { unreachable!("these kernels walk") };
        walk.job.input = walk.job.input.wrapping_add(self.addresses[0]);
        let Beside { dtype, origin, kept, reduced, .. } = &self.problem.second;
        let mut others = reduced.clone();
        let second = pairs::Second {
            address: self.addresses[1].wrapping_add_signed(*origin),
            stride: run.map_or(0, |run| others.remove(run).step.data),
            dtype: *dtype,
            repeats: self.repeats.into(),
            outputs: Axes::new(kept),
            runs: Axes::new(&others),
        };
        let computation = &self.problem.first.computation;
        let (vacancy, output_step) = (vacancy(computation, computation.fill), self.output_step);
        let spacing = u64::from(walk.spread.members_along) * walk.spread.parts_along.get();
        let gaps =
            [walk.run.step.data, second.stride].map(|bytes| bytes.wrapping_mul(spacing as i64));
        let params = Params::Pairs(pairs::Params { vacancy, output_step, gaps, walk, second });
        Launch { entry: self.entry, params, ..launch }
    }
}
