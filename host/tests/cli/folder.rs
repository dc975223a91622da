//! A temporary folder of inputs, and commands that run in it.

use std::fs::File;
use std::process::Command;

use tempfile::TempDir;
use warpfold::files::save_npy;
use warpfold::{Element, Tensor, TensorView};

use crate::{finish, warpfold};

pub struct Folder(pub TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn save<T: Element + bytemuck::Pod>(&self, name: &str, values: &[T], shape: &[usize]) {
        let (bytes, dtype) = (bytemuck::cast_slice(values), TensorView::from(values).dtype());
        let tensor = Tensor::new(bytes.to_vec(), dtype, shape.to_vec()).unwrap();
        save_npy(self.0.path().join(name), &tensor).unwrap();
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    /// `reduce` and the words of `line`.
    pub fn command(&self, line: &str) -> Command {
        self.run(&format!("reduce {line}"))
    }

    /// The words of `line`, which may end in `< FILE`.
    pub fn run(&self, line: &str) -> Command {
        let (line, stdin) = line.split_once(" < ").map_or((line, None), |(a, b)| (a, Some(b)));
        let mut command = warpfold(line);
        command.current_dir(self.0.path());
        if let Some(name) = stdin {
            command.stdin(File::open(self.0.path().join(name)).unwrap());
        }
        command
    }

    /// It must print no note.
    #[track_caller]
    pub fn assert_prints(&self, line: &str, expected: &str) {
        let (stdout, stderr) = finish(&mut self.command(line), 0);
        let words: Vec<_> = stdout.split_whitespace().collect();
        assert_eq!(
            (&*words.join(" ").replace("[ ", "[").replace(" ]", "]"), &*stderr),
            (expected, "")
        );
    }
}
