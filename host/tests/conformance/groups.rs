//! Segments and groups.

use fastrand::Rng;
use warpfold::testing::{Strategy, Tuning, groups_traced, unchecked_segments};
use warpfold::{DType, Error, Groups, Layout, Op, Reduction, TensorView};

use crate::checker::{Checker, Path};
use crate::data::{FLAVOURS, Flavour};
use crate::errors::refused;
use crate::grouped::{Cut, Grouped};
use crate::reference::takes_any_float;
use crate::request::{ROUNDED_OPS, Request, pick, planned};
use crate::view::{ARRANGEMENTS, View};

/// Chunks of so many rows, four to a chunk of the next level, and a sort in a few blocks.
fn in_chunks(rows: u64) -> Strategy {
    let tuning = Tuning { chunk_rows: Some(rows), always_sorts: true, ..Tuning::default() };
    Strategy { fan_in: Some(4), parts: Some(2), tuning, ..planned() }
}

/// A sort with only so many bytes, which takes a few slabs of rows or ranges of groups.
fn in_room(bytes: usize) -> Strategy {
    let strategy = in_chunks(16);
    Strategy { tuning: Tuning { room_for_ids: Some(bytes as u64), ..strategy.tuning }, ..strategy }
}

/// Every op on `dtypes`, to each class of result. That reaches every entry for groups of their `class`.
pub fn every_op_in_groups(checker: &mut Checker, rng: &mut Rng, class: &str, dtypes: &[DType]) {
    for (&dtype, &op) in dtypes.iter().flat_map(|dtype| Op::ALL.iter().map(move |op| (dtype, op))) {
        let other = if dtype.size() == 8 || !dtype.is_float() { DType::F32 } else { DType::F64 };
        for out_dtype in
            [None, Some(other)].into_iter().take(1 + usize::from(takes_any_float(op, dtype)))
        {
            let request =
                Request { out_dtype, ..Request::over(op, &[0]).with_random_options(dtype, rng) };
            let flavour = if op == Op::Prod { Flavour::NearOne } else { Flavour::Assorted };
            let (offsets, rows) = Cut::of_lengths([3, 0, 70, 1, 15, 40], rng);
            for cut in [offsets, Cut::random_ids(rows, 5, rng)] {
                let grouped =
                    Grouped::new(dtype, View::dense(&[rows]), request.clone(), cut, flavour, rng);
                match grouped.cut {
                    Cut::Offsets(_) => checker.check_groups(&grouped, &[in_chunks(32)]),
                    Cut::Ids(..) => {
                        checker.check_groups(&grouped, &[planned(), in_room(rows * 11)])
                    }
                }
            }
        }
    }
    checker.require_entries(class, &["segments", "table", "carry"]);
}

/// Any op, type, view, axis and cut.
pub fn random_groups(checker: &mut Checker, rng: &mut Rng, by_ids: bool) {
    for _ in 0..checker.rounds(120) {
        let (op, floats) = (pick(Op::ALL, rng), [DType::BF16, DType::F32, DType::F64]);
        let dtype = if rng.bool() { pick(&floats, rng) } else { pick(DType::ALL, rng) };
        let mut shape = pick(&[&[][..], &[], &[3], &[33], &[2, 5], &[1, 70], &[0]], rng).to_vec();
        let (columns, axis) = (shape.iter().product::<usize>().max(1), rng.usize(..=shape.len()));
        let rows = if rng.u8(..8) == 0 { rng.usize(..3) } else { rng.usize(..3000 / columns) };
        shape.insert(axis, rows);
        let most = pick(&[3, 12, 400], rng).min(400 / columns);
        let groups = rng.usize(..=most);
        let cut = if by_ids {
            Cut::random_ids(rows, groups, rng)
        } else {
            Cut::random_offsets(rows, groups, rng)
        };
        let named = axis as isize - if rng.bool() { shape.len() as isize } else { 0 };
        let request = Request::over(op, &[named]).with_random_options(dtype, rng);
        let view = View::arranged(&shape, pick(&ARRANGEMENTS, rng), rng);
        let grouped = Grouped::new(dtype, view, request, cut, pick(&FLAVOURS, rng), rng);
        checker.check_groups(&grouped, &[planned(), in_chunks(1 << rng.u32(1..7))]);
    }
}

