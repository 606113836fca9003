//! The items of `each.lines`: one buffer of text, and eight bytes a line.

use std::io::Read;
use std::path::Path;

use hetmr_schemas::own::LISTED_MAX;
use hetmr_schemas::problem::LINES_BYTES_MAX;

use crate::{Error, text};

/// Half of what Linux takes in one argument.
const LINE_BYTES_MAX: usize = 64 << 10;

pub(super) struct Lines {
    text: String,
    /// Where each line that is not blank starts and ends. UTF-16 grows by half at most when it is
    /// decoded, and stray bytes threefold, so these fit.
    spans: Vec<(u32, u32)>,
    /// Tells of blank lines before the last item, which shift the numbers of those after them.
    pub notice: Option<String>,
}

impl Lines {
    /// `name` is what the plan calls the file.
    pub fn read(name: &str, path: &Path) -> Result<Self, Error> {
        let refuse = |problem: String| Error::Input(format!("`each.lines`: {name} {problem}"));
        let unreadable = |error| refuse(format!("cannot be read: {error}"));
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        if size > LINES_BYTES_MAX {
            return Err(refuse("is larger than 1 GiB, which is the limit".into()));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        (file.take(size).read_to_end(&mut bytes)).map_err(unreadable)?;
        // In sound UTF-8, U+FFFD is a character like any other.
        let is_utf8 = str::from_utf8(&bytes).is_ok();
        let text = text::decode(&bytes);
        drop(bytes);

        let (mut spans, mut start) = (Vec::new(), 0);
        let (mut first_blank, mut last_item) = (None, 0);
        for (line, number) in text.split('\n').zip(1u64..) {
            if line.len() > LINE_BYTES_MAX {
                return Err(refuse(format!(
                    "has more than 64 KiB in line {number}, which is the limit"
                )));
            }
            if line.contains('\0') || (!is_utf8 && line.contains(char::REPLACEMENT_CHARACTER)) {
                return Err(refuse(format!(
                    "has bytes in line {number} that are not text; save it as UTF-8"
                )));
            }
            if !line.trim_start().is_empty() {
                spans.push((start as u32, (start + line.len()) as u32));
                last_item = number;
            } else {
                first_blank.get_or_insert(number);
            }
            if spans.len() as u64 > LISTED_MAX {
                return Err(refuse(format!(
                    "has more than {LISTED_MAX} lines, which is the limit"
                )));
            }
            start += line.len() + 1;
        }
        if spans.is_empty() {
            return Err(refuse("has only blank lines".into()));
        }
        let notice = first_blank.map(|first| (first, last_item - spans.len() as u64));
        let notice = notice.filter(|(_, count)| *count > 0).map(|(first, count)| {
            let lines = if count == 1 { "line" } else { "lines" };
            format!("`each.lines`: skipped {count} blank {lines} in {name}, the first at line {first}")
        });
        Ok(Self {
            text,
            spans,
            notice,
        })
    }

    pub fn count(&self) -> u64 {
        self.spans.len() as u64
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        let &(start, end) = self.spans.get(index)?;
        Some(&self.text[start as usize..end as usize])
    }
}
