//! The `diff` command.

use half::bf16;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::{assert_refused, finish, npy, safetensors};

/// A checkpoint of `(name, dtype, shape, bytes)`.
pub fn checkpoint(tensors: &[(&str, &str, &[usize], &[u8])]) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets });
        data.extend(*bytes);
    }
    safetensors(&header, &data)
}

#[track_caller]
fn rows(folder: &Folder, line: &str, status: i32) -> Value {
    finish(&mut folder.run(&format!("diff --json {line}")), status).0.parse().unwrap()
}

#[test]
fn a_bf16_copy_differs_as_f64_arithmetic_says() {
    let mut rng = fastrand::Rng::with_seed(18);
    let a: Vec<f32> = (0..6000).map(|_| rng.f32() - 0.5).collect();
    let b: Vec<bf16> = a.iter().map(|&value| bf16::from_f32(value)).collect();
    let folder = Folder::empty();
    folder
        .write("a.safetensors", checkpoint(&[("w", "F32", &[60, 100], bytemuck::cast_slice(&a))]));
    folder
        .write("b.safetensors", checkpoint(&[("w", "BF16", &[60, 100], bytemuck::cast_slice(&b))]));
    let pairs = || a.iter().zip(&b).map(|(&a, b)| (f64::from(a), b.to_f64()));
    let sum = |term: fn((f64, f64)) -> f64| pairs().map(term).sum::<f64>();
    let peak = pairs().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    let at = pairs().position(|(a, b)| (a - b).abs() == peak).unwrap();
    let rel_l2 = (sum(|(a, b)| (a - b).powi(2)) / sum(|(_, b)| b * b)).sqrt();
    let cosine = sum(|(a, b)| a * b) / (sum(|(a, _)| a * a) * sum(|(_, b)| b * b)).sqrt();
    let differing = pairs().filter(|(a, b)| (a - b).abs() > 1e-4 + 1e-3 * b.abs()).count();
    let emulator = cfg!(feature = "emulator").then_some("--device emulator");
    for options in ["", "--memory 4K"].into_iter().chain(emulator) {
        let line = format!("a.safetensors b.safetensors --atol 1e-4 --rtol 1e-3 {options}");
        let row = &rows(&folder, &line, 1)[0];
        assert_eq!((&row["name"], &row["at"]), (&json!("w"), &json!([at / 100, at % 100])));
        assert_eq!(row["differing"], differing);
        for (field, expected) in [("max_abs", peak), ("rel_l2", rel_l2), ("cosine", cosine)] {
            assert!(
                (row[field].as_f64().unwrap() / expected - 1.0).abs() < 1e-13,
                "{field}: {row}"
            );
        }
    }
    assert_eq!(rows(&folder, "a.safetensors b.safetensors --rtol 0.004", 0)[0]["differing"], 0);
}

#[test]
fn nan_equals_nan_and_an_infinity_only_itself() {
    let (folder, inf, nan) = (Folder::empty(), f32::INFINITY, f32::NAN);
    folder.save("a.npy", &[nan, inf, 0.0, 3.0], &[4]);
    folder.save("same.npy", &[-f64::NAN, f64::INFINITY, -0.0, 3.0], &[4]);
    folder.save("other.npy", &[nan, -inf, nan, 3.0], &[4]);
    let row = &rows(&folder, "a.npy same.npy --match a", 0)[0];
    let figures = ["max_abs", "at", "rel_l2", "cosine", "differing"].map(|field| &row[field]);
    assert_eq!(json!(figures), json!([0.0, null, 0.0, 1.0, 0]));
    let row = &rows(&folder, "a.npy other.npy --atol 1e300 --rtol 1", 1)[0];
    assert_eq!(json!([row["max_abs"], row["at"], row["differing"]]), json!(["NaN", [2], 2]));
}

#[test]
fn integers_are_compared_exactly_and_in_any_order() {
    let (folder, big) = (Folder::empty(), 1_i64 << 60);
    folder.save("a.npy", &[big, 1, 2, big, 4, 5], &[2, 3]);
    folder.write(
        "b.npy",
        npy("i8", &[2, 3], true, bytemuck::cast_slice(&[big, big + 1, 1, 4, 2, 5])),
    );
    let row = &rows(&folder, "a.npy - < b.npy", 1)[0];
    assert_eq!(json!([row["max_abs"], row["at"], row["differing"]]), json!([1.0, [1, 0], 1]));
}

#[test]
fn tensors_that_cannot_be_paired_are_listed() {
    let (folder, ones) = (Folder::empty(), bytemuck::cast_slice(&[1.0_f32; 4]));
    let same = ("same", "F32", &[4][..], ones);
    folder.write(
        "a.safetensors",
        checkpoint(&[same, ("old", "F32", &[4], ones), ("w", "F32", &[4], ones)]),
    );
    folder.write("b.safetensors", checkpoint(&[same, ("w", "F32", &[2, 2], ones)]));
    let text = finish(&mut folder.run("diff a.safetensors b.safetensors"), 1).0;
    for line in [
        "old: f32 4 in a.safetensors only",
        "w: f32 4 in a.safetensors, but f32 2x2 in b.safetensors",
        "2 of 3 tensors differ",
    ] {
        assert!(text.contains(line), "{text}");
    }
    let listed = rows(&folder, "a.safetensors b.safetensors", 1);
    assert_eq!(
        json!([listed[0]["name"], listed[0]["b"], listed[0]["max_abs"]]),
        json!(["old", null, null])
    );
    assert_eq!(listed[2]["b"]["shape"], json!([2, 2]));
    assert_eq!(
        rows(&folder, "a.safetensors b.safetensors --match s*", 0).as_array().unwrap().len(),
        1
    );
}

#[test]
fn bad_arguments_are_refused() {
    let folder = Folder::empty();
    folder.save("a.npy", &[1.0_f32], &[1]);
    for (line, cause) in [
        ("a.npy missing.npy", "missing.npy"),
        ("a.npy a.npy --atol=-1", "--atol"),
        ("a.npy a.npy --rtol nan", "--rtol"),
        ("a.npy a.npy --match nothing", "matches"),
        ("- - < a.npy", "standard input"),
    ] {
        assert_refused(&mut folder.run(&format!("diff {line}")), 2, cause);
    }
}