/// One segment holds nearly everything, among thousands that are empty or short.
pub fn skewed_segments(checker: &mut Checker, rng: &mut Rng) {
    for (op, width) in
        [(Op::Sum, 1), (Op::ArgMax, 1), (Op::Var, 1), (Op::Mean, 3), (Op::ArgMin, 40)]
    {
        let short = |rng: &mut Rng| {
            [vec![0; 2000 / width], (0..200 / width).map(|_| rng.usize(..50)).collect()].concat()
        };
        let lengths = [short(rng), vec![30_000 / width], short(rng)].concat();
        let (cut, rows) = Cut::of_lengths(lengths, rng);
        let request = Request::over(op, &[0]).with_random_options(DType::F32, rng);
        let grouped = Grouped::new(
            DType::F32,
            View::dense(&[rows, width]),
            request,
            cut,
            Flavour::Plain,
            rng,
        );
        checker.check_groups(&grouped, &[planned(), in_chunks(16)]);
    }
}

/// Hundreds of outputs with each of a few lengths, which a CPU takes side by side.
pub fn segments_of_few_lengths(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..checker.rounds(40) {
        let (op, width) = (pick(Op::ALL, rng), pick(&[1, 1, 3, 150], rng));
        let dtype = pick(&[DType::U8, DType::I64, DType::BF16, DType::F32, DType::F64], rng);
        let few = [rng.usize(..3), rng.usize(..12)];
        let lengths: Vec<_> = (0..600 / width).map(|_| pick(&few, rng)).collect();
        let (cut, rows) = Cut::of_lengths(lengths, rng);
        let request = Request::over(op, &[0]).with_random_options(dtype, rng);
        let view = View::arranged(&[rows, width], pick(&ARRANGEMENTS, rng), rng);
        let grouped = Grouped::new(dtype, view, request, cut, pick(&FLAVOURS, rng), rng);
        checker.check_groups(&grouped, &[planned()]);
    }
}

/// More groups than one pass of a sort tells apart, and more cells than a block gathers.
pub fn many_groups(checker: &mut Checker, rng: &mut Rng) {
    for (op, groups) in
        [(Op::Sum, 255), (Op::Mean, 256), (Op::ArgMax, 9000), (Op::Sum, 5000), (Op::MinMax, 66_000)]
    {
        let (rows, request) =
            (12_001, Request::over(op, &[0]).with_random_options(DType::F32, rng));
        let cut = Cut::Ids((0..rows).map(|_| rng.i64(-1..=groups as i64)).collect(), groups);
        let grouped =
            Grouped::new(DType::F32, View::dense(&[rows]), request, cut, Flavour::FullRange, rng);
        checker.check_groups(&grouped, &[Strategy { parts: Some(1), ..planned() }, in_chunks(256)]);
    }
}

/// Too little room to sort all the rows at once, to keep every slab's list, or to bound every group.
pub fn groups_in_little_room(checker: &mut Checker, rng: &mut Rng) {
    for (op, dtype, shape, groups, room) in [
        (Op::Var, DType::F32, &[3001][..], 300, 24_000),
        (Op::ArgMax, DType::BF16, &[2, 2000, 3], 9, 4000),
        (Op::Mean, DType::F32, &[3, 1500], 20, 7000),
        (Op::MinMax, DType::U8, &[4099], 270, 8198),
        (Op::Sum, DType::F32, &[700], 9000, 40_000),
        (Op::ArgMin, DType::F64, &[0], 600, 2000),
    ] {
        let axis = shape.len() / 2;
        let request = Request::over(op, &[axis as isize]).with_random_options(dtype, rng);
        let view = View::arranged(shape, pick(&ARRANGEMENTS, rng), rng);
        let (cut, flavour) = (Cut::random_ids(shape[axis], groups, rng), pick(&FLAVOURS, rng));
        let grouped = Grouped::new(dtype, view, request, cut, flavour, rng);
        checker.check_groups(&grouped, &[in_room(room)]);
    }
}

