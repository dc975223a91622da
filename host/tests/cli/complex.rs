//! Complex tensors in files. `complex.npz` holds 1+2j, 9-2j, 5 above 2, 4+3j, 6-6j.

use std::io::Cursor;

use serde_json::{Value, json};
use warpfold::files::TensorFile;
use warpfold::ndarray::{Array2, Axis, array};
use warpfold::{Device, Error, Op, Reduction};

use crate::{
    assert_refused, finish, json, json_of, npy, printed, safetensors, warpfold, with_file,
};

fn c64(shape: &[usize], parts: &[f32]) -> Vec<u8> {
    npy("c8", shape, false, bytemuck::cast_slice(parts))
}

fn c128(shape: &[usize], parts: &[f64]) -> Vec<u8> {
    npy("c16", shape, false, bytemuck::cast_slice(parts))
}

#[track_caller]
fn values(file: &[u8], line: &str) -> Value {
    json_of(file, &format!("reduce {line}"), false)["values"].take()
}

#[test]
fn every_format_is_read() {
    for (name, real) in [("c64", "f32"), ("c128", "f64")] {
        let file = format!("complex.npz --tensor {name} --dtype {name}");
        assert_eq!(
            json(&format!("reduce sum {file} --axes -1")),
            json!({ "op": "sum", "dtype": name, "shape": [2], "values": [[15.0, 0.0], [12.0, -3.0]] })
        );
        assert_eq!(
            json(&format!("reduce sumsq {file} --axes 0 --keepdims")),
            json!({ "op": "sumsq", "dtype": real, "shape": [1, 3], "values": [[9.0, 110.0, 97.0]] })
        );
        assert_eq!(
            printed(&format!("reduce mean {file} --axes 0")),
            "[1.5+1.0j 6.5+0.5j 5.5-3.0j]"
        );
        assert_eq!(printed(&format!("reduce var {file} --axes 0 --ddof 1")), "[ 2.5 25.0 18.5]");
    }
    assert_eq!(printed("reduce sum complex.npy"), "27.0+0.0j");
    assert_eq!(printed("reduce sum complex.npz --tensor scalar"), "3.0-4.0j");
    assert_eq!(printed("reduce l2 complex.npz --tensor scalar --keepdims"), "5.0");
    assert_eq!(printed("reduce mean complex.npz --tensor empty"), "nan+nanj");
    assert_eq!(printed("reduce std complex.npz --tensor empty --axes 0"), "[]");
    assert_eq!(printed("reduce std complex.npz --tensor empty --axes 1"), "[nan nan]");
    assert_refused(&mut warpfold("reduce sum complex.npz"), 2, "c128 (2, 3)");

    let header = json!({ "z": { "dtype": "C64", "shape": [2], "data_offsets": [0, 16] } });
    let file = safetensors(&header, [1_f32, 2.0, 3.0, -2.0].map(f32::to_le_bytes).as_flattened());
    assert_eq!(finish(&mut with_file("z.safetensors", &file, "reduce var").1, 0).0, "5.0\n");
}

