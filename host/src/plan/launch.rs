//! One launch of one entry.

use warpfold_kernels::collective::partial_bytes;
use warpfold_kernels::entry::{Entry, HELPERS};
use warpfold_kernels::kernel::groups::sort::UNSORTED;
use warpfold_kernels::kernel::{self, Job, Kind, groups};
use warpfold_kernels::simt::Address;

use super::select::Select;
use super::{FLAGS_OFFSET, TALLY_OFFSET};
use crate::definition::Definition;
use crate::{Error, Result};

/// The addresses that a plan is launched on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffers {
    /// The element with the lowest address; or 0, for a plan that was made with its inputs' addresses.
    pub input: Address,
    pub output: Address,
    /// [`ZEROED_BYTES`](super::ZEROED_BYTES) long.
    pub zeroed: Address,
    /// As long as the plan asks.
    pub scratch: Address,
}

#[derive(Clone, Copy, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "a launch copies this to the stack, to allocate nothing"
)]
pub(crate) enum Params {
    Walk(kernel::walk::Params),
    Boxes(kernel::boxes::Params),
    Small(kernel::small::Params),
    Pairs(kernel::pairs::Params),
    Segments {
        params: groups::segments::Params,
        /// Where they are in the scratch memory, unless they go to the result.
        outputs: Option<u64>,
    },
    Carry(groups::carry::Params),
    Table(groups::table::Params),
    List(kernel::list::Params),
    /// The offsets of rows that are sorted are in the scratch memory.
    Search {
        params: groups::search::Params,
        is_sorted: bool,
    },
    Sort(groups::sort::Params),
    Select(Select),
}

/// The job among `$params`, with their mutability.
macro_rules! job {
    ($params:expr) => {
        match $params {
            Params::Walk(kernel::walk::Params { job, .. })
            | Params::Pairs(kernel::pairs::Params {
                walk: kernel::walk::Params { job, .. }, ..
            })
            | Params::Boxes(kernel::boxes::Params { job, .. })
            | Params::Small(kernel::small::Params { job, .. })
            | Params::List(kernel::list::Params { job, .. })
            | Params::Segments {
                params: groups::segments::Params { sheet: groups::Sheet { job, .. }, .. },
                ..
            }
            | Params::Carry(groups::carry::Params { sheet: groups::Sheet { job, .. }, .. })
            | Params::Table(groups::table::Params { sheet: groups::Sheet { job, .. }, .. }) => job,
            Params::Search { .. } | Params::Sort(_) | Params::Select(_) => {
                unreachable!("a helper has no fold to run")
            }
        }
    };
}

impl Params {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Walk(params) => bytemuck::bytes_of(params),
            Self::Boxes(params) => bytemuck::bytes_of(params),
            Self::Small(params) => bytemuck::bytes_of(params),
            Self::Pairs(params) => bytemuck::bytes_of(params),
            Self::Segments { params, .. } => bytemuck::bytes_of(params),
            Self::Carry(params) => bytemuck::bytes_of(params),
            Self::Table(params) => bytemuck::bytes_of(params),
            Self::List(params) => bytemuck::bytes_of(params),
            Self::Search { params, .. } => bytemuck::bytes_of(params),
            Self::Sort(params) => bytemuck::bytes_of(params),
            Self::Select(params) => params.bytes(),
        }
    }

    pub(super) fn job(&self) -> &Job {
        job!(self)
    }

    pub(super) fn job_mut(&mut self) -> &mut Job {
        job!(self)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Launch {
    /// Whose entry it is, unless that is a helper's.
    pub fold: Option<&'static Definition>,
    pub entry: Entry,
    pub blocks: u32,
    pub shared_bytes: u32,
    pub(super) params: Params,
}

impl Launch {
    pub(super) fn new(
        fold: Option<&'static Definition>,
        entry: Entry,
        blocks: u64,
        shared_bytes: u32,
        params: Params,
    ) -> Result<Self> {
        let blocks = i32::try_from(blocks).map_err(|_| Error::TooManyBlocks { blocks })? as u32;
        Ok(Self { fold, entry, blocks, shared_bytes, params })
    }

    pub(super) fn helper(
        kind: Kind,
        blocks: u64,
        shared_bytes: u32,
        params: Params,
    ) -> Result<Self> {
        Self::new(
            None,
            HELPERS[kind as usize - Kind::Search as usize],
            blocks,
            shared_bytes,
            params,
        )
    }

    /// The kernel's parameters, with the addresses filled in.
    pub fn bind(&self, buffers: &Buffers) -> Params {
        let mut params = self.params;
        match &mut params {
            Params::Select(select) => select.bind(buffers),
            Params::Sort(sort) => sort.scratch = buffers.scratch,
            Params::Search { params: search, is_sorted } => {
                search.scratch = buffers.scratch;
                search.offsets.address += if *is_sorted { buffers.scratch } else { 0 };
            }
            with_job => {
                let mut output = buffers.output;
                match with_job {
                    Params::Segments { params, outputs } if params.list != UNSORTED => {
                        params.sheet.index.address += buffers.scratch;
                        output = outputs.map_or(output, |place| buffers.scratch + place);
                    }
                    Params::Carry(params) => params.sheet.index.address += buffers.scratch,
                    _ => {}
                }
                let job = with_job.job_mut();
                (job.input, job.output) = (buffers.input.wrapping_add(job.input), output);
                (job.doubts.tally, job.doubts.flags) =
                    (buffers.zeroed + TALLY_OFFSET, buffers.zeroed + FLAGS_OFFSET);
                (job.split.tickets, job.split.partials) = (buffers.zeroed, buffers.scratch);
            }
        }
        params
    }

    /// The scratch memory that its split takes.
    pub(super) fn split_bytes(&self) -> usize {
        let Job { team, split, .. } = self.params.job();
        if split.parts.get() == 1 {
            0
        } else {
            self.blocks as usize * team.slots.get() as usize * partial_bytes(self.entry.state_size)
        }
    }
}
