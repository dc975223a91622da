//! The options of a reduction, random data, devices and `explain`.

use warpfold::DType;

use crate::{assert_refused, expected, finish, json, printed, warpfold};

#[test]
fn options_reach_the_reduction() {
    for (line, result) in [
        ("sum fortran.npy --axes -1", "[15 12]"),
        ("sum fortran.npy --axes -1,0", "27"),
        ("sum fortran.npy --axes all --keepdims", "[[27]]"),
        ("sum fortran.npy --axes none", "[[1 9 5]\n [2 4 6]]"),
        ("var f32_v1.npy --axes 1 --ddof 1", "[16.0  4.0]"),
        ("mean f8e5m2.npy --out-dtype f16", "-148.1"),
        ("argmax special.npy", "1"),
        ("argmax special.npy --skip-nan", "3"),
        ("argmax bool.npy --last-index", "5"),
    ] {
        assert_eq!(printed(&format!("reduce {line}")), result, "{line}");
    }
}

#[test]
fn bad_requests_have_status_2() {
    for (line, cause) in [
        ("reduce summ fortran.npy", "sum"),
        ("reduce sum", "--random"),
        ("reduce sum fortran.npy --random 3", "cannot be used with"),
        ("reduce sum fortran.npy --seed 3", "cannot be used with"),
        ("reduce sum fortran.npy --max-ulp 3", "--check"),
        ("reduce sum fortran.npy --axes 2", "axis 2"),
        ("reduce sum fortran.npy --axes 1,-1", "axis"),
        ("reduce sum fortran.npy --axes 0;1", "0,-1"),
        ("reduce var fortran.npy --ddof nan", "finite"),
        ("reduce sum fortran.npy --out-dtype f32", "f32"),
        ("reduce sum fortran.npy --device tpu", "gpu:N"),
        ("reduce max empty.npy --axes 1", "max"),
        ("reduce sum --random 4x", "400x500x256"),
        ("reduce sum --random 10000000000x10000000000", "too large"),
        ("reduce sum --random 100000000x100000000 --dtype f64", "memory"),
        ("explain sum --shape 4x5 --axes 2", "axis 2"),
    ] {
        assert_refused(&mut warpfold(line), 2, cause);
    }
}

#[test]
fn random_data_follows_its_definition() {
    let expected = expected("random_seed_7");
    for dtype in DType::ALL {
        let result = json(&format!("reduce max --random 4 --seed 7 --axes none --dtype {dtype}"));
        assert_eq!(result["values"], expected[dtype.name()], "{dtype}");
    }
}

#[test]
fn random_data_is_the_same_at_any_thread_count() {
    for threads in ["1", "3"] {
        let mut command = warpfold("reduce sum --random 400x500 --dtype u32");
        let (sum, _) = finish(command.env("RAYON_NUM_THREADS", threads), 0);
        assert_eq!(sum.trim_end(), expected("random_u32_sum").to_string());
    }
}

#[test]
fn every_listed_device_works() {
    let listing = printed("devices");
    assert!(listing.starts_with("cpu"), "{listing}");
    assert_eq!(listing.contains("emulator"), cfg!(feature = "emulator"));
    for row in listing.lines().filter(|row| !row.contains("too old")) {
        let device = row.split_whitespace().next().unwrap();
        assert_eq!(
            printed(&format!("reduce sum fortran.npy --axes 1 --device {device}")),
            "[15 12]"
        );
    }
}

#[test]
fn a_missing_gpu_has_status_3_and_no_fallback() {
    let mut hidden = warpfold("reduce sum fortran.npy --device gpu");
    assert_refused(hidden.env("CUDA_VISIBLE_DEVICES", ""), 3, "error: ");
    assert_refused(&mut warpfold("reduce sum fortran.npy --device gpu:999"), 3, "error: ");
}

#[test]
fn explain_prints_the_library_plan() {
    let layout = warpfold::Layout::c_order(&[400, 500, 256]).unwrap();
    let reduction = warpfold::Reduction::new(warpfold::Op::L2).axes([0, 1]);
    let plan = warpfold::explain(DType::BF16, &layout, &reduction).unwrap();
    assert_eq!(printed("explain l2 --shape 400x500x256 --axes 0,1 --dtype bf16"), plan.trim_end());
}
