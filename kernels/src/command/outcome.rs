//! Reads a result line, and says what went wrong in words that a user can act on.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::span::Span;
use serde_json::Value;

use super::Stop;
use super::capture::{ARRAY_BYTES_MAX, LINE_BYTES_MAX};
use super::mask::Mask;
use crate::Error;
use crate::own::{Catalog, Pending, Records};

const QUOTE_BYTES: usize = 120;

/// The records in the result `line` for `items`, and what they yield.
pub(super) fn read(
    line: &[u8],
    catalog: &Catalog,
    items: &Pending,
    mask: &Mask,
) -> Result<(BatchOutput, Records), String> {
    let invalid = |problem: &str| format!("its result {problem}: {}", quote(line, mask));
    if line.len() > ARRAY_BYTES_MAX {
        return Err(invalid("is longer than 12 MiB; use a smaller `segment`"));
    } else if line.len() > LINE_BYTES_MAX && !line.starts_with(b"[") {
        return Err(invalid(
            "is longer than 1 MiB, so it belongs in a file under `{out}`",
        ));
    }
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let (json, non_finite) = without_non_finite(json);
    let mut value: Value =
        serde_json::from_slice(&json).map_err(|error| match json.trim_ascii() {
            b"}" | b"]" => invalid("is not JSON on one line"),
            [b'{', b'\'', ..] | [b'[', b'{', b'\'', ..] => {
                invalid("is not JSON; in Python, print `json.dumps` of it")
            }
            _ => invalid(&format!("is not JSON (at byte {})", error.column())),
        })?;
    mask.value(&mut value);
    let answers = value
        .as_array()
        .map_or(std::slice::from_ref(&value), Vec::as_slice);
    if let Some(reason) = answers.iter().find_map(|it| it["hetmr_error"].as_str()) {
        return Err(format!("it reported an error: {reason:.500}"));
    }
    let object = |value| match value {
        Value::Object(record) => Ok(record),
        _ => Err(invalid(
            "is not a JSON object, such as {\"field\": 1}, or an array of them",
        )),
    };
    let records = match value {
        Value::Array(values) => {
            Records::ByItem(values.into_iter().map(object).collect::<Result<_, _>>()?)
        }
        other => Records::Whole(object(other)?),
    };
    if let Records::ByItem(records) = &records
        && records.len() as u64 != items.count()
    {
        let (length, count) = (records.len(), items.count());
        return Err(invalid(&format!(
            "is an array of {length}, but it needs one object for each of the {count} items"
        )));
    }
    let output = (catalog.reduce_records(items, &records)).map_err(|error| match non_finite {
        Some(word) => invalid(&format!("holds {word}, which is read as null, and {error}")),
        None => invalid(&format!("cannot be reduced, because {error}")),
    })?;
    Ok((output, records))
}

/// `json` with `null` for each float that has no value, as Python, C and R print those; and the
/// first such word.
fn without_non_finite(json: &[u8]) -> (Vec<u8>, Option<&str>) {
    let (mut plain, mut first) = (Vec::with_capacity(json.len()), None);
    let (mut in_string, mut is_escaped) = (false, false);
    let in_word = |byte: &u8| byte.is_ascii_alphabetic() || b"+-".contains(byte);
    for piece in json.chunk_by(|x, y| in_word(x) && in_word(y)) {
        let word = str::from_utf8(piece)
            .unwrap_or_default()
            .trim_start_matches(['+', '-']);
        if !in_string
            && ["nan", "inf", "infinity"]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
        {
            plain.extend(b"null");
            first.get_or_insert(word);
        } else {
            plain.extend(piece);
        }
        in_string ^= piece == b"\"" && !is_escaped;
        is_escaped = piece == b"\\" && !is_escaped;
    }
    (plain, first)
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
pub(super) fn describe(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("it exited with status {}", status.code().unwrap_or(-1));
    };
    let name = signal_hook::low_level::signal_name(signal);
    let name = name.map_or(String::new(), |name| format!(" ({name})"));
    let hint = match signal {
        signal_hook::consts::SIGKILL => ", as happens when memory runs out",
        _ => "",
    };
    format!("it was ended by signal {signal}{name}{hint}")
}

/// Success, or the way that a process failed.
pub(super) fn exit(status: io::Result<ExitStatus>) -> Result<(), Stop> {
    match status {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(describe(status).into()),
        Err(error) => Err(Error::Unsupported(format!("cannot wait for a program: {error}")).into()),
    }
}

pub(super) fn timed_out(limit: Span) -> Stop {
    format!("it timed out after {limit}").into()
}

pub(super) fn not_started(command: &Command, error: &io::Error) -> Stop {
    format!(
        "`{}` could not start: {error}",
        command.get_program().display()
    )
    .into()
}
