//! Groups on the CPU, held to the plain op on each group's elements.

mod case;
mod partials;
mod streaming;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fastrand::Rng;
use warpfold::ndarray::{Array2, Axis};
use warpfold::testing::{Strategy, groups_traced, unchecked_segments};
use warpfold::{DType, Device, Element, Error, Groups, Layout, Op, Reduction, TensorView, bf16};

use self::case::{Case, assert_alike, hard_float, of_group, reduction};

fn check_every_op<T: Element>(element: fn(&mut Rng) -> T) {
    let (cpu, mut rng) = (Device::cpu(), Rng::with_seed(1));
    for op in Op::ALL.repeat(12) {
        let (case, reduction) = (Case::new(&mut rng, element), reduction(&mut rng, op));
        let parts = rng.choice([None, Some(3)]).unwrap();
        let (view, strategy) = (case.view(), Strategy { parts, ..Strategy::default() });
        let result = groups_traced(&cpu, &view.into(), &case.groups(), &reduction, strategy);
        let (result, alone) = (result.unwrap().0, reduction.clone().keepdims(true));
        for group in 0..case.groups {
            let (rows, ours) = (case.rows(group), of_group(&result, group));
            // Some plain ops refuse a group with nothing in it.
            let Ok(expected) = cpu.reduce(&view.select(Axis(1), &rows), &alone) else { continue };
            if matches!(op, Op::ArgMin | Op::ArgMax) {
                let expected =
                    expected.to_array::<i64>().unwrap().map(|&at| rows[at as usize] as i64);
                assert_eq!(ours.to_array::<i64>().unwrap(), expected, "{reduction:?}");
            } else {
                assert_alike(&reduction, &ours, &expected);
            }
        }
    }
}

#[test]
fn each_group_follows_the_plain_op() {
    check_every_op(|rng| hard_float(rng) as f32);
    check_every_op(|rng| hard_float(rng).powi(rng.choice([1, 1, 1, 17]).unwrap()));
    check_every_op(|rng| bf16::from_f64(hard_float(rng)));
    check_every_op(|rng| rng.i8(..));
    check_every_op(|rng| rng.u64(..));
}

#[test]
fn the_thread_count_changes_no_bit() {
    let mut rng = Rng::with_seed(2);
    let x: Vec<f64> = (0..300_000).map(|_| rng.f64()).collect();
    let ids: Vec<u16> = x.iter().map(|_| rng.u16(..)).collect();
    let mut offsets: Vec<u32> = (0..9000).map(|_| rng.u32(..30_000)).chain([300_000]).collect();
    offsets.sort_unstable();
    let on = |threads| {
        let by_ids = |count| Groups::ids(TensorView::from(&ids)).count(count);
        let all = [by_ids(100), by_ids(50_000), Groups::offsets((&offsets).into())];
        let reduce = |groups| Device::cpu().reduce_groups(&x, groups, &Reduction::new(Op::Prod));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| all.map(|groups| reduce(groups).unwrap()))
    };
    assert!(on(1) == on(5));
}

#[test]
fn ids_in_many_ranges_agree_with_segments_of_the_sorted_rows() {
    let (mut rng, groups) = (Rng::with_seed(5), 3000);
    let x = Array2::from_shape_simple_fn((9000, 40), || hard_float(&mut rng));
    let ids: Vec<u32> = (0..x.nrows()).map(|_| rng.u32(..groups + 9) * rng.u32(..2)).collect();
    let mut order: Vec<_> = (0..ids.len()).collect();
    order.sort_by_key(|&row| ids[row]);
    let start = |group| order.partition_point(|&row| ids[row] < group) as u64;
    let offsets: Vec<_> = (0..=groups).map(start).collect();

    let (cpu, mean) = (Device::cpu(), Reduction::new(Op::Mean).axes([0]).skip_nan(true));
    let by_ids = Groups::ids((&ids).into()).count(groups as usize);
    let (ours, trace) =
        groups_traced(&cpu, &(&x).into(), &by_ids, &mean, Strategy::default()).unwrap();
    let sorted = x.select(Axis(0), &order);
    assert!(ours == cpu.reduce_groups(&sorted, Groups::offsets(&offsets), &mean).unwrap());
    assert!(trace.recomputed > 0);
}

#[test]
fn the_input_and_the_index_may_be_unaligned_and_reversed() {
    let shifted = |bytes: &[u8]| [&[0], bytes].concat();
    let x = shifted(bytemuck::cast_slice(&(0..100).map(f64::from).collect::<Vec<_>>()));
    let x = TensorView::new(&x[1..], DType::F64, Layout::c_order(&[100]).unwrap()).unwrap();
    let offsets = shifted(bytemuck::cast_slice(&[100_u16, 7, 3, 7, 1]));
    let offsets = TensorView::new(&offsets[1..], DType::U16, Layout::new(&[3], &[-2], 4).unwrap());
    let sums =
        Device::cpu().reduce_groups(x, Groups::offsets(offsets.unwrap()), &Reduction::new(Op::Sum));
    assert_eq!(sums.unwrap().to_array::<f64>().unwrap().as_slice().unwrap(), [3.0, 4947.0]);
}

#[test]
fn only_outputs_in_doubt_are_recomputed() {
    let x = [1e30_f32, 1.0, -1e30, 2.0, 3.0];
    for groups in [Groups::ids((&[0, 0, 0, 1, 1]).into()), Groups::offsets((&[0, 3, 5]).into())] {
        let (sum, strategy) = (Reduction::new(Op::Sum), Strategy::default());
        let (result, trace) =
            groups_traced(&Device::cpu(), &(&x).into(), &groups, &sum, strategy).unwrap();
        assert_eq!(result.to_array::<f32>().unwrap().as_slice().unwrap(), [1.0, 5.0]);
        assert_eq!(trace.recomputed, 1);
    }
}

#[test]
fn unchecked_offsets_are_clamped() {
    let (x, offsets) = ([1, 2, 4, 8], [-5_i8, 2, 1, 3, 100, 0, 4]);
    let (sum, strategy) = (Reduction::new(Op::Sum).fill(-1), Strategy::default());
    let sums = unchecked_segments(&Device::cpu(), &(&x).into(), &(&offsets).into(), &sum, strategy);
    assert_eq!(sums.unwrap().to_array::<i64>().unwrap().as_slice().unwrap(), [3, -1, 6, 8, -1, 15]);
}

#[test]
fn a_stopped_cpu_gives_an_error() {
    let stopped = Device::cpu_until(Arc::new(AtomicBool::new(true)));
    for groups in [Groups::ids(&[0, 1]), Groups::offsets(&[0, 1])] {
        let outcome = stopped.reduce_groups(&[1.0, 2.0], groups, &Reduction::new(Op::Sum));
        assert!(matches!(outcome, Err(Error::Interrupted)));
    }
}
