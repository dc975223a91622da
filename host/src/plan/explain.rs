//! A plan in words.

use std::fmt;

use warpfold_kernels::BLOCK;
use warpfold_kernels::index::Axis;
use warpfold_kernels::kernel::{Job, Kind};

use super::{Launch, Params, Plan, is_columnar};
use crate::problem::Problem;

pub(crate) struct Explanation<'a> {
    pub problem: &'a Problem,
    pub plan: &'a Plan,
}

/// Axes outermost first, as shapes are written.
fn describe(axes: &[Axis]) -> String {
    let axes: Vec<_> = axes
        .iter()
        .rev()
        .map(|axis| format!("{} (stride {} B)", axis.extent, axis.step.data))
        .collect();
    if axes.is_empty() { "none".into() } else { axes.join(" x ") }
}

impl Explanation<'_> {
    fn launch(&self, out: &mut fmt::Formatter, launch: &Launch) -> fmt::Result {
        writeln!(out, "kernel    {}", launch.entry.name)?;
        if let Params::Select(select) = &launch.params {
            return writeln!(out, "  {select}, with {} block(s)", launch.blocks);
        }
        let Job { team, split, .. } = launch.params.job();
        if launch.entry.kind == Kind::Recompute {
            return writeln!(
                out,
                "  {} block(s), which exit at once unless a rounding is in doubt",
                launch.blocks
            );
        }
        match &launch.params {
            Params::Walk(params) => {
                let width =
                    if launch.entry.kind == Kind::Rows { "16 bytes" } else { "one element" };
                writeln!(
                    out,
                    "  reads   {} run(s) of {} for each output, {width} at a time",
                    params.runs.count, params.run.extent
                )?;
            }
            Params::Segments { .. }
            | Params::Carry(_)
            | Params::Table(_)
            | Params::List(_)
            | Params::Pairs(_)
            | Params::Search { .. }
            | Params::Select(_)
            | Params::Sort(_) => {}
            Params::Small(params) => {
                writeln!(
                    out,
                    "  reads   1 run of {} for each output, one element at a time",
                    params.len
                )?;
            }
            Params::Boxes(params) => {
                let kind = if is_columnar(self.problem) { "columns" } else { "short rows" };
                let (size, outputs) = (params.steps.size, params.outputs.count);
                writeln!(out, "  reads   {kind} through shared memory, 16 bytes at a time")?;
                writeln!(
                    out,
                    "  box     {outputs} output(s) x {} element(s), in {} run(s) of {} B",
                    size.inner * size.outer,
                    size.runs,
                    size.run_bytes
                )?;
                if params.per_thread.len != 0 {
                    writeln!(
                        out,
                        "  path    one thread for each output, with its elements listed"
                    )?;
                }
            }
        }
        writeln!(
            out,
            "  grid    {} block(s) of {BLOCK} threads, with {} B of shared memory",
            launch.blocks, launch.shared_bytes
        )?;
        writeln!(
            out,
            "  team    each output has {} lane(s) x {} layer(s) x {} block(s)",
            1 << team.lane_bits,
            team.layers,
            split.parts.get()
        )
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Problem { computation, count, outputs, kept, reduced, result_shape, .. } = self.problem;
        let name = match self.problem.selection {
            Some(_) => computation.op.name(),
            None => computation.operation.name,
        };
        writeln!(
            out,
            "{name} of {}: {outputs} output(s) of {} element(s) each",
            computation.options.input, count.elements
        )?;
        writeln!(out, "result    {} {result_shape:?}", computation.options.result)?;
        writeln!(out, "kept      {}", describe(kept))?;
        let reduced = if count.elements == 0 { "0".into() } else { describe(reduced) };
        writeln!(out, "reduced   {reduced}")?;
        self.plan.launches.iter().try_for_each(|launch| self.launch(out, launch))?;
        write!(
            out,
            "traffic   {} B read, {} B written, {} B of scratch",
            self.problem.input_bytes(),
            self.problem.result_bytes(),
            self.plan.scratch_bytes
        )
    }
}
