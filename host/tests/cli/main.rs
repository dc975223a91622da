//! Runs the binary as a user would. `make_fixtures.py` saves the fixtures with NumPy.

mod check;
mod complex;
mod containers;
mod damage;
mod diff;
mod files;
mod folder;
mod groups;
mod manual;
mod options;
mod output;
mod quantiles;
mod second;
mod stats;
mod streaming;
mod tables;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures")
}

/// What NumPy computed for `key`.
fn expected(key: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("fixtures/expected.json")).unwrap();
    all[key].clone()
}

/// Where the binary is. A bundle runs far from where it was built, and says so.
fn binary() -> std::ffi::OsString {
    std::env::var_os("CARGO_BIN_EXE_warpfold").unwrap_or(env!("CARGO_BIN_EXE_warpfold").into())
}

/// The binary, run among the fixtures with the words of `line` as its arguments.
fn warpfold(line: &str) -> Command {
    let mut command = Command::new(binary());
    command.current_dir(fixtures()).args(line.split_whitespace());
    command
}

/// A `.safetensors` file with this header and data.
fn safetensors(header: &Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// A `.npy` file whose header has this type code and shape, and whose data is in the order it says.
fn npy(code: &str, shape: &[usize], is_fortran: bool, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let shape: String = shape.iter().map(|length| format!("{length},")).collect();
    let header = format!("{{'descr': '={code}', 'fortran_order': {order}, 'shape': ({shape})}}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// The JSON that `line` prints for a file with these `contents`, named or else on standard input.
#[track_caller]
fn json_of(contents: &[u8], line: &str, is_piped: bool) -> Value {
    let (folder, mut command) = with_file("x.npy", contents, &format!("{line} --json"));
    if is_piped {
        command = warpfold(&format!("{line} --json -"));
        let contents = std::fs::File::open(folder.path().join("x.npy")).unwrap();
        command.current_dir(folder.path()).stdin(contents);
    }
    finish(&mut command, 0).0.parse().unwrap()
}

/// A folder that holds one file, and the command `line` run in it.
fn with_file(name: &str, contents: &[u8], line: &str) -> (TempDir, Command) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    let mut command = warpfold(line);
    command.current_dir(folder.path()).arg(name);
    (folder, command)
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
