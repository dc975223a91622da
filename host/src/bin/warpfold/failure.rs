//! The ways a command can fail, and the exit status of each.

use std::process::ExitCode;

use warpfold::files::FileError;

use crate::console;

pub enum Failure {
    /// A requested check failed. Its report is already on stdout.
    Check,
    Input(String),
    Device(String),
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Check => return ExitCode::from(1),
            Self::Input(message) => (2, message),
            Self::Device(message) => (3, message),
        };
        console::note(&format!("error: {message}"));
        ExitCode::from(status)
    }
}

impl From<warpfold::Error> for Failure {
    fn from(error: warpfold::Error) -> Self {
        let kind = if error.is_device_failure() { Self::Device } else { Self::Input };
        kind(error.to_string())
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        match error.reduction_error() {
            Some(cause) if cause.is_device_failure() => Self::Device(cause.to_string()),
            Some(&warpfold::Error::TooLittleMemory { needed, .. }) => {
                let size = match needed.div_ceil(1 << 10) {
                    kibibytes @ ..1024 => format!("{kibibytes}K"),
                    kibibytes => format!("{}M", kibibytes.div_ceil(1 << 10)),
                };
                let advice = "or, in place of a pipe or a compressed file, read a .npy file";
                Self::Input(format!("{error}; pass --memory {size}, {advice}"))
            }
            _ if error.needs_dtype() => Self::Input(format!("{error}; say which with --dtype")),
            _ => Self::Input(error.to_string()),
        }
    }
}
