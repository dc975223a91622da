//! Reducing a list of tensors: all their elements together, or each tensor alone.

use crate::backend::Trace;
use crate::computation::Computation;
use crate::plan::Strategy;
use crate::problem::Problem;
use crate::tensor::allocate;
use crate::{DType, Device, Error, Layout, Op, Reduction, Result, Tensor, TensorView};

const OPS: [Op; 8] = [Op::Sum, Op::Mean, Op::L1, Op::L2, Op::SumSq, Op::Min, Op::Max, Op::AbsMax];

/// What a reduction of a list gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Over {
    /// One value, for the elements of all its tensors.
    All,
    /// A vector, with a value for each tensor.
    Each,
}

/// A request for a list, in the form that every device takes.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    /// For elements of the type that every member is read as.
    pub computation: Computation,
    pub reduction: Reduction,
    /// Each over all its axes. Only their layouts and types are of use.
    pub members: Vec<Problem>,
    pub over: Over,
}

impl Reduction {
    /// The type of the result for a list whose tensors have these types.
    pub fn list_dtype(&self, members: impl IntoIterator<Item = DType>) -> Result<DType> {
        self.result_dtype(common_type(members)?)
    }
}

/// The type that all of a list is read as.
fn common_type(members: impl IntoIterator<Item = DType>) -> Result<DType> {
    let mut members = members.into_iter();
    let first = members.next().unwrap_or(DType::F32);
    let at_least_f32 =
        |dtype: DType| if dtype.is_float() && dtype.size() < 4 { DType::F32 } else { dtype };
    members.try_fold(at_least_f32(first), |common, next| {
        match common.is_float() && next.is_float() {
            true => Ok(if next == DType::F64 { next } else { common }),
            false if next == common => Ok(common),
            false => Err(Error::BadList {
                problem: format!("only float types may be mixed, not {first} and {next}"),
            }),
        }
    })
}

impl Listed {
    pub fn new<'a>(
        members: impl Iterator<Item = (DType, &'a Layout)> + Clone,
        reduction: &Reduction,
        over: Over,
    ) -> Result<Self> {
        let computation =
            Computation::new(reduction, common_type(members.clone().map(|(dtype, _)| dtype))?)?;
        let (op, refuse) = (reduction.op, |problem: String| Error::BadList { problem });
        if !OPS.contains(&op) {
            let names = OPS.map(Op::name).join(", ");
            return Err(refuse(format!(
                "its ops are {names}, and not {}",
                computation.operation.name
            )));
        }
        if reduction.axes.is_some() {
            return Err(refuse("its tensors are reduced whole, so no axes may be named".into()));
        }
        let shape = Reduction::new(Op::Sum);
        let members = members.map(|(dtype, layout)| Problem::new(dtype, layout, &shape));
        let this = Self {
            computation,
            reduction: reduction.clone(),
            members: members.collect::<Result<_>>()?,
            over,
        };
        if computation.operation.needs_an_element {
            let empty = this.members.iter().position(|member| member.count.elements == 0);
            match (over, empty) {
                (Over::Each, Some(index)) => {
                    return Err(refuse(format!(
                        "{op} of no elements is undefined, and tensor {index} has none"
                    )));
                }
                (Over::All, _) if this.elements() == 0 => {
                    return Err(refuse(format!(
                        "{op} of no elements is undefined, and it has none"
                    )));
                }
                _ => {}
            }
        }
        Ok(this)
    }

    pub fn elements(&self) -> u64 {
        self.members.iter().fold(0, |sum, member| sum.saturating_add(member.count.elements))
    }

    pub fn input_bytes(&self) -> u64 {
        self.members.iter().fold(0, |sum, member| sum.saturating_add(member.input_bytes()))
    }

    pub fn result_shape(&self) -> Vec<usize> {
        if self.over == Over::Each { vec![self.members.len()] } else { Vec::new() }
    }

    pub fn result_bytes(&self) -> usize {
        self.result_shape().iter().product::<usize>() * self.computation.output_size()
    }
}

