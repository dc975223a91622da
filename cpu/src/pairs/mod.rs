//! Two inputs, walked together: a fold of their pairs, or a fold of one that the other masks.
//!
//! A thread folds a *tile* of consecutive outputs. It takes their elements a *window* at a time: so
//! few that those of eight outputs can be gathered into rows, whatever the strides.

mod binary;
mod masked;
mod reader;
mod shown_rows;

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use warpfold_kernels::dtype::DType;
use warpfold_kernels::fold::Positions;
use warpfold_kernels::index::Axis;
use warpfold_kernels::options::Options;

pub(crate) use self::binary::Binary;
use self::masked::Masked;
use self::reader::Reader;
use self::shown_rows::ShownRows;
use crate::isa::Isa;
use crate::lanes::GROUP;
use crate::plan::{GRAIN, TARGET_JOBS, memory_order};
use crate::recipe::Compiled;
use crate::table::{count, locate};
use crate::widen::Widening;
use crate::{OnCpu, Stopped};

/// The most outputs in a tile. Across columns, their elements fill several cache lines.
const MAX_TILE: u64 = 256;
/// Elements in a tile of short rows, which spread the cost of starting it.
const TILE_ELEMENTS: u64 = 1 << 14;
/// A window of columns takes a cache line for each element.
const COLUMN_WINDOW: usize = 256;
/// A window ends with its run, unless runs are shorter than this.
const MIN_RUN: u64 = 64;

/// One of the two inputs. Their axes have the same extents and indices.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// The first element of the first output. It may be unaligned.
    pub first: *const u8,
    /// The type of its elements.
    pub dtype: DType,
    /// The kept axes, in the order of the result.
    pub kept: &'a [Axis],
    /// The reduced axes. Indices step the position.
    pub reduced: &'a [Axis],
}

/// One reduction of two inputs.
#[derive(Clone, Copy)]
pub struct PairTask<'a> {
    /// If the fold reads one input, the second is a mask of bytes.
    pub operands: [Operand<'a>; 2],
    /// The position of the first pair, if the fold uses positions.
    pub first_position: Option<i64>,
    /// For the fold.
    pub options: Options,
    /// Ends the work early once it is set.
    pub stop: Option<&'a AtomicBool>,
}

// SAFETY: the inputs are only read, and by the contract of `PairFolder::new` nothing writes them.
unsafe impl Sync for PairTask<'_> {}

impl PairTask<'_> {
    /// Whether neighbours in memory go to different outputs.
    fn is_columnar(&self) -> bool {
        let stride = |axes: &[Axis]| axes.first().map_or(u64::MAX, memory_order);
        stride(self.operands[0].kept) < stride(self.operands[0].reduced)
    }

    /// Outputs in a tile.
    pub fn tile(&self) -> u64 {
        let fitting = TILE_ELEMENTS / count(self.operands[0].reduced);
        if self.is_columnar() { MAX_TILE } else { fitting.clamp(1, MAX_TILE) }
    }

    /// Tiles that are worth handing to another thread.
    pub fn grain(&self) -> usize {
        GRAIN.div_ceil(self.tile().saturating_mul(count(self.operands[0].reduced))) as usize
    }

    /// Jobs that share the elements of each tile, if there are so many `outputs` in all.
    pub fn parts(&self, outputs: u64) -> u64 {
        let (tile, elements) = (self.tile().min(outputs), count(self.operands[0].reduced));
        TARGET_JOBS.div_ceil(outputs.div_ceil(tile)).min(tile.saturating_mul(elements) / GRAIN)
    }
}

/// The states of one tile's outputs.
trait Taker {
    /// Starts a tile with this many outputs.
    fn start(&mut self, outputs: usize);

    /// Takes `len` pairs into output `slot`.
    ///
    /// # Safety
    /// Each of `values` points to that many aligned values.
    unsafe fn take(&mut self, slot: usize, values: [*const u8; 2], len: usize, at: Positions);

