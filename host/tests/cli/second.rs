//! `--where`, `--weights` and `--with`.

use serde_json::json;

use crate::folder::Folder;
use crate::{assert_refused, finish, npy, safetensors};

/// With a 2x4 matrix `x.npy`, and second inputs for it.
fn with_seconds() -> Folder {
    let folder = Folder::empty();
    folder.save("x.npy", &[1.0, f32::INFINITY, 3.0, f32::NAN, 5.0, 1e30, 9.0, 0.0], &[2, 4]);
    folder.write("mask.npy", npy("b1", &[4], false, &[1, 0, 1, 0]));
    folder.write("rows.npy", npy("b1", &[2, 1], false, &[0, 1]));
    folder.write("mask.csv", "1,0,1,0\n");
    folder.save("w.npy", &[1.0_f32, 0.0, 3.0, 0.0], &[4]);
    folder.save("a.npy", &[3e5_f32, 4e5], &[2]);
    folder.save("b.npy", &[300_003_f64, 400_004.0], &[2]);
    folder
}

#[test]
fn each_second_input_works_on_each_device() {
    let folder = with_seconds();
    for device in
        ["cpu", "auto"].into_iter().chain(cfg!(feature = "emulator").then_some("emulator"))
    {
        for (line, expected) in [
            ("mean x.npy --axes 1 --where mask.npy", "[2.0 7.0]"),
            ("var x.npy --axes 1 --where mask.csv", "[1.0 4.0]"),
            ("argmin x.npy --axes 1 --where rows.npy", "[-1 3]"),
            ("min x.npy --axes 1 --where rows.npy --fill -inf", "[-inf 0.0]"),
            ("mean - --axes 1 --weights w.npy < x.npy", "[2.5 8.0]"),
            ("sum x.npy --weights - < w.npy", "42.0"),
            ("dot w.npy --with w.npy", "10.0"),
            ("cosine a.npy --with a.npy", "1.0"),
            ("distance a.npy --with b.npy", "5.0"),
            ("distance a.npy --with b.npy --ord 1", "7.0"),
            ("distance a.npy --with b.npy --ord inf", "4.0"),
        ] {
            folder.assert_prints(&format!("--device {device} {line}"), expected);
        }
    }
}

#[test]
fn a_second_tensor_is_picked_by_name() {
    let folder = with_seconds();
    let about =
        |start: usize| json!({ "dtype": "F32", "shape": [2], "data_offsets": [start, start + 8] });
    let data = bytemuck::cast_slice(&[1.0_f32, 2.0, 10.0, 100.0]);
    folder.write("two.safetensors", safetensors(&json!({ "p": about(0), "q": about(8) }), data));
    folder.assert_prints(
        "dot two.safetensors --tensor p --with two.safetensors --second-tensor q",
        "210.0",
    );
    assert_refused(&mut folder.command("dot a.npy --with two.safetensors"), 2, "--second-tensor");
}

#[test]
fn columns_are_picked_from_a_second_table_too() {
    let folder = with_seconds();
    folder.write("u.csv", "id,price\n100,2\n200,4\n");
    folder.write("v.csv", "id,cost\n100,1\n200,1\n");
    folder.save("ones.npy", &[1.0_f64; 2], &[2, 1]);
    folder.assert_prints("dot u.csv --with u.csv --columns price", "20.0");
    folder.assert_prints("dot u.csv --with ones.npy --columns price", "6.0");
    assert_refused(&mut folder.command("dot u.csv --with v.csv --columns price"), 2, "price");
}

#[test]
fn files_in_either_order_give_the_same_in_any_memory() {
    let (folder, [rows, columns]) = (Folder::empty(), [300, 70]);
    let value = |index: usize| (index * 37 % 101) as f32 - 50.0;
    let values: Vec<f32> = (0..rows * columns).map(value).collect();
    let turned: Vec<f32> =
        (0..rows * columns).map(|at| value(at % rows * columns + at / rows)).collect();
    folder.save("c.npy", &values, &[rows, columns]);
    folder.write("f.npy", npy("f4", &[rows, columns], true, bytemuck::cast_slice(&turned)));
    folder.save("row.npy", &values[..columns], &[columns]);
    let printed = |line: &str| finish(&mut folder.command(&format!("{line} --json")), 0).0;
    let values_of =
        |line: &str| printed(line).parse::<serde_json::Value>().unwrap()["values"].take();
    for (axes, memory) in
        ["0", "1", "all"].into_iter().flat_map(|axes| [(axes, "8K"), (axes, "1G")])
    {
        let squares = values_of(&format!("sumsq c.npy --axes {axes}"));
        for [a, b] in [["c", "c"], ["c", "f"], ["f", "c"], ["f", "f"]] {
            let line = format!("dot {a}.npy --with {b}.npy --axes {axes} --memory {memory}");
            assert_eq!(values_of(&line), squares, "{line}");
        }
    }
    let dot = |row: &[f32]| row.iter().zip(&values).map(|(a, b)| a * b).sum::<f32>();
    let dots = json!(values.chunks(columns).map(dot).collect::<Vec<_>>());
    for line in ["f.npy --with row.npy", "row.npy --with c.npy", "- --with row.npy"] {
        let mut command =
            folder.command(&format!("dot {line} --axes 1 --memory 8K --json < c.npy"));
        let printed: serde_json::Value = finish(&mut command, 0).0.parse().unwrap();
        assert_eq!(printed["values"], dots, "{line}");
    }
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    let folder = with_seconds();
    for (line, cause) in [
        ("dot x.npy", "--with"),
        ("sum x.npy --with x.npy", "sum reads one input"),
        ("max x.npy --weights w.npy", "max takes no weights"),
        ("sum x.npy --where w.npy", "mask"),
        ("sum x.npy --weights a.npy", "cannot be broadcast"),
        ("sum x.npy --weights w.npy --where mask.npy", "--weights"),
        ("sum x.npy --weights w.npy --by mask.npy", "--by"),
        ("distance a.npy --with b.npy --ord 3", "ord"),
        ("dot - --with - < a.npy", "standard input"),
        ("dot a.npy --with missing.npy", "missing.npy"),
    ] {
        assert_refused(&mut folder.command(line), 2, cause);
    }
}
