//! The command line, on a driver that fails.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use tempfile::TempDir;

use crate::stand_in;

/// The status of the command `line`, and all that it printed.
fn run(driver: &TempDir, (variable, value): (&str, &str), line: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpfold"));
    command.current_dir(driver).env("LD_LIBRARY_PATH", driver.path()).env(variable, value);
    let output = command.env("RAYON_NUM_THREADS", "1").args(line.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn failing(call: &str) -> (&str, &str) {
    ("STAND_IN_FAILURE", call)
}

#[test]
fn auto_takes_the_cpu_when_the_gpu_fails() {
    // Enough zeros, for an op that is slow enough, that a GPU is chosen.
    let (driver, count) = (stand_in::build(), 100_000_000);
    let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({count},)}}");
    let mut file = File::create(driver.path().join("zeros.npy")).unwrap();
    file.write_all(&[b"\x93NUMPY\x01\0\x76\0", format!("{header:117}\n").as_bytes()].concat())
        .unwrap();
    file.set_len(128 + count).unwrap();

    let from_a_file = "reduce logsumexp zeros.npy";
    let sound = run(&driver, failing("nothing=1"), from_a_file);
    assert_eq!(sound, (0, "0.0\n".into()), "the stand-in is chosen, and computes nothing");
    for fault in [
        ("STAND_IN_VERSION", "11040"),
        failing("cuModuleLoadDataEx=221"),
        failing("cuDevicePrimaryCtxRetain=46"),
        failing("cuMemAllocHost_v2=2"),
        failing("cuLaunchKernel=950"),
    ] {
        let (status, printed) = run(&driver, fault, from_a_file);
        assert_eq!(status, 0, "{fault:?}: {printed}");
        let error = printed.trim().parse::<f64>().unwrap() - (count as f64).ln();
        assert!(error.abs() < 1e-13, "{fault:?}: {printed}");
        assert_eq!(run(&driver, fault, &format!("{from_a_file} --device gpu")).0, 3, "{fault:?}");
    }

    let from_memory = format!("reduce logsumexp --random {count} --dtype u8");
    let on_the_cpu = run(&driver, failing("nothing=1"), &format!("{from_memory} --device cpu"));
    assert_eq!(run(&driver, failing("cuLaunchKernel=950"), &from_memory), on_the_cpu);
}

#[test]
fn devices_says_why_a_gpu_is_unusable() {
    let driver = stand_in::build();
    let (status, listing) = run(&driver, failing("nothing=1"), "devices");
    assert!(
        status == 0 && listing.contains("Stand-in") && !listing.contains("unusable"),
        "{listing}"
    );
    for (fault, cause) in [
        (("STAND_IN_VERSION", "11040"), "supports CUDA 11.4, and warpfold needs 11.5 (driver 495)"),
        (failing("cuModuleLoadDataEx=221"), "JIT compiler library is not installed"),
        (failing("cuDevicePrimaryCtxRetain=46"), "busy or unavailable"),
        (failing("cuInit=803"), "differ in version"),
    ] {
        let (status, listing) = run(&driver, fault, "devices");
        assert!(status == 0 && listing.contains(cause), "{fault:?}: {listing}");
    }
}

#[test]
fn every_status_is_named_whichever_call_gives_it() {
    let driver = stand_in::build();
    let statuses = [
        (34, "stub, not a driver (CUDA_ERROR_STUB_LIBRARY, 34)"),
        (46, "compute mode (CUDA_ERROR_DEVICE_UNAVAILABLE, 46)"),
        (221, "not installed (CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)"),
        (222, "too old to compile this PTX (CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)"),
        (223, "CUDA_DISABLE_PTX_JIT (CUDA_ERROR_JIT_COMPILATION_DISABLED, 223)"),
        (802, "has not started (CUDA_ERROR_SYSTEM_NOT_READY, 802)"),
        (803, "differ in version (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)"),
        (804, "does not support (CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)"),
        (950, "something new went wrong (CUDA_ERROR_OF_THE_FUTURE, 950)"),
        (123_456, "(CUDA error, 123456)"),
    ];
    let calls = "cuInit cuDeviceGetCount cuDeviceGetName cuDevicePrimaryCtxRetain cuModuleLoadDataEx \
        cuMemAlloc_v2 cuStreamCreateWithPriority cuEventCreate cuEventRecord cuLaunchKernel \
        cuStreamSynchronize";
    for call in calls.split(' ') {
        for (code, words) in statuses {
            let fault = format!("{call}={code}");
            let (status, message) =
                run(&driver, failing(&fault), "reduce sum --random 9 --device gpu");
            assert!(status == 3 && message.contains(words), "{fault}: {message}");
        }
    }
}
