//! The `diff` command.

mod report;

use std::collections::HashMap;
use std::path::Path;

use warpfold::files::StoredTensor;
use warpfold::{Device, Op, Reduction, Second};

use crate::args::DiffArgs;
use crate::check::unravel;
use crate::console;
use crate::failure::Failure;
use crate::progress::Progress;
use crate::selection::{natural_order, with_unreadable};

/// The tensors that have one name, in either file or both.
struct Row {
    name: String,
    tensors: [Option<StoredTensor>; 2],
    /// Once they have been compared.
    figures: Option<Figures>,
}

/// The fields of [`Op::Diff`].
struct Figures {
    max_abs: f64,
    /// Nowhere, if all elements are equal.
    at: Option<Vec<usize>>,
    rel_l2: f64,
    cosine: f64,
    differing: u64,
}

impl Row {
    /// Both tensors, if they can be compared element by element.
    fn pair(&self) -> Option<[&StoredTensor; 2]> {
        let [Some(a), Some(b)] = &self.tensors else { return None };
        (a.shape() == b.shape() && a.is_complex() == b.is_complex()).then_some([a, b])
    }

    fn is_same(&self) -> bool {
        self.figures.as_ref().is_some_and(|figures| figures.differing == 0)
    }
}

pub fn run(args: &DiffArgs) -> Result<(), Failure> {
    if [&args.a, &args.b] == [Path::new("-"); 2] {
        return Err(Failure::Input("standard input cannot hold both files".into()));
    }
    let (mut rows, unreadable) = pair_up(args)?;
    args.selection.check_found(rows.len() + unreadable.len())?;
    with_unreadable(rows.len(), unreadable, || {
        let device = args.placement.device.open()?;
        let sizes = rows.iter().filter_map(Row::pair).map(|[a, _]| a.size());
        let progress = Progress::new(sizes.fold(0, u64::saturating_add));
        for row in &mut rows {
            row.figures =
                row.pair().map(|pair| compare(pair, &device, args, &progress)).transpose()?;
        }
        drop(progress);
        console::print(|out| match args.json {
            true => report::json(out, &rows),
            false => report::table(out, &rows, [&args.a, &args.b]),
        })?;
        if rows.iter().all(Row::is_same) { Ok(()) } else { Err(Failure::Check) }
    })
}

/// A row for each name, and the errors of tensors that cannot be read. Files with one tensor each are
/// paired whatever its name, which is often the file's own.
fn pair_up(args: &DiffArgs) -> Result<(Vec<Row>, Vec<Failure>), Failure> {
    let [a, mut b] = [args.selection.open(&args.a)?, args.selection.open(&args.b)?];
    if let ([(name, _)], [(other, _)]) = (&a[..], &mut b[..]) {
        other.clone_from(name);
    }
    let mut by_name: HashMap<String, [_; 2]> = HashMap::new();
    for (side, tensors) in [a, b].into_iter().enumerate() {
        for (name, tensor) in tensors {
            by_name.entry(name).or_default()[side] = Some(tensor);
        }
    }
    let mut named: Vec<_> =
        by_name.into_iter().filter(|(name, _)| args.selection.wants(name)).collect();
    named.sort_by(|a, b| natural_order(&a.0).cmp(&natural_order(&b.0)));
    let (mut rows, mut unreadable) = (Vec::new(), Vec::new());
    for (name, tensors) in named {
        match tensors.map(Option::transpose) {
            [Ok(a), Ok(b)] => rows.push(Row { name, tensors: [a, b], figures: None }),
            [Err(failure), _] | [_, Err(failure)] => unreadable.push(failure),
        }
    }
    Ok((rows, unreadable))
}

fn compare(
    [a, b]: [&StoredTensor; 2],
    device: &Device,
    args: &DiffArgs,
    progress: &Progress,
) -> Result<Figures, Failure> {
    let (diff, memory) =
        (Reduction::new(Op::Diff).arguments([args.atol, args.rtol]), args.placement.memory);
    let fields =
        a.reduce_pairs_within(device, Second::other(b), &diff, memory, &|n| progress.add(n))?;
    let [max_abs, at, rel_l2, cosine, differing]: [f64; 5] =
        bytemuck::pod_read_unaligned(fields.bytes());
    let shape = [a.shape(), if a.is_complex() { &[2] } else { &[] }].concat();
    let at = (max_abs != 0.0).then(|| unravel(at as usize, &shape));
    Ok(Figures { max_abs, at, rel_l2, cosine, differing: differing as u64 })
}
