//! Users' text: read however it was saved, and quoted for a shell.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// A spreadsheet takes a cell that starts with one of these for a formula.
pub(crate) const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) type Reader<'a> = Box<dyn Read + Send + 'a>;

/// The text, with `\n` ending each line. Bytes that are not text become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = Vec::with_capacity(bytes.len());
    (decoder(Box::new(bytes)).and_then(|mut reader| reader.read_to_end(&mut text)))
        .expect("reading from memory cannot fail");
    normalize(&mut text);
    while text.pop_if(|last| matches!(last, 0x1a | 0)).is_some() {}
    String::from_utf8(text).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

/// `source` as UTF-8. Bytes that are not valid UTF-8 pass through unchanged.
pub(crate) fn decoder(source: Reader) -> io::Result<Reader> {
    let (start, source) = peek(source, 4)?;
    // The library follows a byte order mark. YAML also allows UTF-32, and UTF-16 without a mark
    // (YAML 1.2, section 5.2), so plans may be saved that way.
    let encoding = match start[..] {
        [0xff, 0xfe, 0, 0] | [_, 0, 0, 0] => return utf32(source, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff] | [0, 0, 0, _] => return utf32(source, u32::from_be_bytes),
        [_, 0, ..] => Some(UTF_16LE),
        [0, _, ..] => Some(UTF_16BE),
        _ => None,
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).utf8_passthru(true);
    Ok(Box::new(builder.build(source)))
}

fn utf32(mut source: Reader, code: fn([u8; 4]) -> u32) -> io::Result<Reader> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    let character = |&unit| char::from_u32(code(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
    let text: String = bytes.as_chunks().0.iter().map(character).collect();
    Ok(Box::new(Cursor::new(text)))
}

/// For names that are not UTF-8. Distinct names stay distinct, whatever their real code page is.
pub(crate) fn windows_1252(bytes: &[u8]) -> Cow<'_, str> {
    WINDOWS_1252.decode_without_bom_handling(bytes).0
}

/// Up to `count` of the first bytes of `source`, and a reader that still has them.
pub(crate) fn peek(mut source: Reader, count: u64) -> io::Result<(Vec<u8>, Reader)> {
    let mut start = Vec::new();
    source.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

/// Ends lines with `\n`. Drops byte order marks, which concatenated files also have in the middle,
/// and the Ctrl-Z that DOS tools put at the end.
pub(crate) fn normalize(text: &mut Vec<u8>) {
    let (mut read, mut kept) = (0, 0);
    while let Some(length) = memchr::memchr2(b'\r', BYTE_ORDER_MARK[0], &text[read..]) {
        text.copy_within(read..=read + length, kept);
        (read, kept) = (read + length, kept + length);
        (read, kept) = match &text[read..] {
            [b'\r', b'\n', ..] | [b'\r', b'\r', b'\n', ..] => (read + 1, kept),
            rest if rest.starts_with(BYTE_ORDER_MARK) => (read + BYTE_ORDER_MARK.len(), kept),
            [b'\r', ..] => {
                text[kept] = b'\n';
                (read + 1, kept + 1)
            }
            _ => (read + 1, kept + 1),
        };
    }
    text.drain(kept..read);
    text.pop_if(|last| *last == 0x1a);
}

/// `word` as one argument of a shell command.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "_-+./:@=,%".contains(c))
    {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
