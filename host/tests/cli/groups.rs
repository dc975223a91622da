//! `--offsets` and `--by`.

use std::io::Cursor;

use serde_json::json;
use warpfold::files::TensorFile;
use warpfold::{DType, Device, Error, Groups, Op, Reduction, Tensor};

use crate::folder::Folder;
use crate::{assert_refused, finish, safetensors};

/// With a vector `x.npy`, and `ids.npy` and `offsets.npy` for it.
fn with_groups() -> Folder {
    let folder = Folder::empty();
    folder.save("x.npy", &[1.0_f32, 2.0, 4.0, 8.0, 16.0], &[5]);
    folder.save("ids.npy", &[2_i8, 0, 2, -1, 3], &[5]);
    folder.save("offsets.npy", &[1_u64, 3, 3, 4], &[4]);
    folder
}

#[test]
fn segments_and_groups_are_reduced_on_each_device() {
    let folder = with_groups();
    for device in
        ["cpu", "auto"].into_iter().chain(cfg!(feature = "emulator").then_some("emulator"))
    {
        for (line, expected) in [
            ("sum x.npy --by ids.npy", "[2.0 0.0 5.0 16.0]"),
            ("max x.npy --by ids.npy --groups 3", "[2.0 nan 4.0]"),
            ("argmax x.npy --offsets offsets.npy", "[2 -1 3]"),
            ("mean x.npy --offsets offsets.npy --fill -inf", "[3.0 -inf 8.0]"),
            ("all x.npy --offsets offsets.npy --fill false", "[True False True]"),
            ("sum x.npy --by ids.npy --groups 0", "[]"),
        ] {
            folder.assert_prints(&format!("{line} --device {device}"), expected);
        }
    }
}

#[test]
fn the_index_may_be_in_any_format() {
    let folder = with_groups();
    folder.write("plain.txt", "0\n2\n5\n");
    folder.write("named.csv", "start\n0\n2\n5\n");
    folder.write("savetxt.txt", "0.000e+00\n2.000e+00\n5.000e+00\n");
    let tensor = |start| json!({"dtype": "U8", "shape": [3], "data_offsets": [start, start + 3]});
    let header = json!({"a": tensor(0), "b": tensor(3)});
    folder.write("two.safetensors", safetensors(&header, &[0, 0, 0, 0, 2, 5]));
    folder.save("piped.npy", &[0_i16, 2, 5], &[3]);
    for index in [
        "plain.txt",
        "named.csv",
        "savetxt.txt",
        "two.safetensors --index-tensor b",
        "- < piped.npy",
        "- < named.csv",
    ] {
        folder.assert_prints(&format!("sum x.npy --offsets {index}"), "[3.0 28.0]");
    }
    folder.assert_prints("sum x.npy --by - < ids.npy", "[2.0 0.0 5.0 16.0]");
    folder.assert_prints("sum - --by ids.npy < x.npy", "[2.0 0.0 5.0 16.0]");
}

#[test]
fn a_table_keeps_its_names_and_a_result_can_be_saved_and_checked() {
    let folder = with_groups();
    folder.write("t.csv", "a,b\n1,2\n3,4\n5,6\n7,8\n9,10\n");
    let line = "sum t.csv --axes 0 --offsets offsets.npy";
    folder.assert_prints(
        &format!("{line} -o y.npy"),
        "columns: a, b [[8.0 10.0] [0.0 0.0] [7.0 8.0]]",
    );
    finish(&mut folder.command(&format!("{line} --check y.npy")), 0);
    finish(&mut folder.command(&format!("{line} --fill 1 --check y.npy")), 1);
}

