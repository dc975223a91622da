//! A case with segments or groups: each output is held to the plain op's reference, on that group's
//! elements.

use fastrand::Rng;
use warpfold::testing::{Strategy, Trace, groups_traced};
use warpfold::{DType, Groups, Layout, Reduction, Tensor, TensorView};

use crate::case::Case;
use crate::checker::Checker;
use crate::data::Flavour;
use crate::reference;
use crate::reference::accuracy::Allowed;
use crate::reference::format::{Value, mask};
use crate::request::{Request, pick};
use crate::view::View;

const INDEX_TYPES: [DType; 8] =
    [DType::I64, DType::I32, DType::I16, DType::I8, DType::U64, DType::U32, DType::U16, DType::U8];

/// How an axis is cut up.
#[derive(Clone, Debug)]
pub enum Cut {
    Offsets(Vec<i64>),
    /// With the number of groups.
    Ids(Vec<i64>, usize),
}

impl Cut {
    /// Segments of these lengths, with a few rows to spare at each end. Also the axis's length.
    pub fn of_lengths(lengths: impl IntoIterator<Item = usize>, rng: &mut Rng) -> (Self, usize) {
        let mut offsets = vec![rng.i64(0..3)];
        for len in lengths {
            offsets.push(offsets[offsets.len() - 1] + len as i64);
        }
        let rows = offsets[offsets.len() - 1] as usize + rng.usize(..3);
        (Self::Offsets(offsets), rows)
    }

    /// Uniform, skewed, sorted or nearly all alike; and a few that are in no group.
    pub fn random_ids(rows: usize, groups: usize, rng: &mut Rng) -> Self {
        let (kind, end) = (rng.u8(..4), groups.max(1) as i64);
        let mut id = |_| match kind {
            _ if rng.u8(..20) == 0 => pick(&[-1, end, -100, end + 3], rng),
            0 => (end as f64).powf(rng.f64()) as i64 - 1,
            1 if rng.u8(..10) != 0 => end / 2,
            _ => rng.i64(0..end),
        };
        let mut ids: Vec<_> = (0..rows).map(&mut id).collect();
        if kind == 2 {
            ids.sort_unstable();
        }
        Self::Ids(ids, groups)
    }

    pub fn random_offsets(rows: usize, segments: usize, rng: &mut Rng) -> Self {
        let power = pick(&[1.0, 1.0, 8.0], rng);
        let offset = |_| (rng.f64().powf(power) * (rows + 1) as f64) as i64;
        let mut offsets: Vec<_> = (0..=segments).map(offset).collect();
        offsets.sort_unstable();
        Self::Offsets(offsets)
    }

    /// The rows of each group, in an axis of so many.
    fn members(&self, rows: usize) -> Vec<Vec<usize>> {
        match self {
            Self::Offsets(offsets) => {
                let clamp = |offset: i64| offset.clamp(0, rows as i64) as usize;
                offsets.windows(2).map(|pair| (clamp(pair[0])..clamp(pair[1])).collect()).collect()
            }
            Self::Ids(ids, groups) => {
                let mut members = vec![Vec::new(); *groups];
                for (row, &id) in ids.iter().enumerate() {
                    members.get_mut(id as usize).into_iter().for_each(|group| group.push(row));
                }
                members
            }
        }
    }

    pub fn values(&self) -> &[i64] {
        let (Self::Offsets(values) | Self::Ids(values, _)) = self;
        values
    }

    pub fn groups<I>(&self, index: I) -> Groups<I> {
        match self {
            Self::Offsets(_) => Groups::offsets(index),
            Self::Ids(_, groups) => Groups::ids(index).count(*groups),
        }
    }
}

/// An input whose request has one axis, and its groups.
pub struct Grouped {
    pub case: Case,
    pub cut: Cut,
    fill: Option<u8>,
    /// The index, in any type that holds it and at any stride.
    index: (Vec<u8>, DType, Layout),
}