/// Megabytes, as the planner takes them.
pub fn large_groups(checker: &mut Checker, rng: &mut Rng) {
    let ops = [Op::Sum, Op::Mean, Op::ArgMax, Op::Max, Op::Var, Op::L2];
    for (op, (rows, width, groups)) in ops.into_iter().cycle().zip([
        (1_500_007, 1, 3),
        (900_001, 1, 1000),
        (700_001, 1, 70_000),
        (20_011, 64, 300),
        (600_001, 1, 40),
        (1001, 1031, 12),
        (400_003, 3, 9),
    ]) {
        for cut in [Cut::random_ids(rows, groups, rng), Cut::random_offsets(rows, groups, rng)] {
            let request = Request::over(op, &[0]).with_random_options(DType::F32, rng);
            let grouped = Grouped::new(
                DType::F32,
                View::dense(&[rows, width]),
                request,
                cut,
                Flavour::Scaled,
                rng,
            );
            checker.check_groups(&grouped, &[planned()]);
        }
    }
}

/// More rows and groups than the least scratch memory can sort at once.
pub fn sort_in_parts(checker: &mut Checker, rng: &mut Rng) {
    let (rows, groups) = (8_400_001, 1_000_003);
    let values: Vec<_> = (0..rows).map(|_| f32::from(rng.i8(..))).collect();
    let ids: Vec<_> = (0..rows).map(|_| rng.i32(0..groups)).collect();
    let mut wanted = vec![0.0; groups as usize];
    ids.iter().zip(&values).for_each(|(&id, value)| wanted[id as usize] += value);
    let (device, sum) = (checker.target.device(), Reduction::new(Op::Sum));
    let cut = Groups::ids(TensorView::from(&ids[..])).count(wanted.len());
    let (sums, trace) = groups_traced(&device, &values[..].into(), &cut, &sum, planned()).unwrap();
    assert!(trace.entries.iter().any(|entry| entry.ends_with("_carry")));
    let are_right = sums.bytes() == bytemuck::cast_slice::<f32, u8>(&wanted);
    checker.record("sum".into(), if are_right { Ok(()) } else { Err("the sums differ".into()) });
}

/// Short and long segments whose sums need the exact path, and ones that do not.
pub fn segments_in_doubt(checker: &mut Checker, rng: &mut Rng) {
    for (dtype, width) in [(DType::F32, 1), (DType::F32, 5), (DType::F64, 1), (DType::BF16, 33)] {
        for (path, flavour) in [(Path::Slow, Flavour::Doubtful), (Path::Fast, Flavour::Positive)] {
            let (cut, rows) = Cut::of_lengths([9, 0, 700, 30, 45], rng);
            let request = Request::over(pick(&[Op::Sum, Op::Mean], rng), &[0]);
            let grouped =
                Grouped::new(dtype, View::dense(&[rows, width]), request, cut, flavour, rng);
            checker.takes(path, grouped.case.to_string(), |checker| {
                checker.check_groups(&grouped, &[planned(), in_chunks(8)])
            });
        }
    }
}

/// Correctly rounded results ignore the order of the rows, and all repeat from run to run.
pub fn shuffled_rows(checker: &mut Checker, rng: &mut Rng) {
    let device = checker.target.device();
    for op in ROUNDED_OPS.into_iter().chain([Op::Var, Op::LogSumExp, Op::Prod]) {
        let element = |bits| (f32::from_bits(bits as u32), rng.i32(0..7));
        let mut rows: Vec<_> = Flavour::Cancelling
            .generate(DType::F32, 5000, &mut Rng::with_seed(op as u64))
            .into_iter()
            .map(element)
            .collect();
        let results = [(); 3].map(|()| {
            if ROUNDED_OPS.contains(&op) {
                rng.shuffle(&mut rows);
            }
            let (values, ids): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
            device.reduce_groups(&values, Groups::ids(&ids), &Reduction::new(op)).unwrap()
        });
        let are_alike =
            results[0].shape() == [7] && results.iter().all(|result| *result == results[0]);
        checker
            .record(op.to_string(), if are_alike { Ok(()) } else { Err("the bits differ".into()) });
    }
}

