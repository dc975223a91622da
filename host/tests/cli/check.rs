//! `--check` and `--max-ulp`.

use serde_json::json;

use crate::{finish, warpfold, with_file};

/// The maximum over no axes: the file's own values.
const COPY: &str = "max f32_v1.npy --axes none";

#[track_caller]
fn assert_report(line: &str, status: i32, ending: &str) {
    let (stdout, _) = finish(&mut warpfold(&format!("reduce {line}")), status);
    assert!(stdout.trim_end().ends_with(ending), "{line}\n{stdout}");
}

#[test]
fn the_worst_element_decides() {
    let worst = "worst at (1, 2): ours 6.0, theirs 6.0000014, 3 ulp apart";
    for (limit, status, verdict) in [(0, 1, "failed: 2"), (2, 1, "failed: 1"), (3, 0, "passed: 0")]
    {
        let line = format!("{COPY} --check off_by_3_ulp.npy --max-ulp {limit}");
        let report =
            format!("{verdict} of 6 elements differ by more than {limit} ulp of f32\n{worst}");
        assert_report(&line, status, &report);
    }
}

#[test]
fn other_types_and_orders_are_compared_by_value() {
    assert_report(&format!("{COPY} --check fortran.npy"), 0, "f32; all are equal");
    assert_report("l2 f32_v1.npy --axes 0 --check l2_f64.npy", 0, "f32; all are equal");
    assert_report("l2 f32_v1.npy --axes 0 --check l2_f16.npy", 0, "f16; all are equal");
    assert_report("l2 bf16.npy --axes 0 --check l2_f64.npy", 0, "bf16; all are equal");
    assert_report("max fortran.npy --axes none --check big_f8.npy", 0, "differ; all are equal");
}

#[test]
fn a_table_may_start_as_a_header_would() {
    let line = "reduce max --axes none --header no --check x.txt";
    let (_folder, mut command) = with_file("x.txt", b"0\n0.5\n", line);
    assert!(finish(&mut command, 0).0.ends_with("all are equal\n"));
}

#[test]
fn nan_equals_only_nan() {
    assert_report("max special.npy --axes none --check special.npy", 0, "all are equal");
    let line = format!("{COPY} --check with_nan.npy --max-ulp {}", u64::MAX);
    assert_report(&line, 1, "worst at (1, 1): ours 4.0, theirs nan");
    assert_report("absmax special.npy --axes none --check special.npy", 1, "ours inf, theirs -inf");
}

#[test]
fn integers_must_be_equal() {
    let line = "argmax f32_v1.npy --axes 1 --check argmax_wrong.npy --max-ulp 5";
    assert_report(line, 1, "1 of 2 elements differ\nworst at (1,): ours 2, theirs 1");
}

#[test]
fn another_shape_fails() {
    assert_report("l2 f32_v1.npy --axes 1 --check l2_f64.npy", 1, "is (3,) and ours is (2,)");
    assert_report("l2 f32_v1.npy --axes 0 --keepdims --check l2_f64.npy", 1, "--keepdims");
}

#[test]
fn json_holds_the_report() {
    let mut command = warpfold(&format!("reduce {COPY} --check off_by_3_ulp.npy --json"));
    let output: serde_json::Value = serde_json::from_str(&finish(&mut command, 1).0).unwrap();
    let theirs = f64::from(6.0_f32.next_up().next_up().next_up());
    let worst = json!({ "index": [1, 2], "ours": 6.0, "theirs": theirs, "ulps": 3 });
    assert_eq!(
        output["check"],
        json!({ "passed": false, "ulp_of": "f32", "max_ulp": 1, "compared": 6, "failed": 1, "worst": worst })
    );
}
