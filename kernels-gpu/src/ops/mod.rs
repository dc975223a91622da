//! The built-in ops, one file for each op or pair of ops. The [catalog](crate::catalog) lists them.

pub mod absmax;
pub mod arg;
pub mod cosine;
pub mod count;
pub mod diff;
pub mod distance;
pub mod dot;
pub mod l1;
pub mod l2;
pub mod logsum;
pub mod logsumexp;
pub mod minmax;
pub mod prod;
pub mod stats;
pub mod sum;
pub mod var;
