//! Runs the binary as a user would. `make_fixtures.py` saves the fixtures with NumPy.

mod check;
mod files;
mod options;
mod output;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures")
}

/// What NumPy computed for `key`.
fn expected(key: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("fixtures/expected.json")).unwrap();
    all[key].clone()
}

/// The binary, run among the fixtures with the words of `line` as its arguments.
fn warpfold(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpfold"));
    command.current_dir(fixtures()).args(line.split_whitespace());
    command
}

/// Runs a command that must end with `status`, and returns its stdout and stderr.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let Output { status: actual, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(actual.code(), Some(status), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn printed(line: &str) -> String {
    finish(&mut warpfold(line), 0).0.trim_end().to_owned()
}

#[track_caller]
fn json(line: &str) -> Value {
    serde_json::from_str(&printed(&format!("{line} --json"))).unwrap()
}

/// Asserts that a command fails with `status`, prints no result, and mentions `cause`.
#[track_caller]
fn assert_refused(command: &mut Command, status: i32, cause: &str) {
    let (stdout, stderr) = finish(command, status);
    assert_eq!(stdout, "", "{command:?}");
    assert!(stderr.contains(cause), "{command:?}: no {cause:?} in {stderr}");
}