/// Nothing checks offsets in a GPU's memory: each segment is clamped to the axis.
pub fn unchecked_offsets(checker: &mut Checker, rng: &mut Rng) {
    for _ in 0..checker.rounds(20) {
        let (rows, op) = (rng.usize(..900), pick(&[Op::Sum, Op::ArgMax, Op::Max], rng));
        let wild = |rng: &mut Rng| pick(&[i64::MIN, -1, i64::MAX, 1 << 32], rng);
        let offset = |_| if rng.u8(..6) == 0 { wild(rng) } else { rng.i64(-9..rows as i64 + 9) };
        let mut offsets: Vec<_> = (0..12).map(offset).collect();
        let may_fall = rng.bool();
        if !may_fall {
            offsets.sort_unstable();
        }
        let (view, request) = (View::dense(&[rows, 2]), Request::over(op, &[0]));
        let grouped =
            Grouped::new(DType::F32, view, request, Cut::Offsets(offsets), Flavour::Doubtful, rng);
        let (device, input) = (checker.target.device(), grouped.case.tensor());
        for chunk_rows in [4, 1024] {
            let outcome = unchecked_segments(
                &device,
                &input,
                &grouped.index(),
                &grouped.reduction(),
                in_chunks(chunk_rows),
            );
            // A chunk counts in only one of the segments that overlap there.
            let verdict = match may_fall && chunk_rows == 4 {
                true => outcome.map(drop).map_err(|error| error.to_string()),
                false => grouped.judge(outcome, &grouped.expected()),
            };
            checker.record(op.to_string(), verdict);
        }
    }
}

pub fn bad_groups(checker: &mut Checker, _: &mut Rng) {
    let (device, x, sum) = (checker.target.device(), [1_i32, 2, 3, 4], Reduction::new(Op::Sum));
    let matrix =
        TensorView::new(bytemuck::cast_slice(&x), DType::I32, Layout::c_order(&[2, 2]).unwrap())
            .unwrap();
    let offsets = |offsets: &[i64]| device.reduce_groups(&x, Groups::offsets(offsets), &sum);
    let filled =
        |fill: f64| device.reduce_groups(&x, Groups::ids(&x), &Reduction::new(Op::Max).fill(fill));
    for (outcome, cause) in [
        (offsets(&[0, 3, 2]), "must not fall, but offset 2 is 2, after 3"),
        (offsets(&[0, 5]), "offset 1 is 5, which is outside an axis of length 4"),
        (offsets(&[-1, 2]), "offset 0 is -1, which is outside"),
        (offsets(&[]), "n segments need n + 1"),
        (
            device.reduce_groups(&x, Groups::offsets(&[0, 4]).count(3), &sum),
            "bound 1 segments, not 3",
        ),
        (device.reduce_groups(&x, Groups::ids(&[0, 1]), &sum), "number 2, but axis 0 has length 4"),
        (device.reduce_groups(&x, Groups::ids(&[0.0; 4]), &sum), "must be integers, not f64"),
        (device.reduce_groups(&x, Groups::ids(&matrix), &sum), "must be a vector"),
        (device.reduce_groups(&x, Groups::ids(&[u64::MAX; 4]), &sum), "the limit is"),
        (device.reduce_groups(&matrix, Groups::ids(&[0, 1]), &sum), "exactly one axis, not 2"),
        (filled(0.5), "i32 cannot hold the fill 0.5"),
        (filled(3e9), "i32 cannot hold the fill 3000000000"),
    ] {
        let names_it = outcome.as_ref().is_err_and(|error| error.to_string().contains(cause));
        refused!(checker, outcome, Error::BadGroups { .. } | Error::BadFill { .. } if names_it);
    }
}

/// A few small cases of each kernel, for compute-sanitizer.
pub fn groups_family(checker: &mut Checker, rng: &mut Rng) {
    for (op, dtype, flavour) in [
        (Op::Mean, DType::F32, Flavour::Doubtful),
        (Op::ArgMax, DType::BF16, Flavour::Plain),
        (Op::Var, DType::F64, Flavour::Plain),
    ] {
        for (rows, width, groups) in [(9001, 1, 300), (301, 33, 7)] {
            for cut in [Cut::random_ids(rows, groups, rng), Cut::random_offsets(rows, groups, rng)]
            {
                let grouped = Grouped::new(
                    dtype,
                    View::dense(&[rows, width]),
                    Request::over(op, &[0]),
                    cut,
                    flavour,
                    rng,
                );
                checker.check_groups(&grouped, &[planned(), in_chunks(8), in_room(40_000)]);
            }
        }
    }
}
