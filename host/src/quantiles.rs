//! Medians and quantiles: what a request for them holds, and the problem that it makes.

use warpfold_kernels::operation::{float_type, same_type};
use warpfold_kernels::select::Ranking;
use warpfold_kernels::select::key::Order;

use crate::problem::Problem;
use crate::{DType, Error, Layout, Method, Op, Reduction, Result};

/// The options of a [`Reduction`] that concern [`Op::OF_RANKS`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ranks {
    q: Q,
    method: Method,
    absolute: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Q {
    #[default]
    Missing,
    One(f64),
    /// They lie along an axis of the result.
    Listed(Vec<f64>),
}

impl Ranks {
    /// The quantiles that were given.
    pub fn q(&self) -> &[f64] {
        match &self.q {
            Q::Missing => &[],
            Q::One(q) => std::slice::from_ref(q),
            Q::Listed(q) => q,
        }
    }

    /// The length of the axis that comes before the others in the result, if there is one.
    pub fn leading_axis(&self) -> Option<usize> {
        matches!(self.q, Q::Listed(_)).then(|| self.q().len())
    }

    /// The type of the result for elements of type `input`, unless another is asked for.
    pub fn natural_dtype(&self, input: DType) -> DType {
        match (self.method.picks(), self.absolute) {
            (true, true) => {
                Reduction::new(Op::AbsMax).result_dtype(input).expect("every type has magnitudes")
            }
            (true, false) => same_type(input),
            (false, _) => float_type(input),
        }
    }
}

impl std::hash::Hash for Ranks {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        // Adding zero makes the two zeros alike, as they are equal.
        self.q().iter().for_each(|q| (q + 0.0).to_bits().hash(state));
        (self.leading_axis(), self.method, self.absolute).hash(state);
    }
}

impl Reduction {
    /// The value that a share `q` of the elements lie below, from 0 to 1, over all axes. Its op is
    /// [`Op::Quantile`]; [`Op::Median`] is the same with 0.5.
    ///
    /// ```
    /// use warpfold::{Method, Reduction, reduce};
    ///
    /// let x = [40_i32, -10, 20, 30];
    /// assert_eq!(reduce(&x, &Reduction::quantile(0.25))?.to_array::<f64>()?.sum(), 12.5);
    /// let picked = Reduction::quantiles([0.0, 0.5]).method(Method::Lower).absolute(true);
    /// assert_eq!(reduce(&x, &picked)?.to_array::<u32>()?.as_slice(), Some(&[10, 20][..]));
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn quantile(q: f64) -> Self {
        Self { ranks: Ranks { q: Q::One(q), ..Ranks::default() }, ..Self::new(Op::Quantile) }
    }

    /// Several [quantiles](Self::quantile), which share their reads of the input. They lie along one more axis of
    /// the result, the first.
    pub fn quantiles(q: impl IntoIterator<Item = f64>) -> Self {
        let q = Q::Listed(q.into_iter().collect());
        Self { ranks: Ranks { q, ..Ranks::default() }, ..Self::new(Op::Quantile) }
    }

    /// Says what a median or a quantile is when it falls between two elements. It is linear unless told.
    pub fn method(mut self, method: Method) -> Self {
        self.ranks.method = method;
        self
    }

    /// Makes a median or a quantile that of the elements' magnitudes.
    pub fn absolute(mut self, absolute: bool) -> Self {
        self.ranks.absolute = absolute;
        self
    }

    /// Whether its op selects by rank, and so has no fold.
    pub(crate) fn selects(&self) -> bool {
        Op::OF_RANKS.contains(&self.op)
    }

    /// The quantiles to select.
    fn checked_q(&self) -> Result<Vec<f64>> {
        let refuse = |problem: String| Err(Error::BadQuantile { problem });
        match self.ranks.q().iter().find(|q| !(0.0..=1.0).contains(*q)) {
            _ if self.op == Op::Median => Ok(vec![0.5]),
            Some(q) => refuse(format!("q must be from 0 to 1, not {q}")),
            None if self.ranks.q == Q::Missing => {
                refuse("quantile needs q: make it with `Reduction::quantile`".into())
            }
            None => Ok(self.ranks.q().to_vec()),
        }
    }
}

/// What a [`Problem`] selects from each output.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub ranking: Ranking,
    pub q: Vec<f64>,
}

impl Problem {
    /// The problem of a `reduction` that [selects](Reduction::selects). Its axes are those of a sum, since neither
    /// minds the order of the elements. Its computation gives the types, and a field for each quantile.
    pub fn selecting(dtype: DType, layout: &Layout, reduction: &Reduction) -> Result<Self> {
        let (op, q, result) =
            (reduction.op, reduction.checked_q()?, reduction.result_dtype(dtype)?);
        let sum = Reduction { axes: reduction.axes.clone(), ..Reduction::new(Op::Sum) };
        let mut problem = Self::new(dtype, layout, &sum)?;
        if let Some(axis) = problem.empty_axis.filter(|_| !result.is_float()) {
            return Err(Error::EmptyReduction { op, axis });
        }
        problem.result_shape = reduction.result_shape(layout.shape())?;
        Layout::c_order(&problem.result_shape)?;
        let fields = u32::try_from(q.len() * result.size()).map(|_| q.len() as u32);
        let options = &mut problem.computation.options;
        options.fields = fields.map_err(|_| Error::TooLarge { shape: vec![q.len()] })?;
        (options.result, options.result_size) = (result, result.size() as u32);
        problem.computation.op = op;
        let ranking = Ranking {
            order: Order::new(dtype, reduction.ranks.absolute),
            count: problem.count.elements,
            input: dtype,
            result,
            method: reduction.ranks.method,
            skip_nan: reduction.skip_nan.into(),
        };
        Ok(Self { selection: Some(Selection { ranking, q }), ..problem })
    }
}
