//! What a partial result is of: enough to tell whether two may merge, and to rebuild one from bytes.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::computation::Computation;
use crate::groups::Fill;
use crate::pairs::Role;
use crate::problem::Problem;
use crate::{DType, Error, Layout, Op, Reduction, Result, Second};

#[derive(Clone)]
pub(crate) struct Description {
    pub header: Header,
    /// By the fold that is never in doubt.
    pub computation: Computation,
    pub result_shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub(crate) struct Header {
    op: Op,
    pub input: DType,
    pub result: DType,
    /// With `last_index` and `ddof`, the rest of the reduction.
    skip_nan: u16,
    last_index: u16,
    ddof: f64,
    /// Elements along the reduced axes that have been seen.
    pub count: u64,
    /// If the fold uses positions, the elements along those axes in the whole tensor.
    pub whole_count: u64,
    /// A reduced axis of length 0, if no element has been seen.
    pub empty_axis: u64,
    rank: u64,
    /// 0 with no second input, or else 1 more than its role's place among [`ROLES`].
    role: u32,
    second: DType,
    /// For the ops of two inputs.
    ord: f64,
    tolerances: [f64; 2],
    /// For a mask.
    fill: [u64; 3],
}

const ROLES: [Role; 3] = [Role::Mask, Role::Weights, Role::Other];

impl Header {
    /// The reduction, but for its axes.
    pub fn reduction(&self) -> Reduction {
        let reduction = Reduction::new(self.op).out_dtype(self.result).ddof(self.ddof);
        let role = (self.role as usize).checked_sub(1).and_then(|place| ROLES.get(place));
        Reduction {
            second: role.map(|&role| Second { input: self.second, role }),
            fill: Fill::from_words(self.fill),
            skip_nan: self.skip_nan != 0,
            last_index: self.last_index != 0,
            ..reduction.ord(self.ord).arguments(self.tolerances)
        }
    }
}

/// How the serialised form of a `kind` starts. The states' layout is free to change between releases.
fn magic(kind: &str) -> String {
    format!("warpfold {kind} {}\n", env!("CARGO_PKG_VERSION"))
}

impl Description {
    /// For a `problem` that was made from `reduction`.
    pub fn new(reduction: &Reduction, problem: &Problem) -> Self {
        let (computation, result_shape) = (problem.computation.partial(), &problem.result_shape);
        let header = Header {
            op: reduction.op,
            input: computation.options.input,
            result: computation.options.result,
            skip_nan: reduction.skip_nan.into(),
            last_index: reduction.last_index.into(),
            ddof: reduction.ddof,
            count: problem.count.elements,
            whole_count: if computation.fold.traits.uses_positions {
                problem.whole_count
            } else {
                0
            },
            empty_axis: problem.empty_axis.unwrap_or(0) as u64,
            rank: result_shape.len() as u64,
            role: computation.second.map_or(0, |second| second.role as u32 + 1),
            second: computation.second.map_or(DType::Bool, |second| second.input),
            ord: reduction.ord,
            tolerances: [reduction.arguments[0], reduction.arguments[1]],
            fill: Fill::to_words(reduction.fill.filter(|_| computation.is_masked())),
        };
        Self { header, computation, result_shape: result_shape.clone() }
    }

    /// Adds the count of `other`, if it can be merged.
    pub fn count_in(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (&self.computation, &other.computation);
        let count = self.header.count.saturating_add(other.header.count);
        let kind = |it: &Computation| (it.op, it.operation.name, it.options.input);
        let problem = if kind(ours) != kind(theirs) {
            let [ours, theirs] =
                [ours, theirs].map(kind).map(|(_, name, input)| format!("{name} of {input}"));
            format!("one is {ours}, the other {theirs}")
        } else if ours.second != theirs.second {
            "they differ in their mask, weights or second operand".into()
        } else if (ours.options, ours.fill) != (theirs.options, theirs.fill)
            || !std::ptr::eq(ours.fold, theirs.fold)
        {
            "their reductions have different options".into()
        } else if self.result_shape != other.result_shape {
            format!(
                "their results have shapes {:?} and {:?}",
                self.result_shape, other.result_shape
            )
        } else if ours.fold.traits.uses_positions
            && (self.header.whole_count != other.header.whole_count
                || count > self.header.whole_count)
        {
            format!(
                "each part of {} needs its origin and the shape of the whole, and none may overlap",
                ours.operation.name
            )
        } else if count > crate::layout::LIMIT as u64 {
            "together they have too many elements".into()
        } else {
            self.header.count = count;
            return Ok(());
        };
        Err(Error::PartialMismatch { problem })
    }

    /// The shape of the outputs: that of the result, without an axis of fields.
    pub fn output_shape(&self) -> &[usize] {
        let has_fields = !self.computation.operation.fields.is_empty();
        &self.result_shape[..self.result_shape.len() - usize::from(has_fields)]
    }

    /// The serialised form of a `kind` of partial, whose own bytes `body` appends.
    pub fn to_bytes(&self, kind: &str, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let shape: Vec<u64> = self.result_shape.iter().map(|&extent| extent as u64).collect();
        let header = bytemuck::bytes_of(&self.header);
        let mut bytes = [magic(kind).as_bytes(), header, bytemuck::cast_slice(&shape)].concat();
        body(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. `body` gives `None` for bytes that are damaged.
    pub fn read<T>(
        kind: &str,
        bytes: &[u8],
        body: impl FnOnce(Self, &[u8]) -> Option<T>,
    ) -> Result<T> {
        let (magic, release) = (magic(kind), env!("CARGO_PKG_VERSION"));
        if !bytes.starts_with(magic.as_bytes()) {
            return Err(Error::BadPartial {
                problem: format!("it was not written by warpfold {release}"),
            });
        }
        let op = bytes[magic.len()..].get(..size_of::<Op>());
        let problem = match op == Some(bytemuck::bytes_of(&Op::Custom)) {
            true => "it comes from a custom op",
            false => "it is cut short or damaged",
        };
        let partial = Self::parse(bytes, magic.len()).and_then(|(this, rest)| body(this, rest));
        partial.ok_or(Error::BadPartial { problem: problem.into() })
    }

    /// The description at byte `start`, and the bytes between it and the checksum.
    fn parse(bytes: &[u8], start: usize) -> Option<(Self, &[u8])> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let body =
            Some(body).filter(|body| crc32fast::hash(body) == u32::from_le_bytes(*checksum))?;
        let (header, rest) = body.get(start..)?.split_at_checked(size_of::<Header>())?;
        let header: Header = bytemuck::checked::try_pod_read_unaligned(header).ok()?;
        let (shape, rest) =
            rest.split_at_checked(usize::try_from(header.rank).ok()?.checked_mul(8)?)?;
        let result_shape: Vec<usize> =
            shape.as_chunks().0.iter().map(|&extent| u64::from_ne_bytes(extent) as usize).collect();
        let computation = Computation::new(&header.reduction(), header.input).ok()?.partial();
        Layout::c_order(&result_shape).ok()?;
        let fields = header.op.fields().len();
        (fields == 0 || result_shape.last() == Some(&fields))
            .then_some((Self { header, computation, result_shape }, rest))
    }
}
