//! `reduce median` and `reduce quantile`.

use std::fs::File;

use serde_json::json;

use crate::{assert_refused, finish, json_of, npy, printed, warpfold, with_file};

/// A matrix whose elements are the numbers under their count, in a scattered order.
fn scattered(shape: [usize; 2], is_fortran: bool) -> Vec<u8> {
    let len = shape[0] * shape[1];
    let values: Vec<f32> = (0..len).map(|index| (index * 7919 % len) as f32).collect();
    npy("f4", &shape, is_fortran, bytemuck::cast_slice(&values))
}

#[test]
fn options_mean_what_they_do_in_numpy() {
    let values = [4.0_f32, -8.0, 1.0, 2.0, f32::NAN, 3.0, 9.0, 5.0];
    let file = npy("f4", &[2, 4], false, bytemuck::cast_slice(&values));
    for (line, expected) in [
        ("median", json!("NaN")),
        ("median --skip-nan", json!(3.0)),
        ("median --axes 1 --keepdims", json!([[1.5], ["NaN"]])),
        ("median --axes 1 --skip-nan --absolute --method higher", json!([4.0, 5.0])),
        ("quantile --q 0.25 --axes 1 --skip-nan", json!([-1.25, 4.0])),
        (
            "quantile --q 0,0.25,1 --axes 1 --skip-nan --method midpoint",
            json!([[-8.0, 3.0], [-3.5, 4.0], [4.0, 9.0]]),
        ),
    ] {
        for device in ["cpu", "emulator"] {
            let result = json_of(&file, &format!("reduce {line} --device {device}"), false);
            assert_eq!(result["values"], expected, "{line} on {device}");
        }
    }
}

#[test]
fn the_columns_of_a_table_keep_their_names() {
    let table = b"low,high\n1,10\n2,20\n4,90\n";
    let (_folder, mut command) = with_file("x.csv", table, "reduce median --axes 0");
    assert_eq!(finish(&mut command, 0).0, "low    2.0\nhigh  20.0\n");
    let (_folder, mut command) = with_file("x.csv", table, "reduce quantile --q 0,1 --axes 0");
    assert!(finish(&mut command, 0).0.starts_with("columns: low, high\n[[ 1.0 10.0]"));
}

#[test]
fn a_file_larger_than_the_memory_gives_the_same_result() {
    let whole = json_of(&scattered([1, 100_001], false), "reduce median --memory 16K", false);
    assert_eq!(whole["values"], json!(50_000.0));
    for (shape, is_fortran) in [([300, 400], false), ([40_000, 3], false), ([40_000, 3], true)] {
        let file = scattered(shape, is_fortran);
        for axes in ["0", "1", "all"] {
            let line = format!("reduce quantile --q 0.9,0.123 --axes {axes}");
            let streamed = json_of(&file, &format!("{line} --memory 64K"), false);
            assert!(streamed == json_of(&file, &line, false), "{shape:?} over {axes}");
        }
    }
}

#[test]
fn a_pipe_must_hold_whole_outputs() {
    let file = scattered([300, 400], false);
    let rows = "reduce median --axes 1 --memory 64K";
    assert_eq!(json_of(&file, rows, true), json_of(&file, rows, false));

    let (folder, _) = with_file("x.npy", &file, "");
    let mut command = warpfold("reduce median --axes 0 --memory 64K -");
    command.stdin(File::open(folder.path().join("x.npy")).unwrap());
    assert_refused(&mut command, 2, "pass --memory 471K, or, in place of a pipe");
    let columns = "reduce median --axes 0 --memory 471K";
    assert_eq!(json_of(&file, columns, true), json_of(&file, columns, false));
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    for (line, cause) in [
        ("quantile f32_v1.npy", "quantile needs --q"),
        ("quantile f32_v1.npy --q 0.5,99", "q must be from 0 to 1, not 99"),
        ("quantile f32_v1.npy --q -0.1", "q must be from 0 to 1, not -0.1"),
        ("median f32_v1.npy --q 0.5", "--q is for quantile, not median"),
        ("median f32_v1.npy --method hazen", "possible values: linear, lower"),
        ("sum f32_v1.npy --absolute", "are for median and quantile, not sum"),
        ("median f32_v1.npy --where bool.npy", "median with --where is not supported"),
        ("median f32_v1.npy --by big_i4.npy", "median with --by is not supported"),
        ("median complex.npy", "median of c"),
    ] {
        assert_refused(&mut warpfold(&format!("reduce {line}")), 2, cause);
    }
}

#[test]
fn explain_names_the_kernel_for_each_length() {
    for (shape, kernel) in [("9x20", "network"), ("9x4096", "resident"), ("9x1000000", "passes")] {
        let plan = printed(&format!("explain median --shape {shape} --axes 1"));
        assert!(plan.starts_with("median of f32: 9 output(s)"), "{plan}");
        assert!(plan.contains(&format!("helper_select32_{kernel}")), "{plan}");
    }
}