/// Small integers far from zero, so that the reference is exact until it divides.
fn check_streaming(device: &str, cases: usize) {
    let mut random = fastrand::Rng::with_seed(3);
    for op in ["sum", "mean", "sumsq", "l2", "var", "std"].iter().cycle().take(cases) {
        let (shape, axis) = ([random.usize(8..40), random.usize(8..40)], random.usize(..2));
        let (skips, is_fortran, is_piped) = (random.bool(), random.bool(), random.bool());
        let z = Array2::from_shape_simple_fn(shape, || {
            [3000, -500].map(|centre| match skips && random.usize(..20) == 0 {
                true => f32::NAN,
                false => (centre + random.i32(-99..100)) as f32,
            })
        });
        let wanted = z.map_axis(Axis(axis), |lane| {
            let kept = || lane.iter().filter(|z| !(z[0] + z[1]).is_nan()).map(|z| z.map(f64::from));
            let (n, sum) =
                (kept().count() as f64, [0, 1].map(|i| kept().map(|z| z[i]).sum::<f64>()));
            let squares: f64 = kept().map(|[x, y]| x * x + y * y).sum();
            let var = (n * squares - sum[0] * sum[0] - sum[1] * sum[1]) / (n * n);
            let narrow = |value: f64| f64::from(value as f32);
            match *op {
                "sum" => json!(sum.map(narrow)),
                "mean" => json!(sum.map(|part| narrow(part / n))),
                "sumsq" => json!(narrow(squares)),
                "l2" => json!(narrow(squares.sqrt())),
                "var" => json!(narrow(var)),
                _ => json!(narrow(var.sqrt())),
            }
        });
        let stored = Vec::from_iter(if is_fortran { z.t() } else { z.view() }.iter().copied());
        let file = npy("c8", &shape, is_fortran, bytemuck::cast_slice(&stored));
        // A pipe keeps the state of every output at once, and a GPU's states are not packed.
        let memory = if is_piped || device == "gpu" { "8K" } else { "2K" };
        let skip = if skips { "--skip-nan" } else { "" };
        let line = format!("reduce {op} --axes {axis} {skip} --device {device} --memory {memory}");
        // The parser of JSON may miss the last bit of an f64, so both sides go through it.
        assert_eq!(
            json_of(&file, &line, is_piped)["values"],
            json!(wanted.to_vec()).to_string().parse::<Value>().unwrap(),
            "{line} of {shape:?}, fortran {is_fortran}, piped {is_piped}"
        );
    }
}

#[test]
fn streamed_results_are_the_exact_ones_rounded() {
    check_streaming("cpu", 72);
    check_streaming("emulator", 6);
}

#[test]
#[ignore = "needs a GPU"]
fn streamed_results_are_the_exact_ones_rounded_on_a_gpu() {
    check_streaming("gpu", 18);
}

#[test]
fn a_nan_hides_its_other_part_even_in_another_chunk() {
    let parts = [[1.0, 2.0], [f64::NAN, 50.0], [70.0, f64::NAN], [3.0, -7.0]].repeat(50);
    let file = c128(&[200], parts.as_flattened());
    assert_eq!(values(&file, "sum --skip-nan --memory 1K"), json!([200.0, -250.0]));
    // In the least memory that will do, each chunk of a pipe is one part.
    let reduce = |memory| {
        let piped = TensorFile::from_reader("z", Cursor::new(file.clone()), None).unwrap();
        let sum = Reduction::new(Op::Sum).skip_nan(true);
        piped.tensor("z").unwrap().reduce_within(&Device::cpu(), &sum, memory, &|_| ())
    };
    let Some(&Error::TooLittleMemory { needed, .. }) = reduce(1).unwrap_err().reduction_error()
    else {
        panic!("one byte is too little")
    };
    let sum = reduce(needed).unwrap();
    assert!(sum.is_complex());
    assert_eq!(sum.to_array::<f64>().unwrap(), array![200.0, -250.0].into_dyn());
}

#[test]
fn spreads_keep_their_range_and_their_rules() {
    for scale in [2_f64.powi(1020), f64::MIN_POSITIVE] {
        let file = c128(&[2], &[3.0, 4.0, -3.0, -4.0].map(|part| part * scale));
        let (_folder, mut command) = with_file("z.npy", &file, "reduce std");
        assert_eq!(finish(&mut command, 0).0.trim().parse(), Ok(5.0 * scale));
    }
    // One part varies; neither does; one is infinite.
    let rows = [[1.0, 0.0, 2.0, 0.0], [1.0, 5.0, 1.0, 5.0], [1.0, f32::INFINITY, 2.0, 0.0]];
    let file = c64(&[3, 2], rows.as_flattened());
    assert_eq!(values(&file, "var --axes 1"), json!([0.25, 0.0, "NaN"]));
    assert_eq!(values(&file, "std --axes 1 --ddof 2"), json!(["Infinity", "NaN", "NaN"]));
    assert_eq!(values(&file, "var --axes 1 --ddof 2 --skip-nan"), json!(["NaN", "NaN", "NaN"]));
}

