//! With no GPU, the example says so.

use std::process::Command;

#[test]
fn it_says_that_there_is_no_gpu() {
    let mut example = Command::new(env!("CARGO_BIN_EXE_warpfold-cudarc-example"));
    let output = example.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && message.starts_with("error: no GPU"), "{message}");
}
