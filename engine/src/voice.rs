//! Standard output, for results, and standard error, for all else.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::error::Exit;
use crate::{Error, format};

/// Writes a result. A reader that has seen enough, as `head` has, is not an error.
pub fn print(text: &str) -> Result<Exit, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::writing(Path::new("standard output"))(error))
        }
        _ => Ok(Exit::Done),
    }
}

/// Writes a line to standard error. Nothing can be done if that is closed, so it is not an error.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Tells the user something that does not stop the command.
pub fn notice(text: &str) -> String {
    format!("notice: {}", format::printable_lines(text))
}
