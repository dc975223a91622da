//! Text, JSON, timings, saved files and closed pipes.

use std::fs;

use serde_json::json;

use crate::{assert_refused, expected, finish, json, printed, safetensors, warpfold, with_file};

#[test]
fn layout_and_abbreviation_match_numpy() {
    for (shape, text) in expected("printed_i16").as_object().unwrap() {
        let ours = printed(&format!("reduce max --random {shape} --dtype i16 --axes none"));
        assert_eq!(ours, text.as_str().unwrap(), "{shape}");
    }
}

#[test]
fn floats_have_the_digits_of_their_type() {
    for (dtype, root_of_163) in [("bf16", "12.75"), ("f16", "12.766"), ("f32", "12.767145")] {
        assert_eq!(printed(&format!("reduce l2 big_f8.npy --out-dtype {dtype}")), root_of_163);
    }
    assert_eq!(
        printed("reduce max special.npy --axes none"),
        "[   2.0  nan      7.0  inf   -inf      7.0]"
    );
}

#[test]
fn json_holds_every_value() {
    assert_eq!(
        json("reduce sum fortran.npy --axes 1 --keepdims"),
        json!({ "op": "sum", "dtype": "i64", "shape": [2, 1], "values": [[15], [12]] })
    );
    assert_eq!(json("reduce any bool.npy")["values"], true);
    assert_eq!(
        json("reduce max special.npy --axes none")["values"],
        json!([2.0, "NaN", 7.0, "Infinity", "-Infinity", 7.0])
    );
    assert_eq!(
        json("reduce max --random 1001 --axes none")["values"].as_array().unwrap().len(),
        1001
    );
}

#[test]
fn times_go_to_stderr() {
    let (stdout, stderr) = finish(&mut warpfold("reduce sum fortran.npy --time --device cpu"), 0);
    assert_eq!(stdout, "27\n");
    let steps: Vec<_> = stderr.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(steps, ["input", "device", "reduce", "output"]);
}

#[test]
fn bf16_is_saved_as_f32() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npy");
    finish(warpfold("reduce sum bf16.npy --axes 1 -o").arg(&path), 0);
    let saved: ndarray::Array1<f32> = ndarray_npy::read_npy(&path).unwrap();
    assert_eq!(saved.to_vec(), [15.0, 12.0]);
}

#[test]
fn an_existing_file_is_replaced_only_on_success() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let original = include_bytes!("fixtures/fortran.npy");
    fs::write(&path, original).unwrap();
    assert_refused(warpfold("reduce sum fortran.npy --axes 5 -o").arg(&path), 2, "axis 5");
    assert_refused(warpfold("reduce sum fortran.npy --check no.npy -o").arg(&path), 2, "no.npy");
    assert_refused(warpfold("reduce sum fortran.npy -o").arg(folder.path()), 2, "cannot write");
    assert_refused(&mut warpfold("reduce sum fortran.npy -o no/out.npy"), 2, "cannot write");
    assert_eq!(fs::read(&path).unwrap(), original);

    finish(warpfold("reduce sum").arg(&path).arg("-o").arg(&path), 0);
    let saved: ndarray::Array0<i64> = ndarray_npy::read_npy(&path).unwrap();
    assert_eq!(saved.into_scalar(), 27);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "a temporary file was left");
}

#[test]
fn an_input_of_another_format_is_not_replaced() {
    let header = json!({ "w": { "dtype": "U8", "shape": [], "data_offsets": [0, 1] } });
    let (table, shard) = (b"1,2\n".to_vec(), safetensors(&header, &[7]));
    for (name, contents, line) in [
        ("d.csv", &table, "reduce sum d.csv -o"),
        ("d.csv", &table, "reduce sum ./d.csv -o"),
        ("d.csv", &table, "reduce sum --random 2 --check d.csv -o"),
        ("model.safetensors", &shard, "reduce sum . -o"),
        #[cfg(target_os = "linux")]
        ("d.csv", &table, "reduce sum - -o"),
    ] {
        let (folder, mut command) = with_file(name, contents, line);
        let path = folder.path().join(name);
        assert_refused(command.stdin(fs::File::open(&path).unwrap()), 2, "-o would replace");
        assert_eq!(fs::read(path).unwrap(), *contents);
    }
}

#[test]
fn a_name_that_promises_another_format_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    for (name, warns) in
        [("a.csv", true), ("a.npz", true), ("a.npy.gz", true), ("a.npy", false), ("a", false)]
    {
        let (_, warning) =
            finish(warpfold("reduce sum fortran.npy -o").arg(folder.path().join(name)), 0);
        assert_eq!(warning.contains("saved in the .npy format"), warns, "{name}");
    }
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target.npy", "link.npy"].map(|name| folder.path().join(name));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    finish(warpfold("reduce sum fortran.npy -o").arg(&link), 0);
    assert!(link.is_symlink());
    assert!(fs::read(&target).unwrap().starts_with(b"\x93NUMPY"));
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_status() {
    for (line, status) in [
        ("reduce max --random 5000 --axes none --json", 0),
        ("reduce sum f32_v1.npy --check scalar.npy", 1),
        ("explain sum --shape 9", 0),
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(finish(warpfold(line).stdout(writer), status).1, "", "{line}");
    }
}
