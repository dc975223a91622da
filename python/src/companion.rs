//! What a second array can be for, and the library's call for each purpose.

use warpfold::gpu::cust::sys::CUstream;
use warpfold::gpu::{Gpu, RawTensor};
use warpfold::{DType, Device, Groups, Reduction, Result, Second, TensorView};

/// The purpose of an array that accompanies the input.
#[derive(Clone, Copy)]
pub enum Role {
    /// Ids or offsets, which cut the input into groups.
    Cut(Cut),
    /// A mask, weights or the other operand, which pair with its elements.
    Second(Second<()>),
}

#[derive(Clone, Copy)]
pub struct Cut {
    by_ids: bool,
    count: usize,
}

impl Cut {
    pub fn groups<I>(self, index: I) -> Groups<I> {
        if self.by_ids { Groups::ids(index) } else { Groups::offsets(index) }.count(self.count)
    }
}

/// The role of a second input, by Python's name for it.
pub fn second_named(name: &str) -> Option<Second<()>> {
    match name {
        "mask" => Some(Second::mask(())),
        "weights" => Some(Second::weights(())),
        "other" => Some(Second::other(())),
        _ => None,
    }
}

impl Role {
    /// Ids and offsets need a `count` of groups.
    pub fn named(name: &str, count: Option<usize>) -> Option<Self> {
        match name {
            "ids" | "offsets" => Some(Self::Cut(Cut { by_ids: name == "ids", count: count? })),
            _ => second_named(name).map(Self::Second),
        }
    }

    /// The type and shape of the result.
    pub fn result(
        self,
        [(_, dtype, layout), (_, other_dtype, other_layout)]: [RawTensor; 2],
        reduction: &Reduction,
    ) -> Result<(DType, Vec<usize>)> {
        Ok(match self {
            Self::Cut(Cut { count, .. }) => {
                (reduction.result_dtype(dtype)?, reduction.grouped_shape(layout.shape(), count)?)
            }
            Self::Second(second) => (
                reduction.paired_dtype(dtype, second.with(other_dtype))?,
                reduction.paired_shape(layout.shape(), second.with(other_layout.shape()))?,
            ),
        })
    }

    /// About how many elements a call goes through, if its result has so many `bytes`.
    pub fn work(self, [input, companion]: &[TensorView; 2], bytes: usize) -> usize {
        let (input, companion) = (input.layout(), companion.layout());
        let elements = match self {
            Self::Cut(_) => input.len().max(companion.len()),
            Self::Second(second) => (second.with(companion.shape()).common_shape(input.shape()))
                .map_or(0, |shape| shape.into_iter().fold(1, usize::saturating_mul)),
        };
        elements.max(bytes)
    }

    /// `result` has exactly the size of the result.
    pub fn run_on_cpu(
        self,
        cpu: &Device,
        [input, companion]: [TensorView; 2],
        reduction: &Reduction,
        result: &mut [u8],
    ) -> Result<()> {
        match self {
            Self::Cut(cut) => {
                cpu.reduce_groups_into_bytes(&input, &cut.groups(companion), reduction, result)
            }
            Self::Second(second) => {
                cpu.reduce_pairs_into_bytes(&input, &second.with(companion), reduction, result)
            }
        }
    }

    /// # Safety
    /// As [`Gpu::reduce_raw`], for both arrays.
    pub unsafe fn launch(
        self,
        gpu: &Gpu,
        [input, companion]: [RawTensor; 2],
        reduction: &Reduction,
        output: u64,
        stream: CUstream,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe {
            match self {
                Self::Cut(cut) => {
                    gpu.reduce_groups_raw(input, cut.groups(companion), reduction, output, stream)
                }
                Self::Second(second) => {
                    gpu.reduce_pairs_raw(input, second.with(companion), reduction, output, stream)
                }
            }
        }
    }
}
