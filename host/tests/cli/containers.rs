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

/// A file with an f32 of this value under each of the names.
fn shard(names: &[&str], value: f32) -> Vec<u8> {
    let entry =
        |at: usize| json!({ "dtype": "F32", "shape": [], "data_offsets": [4 * at, 4 * at + 4] });
    let header = names.iter().enumerate().map(|(at, &name)| (name, entry(at))).collect();
    safetensors(&header, &value.to_le_bytes().repeat(names.len()))
}

fn index_of(shard: &str) -> Vec<u8> {
    json!({ "metadata": {}, "weight_map": { "w": shard } }).to_string().into()
}

/// Sums the checkpoint in a folder of these files, and returns stdout and stderr.
#[track_caller]
fn sum_folder(files: &[(&str, Vec<u8>)], status: i32) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    finish(warpfold("reduce sum").arg(folder.path()), status)
}

#[test]
fn a_single_file_wins_over_its_index() {
    for (index, single) in [
        ("model.safetensors.index.json", "model.safetensors"),
        ("model.safetensors.index.fp16.json", "model.fp16.safetensors"),
        ("model.safetensors.fp16.index.json", "model.safetensors"),
    ] {
        let mut files =
            vec![(index, index_of("old.safetensors")), ("old.safetensors", shard(&["w"], 1.0))];
        files.push(("consolidated.safetensors", shard(&["w"], 3.0)));
        assert_eq!(sum_folder(&files, 0), ("1.0\n".into(), String::new()), "{index}");
        files.push((single, shard(&["w"], 2.0)));
        let (sum, notes) = sum_folder(&files, 0);
        assert!(sum == "2.0\n" && notes.contains(&format!("{index}: ignored")), "{sum}{notes}");
    }
}

#[test]
fn shards_without_an_index_are_an_incomplete_download() {
    for name in ["model-00001-of-00002.safetensors", "model-00002-of-00003.fp16.safetensors"] {
        assert!(sum_folder(&[(name, shard(&["w"], 1.0))], 2).1.contains("incomplete"), "{name}");
    }
    assert_eq!(
        sum_folder(&[("model-00001-of-00001.safetensors", shard(&["w"], 1.0))], 0).0,
        "1.0\n"
    );
}

#[test]
fn what_an_index_omits_is_named() {
    let name = "model-00001-of-00002.safetensors";
    let files = [("model.safetensors.index.json", index_of(name)), (name, shard(&["w", "x"], 1.0))];
    let (_, notes) = sum_folder(&files, 0);
    assert!(notes.contains("omits them: \"x\"") && notes.contains("only 1 of 2 shards"), "{notes}");
}

#[test]
fn limits_are_checked_before_the_rest_is_parsed() {
    let (folder, mut command) = with_file("x.safetensors.index.json", b"{", "stats");
    let index =
        fs::File::options().write(true).open(folder.path().join("x.safetensors.index.json"));
    index.unwrap().set_len(120_000_000).unwrap();
    assert_refused(&mut command, 2, "the limit is 100000000");

    // The list never closes, so only a parser that stops early can name the limit.
    let header = format!(r#"{{"x":{{"dtype":"U8","shape":[{}"#, "1,".repeat(100_000));
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    let (_folder, mut command) = with_file("x.safetensors", &file, "stats");
    assert_refused(&mut command, 2, "the limit is 64");
}

#[test]
fn offsets_must_tile_the_data() {
    for (second, cause) in [([0, 4], "overlaps"), ([5, 9], "gap"), ([4, 9], "do not match")] {
        let entry = |offsets| json!({ "dtype": "F32", "shape": [], "data_offsets": offsets });
        let file = safetensors(&json!({ "a": entry([0, 4]), "b": entry(second) }), &[0; 9]);
        let (_folder, mut command) = with_file("x.safetensors", &file, "stats");
        assert_refused(&mut command, 2, cause);
    }
}
