//! Partials of chunks, held to the result of the whole.

use fastrand::Rng;
use warpfold::ndarray::{Array2, s};
use warpfold::{Device, Element, Error, GroupPartial, Groups, Op, Reduction, TensorView};

use crate::case::{Case, assert_alike, hard_float, reduction};

fn check_every_op<T: Element>(element: fn(&mut Rng) -> T) {
    let (cpu, mut rng) = (Device::cpu(), Rng::with_seed(3));
    for op in Op::ALL.repeat(8) {
        let (case, reduction) = (Case::new(&mut rng, element), reduction(&mut rng, op));
        let reduction = if rng.bool() { reduction.fill(1) } else { reduction };
        let (view, rows) = (case.view(), case.view().shape()[1]);
        let mut cuts = [0, rng.usize(..=rows), rng.usize(..=rows.min(5)), rows];
        cuts.sort_unstable();
        let chunk = |cut: &[usize]| {
            let (start, end) = (cut[0], cut[1]);
            let index = match case.is_by_ids {
                true => case.index.slice(s![start..end]).to_owned(),
                false => case.index.mapv(|at| (at - start as i32).clamp(0, (end - start) as i32)),
            };
            let cut = if case.is_by_ids { Groups::ids } else { Groups::offsets };
            let groups = cut(TensorView::from(&index)).count(case.groups);
            let chunk = view.slice(s![.., start..end, ..]);
            let partial = cpu.group_partial(chunk, groups, &reduction, start, rows).unwrap();
            GroupPartial::from_bytes(&partial.to_bytes()).unwrap()
        };
        let mut parts: Vec<_> = cuts.windows(2).map(chunk).collect();
        rng.shuffle(&mut parts);
        let merged = parts[0].merged(&[&parts[1], &parts[2]]).unwrap().finish().unwrap();
        let whole = cpu.reduce_groups(view, case.groups(), &reduction).unwrap();
        assert_alike(&reduction, &merged, &whole);
    }
}

#[test]
fn merged_chunks_give_the_whole() {
    check_every_op(|rng| hard_float(rng) as f32);
    check_every_op(hard_float);
    check_every_op(|rng| rng.i16(..));
}

#[test]
fn states_too_large_to_make_at_once_are_all_kept() {
    let (cpu, l2) = (Device::cpu(), Reduction::new(Op::L2).axes([0]));
    let x = Array2::from_shape_fn((120, 900), |(row, column)| (row * column) as f64);
    let (ids, offsets): (Vec<i32>, Vec<_>) = ((-1..119).rev().collect(), (0..=120).collect());
    for groups in [Groups::ids(TensorView::from(&ids)), Groups::offsets((&offsets).into())] {
        let partial = cpu.group_partial(&x, groups.clone(), &l2, 0, 120).unwrap();
        assert!(partial.finish().unwrap() == cpu.reduce_groups(&x, groups, &l2).unwrap());
    }
}

fn of_two(reduction: &Reduction, groups: usize, origin: usize) -> warpfold::Result<GroupPartial> {
    let groups = Groups::ids((&[1, 1]).into()).count(groups);
    Device::cpu().group_partial(&[1.0_f32, 2.0], groups, reduction, origin, 3)
}

#[test]
fn absent_groups_take_no_room() {
    let size = |groups| of_two(&Reduction::new(Op::Sum), groups, 0).unwrap().size();
    assert_eq!(size(1 << 30), size(2));
}

#[test]
fn what_does_not_belong_together_is_refused() {
    let (sum, best) = (Reduction::new(Op::Sum), Reduction::new(Op::ArgMax));
    assert!(matches!(of_two(&sum, 2, 2), Err(Error::OutsideWhole { .. })));
    let partial = |reduction, groups| of_two(reduction, groups, 0).unwrap();
    let filled = sum.clone().fill(1);
    for (ours, theirs, groups) in [(&sum, &sum, 3), (&sum, &filled, 2), (&best, &best, 2)] {
        let merged = partial(ours, 2).merged(&[&partial(theirs, groups)]);
        assert!(matches!(merged, Err(Error::PartialMismatch { .. })));
    }
    let bytes = partial(&sum, 2).to_bytes();
    for len in 0..bytes.len() {
        assert!(matches!(GroupPartial::from_bytes(&bytes[..len]), Err(Error::BadPartial { .. })));
    }
}