impl Grouped {
    /// The elements of each output are of `flavour`. Those in no group would spoil any result.
    pub fn new(
        dtype: DType,
        view: View,
        request: Request,
        cut: Cut,
        flavour: Flavour,
        rng: &mut Rng,
    ) -> Self {
        let elements = |_, rows, rng: &mut Rng| {
            let mut column = Flavour::NonFinite.generate(dtype, rows, rng);
            for rows in cut.members(rows) {
                let elements = flavour.generate(dtype, rows.len(), rng);
                rows.into_iter().zip(elements).for_each(|(row, bits)| column[row] = bits);
            }
            column
        };
        let case = Case::built(dtype, view, request, &flavour, rng, elements);

        let values = cut.values();
        let holds = |dtype: &DType| {
            values.iter().all(|&value| {
                Value::decode(*dtype, value as u64 & mask(*dtype)).key == value.into()
            })
        };
        let index_type = pick(&INDEX_TYPES.into_iter().filter(holds).collect::<Vec<_>>(), rng);
        let (size, stride) = (index_type.size(), pick(&[1_isize, 1, 1, -1, 3], rng));
        let first = if stride < 0 { values.len() } else { 1 };
        let mut bytes = vec![0x7f; (3 * values.len() + 2) * size];
        for (value, number) in values.iter().zip(0..) {
            let at = first.wrapping_add_signed(number * stride) * size;
            bytes[at..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        let index = (bytes, index_type, Layout::new(&[values.len()], &[stride], first).unwrap());
        Self { case, cut, fill: (rng.u8(..4) == 0).then_some(1), index }
    }

    pub fn index(&self) -> TensorView<'_> {
        TensorView::new(&self.index.0, self.index.1, self.index.2.clone()).unwrap()
    }

    pub fn reduction(&self) -> Reduction {
        let reduction = self.case.request.reduction();
        self.fill.map_or(reduction.clone(), |fill| reduction.fill(fill))
    }

    fn axis(&self) -> usize {
        let rank = self.case.view.shape.len();
        (0..rank).find(|&axis| self.case.request.reduces(axis, rank)).unwrap()
    }

    fn result_shape(&self) -> Vec<usize> {
        let mut shape = self.case.view.shape.clone();
        shape[self.axis()] = self.cut.members(0).len();
        shape.into_iter().chain(self.case.request.fields()).collect()
    }

    pub fn expected(&self) -> Vec<Allowed> {
        let Case { request, dtype, view, .. } = &self.case;
        let ((columns, rows), axis) = (view.groups(request), self.axis());
        let (groups, inner) =
            (self.cut.members(rows.len()), view.shape[axis + 1..].iter().product::<usize>());
        let mut expected = Vec::new();
        for (columns, group) in columns
            .chunks(inner.max(1))
            .flat_map(|columns| groups.iter().map(move |group| (columns, group)))
        {
            for first in columns {
                let values: Vec<_> =
                    group.iter().map(|&row| self.case.value(first + rows[row])).collect();
                expected.extend(reference::selected(request, *dtype, (group, values), self.fill));
            }
        }
        expected
    }

    pub fn judge(
        &self,
        outcome: warpfold::Result<Tensor>,
        expected: &[Allowed],
    ) -> Result<(), String> {
        let verdict = match outcome {
            Err(error) => Err(format!("unexpected error: {error}")),
            Ok(got) if got.shape() != self.result_shape() => {
                Err(format!("the shape is {:?}", got.shape()))
            }
            Ok(got) => self.case.first_wrong(got.bytes(), expected).map_err(|(_, why)| why),
        };
        let index = &self.cut.values()[..self.cut.values().len().min(40)];
        verdict.map_err(|why| {
            format!(
                "{why}\n  {}\n  index {index:?} as {:?}, fill {:?}",
                self.case,
                (self.index.1, &self.index.2),
                self.fill
            )
        })
    }
}

impl Checker {
    pub fn check_groups(&mut self, grouped: &Grouped, strategies: &[Strategy]) {
        let (expected, groups) = (grouped.expected(), grouped.cut.groups(grouped.index()));
        for &strategy in strategies {
            let outcome = groups_traced(
                &self.target.device(),
                &grouped.case.tensor(),
                &groups,
                &grouped.reduction(),
                strategy,
            );
            let trace = outcome.as_ref().map_or(Trace::default(), |(_, trace)| trace.clone());
            let verdict = grouped.judge(outcome.map(|(result, _)| result), &expected);
            let kind = format!(
                "{} of {} {:?}",
                grouped.case.request.op,
                grouped.case.dtype,
                trace.entries.last()
            );
            self.record(kind, verdict.map_err(|why| format!("{why}\n  {strategy:?}")));
            self.note(trace);
        }
    }
}
