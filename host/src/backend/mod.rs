//! What every device does: solve a problem. Choosing a device and streaming lie above this.

mod cpu;
mod cpu_list;
mod cpu_pairs;
mod cpu_select;
#[cfg(feature = "emulator")]
mod emulator;

use std::fmt;

pub(crate) use self::cpu::Cpu;
#[cfg(feature = "emulator")]
pub(crate) use self::emulator::Emulator;
use crate::groups::Grouped;
use crate::list::Listed;
use crate::pairs::Paired;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::{Result, TensorView};

/// The bytes that one thread reads at a time: enough to hide the cost of starting a copy.
pub(crate) const PIECE: usize = 2 << 20;

/// A device. It displays as its name.
pub(crate) trait Backend: fmt::Display + Sync {
    /// Writes the bytes of each output of `problem`, which describes `input`.
    fn solve(
        &self,
        input: &TensorView,
        problem: &Problem,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace>;

    /// As [`solve`](Self::solve), for an input and its index.
    fn solve_groups(
        &self,
        inputs: [&TensorView; 2],
        problem: &Grouped,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace>;

    /// As [`solve`](Self::solve), for an input and a second one.
    fn solve_pairs(
        &self,
        inputs: [&TensorView; 2],
        problem: &Paired,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace>;

    /// As [`solve`](Self::solve), for a list.
    fn solve_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace>;

    /// Whether it reads an input where it lies, so that many small boxes of one cost no more than the whole.
    /// Such a device also gives the states of a fold that may doubt.
    fn reads_in_place(&self) -> bool {
        false
    }

    /// `memory`, or less if the device has less to give.
    fn usable(&self, memory: usize) -> Result<usize> {
        Ok(memory)
    }

    /// Room for `bytes` in the device's own memory, filled through at most about `staging` bytes of
    /// the host's. `None` if it works in the host's memory.
    fn inbox(&self, _bytes: usize, _staging: usize) -> Result<Option<Box<dyn Inbox>>> {
        Ok(None)
    }
}

/// Memory of a device that holds one input.
pub(crate) trait Inbox: Send {
    /// Takes the input. It returns once that is read, perhaps with the last copies in flight.
    fn fill(&self, feed: Feed) -> Result<()>;

    /// As [`Backend::solve`], for the input that it holds.
    fn solve(
        &mut self,
        problem: &Problem,
        strategy: &Strategy,
        outputs: &mut [u8],
    ) -> Result<Trace>;
}

/// Bytes on their way to an [`Inbox`].
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU has an inbox"))]
pub(crate) struct Feed<'a> {
    pub len: usize,
    /// If not, each read must start where the one before it ended.
    pub can_seek: bool,
    /// Fills a slice with the bytes from an offset on.
    pub read: &'a (dyn Fn(usize, &mut [u8]) -> Result<()> + Sync),
}

/// What a device did.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The entries that it launched.
    pub entries: Vec<&'static str>,
    /// How many times it took the exact slow path, each for one or more outputs.
    pub recomputed: u64,
    /// What their accesses cost, if the device is the emulator.
    #[cfg(feature = "emulator")]
    pub traffic: warpfold_emulator::Traffic,
}
