//! Reading `.npy` files, sound and damaged.

use std::fs;

use crate::{assert_refused, finish, fixtures, printed, warpfold, with_file};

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
fn headers_are_read_as_numpy_reads_them() {
    let doubles = [1.5_f64, 2.0, 4.0].map(f64::to_le_bytes).concat();
    let shorts = [1_i16, 2, -4].map(i16::to_be_bytes).concat();
    for (descr, shape, data, sum) in [
        ("'<f8'", "(3L, 1L)", &doubles[..], "7.5\n"),
        ("u'<f8'", "(3L,)", &doubles, "7.5\n"),
        ("'float64'", "(3,)", &doubles, "7.5\n"),
        ("\"<d\"", "(3,)", &doubles, "7.5\n"),
        ("'>h'", "(3,)", &shorts, "-1\n"),
        ("'|?'", "(3,)", &[1, 0, 1], "2\n"),
        ("'b'", "(3,)", &[255, 0, 3], "2\n"),
    ] {
        let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
        let file =
            [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), data].concat();
        let (_folder, mut command) = with_file("x.npy", &file, "reduce sum");
        assert_eq!(finish(&mut command, 0).0, sum, "{header}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_mapped_file_that_shrinks_is_named() {
    use std::process::Stdio;

    // A file of holes takes no room, and far longer to reduce than to cut short.
    let size = 1_u64 << 36;
    let header =
        serde_json::json!({ "x": { "dtype": "U8", "shape": [size], "data_offsets": [0, size] } });
    let start = crate::safetensors(&header, &[]);
    let (folder, mut command) = with_file("holes", &start, "reduce sum --device cpu");
    let file = fs::File::options().write(true).open(folder.path().join("holes")).unwrap();
    file.set_len(start.len() as u64 + size).unwrap();
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let maps = format!("/proc/{}/maps", child.id());
    while child.try_wait().unwrap().is_none()
        && !fs::read_to_string(&maps).unwrap().contains("holes")
    {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    file.set_len(0).unwrap();
    let output = child.wait_with_output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains("holes: ") && message.contains("shrank"), "{message}");
}

#[test]
fn a_change_of_working_directory_does_not_change_the_file() {
    use warpfold::{Device, Op, Reduction};

    // No other test depends on the working directory.
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(fixtures()).unwrap();
    // SAFETY: nothing writes to the fixtures.
    let file = unsafe { warpfold::files::TensorFile::open("f32_v1.npy", None) };
    std::env::set_current_dir(before).unwrap();
    let tensor = file.unwrap().tensor("f32_v1").unwrap();
    let sum = tensor.reduce(&Device::cpu(), &Reduction::new(Op::Sum)).unwrap();
    assert_eq!(sum.bytes(), 27_f32.to_ne_bytes());
}

#[test]
fn unreadable_files_say_what_to_do() {
    for (line, cause) in [
        ("f8e4m3.npy", "--dtype"),
        ("f32_v1.npy --dtype i32", "cannot be read as i32"),
        ("complex.npy --dtype f32", "cannot be read as f32"),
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
    refused(&patched("f32_v1.npy", 10, b"?"), "bad header: it is not a Python dictionary");
}

#[cfg(unix)]
#[test]
fn a_pipe_can_stand_for_the_file() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, include_bytes!("fixtures/f32_v1.npy")).unwrap();
    drop(writer);
    assert_eq!(finish(warpfold("reduce sum /dev/stdin").stdin(reader), 0).0, "27.0\n");
}
