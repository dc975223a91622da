//! Reading `.npy` files, sound and damaged.

use std::fs;

use crate::{assert_refused, finish, fixtures, printed, warpfold};

#[test]
fn every_stored_form_gives_the_same_sums() {
    for name in ["f32_v1", "f32_v2", "f32_v3", "big_f2", "big_f8", "bf16"] {
        assert_eq!(printed(&format!("reduce sum {name}.npy --axes 1")), "[15.0 12.0]", "{name}");
    }
    for name in ["big_i4", "fortran"] {
        assert_eq!(printed(&format!("reduce sum {name}.npy --axes 1")), "[15 12]", "{name}");
    }
}

#[test]
fn unusual_files() {
    for (line, result) in [
        ("argmax fortran.npy", "1"),
        ("sum scalar.npy", "0.1"),
        ("all bool.npy --axes 1", "[False  True]"),
        ("sum bool_255.npy", "5"),
        ("sum empty.npy --axes 1", "[0.0 0.0 0.0]"),
        ("max empty.npy --axes 0", "[]"),
        ("sum f8e5m2.npy", "-444.5"),
        ("sum f8e4m3.npy --dtype f8e4m3", "-444.5"),
        ("sum bf16.npy --dtype bf16", "27.0"),
    ] {
        assert_eq!(printed(&format!("reduce {line}")), result, "{line}");
    }
}

#[test]
fn unreadable_files_say_what_to_do() {
    for (line, cause) in [
        ("f8e4m3.npy", "--dtype"),
        ("f32_v1.npy --dtype i32", "cannot be read as i32"),
        ("complex.npy", "real part"),
        ("object.npy", "never unpickled"),
        ("structured.npy", "one field"),
        ("../main.rs", "not a .npy, .npz"),
        ("expected.json", "weight_map"),
        ("missing.npy", "missing.npy: cannot read"),
        (".", "the folder has no"),
        ("\u{1b}[2J.npy", "\\u{1b}[2J.npy"),
    ] {
        assert_refused(&mut warpfold(&format!("reduce sum {line}")), 2, cause);
    }
}

#[test]
fn damaged_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.npy");
    let refused = |bytes: &[u8], cause| {
        fs::write(&path, bytes).unwrap();
        assert_refused(warpfold("reduce sum").arg(&path), 2, cause);
    };
    let read = |name| fs::read(fixtures().join(name)).unwrap();
    let patched = |name, at: usize, patch: &[u8]| {
        let mut bytes = read(name);
        bytes[at..at + patch.len()].copy_from_slice(patch);
        bytes
    };
    for sound in ["f32_v1.npy", "big_f8.npy"].map(read) {
        refused(&[], "not a .npy file");
        refused(&sound[..40], "inside its header");
        refused(&sound[..sound.len() - 1], "truncated");
        refused(&sound.repeat(2), "more data follows");
        let shape = sound.windows(6).position(|text| text == b"(2, 3)").unwrap();
        for (lie, cause) in
            [("(99999999999999,)}", "truncated"), ("(9999999999, 9999999999)}", "large")]
        {
            let rest = &sound[shape + lie.len()..];
            refused(&[&sound[..shape], lie.as_bytes(), rest].concat(), cause);
        }
    }
    refused(&patched("f32_v2.npy", 8, &[0xff; 4]), "limit");
    refused(&patched("f32_v1.npy", 6, &[9]), "version");
    refused(&patched("f32_v1.npy", 10, b"?"), "bad header");
}

#[cfg(unix)]
#[test]
fn a_pipe_can_stand_for_the_file() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, include_bytes!("fixtures/f32_v1.npy")).unwrap();
    drop(writer);
    assert_eq!(finish(warpfold("reduce sum /dev/stdin").stdin(reader), 0).0, "27.0\n");
}
