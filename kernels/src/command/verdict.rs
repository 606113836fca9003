//! Reads a result line, and says what went wrong in words that a user can act on.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use hetmr_schemas::harvest::{Harvest, Row};
use hetmr_schemas::partial::Partial;
use hetmr_schemas::reduce::{Fold, Reduce, Reducer};
use hetmr_schemas::span::Span;
use serde_json::Value;

use super::Stop;
use super::capture::LINE_BYTES_MAX;
use super::mask::Mask;
use crate::Error;

const QUOTE_BYTES: usize = 120;

/// What the result `line` of the segment that starts at `item` yields.
pub(super) fn read(
    line: &[u8],
    reduce: &Reduce,
    item: u64,
    mask: &Mask,
) -> Result<Harvest, String> {
    let unfit = |problem: &str| format!("its result {problem}: {}", quote(line, mask));
    if line.len() > LINE_BYTES_MAX {
        return Err(unfit(
            "is longer than 1 MiB, so it belongs in a file under `{out}`",
        ));
    }
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let mut value: Value = serde_json::from_slice(json).map_err(|error| {
        let column = error.column();
        match not_a_number(json, column) {
            Some(word) => unfit(&format!("holds {word}, which is no number in JSON")),
            None if json.trim_ascii() == b"}" => unfit("is not JSON on one line"),
            None if json.starts_with(b"{'") => {
                unfit("is not JSON; in Python, print `json.dumps` of it")
            }
            None => unfit(&format!("is not JSON (at byte {column})")),
        }
    })?;
    mask.value(&mut value);
    let Value::Object(mut record) = value else {
        return Err(unfit("is not a JSON object, such as {\"field\": 1}"));
    };
    let mut harvest = Harvest::from(
        Partial::of_record(reduce, &record, item)
            .map_err(|error| unfit(&format!("is unfit, as {error}")))?,
    );
    for (field, reducer) in reduce {
        if *reducer == Reducer::Word(Fold::Collect) {
            let value = record.swap_remove(field).unwrap_or_default();
            harvest.rows.push(Row(field.clone(), item, value));
        }
    }
    Ok(harvest)
}

/// The word at which parsing stopped, if it is how Python, C or R prints a float that has no value.
fn not_a_number(json: &[u8], column: usize) -> Option<&str> {
    let (before, _) = json.split_at_checked(column)?;
    let start = before.iter().rposition(|it| !it.is_ascii_alphabetic())? + 1;
    let word = json[start..].split(|it| !it.is_ascii_alphabetic()).next()?;
    let word = str::from_utf8(word).ok()?;
    (["nan", "inf", "infinity"].iter()).find_map(|it| it.eq_ignore_ascii_case(word).then_some(word))
}

/// The start of `line`, fit for a terminal. It is masked before it is cut, lest half a secret show.
pub(super) fn quote(line: &[u8], mask: &Mask) -> String {
    let text = mask.text(line);
    let (start, rest) = text.split_at(text.ceil_char_boundary(QUOTE_BYTES));
    let start = start.replace(char::is_control, " ");
    format!(
        "`{}{}`",
        start.trim_end(),
        if rest.is_empty() { "" } else { "…" }
    )
}

/// How a process ended, as in `it exited with status 1`.
pub(super) fn ending(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("it exited with status {}", status.code().unwrap_or(-1));
    };
    let name = match signal {
        libc::SIGHUP => " (SIGHUP)",
        libc::SIGINT => " (SIGINT)",
        libc::SIGILL => " (SIGILL)",
        libc::SIGABRT => " (SIGABRT)",
        libc::SIGBUS => " (SIGBUS)",
        libc::SIGFPE => " (SIGFPE)",
        libc::SIGKILL => " (SIGKILL), as happens when memory runs out",
        libc::SIGSEGV => " (SIGSEGV)",
        libc::SIGPIPE => " (SIGPIPE)",
        libc::SIGTERM => " (SIGTERM)",
        libc::SIGXCPU => " (SIGXCPU)",
        libc::SIGXFSZ => " (SIGXFSZ)",
        _ => "",
    };
    format!("it was ended by signal {signal}{name}")
}

/// Success, or the way that a process failed.
pub(super) fn exit(status: io::Result<ExitStatus>) -> Result<(), Stop> {
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(ending(status).into()),
        Err(error) => Err(Error::Unsupported(format!("cannot wait for a program: {error}")).into()),
    }
}

pub(super) fn timed_out(limit: Span) -> Stop {
    format!("it timed out after {limit}").into()
}

pub(super) fn stillborn(command: &Command, error: &io::Error) -> Stop {
    format!(
        "`{}` could not start: {error}",
        command.get_program().display()
    )
    .into()
}
