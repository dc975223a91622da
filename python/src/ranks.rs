//! The options of a median or of quantiles, from Python or from XLA.

use pyo3::FromPyObject;
use warpfold::{Method, Op, Reduction};

/// One quantile, or those along the result's first axis.
#[derive(FromPyObject)]
pub enum Q {
    One(f64),
    Listed(Vec<f64>),
}

/// The quantiles, the name of the method, and whether magnitudes are ranked.
#[derive(FromPyObject)]
pub struct Ranks(pub Q, pub String, pub bool);

/// The op called `name` over all axes, with any `ranks`. An error names what is unknown.
pub fn named(name: &str, ranks: Option<Ranks>) -> Result<Reduction, String> {
    let op = Op::from_name(name).ok_or_else(|| format!("no op {name}"))?;
    let Some(Ranks(q, method, absolute)) = ranks else { return Ok(Reduction::new(op)) };
    let method = Method::from_name(&method).ok_or_else(|| format!("no method {method}"))?;
    let reduction = match (op, q) {
        (Op::Quantile, Q::One(q)) => Reduction::quantile(q),
        (Op::Quantile, Q::Listed(q)) => Reduction::quantiles(q),
        _ => Reduction::new(op),
    };
    Ok(reduction.method(method).absolute(absolute))
}