impl Device {
    /// Reduces a list of tensors, and waits for the result. The ops are sum, mean, l1, l2, sumsq, min,
    /// max and absmax. Floats may be of different types, and are read as the widest, or as `f32`.
    ///
    /// ```
    /// use warpfold::{Device, Op, Over, Reduction, f16};
    ///
    /// let (halves, singles) = ([f16::from_f32(3.0)], [4.0_f32, 12.0]);
    /// let list = [(&halves).into(), (&singles).into()];
    /// let norm = Device::cpu().reduce_list(&list, &Reduction::new(Op::L2), Over::All)?;
    /// assert_eq!(norm.to_array::<f32>()?.sum(), 13.0);
    /// # Ok::<(), warpfold::Error>(())
    /// ```
    pub fn reduce_list(
        &self,
        list: &[TensorView],
        reduction: &Reduction,
        over: Over,
    ) -> Result<Tensor> {
        Ok(self.reduce_list_with(list, reduction, over, &Strategy::default())?.0)
    }

    pub(crate) fn reduce_list_with(
        &self,
        list: &[TensorView],
        reduction: &Reduction,
        over: Over,
        strategy: &Strategy,
    ) -> Result<(Tensor, Trace)> {
        let problem =
            Listed::new(list.iter().map(|view| (view.dtype(), view.layout())), reduction, over)?;
        let mut result = allocate(problem.result_bytes())?;
        let trace = self.solve_list(list, &problem, strategy, &mut result)?;
        Ok((
            Tensor::new(result, problem.computation.options.result, problem.result_shape())?,
            trace,
        ))
    }

    fn solve_list(
        &self,
        list: &[TensorView],
        problem: &Listed,
        strategy: &Strategy,
        result: &mut [u8],
    ) -> Result<Trace> {
        let work = (&problem.reduction, problem.computation.options.input, problem.input_bytes());
        self.run(
            work,
            |error| Some(error),
            |backend| backend.solve_list(list, problem, strategy, result),
        )
    }
}

/// A list that is shared out among processes. Each makes the exact state of its own tensors, and any
/// finishes them all, so the result is the same however they are shared. For the Python package.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Shards {
    reduction: Reduction,
    computation: Computation,
}

impl Shards {
    /// For a list whose tensors, in all processes, have these types.
    pub fn new(reduction: &Reduction, types: impl IntoIterator<Item = DType>) -> Result<Self> {
        Listed::new(std::iter::empty(), reduction, Over::Each)?;
        let computation = Computation::new(reduction, common_type(types)?)?.partial();
        Ok(Self { reduction: reduction.clone(), computation })
    }

    /// Bytes in a state.
    pub fn state_size(&self) -> usize {
        self.computation.state_size()
    }

    pub(crate) fn problem<'a>(
        &self,
        members: impl Iterator<Item = (DType, &'a Layout)> + Clone,
    ) -> Result<Listed> {
        let input = self.computation.options.input;
        // As a sum, since another process may have the elements that the op needs.
        let listed = Listed::new(members, &Reduction::new(Op::Sum), Over::All)?;
        let types = listed.members.iter().map(|member| member.computation.options.input);
        if common_type(types.chain([input]))? != input {
            return Err(Error::BadList { problem: format!("a shard is wider than {input}") });
        }
        Ok(Listed { computation: self.computation, reduction: self.reduction.clone(), ..listed })
    }

    /// The state of `list`.
    pub fn state(&self, device: &Device, list: &[TensorView]) -> Result<Vec<u8>> {
        let problem = self.problem(list.iter().map(|view| (view.dtype(), view.layout())))?;
        let mut state = allocate(self.state_size())?;
        device.solve_list(list, &problem, &Strategy::default(), &mut state)?;
        Ok(state)
    }

    /// One state for any number of `states`, side by side.
    pub fn merged(&self, states: &[u8]) -> Result<Vec<u8>> {
        let (computation, size) = (&self.computation, self.state_size());
        if !states.len().is_multiple_of(size) {
            return Err(Error::BufferSize { buffer: "states", needed: size, actual: states.len() });
        }
        let mut all = vec![0; size];
        (computation.fold.on_cpu.algebra().identity)(&mut all);
        states.chunks(size).for_each(|state| computation.merge(&mut all, state));
        Ok(all)
    }

    /// The result for some `states`, side by side, of so many `elements` in all.
    pub fn finish(&self, states: &[u8], elements: u64) -> Result<Tensor> {
        let mut result = vec![0; self.computation.result_size()];
        self.computation.finish(&self.merged(states)?, elements, &mut result);
        Tensor::new(result, self.computation.options.result, Vec::new())
    }
}
