//! Files that hold several tensors: archives and checkpoints.

use std::fs;

use serde_json::json;

use crate::{assert_refused, finish, fixtures, printed, safetensors, warpfold, with_file};

#[test]
fn a_member_is_picked_by_name() {
    for (line, result) in [
        ("stored.npz --tensor a --axes 1", "[15.0 12.0]"),
        ("stored.npz --tensor b --axes 1", "[15 12]"),
        ("deflated.npz --tensor a --axes 1", "[15.0 12.0]"),
        ("deflated.npz --tensor b --axes 1", "[15 12]"),
        ("single.npz", "27"),
        ("sharded/model-1.safetensors --tensor mask", "5"),
        ("sharded/model.safetensors.index.json --tensor steps", "7"),
        ("sharded --tensor b.bias --skip-nan", "-inf"),
    ] {
        assert_eq!(printed(&format!("reduce sum {line}")), result, "{line}");
    }
}

#[test]
fn without_a_name_the_members_are_listed() {
    for (line, cause) in [
        ("stored.npz", "--tensor:\n  a  f32 (2, 3)\n  b  i32 (2, 3)\n  labels  unreadable"),
        ("sharded --tensor bias", "\n  a.bias  f16 (4,)"),
        ("deflated.npz --tensor labels", "tensor \"labels\": elements of type '<U1'"),
        ("sharded --tensor mask --dtype f32", "cannot be read as f32"),
    ] {
        assert_refused(&mut warpfold(&format!("reduce sum {line}")), 2, cause);
    }
}

#[test]
fn unaligned_and_8_bit_tensors_are_read() {
    let count = 100_000;
    let header = json!({
        "a": { "dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1] },
        "b": { "dtype": "F32", "shape": [count], "data_offsets": [1, 1 + 4 * count] },
    });
    let file = safetensors(&header, &[vec![0xfe], 1.5_f32.to_le_bytes().repeat(count)].concat());
    for (name, sum) in [("a", "-448.0\n"), ("b", "150000.0\n")] {
        let (_folder, mut command) = with_file("x", &file, &format!("reduce sum --tensor {name}"));
        assert_eq!(finish(&mut command, 0).0, sum);
    }
}

#[test]
fn other_files_say_what_to_do() {
    let tensor = |dtype, shape: &[u64], size: usize| {
        let header = json!({ "x": { "dtype": dtype, "shape": shape, "data_offsets": [0, size] } });
        safetensors(&header, &vec![0; size.min(8)])
    };
    let mut pytorch = fs::read(fixtures().join("single.npz")).unwrap();
    while let Some(at) = pytorch.windows(4).position(|text| text == b".npy") {
        pytorch[at..][..4].copy_from_slice(b".pkl");
    }
    let escaping = json!({ "weight_map": { "x": "../x.safetensors" } }).to_string();
    for (name, contents, cause) in [
        ("x.safetensors", tensor("C64", &[1], 8), "real part"),
        ("x.safetensors", tensor("F4", &[2], 1), "convert"),
        ("x.safetensors", tensor("U8", &[1 << 50], 1 << 50), "truncated"),
        ("x.safetensors", tensor("U8", &[1 << 40, 1 << 40], 0), "overflow"),
        ("x.safetensors", tensor("U8", &[1; 65], 1), "limit is 64"),
        ("x.safetensors", vec![0xff; 16], "limit is 100000000"),
        ("x.safetensors", b"version https://git-lfs.github.com/spec/v1".into(), "git lfs pull"),
        ("x.safetensors.index.json", escaping.into(), "no file in its folder"),
        ("x.pt", pytorch, "never unpickled"),
        ("x.pkl", b"\x80\x04K\x01.".into(), "never unpickled"),
    ] {
        let (_folder, mut command) = with_file(name, &contents, "reduce sum");
        assert_refused(&mut command, 2, cause);
    }
}

#[test]
fn a_missing_shard_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let copy = |from, to| fs::copy(fixtures().join("sharded").join(from), folder.path().join(to));
    copy("model-1.safetensors", "model-1.safetensors").unwrap();
    assert!(finish(warpfold("stats").arg(folder.path()), 0).0.contains("a.weight"));

    copy("model.safetensors.index.json", "model.safetensors.index.json").unwrap();
    assert_refused(warpfold("stats").arg(folder.path()), 2, "model-2.safetensors: a shard");
    copy("model-1.safetensors", "model-2.safetensors").unwrap();
    assert_refused(warpfold("stats").arg(folder.path()), 2, "model-2.safetensors, which lacks it");
}