#[test]
fn a_result_is_saved_and_checked_as_complex() {
    let file = c64(&[2, 1], &[16777216.0, 1.0, 1.0, -3.0]);
    let line = "reduce sum --axes 0 --out-dtype c128 -o sum.npy";
    let (folder, mut command) = with_file("z.npy", &file, line);
    assert_eq!(finish(&mut command, 0).0, "[16777217.0-2.0j]\n");
    let saved = std::fs::read(folder.path().join("sum.npy")).unwrap();
    let header = String::from_utf8_lossy(&saved);
    assert!(header.contains("c16', 'fortran_order': False, 'shape': (1,)}"), "{header}");
    assert!(saved.ends_with(bytemuck::bytes_of(&[16777217.0_f64, -2.0])));

    let check = |op: &str, status| {
        let mut command = warpfold(&format!("reduce {op} z.npy --axes 0 --check sum.npy"));
        finish(command.current_dir(folder.path()), status)
    };
    assert!(check("sum", 0).0.contains("check passed"));
    assert!(check("mean", 1).0.contains("2 of 2 elements differ"));
    assert!(check("sum --keepdims", 1).0.contains("their shape is (1,) and ours is (1, 1)"));
    assert!(check("l2", 2).1.contains("a result of f32 with a file of c128"));
}

#[test]
fn stats_has_a_row_for_each_part() {
    let mut parts = [[3.0, -4.0]; 600];
    (parts[401][1], parts[599][0], parts[500][1]) = (f32::INFINITY, f32::NAN, f32::NAN);
    let file = c64(&[3, 200], parts.as_flattened());
    for (line, is_piped) in
        [("stats", false), ("stats --memory 1K", false), ("stats --memory 2K", true)]
    {
        let rows = json_of(&file, line, is_piped);
        let about = |row: &Value| {
            json!(
                ["dtype", "shape", "part", "mean", "nan", "inf", "first_nonfinite"]
                    .map(|key| &row[key])
            )
        };
        assert_eq!(about(&rows[0]), json!(["c64", [3, 200], "real", 3.0, 1, 0, [2, 199]]));
        assert_eq!(about(&rows[1]), json!(["c64", [3, 200], "imag", -4.0, 1, 1, [2, 1]]));
    }
    let (table, errors) = finish(&mut with_file("z.npy", &file, "stats --fail-on-nonfinite").1, 1);
    assert!(table.contains("! z.real  c64") && table.contains("! z.imag  c64"), "{table}");
    assert!(errors.contains("in 1 of 1 tensors"), "{errors}");
    assert_eq!(json("stats complex.npz").as_array().unwrap().len(), 8);
}

#[test]
fn the_rest_is_refused_by_name() {
    for (line, cause) in [
        ("reduce max complex.npy", "max of c64 is not supported"),
        ("reduce stats complex.npz --tensor c128", "stats of c128 is not supported"),
        ("reduce sum complex.npy --axes 0 --by argmax_wrong.npy", "sum of c64 is not supported in"),
        ("reduce sum special.npy --by complex.npy", "must be integers, not c64"),
        ("reduce sum complex.npy --axes 2", "axis 2 is out of range for a tensor of rank 2"),
        ("reduce mean complex.npy --out-dtype f16", "mean of c64 cannot give f16"),
        ("reduce var complex.npy --out-dtype i32", "var of c64 cannot give i32"),
        ("reduce var complex.npy --ddof inf", "ddof must be a finite number"),
        ("reduce sum f32_v1.npy --out-dtype c64", "sum of f32 cannot give c64"),
        ("reduce sum f32_v1.npy --dtype c64", "type f32 cannot be read as c64"),
        ("stats complex.npy --dtype c128", "type c64 cannot be read as c128"),
        ("reduce sum --random 4 --dtype c64", "sum of c64 needs a file"),
    ] {
        assert_refused(&mut warpfold(line), 2, cause);
    }
    let short = c64(&[2], &[1.0, 2.0, 3.0]);
    assert_refused(&mut with_file("z.npy", &short, "reduce sum").1, 2, "promises 16 bytes");
    let long_double = npy("c32", &[], false, &[0; 32]);
    assert_refused(&mut with_file("z.npy", &long_double, "reduce sum").1, 2, "to complex128");
}
