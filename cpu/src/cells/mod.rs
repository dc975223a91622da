//! How the CPU absorbs where neighbouring rows belong to different outputs: a table of running
//! folds, each of which takes one element at a time.

mod pages;
pub mod totals;

use std::any::Any;
use std::marker::PhantomData;

use bytemuck::Pod;
use warpfold_kernels::fold::{Count, Fold, Positions, Value};
use warpfold_kernels::index::Offset;
use warpfold_kernels::options::Options;

use self::pages::ask_for_huge_pages;
use crate::isa::{Isa, prefetch};
use crate::output::Results;

/// The most rows that one table may take.
pub const MAX_ROWS: u64 = u32::MAX as u64;
/// Bytes in a table that stays in a core's own cache.
pub const CACHED: usize = 512 << 10;
/// Rows by which prefetching leads in a larger table.
const LEAD: usize = 48;

type OptionsOf<C> = Options<<<C as Cell>::Fold as Fold>::Params>;

/// One running fold. Mark every method `#[inline(always)]`, or it will miss the dispatch.
pub trait Cell: Copy + Send + Sync + 'static {
    /// The fold.
    type Fold: Fold;

    /// A cell that has taken nothing.
    fn new() -> Self;

    /// Takes one element.
    fn add(&mut self, value: Value<Self::Fold>, position: i64, options: &OptionsOf<Self>);

    /// The state of its elements, and how many they are.
    fn state(&self) -> (<Self::Fold as Fold>::State, u32);
}

/// The cell of any fold: its own state, and a count.
pub struct Plain<F: Fold>(F::State, u32);

crate::lanes::copy!([F: Fold] Plain<F>);

impl<F: Fold> Cell for Plain<F> {
    type Fold = F;

    #[inline(always)]
    fn new() -> Self {
        Self(F::identity(), 0)
    }

    #[inline(always)]
    fn add(&mut self, value: Value<F>, position: i64, options: &OptionsOf<Self>) {
        F::absorb(&mut self.0, &mut [value], Positions { first: position, step: 1 }, options);
        self.1 += 1;
    }

    #[inline(always)]
    fn state(&self) -> (F::State, u32) {
        (self.0, self.1)
    }
}

/// Some rows of values, each bound for a slot.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// Each row's slot.
    pub slots: &'a [u32],
    /// Each row's number, which gives its position.
    pub numbers: &'a [u32],
    /// The position of row number 0, and the step to the next.
    pub positions: Positions,
    /// Each row's values start so many times `pitch` bytes from `values`.
    pub places: &'a [u32],
    pub values: *const u8,
    pub pitch: isize,
}

/// Where a table's results go.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub results: Results<'a>,
    /// The group of slot 0. The others follow, unless they are `listed` from that one.
    pub first_group: u64,
    pub listed: Option<&'a [u32]>,
    /// Outputs from one group to the next.
    pub group_step: i64,
    /// As indices, the outputs of group 0.
    pub columns: &'a [Offset],
    /// What the fold is told in place of each group's own count.
    pub count: Option<u64>,
    /// The bits of an empty group's first field and of its others.
    pub fill: Option<[u64; 2]>,
}

/// A table of cells, behind an interface that hides the fold. A slot has a cell for each column.
pub trait Cells: Any + Send + Sync {
    /// Starts again with so many slots and columns.
    fn start(&mut self, slots: usize, width: usize);

    /// Takes rows in.
    ///
    /// # Safety
    /// Each row must hold an aligned value for each column.
    unsafe fn absorb(&mut self, batch: Batch);

    /// Writes the results for its elements and those of `others`, which are tables like it. Returns
    /// the slots that have an output in doubt.
    ///
    /// # Safety
    /// No other thread may write these outputs.
    unsafe fn finish(&self, others: &[Box<dyn Cells>], target: Target) -> Vec<u32>;
}

/// What makes tables of one kind of cell.
#[derive(Clone, Copy, Debug)]
pub struct Maker {
    /// Bytes in a cell.
    pub cell_size: usize,
    pub new: fn(Options, Isa) -> Box<dyn Cells>,
}

