//! One row of a table as fields. No CSV library will do, because edge lists also have runs of
//! blanks as a separator, blanks before quotes, and Python's tuples and dictionaries.

use std::ops::Range;

use hetmr_schemas::bfs::Separator;
use memchr::{memchr, memmem};

/// The fields of a row, without their quotes and the blanks around them.
#[derive(Default)]
pub struct Fields {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
    /// The number of fields, with the empty ones at the end.
    pub cells: usize,
    /// Whether it ends in a NetworkX dictionary, which is not counted as a field.
    pub has_attributes: bool,
}

/// Whether `text` starts with what a spreadsheet leaves where a formula failed.
pub fn is_failed_formula(text: &[u8]) -> bool {
    let mut errors = "N/A REF! DIV/0! VALUE! NAME? NUM! NULL!".split(' ');
    (text.strip_prefix(b"#")).is_some_and(|rest| errors.any(|it| rest.starts_with(it.as_bytes())))
}

/// A comment's text after its marker. Excel's `sep=` line and Markdown's fences and rules count as
/// empty comments. `comments` is the plan's key.
pub fn comment(line: &[u8], comments: Option<bool>) -> Option<&[u8]> {
    let is_rule =
        || line.iter().all(|c| b"|-: ".contains(c)) && memmem::find(line, b"--").is_some();
    match line.trim_ascii_start() {
        [b's', b'e', b'p', b'=', _] => Some(&[]),
        _ if comments == Some(false) || is_failed_formula(line) => None,
        [b'#' | b'%', rest @ ..] | [b'/', b'/', rest @ ..] => Some(rest),
        [b'`', b'`', b'`', ..] => Some(&[]),
        [b'|' | b'-' | b':', ..] if is_rule() => Some(&[]),
        _ => None,
    }
}

/// Whether it starts like a comment, but could be an id such as a hashtag.
pub fn is_tag(text: &[u8]) -> bool {
    matches!(comment(text, None), Some([first, ..]) if !b" \t#%/".contains(first))
}

/// `id` without a comment that follows it on its line.
pub fn uncommented(id: &[u8]) -> &[u8] {
    let comment = id.windows(3).position(|three| three == b" # ");
    id[..comment.unwrap_or(id.len())].trim_ascii()
}

#[inline]
fn separates(separator: Separator, byte: u8) -> bool {
    match separator {
        Separator::Tab => byte == b'\t',
        Separator::Semicolon => byte == b';',
        Separator::Comma => byte == b',',
        Separator::Pipe => byte == b'|',
        Separator::Space => byte == b' ' || byte == b'\t',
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

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|column| self.get(column))
    }

    /// Reads `row`. False if a quote is still open at its end, so that it continues in the next line.
    pub fn split(&mut self, row: &[u8], separator: Separator) -> bool {
        self.text.clear();
        self.spans.clear();
        self.has_attributes = false;
        let is_blank = |c: u8| c == b' ' || (c == b'\t' && separator != Separator::Tab);
        let is_end = |c: &u8| separates(separator, *c);
        let (mut rest, mut is_closed) = (row, true);
        while let Some(start) = rest.iter().position(|&c| !is_blank(c)) {
            rest = &rest[start..];
            let (begin, has_ends) = (self.text.len(), self.len() >= 2);
            match rest {
                // It marks the header of a road network in the TNTP format.
                [b'~', b' ' | b'\t', more @ ..] if begin == 0 && separator == Separator::Space => {
                    rest = more.trim_ascii_start();
                }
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
                    let closes = |&at: &usize| inner.get(at + 1).is_none_or(is_end);
                    if let Some(at) = memchr(b'\'', inner).filter(closes) {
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
            let end = rest.iter().position(is_end).unwrap_or(rest.len());
            self.text.extend_from_slice(&rest[..end]);
            self.spans.push(begin..self.text.len());
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        let ends_empty = separator != Separator::Space && row.last().is_some_and(is_end);
        self.cells = self.len() + usize::from(ends_empty);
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

    /// Reads the row that starts with `line`, and takes more `lines` while a quote is open. False
    /// if they end first.
    pub fn split_lines<'a>(
        &mut self,
        line: &[u8],
        lines: &mut impl Iterator<Item = (u64, &'a [u8])>,
        separator: Separator,
    ) -> bool {
        if self.split(line, separator) {
            return true;
        }
        let mut row = line.to_vec();
        lines.any(|(_, line)| {
            row.push(b'\n');
            row.extend_from_slice(line);
            // Doubled quotes close nothing, and splitting after each line would take quadratic time.
            memchr::memchr_iter(b'"', line).count() % 2 == 1 && self.split(&row, separator)
        })
    }
}

/// The first two fields of a row, if they are plain numbers, it has `width` fields and none is
/// quoted. Nearly every row of a large file is like this.
#[inline]
pub fn plain_pair(line: &[u8], separator: Separator, width: usize) -> Option<[u64; 2]> {
    let is_end = |c: &u8| separates(separator, *c);
    let (first, [between, rest @ ..]) = super::number::leading(line)? else {
        return None;
    };
    let (second, rest) = super::number::leading(rest)?;
    let is_plain = match rest {
        [] => width == 2,
        [after, more @ ..] => {
            let others = more.split(is_end).take_while(|it| !it.starts_with(b"{"));
            is_end(after) && !more.contains(&b'"') && 2 + others.count() == width
        }
    };
    (is_end(between) && is_plain).then_some([first, second])
}
