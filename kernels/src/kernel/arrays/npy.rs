//! NumPy's `.npy`: a magic string, a version, a length, a Python dictionary, and then the data,
//! which is used where it lies.

use std::io::Read;
use std::path::PathBuf;

use super::{Array, Content, unreadable};

/// NumPy itself reads no longer header unless it is told to.
const HEAD_BYTES_MAX: u64 = 12 + 10_000;
const MALFORMED: &str = "is not a NumPy array as `numpy.save` writes one";

/// The first dimension gives the rows, and all others together the columns.
pub fn read(path: PathBuf, bytes: u64) -> Result<Array, String> {
    let mut head = Vec::new();
    std::fs::File::open(&path)
        .and_then(|file| file.take(HEAD_BYTES_MAX).read_to_end(&mut head))
        .map_err(unreadable)?;
    let (header, offset) = header(&head).ok_or(MALFORMED)?;
    let value = |key: &str| Some(header.split_once(key)?.1.split_once(':')?.1.trim_start());

    let kind = value("descr").ok_or(MALFORMED)?;
    // A list here would describe records, whose names must not be taken for types.
    let kind = kind
        .strip_prefix(['\'', '"'])
        .and_then(|it| it.split(['\'', '"']).next());
    let (element, width) = kind.and_then(element).ok_or(
        "holds no plain little-endian integers or floats; save `array.astype('<f8')` or the like",
    )?;
    let shape = value("shape").and_then(shape).ok_or(MALFORMED)?;
    if value("fortran_order").ok_or(MALFORMED)?.starts_with("True") && shape.len() > 1 {
        return Err("is stored by columns; save `numpy.ascontiguousarray(array)`".into());
    }
    let rows = shape.first().copied().unwrap_or(1);
    let columns = (shape.iter().skip(1)).try_fold(1u64, |all, one| all.checked_mul(*one));
    let columns = columns.filter(|_| offset % width == 0).ok_or(MALFORMED)?;
    let (needed, held) = (
        rows.saturating_mul(columns).saturating_mul(width),
        bytes - offset,
    );
    if needed != held {
        return Err(format!(
            "has {held} bytes of data, but its header says {needed}"
        ));
    }
    Ok(Array::new(
        element,
        rows,
        columns,
        Content::File(path, offset),
    ))
}

/// The dictionary, and the offset of the data.
fn header(head: &[u8]) -> Option<(&str, u64)> {
    let (start, length) = match *head.strip_prefix(b"\x93NUMPY")? {
        [1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return None,
    };
    let header = head[start..].get(..length as usize)?;
    Some((str::from_utf8(header).ok()?, (start + header.len()) as u64))
}

fn element(kind: &str) -> Option<(&'static str, u64)> {
    Some(match kind.strip_prefix(['<', '|', '='])? {
        "b1" | "u1" => ("unsigned char", 1),
        "i1" => ("signed char", 1),
        "u2" => ("unsigned short", 2),
        "i2" => ("short", 2),
        "u4" => ("unsigned", 4),
        "i4" => ("int", 4),
        "u8" => ("unsigned long long", 8),
        "i8" => ("long long", 8),
        "f4" => ("float", 4),
        "f8" => ("double", 8),
        _ => return None,
    })
}

fn shape(text: &str) -> Option<Vec<u64>> {
    let lengths = text.strip_prefix('(')?.split_once(')')?.0.split(',');
    // Python 2 put an `L` behind long integers.
    let lengths = lengths.map(|length| length.trim().trim_end_matches('L'));
    let lengths = lengths.filter(|length| !length.is_empty());
    lengths.map(|length| length.parse().ok()).collect()
}
