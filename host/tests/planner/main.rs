//! Golden tests of the planner: a wrong choice gives right results, only slowly.
//!
//! `plans.txt` holds cases, each followed by its plan for an H100. After a change that is meant, time
//! the cases that moved, and then run this with `UPDATE_EXPECT=1`.

use std::fmt::Write;

use warpfold::testing::{Kernel, Strategy, explain_with, groups_workspace_bytes};
use warpfold::{DType, Error, Groups, Layout, Op, Reduction};

/// `OP DTYPE shape=A,B axes=A,B [strides=A,B] [offset=N] [out=DTYPE] [skip-nan]`.
fn explain(case: &str, strategy: Strategy) -> warpfold::Result<String> {
    let words: Vec<_> = case.split(' ').collect();
    let value = |key: &str| words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    let list = |key: &str| {
        value(key).map(|list| list.split(',').map(|n| n.parse().unwrap()).collect::<Vec<isize>>())
    };
    let shape: Vec<_> = list("shape").unwrap().iter().map(|&extent| extent as usize).collect();
    let strides = list("strides").unwrap_or(Layout::c_order(&shape)?.strides().to_vec());
    let layout =
        Layout::new(&shape, &strides, list("offset").map_or(0, |offset| offset[0] as usize))?;
    let mut reduction =
        Reduction::new(Op::from_name(words[0]).unwrap()).axes(list("axes").unwrap());
    if let Some(name) = value("out") {
        reduction = reduction.out_dtype(DType::from_name(name).unwrap());
    }
    let reduction = reduction.skip_nan(words.contains(&"skip-nan"));
    explain_with(DType::from_name(words[1]).unwrap(), &layout, &reduction, strategy)
}

#[test]
fn plans_are_as_recorded() {
    let mut plans = String::new();
    for case in include_str!("plans.txt").lines().filter_map(|line| line.strip_prefix("> ")) {
        let plan = explain(case, Strategy::default()).unwrap();
        let launches =
            plan.lines().filter(|line| line.starts_with("kernel") || line.starts_with(' '));
        writeln!(plans, "> {case}\n{}\n", Vec::from_iter(launches).join("\n")).unwrap();
    }
    expect_test::expect_file!["plans.txt"].assert_eq(&plans);
}

/// These hold whatever the prices and thresholds, so that no update of the file can bless their loss.
#[test]
fn large_dense_inputs_never_take_the_general_kernel() {
    for op in Op::ALL {
        for dtype in ["f16", "bf16", "f32", "f64"] {
            for (layout, kernel) in [
                ("shape=268435456 axes=0", "_rows"),
                ("shape=32768,4096 axes=1", "_rows"),
                ("shape=16777216,8 axes=1", "_short"),
                ("shape=32768,4096 axes=0", "_columns"),
            ] {
                let plan = explain(&format!("{op} {dtype} {layout}"), Strategy::default()).unwrap();
                let first = plan.lines().find(|line| line.starts_with("kernel")).unwrap();
                assert!(first.ends_with(kernel), "{plan}");
            }
        }
    }
}

#[test]
fn groups_take_no_more_scratch_than_their_inputs_or_64_mb() {
    use DType::{BF16, F32, F64, I16, I32, I64, U8};
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (op, dtype) =
            (*rng.choice(Op::ALL).unwrap(), rng.choice([U8, BF16, F32, F64]).unwrap());
        let (rows, columns) =
            (2_f64.powf(20.0 + 14.0 * rng.f64()) as usize, rng.choice([1, 1, 2, 64]).unwrap());
        let groups = (rows as f64 * 4.0).min(4e9).powf(rng.f64()) as usize;
        let index = rng.choice([U8, I16, I32, I64]).unwrap();
        let (cut, len) = match rng.u8(..4) {
            0 => (Groups::offsets((index, groups + 1)), 0),
            _ => (Groups::ids((index, rows)).count(groups), rows),
        };
        let (layout, reduction) =
            (Layout::c_order(&[rows, columns]).unwrap(), Reduction::new(op).axes([0]));
        let taken = groups_workspace_bytes(dtype, &layout, cut, &reduction).unwrap();
        let input = rows * columns * dtype.size();
        let allowed = match len {
            0 => (input / 100 * 27).max(35_000_000),
            _ => (input + len * index.size()).max(64_000_000),
        };
        assert!(
            taken <= allowed,
            "{op} of {dtype} {rows}x{columns}, {groups} by {index}: {taken} > {allowed}"
        );
    }
}

#[test]
fn a_forced_strategy_applies_or_is_an_error() {
    let kernel = |kernel| Strategy { kernel: Some(kernel), ..Strategy::default() };
    let parts = |parts| Strategy { parts: Some(parts), ..kernel(Kernel::Strided) };
    for (case, strategy, wanted) in [
        ("sum f32 shape=4096,4096 axes=1", kernel(Kernel::Strided), "sum_F32_strided"),
        ("sum f32 shape=8,64 axes=1", kernel(Kernel::Rows), "sum_F32_rows"),
        ("max f32 shape=2,1000000 axes=1", parts(7), "x 7 block(s)"),
    ] {
        assert!(explain(case, strategy).unwrap().contains(wanted), "{case}");
    }
    for (case, strategy) in [
        ("sum f32 shape=4096,4096 axes=0", kernel(Kernel::Rows)),
        ("sum f32 shape=64,64 axes=0", kernel(Kernel::Small)),
        ("prod f32 shape=64 axes=0", kernel(Kernel::Small)),
        ("logsumexp i32 shape=4096,4096 axes=1", kernel(Kernel::Boxes)),
        ("max f32 shape=2,10 axes=1", parts(7)),
        ("max f32 shape=2,1000000 axes=1", Strategy { fan_in: Some(2), ..parts(7) }),
    ] {
        assert!(matches!(explain(case, strategy), Err(Error::BadStrategy { .. })), "{case}");
        explain(case, Strategy { may_fall_back: true, ..strategy }).unwrap();
    }
}
