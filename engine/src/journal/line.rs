//! One line: `{"crc":"xxxxxxxx","record":…}`. The checksum covers the record's bytes as they stand.

use hetmr_schemas::journal::Record;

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
