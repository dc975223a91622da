//! Runs the lab kernels on the emulator and on a GPU, against answers worked out on the host.

mod card;
mod entry;
mod experiment;
pub mod faults;
pub mod lessons;
pub mod production;
pub mod tables;
pub mod variants;

pub use card::{Card, Kernel, Loaded, median};
pub use entry::Entry;
pub use experiment::{Emulated, Experiment, Stage, random_words, wrapping_sum};

/// A result whose error is only ever printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
