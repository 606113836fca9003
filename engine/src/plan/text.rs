//! A file's bytes as text, however it was saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::Error;

pub(super) const BYTES_MAX: u64 = 256 << 10;

pub(super) fn read(path: &Path) -> Result<String, Error> {
    let (mut bytes, name) = (Vec::new(), path.display());
    File::open(path)
        .and_then(|file| file.take(BYTES_MAX + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::Input(format!("cannot read the plan {name}: {error}")))?;
    if bytes.len() as u64 > BYTES_MAX {
        return Err(Error::Input(format!(
            "{name} is larger than 256 KiB, the limit for a plan"
        )));
    }
    Ok(decode(&bytes))
}

/// Bytes that are not text become U+FFFD, which is harmless in a comment and refused in a value.
pub(super) fn decode(bytes: &[u8]) -> String {
    // YAML's own rule: with no byte order mark, the zeros around the first character tell.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, _, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Joined files have a mark in the middle, and DOS tools end a file with Ctrl-Z.
    (text
        .replace('\u{feff}', "")
        .trim_end_matches(['\u{1a}', '\0']))
    .replace("\r\r\n", "\n")
    .replace("\r\n", "\n")
    .replace('\r', "\n")
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    (bytes.as_chunks().0.iter().copied().map(unit))
        .map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
