//! Finds where the first NaN or infinity is, while `Op::Stats` streams. A chunk is searched only if
//! its own counts show one, and while it is still loaded: a pipe cannot be read again.

use super::stage::Stage;
use super::tiling::Chunk;
use crate::problem::Problem;
use crate::{DType, Layout, Op, Reduction, Result};

/// The search, for a reduction of the first `rank` axes that keeps at most one more.
pub(crate) struct FirstNonfinite {
    dtype: DType,
    rank: usize,
    /// For each output, the least coordinates so far in C order.
    pub found: Vec<Option<Vec<usize>>>,
}

impl FirstNonfinite {
    pub fn new(dtype: DType, shape: &[usize], rank: usize) -> Self {
        Self { dtype, rank, found: vec![None; shape.get(rank).map_or(1, |&outputs| outputs)] }
    }

    /// Looks at the `chunk` in `stage`, which is laid out as `packed` and has these `stats`.
    pub(super) fn search(
        &mut self,
        stage: &mut Stage,
        (chunk, packed): (&Chunk, &Layout),
        stats: &[u8],
    ) -> Result<()> {
        let (origin, shape) = (&chunk.origin[..self.rank], &chunk.shape[..self.rank]);
        let found = &mut self.found[chunk.origin.get(self.rank).map_or(0, |&first| first)..];
        let stats: Vec<[f64; 9]> = bytemuck::pod_collect_to_vec(stats);
        for (output, (first, [.., nans, infinities, _])) in found.iter_mut().zip(stats).enumerate()
        {
            if nans + infinities == 0.0 || first.as_deref().is_some_and(|first| first < origin) {
                continue;
            }
            let mut run = |reduction: Reduction| {
                let reduction = reduction.axes(0..shape.len() as isize);
                stage.solve(packed.clone(), &Problem::new(self.dtype, packed, &reduction)?)
            };
            // To the arg ops a NaN beats every number, and an infinity every other.
            let mut searches = Vec::from_iter((nans > 0.0).then_some((Op::ArgMax, false)));
            if infinities > 0.0 {
                let range = run(Reduction::new(Op::MinMax).skip_nan(true).out_dtype(DType::F64))?;
                let [min, max] = bytemuck::pod_collect_to_vec::<_, [f64; 2]>(&range)[output];
                searches.extend((min == f64::NEG_INFINITY).then_some((Op::ArgMin, true)));
                searches.extend((max == f64::INFINITY).then_some((Op::ArgMax, true)));
            }
            for (op, skip_nan) in searches {
                let positions = run(Reduction::new(op).skip_nan(skip_nan))?;
                let position = bytemuck::pod_collect_to_vec::<_, u64>(&positions)[output];
                let place = coordinates(position as usize, origin, shape);
                *first = first.take().into_iter().chain([place]).min();
            }
        }
        Ok(())
    }
}

/// Where element number `position` of the box of `shape` at `origin` is, counting in C order.
fn coordinates(mut position: usize, origin: &[usize], shape: &[usize]) -> Vec<usize> {
    let mut place = origin.to_vec();
    for (coordinate, extent) in place.iter_mut().zip(shape).rev() {
        *coordinate += position % extent;
        position /= extent;
    }
    place
}
