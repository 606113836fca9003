//! One row of a table as fields. No CSV reader will do, because edge lists also have runs of
//! blanks as a separator, blanks before quotes, and Python's tuples and dictionaries.

use std::ops::Range;

use hetmr_schemas::bfs::Separator;
use memchr::memchr;

/// The fields of a row, without their quotes and the blanks around them.
#[derive(Default)]
pub struct Fields {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
    /// Whether it ends in a dictionary of NetworkX's, which is not counted as a field.
    pub has_attributes: bool,
}

pub fn byte_of(separator: Separator) -> u8 {
    match separator {
        Separator::Tab => b'\t',
        Separator::Semicolon => b';',
        Separator::Comma => b',',
        Separator::Pipe => b'|',
        Separator::Space => b' ',
    }
}

/// Whether `text` starts with what a spreadsheet leaves where a formula failed.
pub fn is_failed_formula(text: &[u8]) -> bool {
    let errors = [
        "#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!",
    ];
    text.starts_with(b"#")
        && errors
            .iter()
            .any(|error| text.starts_with(error.as_bytes()))
}

/// Markdown's fences, and the rule under a table's header, count as comments.
pub fn is_comment(line: &[u8]) -> bool {
    match line.trim_ascii_start() {
        [b'#' | b'%', ..] => !is_failed_formula(line),
        [b'/', b'/', ..] | [b'`', b'`', b'`', ..] => true,
        [b'|' | b'-' | b':', ..] => {
            line.iter().all(|c| b"|-: ".contains(c)) && line.windows(2).any(|two| two == b"--")
        }
        _ => false,
    }
}

impl Fields {
    pub fn of(line: &[u8], separator: Separator) -> Self {
        let mut fields = Self::default();
        fields.split(line, separator);
        fields
    }

    /// Empty fields at the end of the row do not count.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Empty if there is no such field.
    pub fn get(&self, column: usize) -> &[u8] {
        (self.spans.get(column)).map_or(&[], |span| self.text[span.clone()].trim_ascii())
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|column| self.get(column))
    }

    /// Reads `row`. False if a quote is still open at its end, so that it goes on in the next line.
    pub fn split(&mut self, row: &[u8], separator: Separator) -> bool {
        self.text.clear();
        self.spans.clear();
        self.has_attributes = false;
        let (byte, is_spaced) = (byte_of(separator), separator == Separator::Space);
        let is_blank = |c: u8| c == b' ' || (c == b'\t' && byte != b'\t');
        let separates = |c: u8| c == byte || (is_spaced && c == b'\t');
        let end_of = |rest: &[u8]| {
            rest.iter()
                .position(|&c| separates(c))
                .unwrap_or(rest.len())
        };
        let (mut rest, mut is_closed) = (row, true);
        while let Some(start) = rest.iter().position(|&c| !is_blank(c)) {
            rest = &rest[start..];
            let begin = self.text.len();
            let has_ends = self.spans.len() >= 2;
            match rest {
                [b'{', ..] if has_ends && rest.trim_ascii_end().ends_with(b"}") => {
                    self.has_attributes = true;
                    break;
                }
                [b'#', b' ', ..] if has_ends => break,
                [b'"', inner @ ..] => {
                    let after = self.unquote(inner);
                    is_closed = after.is_some();
                    rest = after.unwrap_or_default();
                }
                [b'\'', inner @ ..] => {
                    let ends = |&at: &usize| inner.get(at + 1).is_none_or(|&c| separates(c));
                    if let Some(at) = memchr(b'\'', inner).filter(ends) {
                        self.text.extend_from_slice(&inner[..at]);
                        rest = &inner[at + 1..];
                    }
                }
                // A vertex of a NetworkX grid, such as `(0, 1)`.
                [b'(', b'0'..=b'9' | b'-' | b'\'', ..] => {
                    let tuple = memchr(b')', rest).map_or(0, |at| at + 1);
                    self.text.extend_from_slice(&rest[..tuple]);
                    rest = &rest[tuple..];
                }
                _ => {}
            }
            let end = end_of(rest);
            let remark = rest[..end].windows(3).position(|three| three == b" # ");
            let remark = remark.filter(|_| end == rest.len() && !self.spans.is_empty());
            self.text.extend_from_slice(&rest[..remark.unwrap_or(end)]);
            self.spans.push(begin..self.text.len());
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        while self.len() > 0 && self.get(self.len() - 1).is_empty() {
            self.spans.pop();
        }
        is_closed
    }

    /// Takes quoted text, and gives what follows its closing quote.
    fn unquote<'a>(&mut self, mut inner: &'a [u8]) -> Option<&'a [u8]> {
        while let Some(at) = memchr(b'"', inner) {
            self.text.extend_from_slice(&inner[..at]);
            if inner.get(at + 1) != Some(&b'"') {
                return Some(&inner[at + 1..]);
            }
            self.text.push(b'"');
            inner = &inner[at + 2..];
        }
        self.text.extend_from_slice(inner);
        None
    }
}

/// The first two fields of a row, if they are plain numbers and no quote follows. Nearly every row
/// of a large file is such.
#[inline]
pub fn plain_pair(line: &[u8], separator: Separator) -> Option<[u64; 2]> {
    let byte = byte_of(separator);
    let separates = |c: u8| c == byte || (c == b'\t' && byte == b' ');
    let (first, [between, rest @ ..]) = super::number::leading(line)? else {
        return None;
    };
    let (second, rest) = super::number::leading(rest)?;
    let is_plain = match rest {
        [] => true,
        [after, more @ ..] => separates(*after) && memchr(b'"', more).is_none(),
    };
    (separates(*between) && is_plain).then_some([first, second])
}
