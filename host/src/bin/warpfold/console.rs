//! Standard output and error. Unlike `println!`, these never panic.

use std::io::{self, BufWriter, Write};

use crate::failure::Failure;

/// Writes to stdout. A reader that has seen enough, as `head` does, is not a failure.
pub fn print(contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    match contents(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Input(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes to stderr. Messages quote file names and headers, so control characters are escaped.
pub fn note(message: &str) {
    for line in message.lines() {
        // There is nowhere left to report a failure.
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

/// `text` with every character that could act on a terminal spelled out.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// Whether `c` is a control character, or one that breaks or reorders the rest of a line.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
