//! The `stats` command, and the fused ops of `reduce`.

use serde_json::{Value, json};
use warpfold::ndarray::{Array3, Dimension};

use crate::{
    assert_refused, expected, finish, json, json_of, npy, printed, safetensors, warpfold, with_file,
};

const FIELDS: [&str; 9] = ["min", "max", "absmax", "mean", "std", "l2", "nan", "inf", "zero"];

#[track_caller]
fn assert_close(ours: &Value, numpy: &Value, tolerance: f64) {
    match (ours.as_f64(), numpy.as_f64()) {
        (Some(a), Some(b)) => assert!((a - b).abs() <= tolerance * b.abs(), "{a} for {b}"),
        _ => assert_eq!(ours, numpy),
    }
}

#[test]
fn json_agrees_with_numpy() {
    let (rows, numpy) = (json("stats sharded"), expected("checkpoint"));
    assert_eq!(rows.as_array().unwrap().len(), 8);
    for row in rows.as_array().unwrap() {
        assert_eq!(row.as_object().unwrap().len(), 4 + FIELDS.len());
        let name = row["name"].as_str().unwrap();
        FIELDS.iter().for_each(|field| assert_close(&row[field], &numpy[name][field], 1e-7));
    }
    let bias = &json("stats sharded f32_v1.npy --match a.b*")[0];
    assert_eq!(
        [&bias["dtype"], &bias["shape"], &bias["file"]],
        [&json!("f16"), &json!([4]), &json!("sharded")]
    );
}

#[test]
fn the_table_marks_non_finite_tensors_and_has_a_total() {
    let table = printed("stats sharded");
    let marked = table.lines().filter_map(|line| line.strip_prefix("! ")?.split(' ').next());
    assert!(marked.eq(["b.bias", "lost", "total", "NaN"]), "{table}");
    let total = table.lines().find(|line| line.starts_with("! total")).unwrap();
    let cells: Vec<Value> = total.split_whitespace().skip(3).map(|x| x.parse().unwrap()).collect();
    assert_eq!(cells.len(), FIELDS.len());
    for (cell, field) in cells.iter().zip(FIELDS) {
        assert_close(cell, &expected("checkpoint")["total"][field], 1e-3);
    }
}

