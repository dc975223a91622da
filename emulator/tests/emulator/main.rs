//! The emulator's tests, in one binary.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the emulator checks every access")]

mod checker;
mod faults;
mod semantics;
mod traffic;

use warpfold_emulator::{Grid, Memory};
use warpfold_kernels::simt::Address;

fn one_block(threads: u32, shared_bytes: u32) -> Grid {
    Grid { blocks: 1, block: (threads, 1), shared_bytes }
}

fn words(memory: &Memory, address: Address, count: usize) -> Vec<u32> {
    memory.read(address, 4 * count).chunks(4).map(bytemuck::pod_read_unaligned).collect()
}
