//! Guards against mistakes in the name that `-o` gives.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::console;
use crate::failure::Failure;

/// Refuses an `output` that is one of the `inputs`, unless it is a `.npy` file and so stays one.
pub fn spare<'a>(output: &Path, inputs: impl Iterator<Item = &'a Path>) -> Result<(), Failure> {
    let Ok(target) = fs::canonicalize(output) else { return Ok(()) };
    let is_input = inputs.flat_map(fs::canonicalize).any(|input| input == target);
    if is_input && target.is_file() && !is_npy(&target) {
        let problem = "-o would replace this input with a .npy file; choose another name";
        return Err(Failure::Input(format!("{}: {problem}", output.display())));
    }
    Ok(())
}

fn is_npy(path: &Path) -> bool {
    let mut start = [0; 6];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x93NUMPY"
}

pub fn warn_of_other_format(output: &Path) {
    let extension = output.extension().unwrap_or_default().to_string_lossy();
    if extension.contains(char::is_alphabetic) && !extension.eq_ignore_ascii_case("npy") {
        let name = output.display();
        console::note(&format!("warning: {name} is saved in the .npy format, not as .{extension}"));
    }
}