#[test]
fn the_total_leaves_out_integers_and_bools() {
    let total = |line| {
        let table = printed(line);
        let row = table.lines().find(|line| line.starts_with("  total"))?;
        Some(row.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let mixed = "stats sharded --match a.* --match steps --match mask";
    assert_eq!(total(mixed).unwrap(), total("stats sharded --match a.*").unwrap());
    assert!(printed(mixed).ends_with("the total leaves out integers and bools: 2 of 4 tensors"));
    assert_eq!(total("stats fortran.npy"), None);
    assert!(printed("stats fortran.npy").ends_with("leaves out integers and bools"));
}

#[test]
fn a_row_says_where_its_first_nan_or_infinity_is() {
    let table = printed("stats with_nan.npy special.npy f32_v1.npy");
    let ends = ["zero  first_nonfinite", "(1, 1)", "(1,)", " 0"];
    assert!(table.lines().zip(ends).all(|(line, end)| line.ends_with(end)), "{table}");
    assert!(!printed("stats f32_v1.npy").contains("first"));
    assert_eq!(json("stats f32_v1.npy")[0].get("first_nonfinite"), Some(&Value::Null));
    for (code, shape, data, first) in [
        ("f8", &[][..], &f64::INFINITY.to_ne_bytes()[..], json!([])),
        ("f2", &[2], bytemuck::bytes_of(&[0x7bff_u16, 0xfc00]), json!([1])),
        ("f1", &[3], &[0x7b, 0x7c, 0x7f], json!([1])),
    ] {
        let rows = json_of(&npy(code, shape, false, data), "stats", false);
        assert_eq!(rows[0]["first_nonfinite"], first, "{code}");
    }
}

fn check_first_in_c_order(device: &str, cases: usize) {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..cases {
        let shape = [random.usize(1..9), random.usize(1..30), random.usize(1..30)];
        let mut array = Array3::from_elem(shape, f32::MAX);
        for _ in 0..random.usize(..6) {
            let special = [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
            array[shape.map(|length| random.usize(..length))] = special[random.usize(..4)];
        }
        let first =
            array.view().into_dyn().indexed_iter().find(|(_, x)| !x.is_finite()).map(|x| x.0);
        let (is_fortran, is_piped) = (random.bool(), random.bool());
        let stored =
            Vec::from_iter(if is_fortran { array.t() } else { array.view() }.iter().copied());
        let file = npy("f4", &shape, is_fortran, bytemuck::cast_slice(&stored));
        let line = format!("stats --device {device} --memory {}", ["2K", "1M"][random.usize(..2)]);
        assert_eq!(
            json_of(&file, &line, is_piped)[0]["first_nonfinite"],
            json!(first.as_ref().map(Dimension::slice)),
            "{line} of {shape:?}, fortran {is_fortran}, piped {is_piped}"
        );
    }
}

#[test]
fn the_first_is_in_c_order_however_the_tensor_is_read() {
    check_first_in_c_order("cpu", 60);
    check_first_in_c_order("emulator", 2);
}

#[test]
#[ignore = "needs a GPU"]
fn the_first_is_in_c_order_on_a_gpu() {
    check_first_in_c_order("gpu", 12);
}

#[test]
fn a_mapped_chunk_is_searched_too() {
    let mut values = vec![1_f32; 400_000];
    (values[270_001], values[390_000]) = (f32::NEG_INFINITY, f32::NAN);
    let file = npy("f4", &[400, 1000], false, bytemuck::cast_slice(&values));
    for line in ["stats", "stats --memory 1M"] {
        assert_eq!(json_of(&file, line, false)[0]["first_nonfinite"], json!([270, 1]));
    }
}

#[test]
fn the_check_covers_the_matching_tensors() {
    assert!(finish(&mut warpfold("stats sharded --fail-on-nonfinite"), 1).1.contains("2 of 8"));
    finish(&mut warpfold("stats sharded --fail-on-nonfinite --match *.weight --match mask"), 0);
    assert_refused(&mut warpfold("stats sharded --fail-on-nonfinite --match weight"), 2, "matches");
    assert_eq!(json("stats stored.npz --match [ab]")[1]["max"], 9.0);
}

#[test]
fn an_unreadable_tensor_is_named_after_the_other_rows() {
    for dtype in ["F8_E8M0", "Q3_NEW"] {
        let header = json!({
            "odd": { "dtype": dtype, "shape": [1], "data_offsets": [0, 1] },
            "w": { "dtype": "F32", "shape": [1], "data_offsets": [1, 5] },
        });
        let file = safetensors(&header, &[&[0][..], &f32::NAN.to_le_bytes()].concat());
        let (_folder, mut command) = with_file("x", &file, "stats --json --fail-on-nonfinite");
        let (rows, errors) = finish(&mut command, 2);
        assert_eq!(rows.parse::<Value>().unwrap()[0]["nan"], 1);
        assert!(errors.contains(&format!("tensor \"odd\": elements of type {dtype}")), "{errors}");
    }
    let (rows, errors) = finish(&mut warpfold("stats stored.npz"), 2);
    assert!(rows.contains("i32") && errors.contains("\"labels\"") && errors.contains("--match"));
    assert_refused(&mut warpfold("stats stored.npz --match labels"), 2, "'<U1'");
}

#[test]
fn layers_are_listed_by_number() {
    let at =
        |start: usize| json!({ "dtype": "U8", "shape": [], "data_offsets": [start, start + 1] });
    let file = safetensors(&json!({ "h.10.w": at(0), "h.9.w": at(1) }), &[1, 2]);
    let (_folder, mut command) = with_file("x.safetensors", &file, "stats --json");
    assert_eq!(finish(&mut command, 0).0.parse::<Value>().unwrap()[0]["name"], "h.9.w");
}

#[test]
fn a_name_cannot_act_on_the_terminal() {
    let name = "größe\u{1b}[2J\n\u{9b}\u{7f}\u{202e}";
    let header = json!({ name: { "dtype": "U8", "shape": [], "data_offsets": [0, 1] } });
    for line in ["stats", "stats --json"] {
        let (_folder, mut command) = with_file("x.safetensors", &safetensors(&header, &[1]), line);
        let (text, _) = finish(&mut command, 0);
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{7f}', '\u{202e}']), "{text:?}");
        assert!(text.contains("größe") && text.lines().count() == 3, "{text:?}");
        if line.ends_with("--json") {
            assert_eq!(text.parse::<Value>().unwrap()[0]["name"], name);
        }
    }
}

#[test]
fn fused_ops_name_their_fields() {
    assert_eq!(printed("reduce minmax fortran.npy"), "min: 1\nmax: 9");
    assert_eq!(printed("reduce minmax fortran.npy --axes 1"), "min:\n[1 2]\nmax:\n[9 6]");
    assert!(printed("reduce stats special.npy").ends_with("nan:    1\ninf:    2\nzero:   0"));
    let result = json("reduce meanvar f32_v1.npy --axes 1 --ddof 1");
    assert_eq!(result["fields"], json!(["mean", "var"]));
    assert_eq!(result["values"], json!([[5.0, 16.0], [4.0, 4.0]]));
}
