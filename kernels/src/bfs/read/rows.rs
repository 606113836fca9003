//! Parses one block of a table's rows, and checks each against the layout.

use hetmr_schemas::bfs::{Ids, Separator};
use memchr::memmem;

use super::ambiguity::COMMENT_OR_EDGE;
use super::edges::spelling;
use super::fields::{Fields, comment, is_failed_formula, is_tag, plain_pair, uncommented};
use super::layout::Layout;
use super::{Block, LineError, Report, excerpt, number};
use crate::bfs::names::{TEXT, Texts};

const ANY_TEXT: &str = "`ids: names` takes any text as a vertex";

#[derive(Default)]
pub struct Rows {
    /// Each is a number, or else `TEXT` plus an index into `texts`.
    pub ends: Vec<[u64; 2]>,
    pub texts: Texts,
    pub report: Report,
    /// The line of a row whose quote is still open at the end of the block.
    pub open_quote: Option<u64>,
    pub error: Option<LineError>,
    line: u64,
}

impl Rows {
    pub fn parse(block: &Block, layout: &Layout) -> Self {
        let (mut rows, mut fields, mut lines) = (Self::default(), Fields::default(), block.lines());
        let (separator, width, comments) = (layout.separator, layout.width, layout.keys.comments);
        let has_names = layout.ids == Ids::Names;
        let may_be_plain = !has_names && layout.columns == [0, 1] && layout.prefixes[0].is_empty();
        while let Some((number, line)) = lines.next() {
            rows.line = number;
            if may_be_plain && let Some(ends) = plain_pair(line, separator, width) {
                rows.ends.push(ends);
            } else if comment(line, comments).is_some() {
                rows.report.count("comments skipped", number, 1);
                let fits = has_names && is_tag(line) && Fields::of(line, separator).len() == width;
                if fits && comments.is_none() {
                    rows.ambiguous(line, COMMENT_OR_EDGE);
                }
            } else if !fields.split_lines(line, &mut lines, separator) {
                rows.open_quote = Some(number);
            } else if layout.names().is_some_and(|it| it.iter().eq(fields.iter())) {
                rows.report.count("repeated headers skipped", number, 1);
            } else if fields.len() > 0
                && let Err(problem) = rows.add(line, &fields, layout)
            {
                rows.error = Some(LineError::at(number, problem));
                break;
            }
        }
        rows
    }

    fn ambiguous(&mut self, text: &[u8], problem: &str) {
        (self.report).ambiguous(self.line, format!("{} {problem}", excerpt(text)));
    }

    fn add(&mut self, line: &[u8], row: &Fields, layout: &Layout) -> Result<(), String> {
        let [from, to] = [0, 1].map(|side| self.end(line, row, side, layout));
        self.ends.push([from?, to?]);

        let (keys, has_names, ends) = (layout.keys, layout.ids == Ids::Names, layout.columns);
        let names = layout.names().into_iter().flat_map(Fields::iter);
        let is_name = |&at: &usize| names.clone().any(|it| it.eq_ignore_ascii_case(row.get(at)));
        if has_names && keys.ids.is_none() && ends.iter().all(is_name) {
            self.ambiguous(line, &format!("may be another table's header; {ANY_TEXT}"));
        }
        let most = layout.width.max(layout.names().map_or(0, Fields::len));
        if row.len() > most || (layout.separator == Separator::Space && row.len() != layout.width) {
            self.report
                .count("rows with an unusual number of fields", self.line, 1);
            // In `New York Boston` or `Lee, Ann,Bo`, which words are one name?
            let are_weights = ends == [0, 1] && row.iter().skip(2).all(number::is_numeric);
            if has_names && keys.columns.is_none() && !are_weights {
                let remedy = "put quotes around names that contain the separator, or set `columns`";
                self.ambiguous(line, &format!("has an unusual number of fields; {remedy}"));
            }
        }
        Ok(())
    }

    fn end(
        &mut self,
        line: &[u8],
        row: &Fields,
        side: usize,
        layout: &Layout,
    ) -> Result<u64, String> {
        let (column, prefix, keys) = (layout.columns[side], layout.prefixes[side], layout.keys);
        let mut id = row.get(column);
        let is_quoted = |id: &[u8]| memmem::find(line, &[b"\"", id, b"\""].concat()).is_some();
        let is_last = column + 1 == row.cells && keys.comments != Some(false);
        if is_last && uncommented(id).len() < id.len() && !is_quoted(id) {
            if layout.ids == Ids::Names && keys.comments.is_none() {
                self.ambiguous(id, "may end in a comment; set `comments` to true or false");
            }
            id = uncommented(id);
        }
        let (mut text, about) = (spelling(id), |it| {
            format!("{} {it}; {ANY_TEXT}", excerpt(id))
        });
        if text.is_empty() {
            let (line, column, format) = (excerpt(line), column + 1, layout.describe());
            return Err(format!(
                "{line} has nothing in column {column} (read as {format})"
            ));
        } else if keys.ids != Some(Ids::Names) && is_failed_formula(id) {
            return Err(about("is a spreadsheet's error"));
        } else if keys.ids != Some(Ids::Names) && number::is_missing(id) && !is_quoted(id) {
            (self.report).ambiguous(
                self.line,
                about("may be a missing value; remove the row if it is"),
            );
        }
        if layout.ids == Ids::Numbers && number::plain(id).is_none() {
            let is_first = self.line == layout.body[0].number;
            let hint = if is_first {
                ", and `skip` passes over a title"
            } else {
                ""
            };
            let problem = || about("is not a whole number, as the other ids are") + hint;
            text = number::whole(text.as_bytes()).ok_or_else(problem)?.into();
        } else if str::from_utf8(id).is_err() {
            self.report
                .count("names read as Windows-1252, not UTF-8", self.line, 1);
        }
        let number = number::plain(text.as_bytes()).filter(|_| prefix.is_empty());
        Ok(number.unwrap_or_else(|| TEXT + self.texts.push(&[prefix, &text]) as u64))
    }
}
