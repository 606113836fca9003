//! Users' text: read however it was saved, and quoted for a shell.

const MARK: &[u8] = "\u{feff}".as_bytes();

/// The text, with `\n` ending each line. Bytes that are not text become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    decode_in_place(bytes.to_vec())
}

/// Like [`decode`], and UTF-8 takes no second buffer.
pub(crate) fn decode_in_place(bytes: Vec<u8>) -> String {
    let mut bytes = Encoding::of(&bytes).to_utf8(bytes);
    tidy(&mut bytes);
    // DOS tools end a file with Ctrl-Z.
    while bytes.pop_if(|last| matches!(last, 0x1a | 0)).is_some() {}
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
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

/// How characters are stored.
#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
    Utf32(fn([u8; 4]) -> u32),
}

impl Encoding {
    /// YAML's own rule: with no byte order mark, the zeros around the first character tell.
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => Self::Utf32(u32::from_le_bytes),
            [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, _, ..] => Self::Utf32(u32::from_be_bytes),
            [0xff, 0xfe, ..] | [_, 0, ..] => Self::Utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, _, ..] => Self::Utf16(u16::from_be_bytes),
            _ => Self::Bytes,
        }
    }

    /// Whether `bytes` end in the first half of a UTF-16 pair.
    pub fn is_cut(self, bytes: &[u8]) -> bool {
        matches!((self, bytes.last_chunk()), (Self::Utf16(unit), Some(&last)) if unit(last) >> 10 == 0x36)
    }

    pub fn to_utf8(self, bytes: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Bytes => bytes,
            Self::Utf16(unit) => utf16(&bytes, unit),
            Self::Utf32(unit) => utf32(&bytes, unit),
        }
    }
}

/// Makes line ends alike, and drops marks, which joined files also have in the middle.
pub(crate) fn tidy(bytes: &mut Vec<u8>) {
    if memchr::memchr2(b'\r', MARK[0], bytes).is_none() {
        return;
    }
    let (mut read, mut kept) = (0, 0);
    while read < bytes.len() {
        let (taken, byte) = match &bytes[read..] {
            [b'\r', b'\r', b'\n', ..] => (3, Some(b'\n')),
            [b'\r', b'\n', ..] => (2, Some(b'\n')),
            [b'\r', ..] => (1, Some(b'\n')),
            rest if rest.starts_with(MARK) => (MARK.len(), None),
            rest => (1, Some(rest[0])),
        };
        read += taken;
        if let Some(byte) = byte {
            bytes[kept] = byte;
            kept += 1;
        }
    }
    bytes.truncate(kept);
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    (char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)))
        .collect::<String>()
        .into_bytes()
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Vec<u8> {
    (bytes.as_chunks().0.iter().copied().map(unit))
        .map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect::<String>()
        .into_bytes()
}
