//! Short segments. Those of one length are like a dense reduction, so each of their outputs takes a
//! lane. In a tile of one column, longer ones go along the lanes as runs.

use std::sync::{Mutex, PoisonError};

use warpfold_kernels::index::Offset;

use super::feeder::Feeder;
use super::{Job, MAX_WIDTH};
use crate::Stopped;
use crate::buffer::Buffer;
use crate::cells::Target;
use crate::folder::{Folder, Panel};
use crate::gather::{PANEL_PITCH, Scattered};
use crate::lanes::GROUP;
use crate::output::Places;
use crate::plan::LaneMap;
use crate::table::Table;

/// Fewer rows than this cost less across the lanes than along them.
const MIN_RUN: u64 = 24;

/// Neighbouring segments, which are numbered from the first of them.
pub struct Window<'a> {
    first: u64,
    offsets: &'a [u64],
    group_step: i64,
    /// Rows in the shortest segment that is left to others.
    long: u64,
    /// The segments in the order of their lengths. All that are too long to share lanes come last.
    order: Vec<u32>,
    /// Where those of each length end.
    ends: Vec<u32>,
}

impl<'a> Window<'a> {
    /// The segments between `offsets`, from the task's number `first` on.
    pub fn new(job: &Job, first: u64, offsets: &'a [u64], long: u64) -> Self {
        let last = if job.width == 1 { long.min(MIN_RUN) } else { long } as usize;
        let keys =
            offsets.windows(2).map(|ends| last.min(ends[1].saturating_sub(ends[0]) as usize));
        let (mut order, mut ends, mut total) = (vec![0; keys.len()], vec![0; last + 1], 0);
        keys.clone().for_each(|key| ends[key] += 1);
        for end in &mut ends {
            (*end, total) = (total, total + *end);
        }
        for (key, segment) in keys.zip(0..) {
            order[ends[key] as usize] = segment;
            ends[key] += 1;
        }
        Self { first, offsets, group_step: job.task.group_step, long, order, ends }
    }

    fn with_key(&self, key: usize) -> &[u32] {
        let start = key.checked_sub(1).map_or(0, |key| self.ends[key]);
        &self.order[start as usize..self.ends[key] as usize]
    }

    fn start(&self, segment: u32) -> u64 {
        self.offsets[segment as usize]
    }

    /// The output of `segment`, from that of the task's first. Its `data` is the segment.
    fn place(&self, segment: u32) -> Offset {
        let index = (self.first + u64::from(segment)) as i64 * self.group_step;
        Offset { data: segment.into(), index }
    }

    fn rows(&self) -> u64 {
        self.offsets[self.offsets.len() - 1].saturating_sub(self.offsets[0])
    }

    fn len(&self, segment: u32) -> u64 {
        self.start(segment + 1).saturating_sub(self.start(segment))
    }
}

/// One thread's work on a window.
pub struct Short<'a> {
    fast: Worker<'a>,
    exact: Option<Worker<'a>>,
}

impl<'a> Short<'a> {
    pub fn new(job: &'a Job, window: &'a Window) -> Self {
        Self { fast: Worker::new(job, window, 0), exact: None }
    }

    /// Reduces one `tile` of the segments that are not long. Returns how many outputs were recomputed.
    pub fn reduce(&mut self, tile: u64) -> Result<u64, Stopped> {
        let Worker { job, window, .. } = self.fast;
        Stopped::check(job.task.stop)?;
        self.fast.turn_to(tile);
        let (last, columns, mut recomputed) = (window.ends.len() - 1, self.fast.inputs.len(), 0);
        for len in 0..last {
            let method = if len == 0 { Worker::fill } else { Worker::across };
            for segments in window.with_key(len).chunks(MAX_WIDTH as usize / columns) {
                recomputed += self.settle(tile, segments, method);
            }
        }
        for &segment in window.with_key(last).iter().filter(|&&at| window.len(at) < window.long) {
            recomputed += self.settle(tile, &[segment], Worker::along);
        }
        Ok(recomputed * columns as u64)
    }

    /// Reduces `segments`, and again exactly those in doubt. Returns how many they were.
    #[inline(always)]
    fn settle(&mut self, tile: u64, segments: &[u32], method: fn(&mut Worker<'a>, &[u32])) -> u64 {
        method(&mut self.fast, segments);
        if self.fast.doubts().is_empty() {
            return 0;
        }
        let mut doubted: Vec<_> = self.fast.doubts().drain(..).map(|at| at.data as u32).collect();
        doubted.dedup();
        let Worker { job, window, .. } = self.fast;
        let exact = self.exact.get_or_insert_with(|| Worker::new(job, window, 1));
        exact.turn_to(tile);
        method(exact, &doubted);
        assert!(exact.doubts().is_empty(), "a fold's `finish` gave `None`, and so did its `Exact`");
        doubted.len() as u64
    }
}

/// One of the job's folds at work on a tile. No other thread has that tile of this window.
struct Worker<'a> {
    job: &'a Job<'a>,
    window: &'a Window<'a>,
    feeder: Feeder<'a>,
    folder: Box<dyn Folder>,
    buffer: Buffer,
    /// Where the tile's columns are in the input, and in the result.
    inputs: Vec<Offset>,
    outputs: Vec<Offset>,
    /// For each lane: where its first element is, the bytes of that alone, and its output.
    map: LaneMap,
    starts: Vec<i64>,
    places: Table,
    rows: Vec<Offset>,
    /// Some of those outputs, as [`Window::place`] gives them.
    doubts: Mutex<Vec<Offset>>,
}