#[test]
fn bad_requests_are_refused_by_name() {
    let folder = with_groups();
    folder.save("falling.npy", &[0, 3, 2], &[3]);
    folder.save("long.npy", &[0, 6], &[2]);
    folder.save("none.npy", &[0; 0], &[0]);
    folder.save("matrix.npy", &[0; 6], &[2, 3]);
    folder.write("half.txt", "id\n0\n1.5\n");
    folder.write("wide.csv", "a,b\n0,1\n");
    folder.write("ids.txt", "1\n1\n1\n1\n1\n");
    let ids = std::fs::read(folder.0.path().join("ids.npy")).unwrap();
    folder.write("cut.npy", &ids[..ids.len() - 1]);
    for (line, cause) in [
        ("sum x.npy --offsets falling.npy", "falling.npy: the offsets must not fall"),
        ("sum x.npy --offsets long.npy", "long.npy: offset 1 is 6"),
        ("sum x.npy --offsets none.npy", "the offsets are empty"),
        ("sum x.npy --by offsets.npy", "the ids number 4, but axis 0 has length 5"),
        ("sum x.npy --by x.npy", "the ids must be integers, not f32"),
        ("sum x.npy --by matrix.npy", "matrix.npy: the ids must be a vector"),
        ("sum x.npy --by half.txt", "half.txt: the ids must be whole numbers, but row 2 has 1.5"),
        ("sum x.npy --by wide.csv", "the ids must be one column, not 2"),
        ("sum x.npy --by - < cut.npy", "stdin: truncated"),
        ("sum - --by ids.npy < cut.npy", "stdin: truncated"),
        ("sum - --by - < x.npy", "standard input cannot hold both"),
        ("sum x.npy --by ids.npy --offsets offsets.npy", "cannot be used with"),
        ("sum x.npy --offsets offsets.npy --groups 3", "cannot be used with"),
        ("sum --random 5 --by ids.npy", "cannot be used with"),
        ("sum x.npy --groups 3", "--by <FILE>"),
        ("sum x.npy --fill 0", "--offsets <FILE>|--by <FILE>"),
        ("sum --random 5 --fill 0", "--offsets <FILE>|--by <FILE>"),
        ("sum x.npy --by ids.npy --fill x", "expected a number"),
        ("argmax x.npy --by ids.npy --fill -9223372036854775809", "must fit in 64 bits"),
        ("argmax x.npy --by ids.npy --fill 0.5", "i64 cannot hold the fill 0.5"),
        ("sum x.npy --by ids.npy --groups 5000000000", "the limit is"),
        ("sum matrix.npy --by ids.npy", "exactly one axis, not 2"),
        ("sum x.npy --axes none --by ids.npy", "exactly one axis, not 0"),
    ] {
        assert_refused(&mut folder.command(&format!("-o y.npy {line}")), 2, cause);
    }
    assert!(!folder.0.path().join("y.npy").exists());
    assert_refused(&mut folder.command("sum x.npy --by ids.txt -o ids.txt"), 2, "would replace");

    // Far into an index that is read in pieces.
    folder.save("late.npy", &[[0; 500], [1; 500], [0; 500]].concat(), &[1500]);
    let late = "sum x.npy --offsets late.npy --memory 1K";
    assert_refused(&mut folder.command(late), 2, "offset 1000 is 0, after 1");
    folder.save("zeros.npy", &[0; 1500], &[1500]);
    let piped = "sum - --by late.npy --groups 999 --memory 4K < zeros.npy";
    assert_refused(&mut folder.command(piped), 2, "pass --memory");
}

/// Files and pipes, along any axis, at limits that cut them in every way.
fn check_streaming(device: &Device, rounds: usize) {
    let (folder, mut random) = (with_groups(), fastrand::Rng::with_seed(9));
    let open = |name: &str, is_piped: bool| {
        let path = folder.0.path().join(format!("{name}.npy"));
        let file = match is_piped {
            true => TensorFile::from_reader(name, Cursor::new(std::fs::read(path).unwrap()), None),
            // SAFETY: the file is in a folder of this test's own.
            false => unsafe { TensorFile::open(path, None) },
        };
        file.unwrap().tensor(name).unwrap()
    };
    for op in [Op::Sum, Op::Mean, Op::L2, Op::MinMax, Op::ArgMax].repeat(rounds) {
        let (axis, rows) = (random.usize(..3), random.i32(100..300));
        let mut shape = [0; 3].map(|_| random.usize(1..4));
        shape[axis] = rows as usize;
        let value = |_| random.choice([1e20, -1e20, 1.0, -3.5, 1e-9, 0.1_f32]).unwrap();
        let values: Vec<_> = (0..shape.iter().product()).map(value).collect();
        folder.save("x.npy", &values, &shape);
        let (is_by_ids, groups) = (random.bool(), random.choice([0, 2, 9, 30]).unwrap());
        let mut index: Vec<_> = match is_by_ids {
            true => (0..rows).map(|_| random.i32(-1..groups)).collect(),
            false => (0..=groups).map(|_| random.i32(0..=rows)).collect(),
        };
        if !is_by_ids {
            index.sort_unstable();
        }
        folder.save("index.npy", &index, &[index.len()]);
        let reduction = Reduction::new(op).axes([axis as isize]).last_index(random.bool()).fill(7);

        let (is_piped, is_index_piped) = (random.bool(), random.bool());
        let stream = |memory| {
            let (x, index) = (open("x", is_piped), open("index", is_index_piped));
            let groups = if is_by_ids { Groups::ids(&index) } else { Groups::offsets(&index) };
            x.reduce_groups_within(device, groups, &reduction, memory, &|_| ())
        };
        let streamed =
            stream(1500 << random.u32(..4)).or_else(|error| match error.reduction_error() {
                Some(&Error::TooLittleMemory { needed, .. }) if is_piped => stream(needed),
                _ => Err(error),
            });
        let x = Tensor::new(bytemuck::cast_slice(&values).to_vec(), DType::F32, shape.to_vec());
        let groups = if is_by_ids { Groups::ids(&index) } else { Groups::offsets(&index) };
        let whole = Device::cpu().reduce_groups(&x.unwrap(), groups, &reduction).unwrap();
        assert!(streamed.unwrap() == whole, "{reduction:?} of {shape:?}, piped {is_piped}");
    }
}

#[test]
fn streaming_changes_no_bit_on_the_cpu() {
    check_streaming(&Device::cpu(), 60);
}

#[cfg(feature = "emulator")]
#[test]
fn streaming_changes_no_bit_on_the_emulator() {
    check_streaming(&Device::emulator(), 2);
}

#[test]
#[ignore = "needs a GPU"]
fn streaming_changes_no_bit_on_a_gpu() {
    check_streaming(&Device::gpu(0).unwrap(), 20);
}