impl Maker {
    /// For cells `C`, and rows that hold values `V`.
    pub const fn of<C: Cell, V: Pod + Into<Value<C::Fold>>>() -> Self {
        Self {
            cell_size: size_of::<C>(),
            new: |options, isa| {
                let (cells, value) = (Vec::new(), PhantomData);
                Box::new(Table::<C, V> { cells, width: 1, options, isa, value })
            },
        }
    }
}

struct Table<C, V> {
    cells: Vec<C>,
    width: usize,
    options: Options,
    isa: Isa,
    value: PhantomData<fn(V)>,
}

impl<C: Cell, V: Pod + Into<Value<C::Fold>>> Cells for Table<C, V> {
    fn start(&mut self, slots: usize, width: usize) {
        self.width = width;
        self.cells.clear();
        self.cells.reserve_exact(slots * width);
        ask_for_huge_pages(self.cells.spare_capacity_mut());
        self.cells.resize(slots * width, C::new());
    }

    unsafe fn absorb(&mut self, batch: Batch) {
        let (cells, width, options) = (&mut self.cells[..], self.width, &self.options);
        self.isa.run(
            #[inline(always)]
            move || {
                // Copies that the cells cannot alias stay in registers.
                let (options, width, batch) = (*options.typed(), width, batch);
                let Batch { slots, numbers, positions, places, values, pitch } = batch;
                let rows = slots.iter().zip(numbers).zip(places).map(
                    #[inline(always)]
                    |((&slot, &number), &place)| {
                        let row = values.wrapping_offset(place as isize * pitch).cast::<V>();
                        (slot as usize, row, positions.first + i64::from(number) * positions.step)
                    },
                );
                if width > 1 {
                    for (slot, row, position) in rows {
                        for (column, cell) in cells[slot * width..][..width].iter_mut().enumerate()
                        {
                            // SAFETY: the caller's contract.
                            cell.add(unsafe { row.add(column).read() }.into(), position, &options);
                        }
                    }
                    return;
                }
                let (first, is_large) = (cells.as_ptr(), size_of_val(cells) > CACHED);
                let fetch = |&slot: &u32| {
                    let cell = first.wrapping_add(slot as usize).cast::<u8>();
                    prefetch(cell, 1);
                    if size_of::<C>() > align_of::<C>() {
                        prefetch(cell.wrapping_add(size_of::<C>() - 1), 1);
                    }
                };
                let fetched = if is_large { slots } else { &[] };
                let (soon, ahead) = fetched.split_at(LEAD.min(fetched.len()));
                soon.iter().for_each(fetch);
                for (index, (slot, row, position)) in rows.enumerate() {
                    if let Some(slot) = ahead.get(index) {
                        fetch(slot);
                    }
                    // SAFETY: the caller's contract.
                    cells[slot].add(unsafe { row.read() }.into(), position, &options);
                }
            },
        );
    }

    unsafe fn finish(&self, others: &[Box<dyn Cells>], target: Target) -> Vec<u32> {
        let others = others.iter().map(|other| (&**other as &dyn Any).downcast_ref());
        let others: Vec<&Self> = others.map(|other| other.expect("the tables are alike")).collect();
        self.isa.run(
            #[inline(always)]
            move || {
                let (options, target, mut doubts) = (*self.options.typed(), target, Vec::new());
                let (mut slot, mut column) = (0, 0);
                for (index, cell) in self.cells.iter().enumerate() {
                    let (mut state, rows) = cell.state();
                    let mut rows = u64::from(rows);
                    for &other in &others {
                        let (other, more) = other.cells[index].state();
                        C::Fold::merge_into(&mut state, &other);
                        rows += u64::from(more);
                    }
                    let group = target.listed.map_or(slot, |listed| listed[slot as usize]);
                    let output = (target.first_group + u64::from(group)) as i64 * target.group_step
                        + target.columns[column].index;
                    let fill = target.fill.filter(|_| rows == 0);
                    let count = Count::new(target.count.unwrap_or(rows));
                    // SAFETY: the caller's contract.
                    let is_settled = unsafe {
                        target.results.emit::<C::Fold>(output, &state, count, fill, &options)
                    };
                    if !is_settled && doubts.last() != Some(&slot) {
                        doubts.push(slot);
                    }
                    column += 1;
                    if column == self.width {
                        (slot, column) = (slot + 1, 0);
                    }
                }
                doubts
            },
        )
    }
}
