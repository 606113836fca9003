//! Standard output, for results, and standard error, for all else.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::{Error, Exit, format};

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

/// Writes `value` as JSON if `as_json`, and otherwise as `text` gives it.
pub fn print_as<T: serde::Serialize>(
    value: &T,
    as_json: bool,
    text: impl FnOnce(&T) -> String,
) -> Result<Exit, Error> {
    print(&match as_json {
        true => serde_json::to_string_pretty(value).map_err(io::Error::from)? + "\n",
        false => text(value),
    })
}

/// Writes a line to standard error. Nothing can be done if that is closed, so it is not an error.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// The line for something that does not stop the command.
pub fn notice(text: &str) -> String {
    format!("notice: {}", format::printable_lines(text))
}

pub fn say_notices(texts: &[String]) {
    texts.iter().for_each(|text| say(&notice(text)));
}

/// Gives `exit` if there is an error.
pub fn say_errors<'a>(texts: impl IntoIterator<Item = &'a String>, exit: Exit) -> Exit {
    texts.into_iter().fold(Exit::Done, |_, text| {
        say(&format!("error: {}", format::printable_lines(text)));
        exit
    })
}