    /// The outputs' states.
    fn save(&mut self) -> Vec<u8>;
}

/// One thread's means of folding a task.
pub struct PairFolder<'a> {
    task: &'a PairTask<'a>,
    readers: [Reader<'a>; 2],
    taker: Box<dyn Taker>,
    window: u64,
    shown_rows: Option<ShownRows<'a>>,
}

impl<'a> PairFolder<'a> {
    /// A folder of `task` by `fold`.
    ///
    /// # Safety
    /// The fold reads the task's types. Every element of both inputs is readable, and unchanged for `'a`.
    pub unsafe fn new(fold: &OnCpu, task: &'a PairTask<'a>) -> Self {
        let (isa, types) = (Isa::best(), task.operands.map(|operand| operand.dtype));
        let mut shown_rows = None;
        let (widenings, taker): (_, Box<dyn Taker>) = match fold.compiled {
            Compiled::Binary(binary) => {
                (types.map(binary.widening), Box::new(binary.taker(task.options, isa)))
            }
            Compiled::Unary(_) => {
                let recipe = fold.recipe(types[0]);
                shown_rows = ShownRows::new(recipe, task, isa);
                let masked = Masked::new(&recipe, task.options, task.first_position.is_some(), isa);
                ([recipe.values(), Widening::stored(types[1])], Box::new(masked))
            }
        };
        let most = if task.is_columnar() { COLUMN_WINDOW } else { usize::MAX };
        let window = Reader::widest(widenings[0]).min(most);
        let window = window.min(count(task.operands[0].reduced) as usize);
        let readers = [0, 1].map(|it| Reader::new(task.operands[it], widenings[it], window, isa));
        Self { task, readers, taker, window: window as u64, shown_rows }
    }

    /// The states of some `outputs`, for some of the `elements` of each. With a mask, each state is
    /// followed by its count, as in a kernel.
    ///
    /// # Panics
    /// If they are not among the task's.
    pub fn fold(&mut self, outputs: Range<u64>, elements: Range<u64>) -> Result<Vec<u8>, Stopped> {
        let PairTask { operands: [Operand { kept, reduced, .. }, _], first_position, .. } =
            *self.task;
        assert!(outputs.end <= count(kept) && elements.end <= count(reduced));
        let (run, slots) = (reduced.first().unwrap_or(&Axis::UNIT), outputs.clone().count());
        // An output in doubt comes alone, and would leave all lanes but one idle.
        if let Some(shown_rows) = self.shown_rows.as_mut().filter(|_| slots > 1) {
            // SAFETY: the contract of `new`, and the assertion above.
            return unsafe { shown_rows.fold(outputs, elements) };
        }
        // Positions take even steps only along a run.
        let spans_runs = run.extent < MIN_RUN && first_position.is_none();
        self.taker.start(slots);
        self.readers.iter_mut().for_each(|reader| reader.start(outputs.clone()));
        let mut first = elements.start;
        while first < elements.end {
            Stopped::check(self.task.stop)?;
            let left_in_run = if spans_runs { u64::MAX } else { run.extent - first % run.extent };
            let len = self.window.min(elements.end - first).min(left_in_run);
            self.readers.iter_mut().for_each(|reader| reader.look_at(first..first + len));
            let position = first_position.unwrap_or(0) + locate(reduced, first).index;
            let positions = Positions { first: position, step: run.step.index };
            for group in (0..slots).step_by(GROUP).map(|slot| slot..slots.min(slot + GROUP)) {
                // SAFETY: the contract of `new`, and the assertion above.
                unsafe {
                    let [a, b] = self.readers.each_mut().map(|reader| reader.read(group.clone()));
                    for (row, slot) in group.enumerate() {
                        self.taker.take(slot, [a[row], b[row]], len as usize, positions);
                    }
                }
            }
            first += len;
        }
        Ok(self.taker.save())
    }
}
