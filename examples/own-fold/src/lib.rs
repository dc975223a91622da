//! An op that warpfold lacks: the two largest values.

mod top_two;

pub use top_two::TOP_TWO;