impl<'a> Worker<'a> {
    /// For the job's fast `fold`, which is 0, or its exact one.
    fn new(job: &'a Job, window: &'a Window, fold: usize) -> Self {
        let (options, recipe) = (job.task.options, job.folds[fold].recipe(job.task.options.input));
        Self {
            job,
            window,
            feeder: Feeder::new(job, recipe),
            folder: (recipe.folder)(options, job.isa),
            buffer: Buffer::new(recipe.values(), options.input, job.isa, GROUP * PANEL_PITCH, true),
            inputs: Vec::new(),
            outputs: Vec::new(),
            map: LaneMap { elements: Table::new(), slots: Table::new(), is_one_to_one: true },
            starts: Vec::new(),
            places: Table::new(),
            rows: Vec::new(),
            doubts: Mutex::default(),
        }
    }

    fn turn_to(&mut self, tile: u64) {
        self.feeder.turn_to(tile);
        let split =
            |&Offset { data, index }| (Offset { data, index: 0 }, Offset { data: 0, index });
        (self.inputs, self.outputs) = self.feeder.columns.iter().map(split).unzip();
    }

    fn doubts(&mut self) -> &mut Vec<Offset> {
        self.doubts.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes the results of `segments`, which are empty.
    fn fill(&mut self, segments: &[u32]) {
        self.feeder.start(segments.len());
        let target = self.job.target(self.window.first, &self.outputs);
        let target = Target { listed: Some(segments), ..target };
        // SAFETY: these outputs are this worker's.
        for slot in unsafe { self.feeder.cells.finish(&[], target) } {
            let place = self.window.place(segments[slot as usize]);
            self.doubts().push(place);
        }
    }

    /// Reduces `segments` of one length, with a lane for each output.
    fn across(&mut self, segments: &[u32]) {
        let (task, window) = (self.job.task, self.window);
        let starts = segments.iter().map(|&segment| task.row_step.times(window.start(segment)));
        self.map.elements.cross(starts, &self.inputs);
        self.places.cross(segments.iter().map(|&segment| window.place(segment)), &self.outputs);
        let (len, width) = (window.len(segments[0]), self.places.len);
        self.starts.clear();
        self.starts.extend((0..width).map(|lane| self.map.elements.get(lane).data));
        self.rows.clear();
        self.rows.extend((0..len).map(|row| task.first_row + task.row_step.times(row)));
        // Lanes give a tie to the earlier row.
        self.rows.sort_by_key(|row| row.index);

        // The processor cannot foresee this order, so the next window is fetched meanwhile.
        let lead = task.row_step.data.wrapping_mul(window.rows() as i64) as isize;
        for (offsets, first_row) in self.rows.chunks(GROUP).zip((0..).step_by(GROUP)) {
            let mut rows = [task.input; GROUP];
            for (row, offset) in rows.iter_mut().zip(offsets) {
                *row = row.wrapping_offset(offset.data as isize);
            }
            let (rows, ahead) = (&rows[..offsets.len()], rows[0].wrapping_offset(lead));
            for first in (0..width).step_by(self.buffer.width) {
                let lanes = first..width.min(first + self.buffer.width);
                let elements = Scattered { rows, offsets: &self.starts[lanes.clone()], ahead };
                // SAFETY: clamped offsets name the task's rows. Past these lanes, a row of the buffer
                // holds zeros or earlier values.
                unsafe {
                    let ahead = &self.buffer.gather(elements);
                    let (rows, map) = (&ahead[..rows.len()], &self.map);
                    self.folder.across(Panel { rows, ahead, first_row, lanes, offsets, map });
                }
            }
        }
        let (origin, offsets) = (Offset::default(), &self.places);
        let places = Places { origin, offsets, len: width, are_consecutive: false };
        let output = self.job.output(len, &self.doubts);
        // SAFETY: these outputs are this worker's.
        unsafe { self.folder.finish_lanes(&self.rows, &self.map, places, &output) };
    }

    /// Reduces the one of `segments`, in a tile of one column.
    fn along(&mut self, segments: &[u32]) {
        let (start, len) = (self.window.start(segments[0]), self.window.len(segments[0]));
        let origin = self.window.place(segments[0]) + self.outputs[0];
        let places = Places { origin, offsets: &Table::new(), len: 1, are_consecutive: true };
        self.folder.tile().start(1);
        // SAFETY: as in `across`.
        unsafe {
            self.feeder.feed_run(start..start + len, &mut *self.folder);
            self.folder.tile().finish(places, &self.job.output(len, &self.doubts));
        }
    }
}
