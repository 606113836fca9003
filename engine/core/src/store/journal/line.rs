//! One line: `{"crc":"xxxxxxxx","record":…}`. The checksum covers the record's bytes as they stand.

use std::io::{self, BufRead, Read};

use hetmr_schemas::journal::Record;

/// Longer lines are damage, and are never held in memory whole.
const BYTES_MAX: u64 = 4 << 20;
const BEFORE_CRC: &str = r#"{"crc":""#;
const BEFORE_RECORD: &str = r#"","record":"#;

pub(super) fn encode(record: &Record) -> serde_json::Result<String> {
    let body = serde_json::to_string(record)?;
    let crc = crc32fast::hash(body.as_bytes());
    Ok(format!("{BEFORE_CRC}{crc:08x}{BEFORE_RECORD}{body}}}\n"))
}

/// The record's bytes, if the line is whole and its checksum holds.
pub(super) fn verified(line: &[u8]) -> Option<&[u8]> {
    let (crc, rest) = line
        .strip_prefix(BEFORE_CRC.as_bytes())?
        .split_at_checked(8)?;
    let body = rest
        .strip_prefix(BEFORE_RECORD.as_bytes())?
        .trim_ascii_end()
        .strip_suffix(b"}")?;
    (format!("{:08x}", crc32fast::hash(body)).as_bytes() == crc).then_some(body)
}

/// Whether the line's record starts as one of this kind does.
pub(super) fn is_of_kind(line: &[u8], kind: &str) -> bool {
    let tag = line.get(BEFORE_CRC.len() + 8 + BEFORE_RECORD.len() + 2..);
    tag.is_some_and(|tag| tag.starts_with(kind.as_bytes()))
}

/// Shows `visit` each line, with its number and the offset of its first byte.
pub(super) fn for_each<E: From<io::Error>>(
    mut journal: impl BufRead,
    mut visit: impl FnMut(&[u8], usize, usize) -> Result<(), E>,
) -> Result<(), E> {
    let (mut text, mut number, mut offset) = (Vec::new(), 1, 0);
    while (&mut journal)
        .take(BYTES_MAX)
        .read_until(b'\n', &mut text)?
        > 0
    {
        visit(&text, number, offset)?;
        number += usize::from(text.ends_with(b"\n"));
        offset += text.len();
        text.clear();
    }
    Ok(())
}
