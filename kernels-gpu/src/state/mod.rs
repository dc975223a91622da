//! The folds that several ops share. A fold that serves one op or pair of ops is in its file.

pub mod accumulator;
pub mod bracket;
pub mod compensated;
mod descent;
pub mod exact;
pub mod integer;
mod leading;
pub mod masked;
pub mod moments;
pub mod pairs;
pub mod product_sum;
pub mod products;
pub mod range;
pub mod scaled;
pub mod spread;
pub mod total;
pub mod verdict;
pub mod weighted_exponentials;
pub mod weighted_moments;
pub mod wide;
