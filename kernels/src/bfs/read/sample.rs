//! The first rows of a table, and the separator that suits them.

use hashbrown::HashSet;
use hetmr_schemas::bfs::{Bfs, Separator};

use super::fields::{Fields, comment};
use super::{Block, Blocks, LineError, Report, header, number};

const ROWS_MAX: usize = 200;

pub struct Row<'a> {
    pub number: u64,
    pub text: &'a [u8],
    pub fields: Fields,
}

pub struct Sample<'a> {
    pub separator: Separator,
    /// Neither blank nor comments; at least one.
    pub rows: Vec<Row<'a>>,
    /// The first comments, with the fields that follow their markers.
    pub comments: Vec<Row<'a>>,
}

fn is_row(&(number, line): &(u64, &[u8]), keys: &Bfs) -> bool {
    let is_blank = line.iter().all(|c| b" \t,;|".contains(c));
    Some(number) > keys.skip && !is_blank && comment(line, keys.comments).is_none()
}

/// The start of a file, up to the block after its first row.
pub fn read_head(blocks: &mut Blocks, keys: &Bfs) -> Result<Block, LineError> {
    let (mut text, mut blocks_with_rows, first_line) = (Vec::new(), 0, 1);
    while blocks_with_rows < 2
        && let Some(mut block) = blocks.next()?
    {
        blocks_with_rows += usize::from(block.lines().any(|line| is_row(&line, keys)));
        text.append(&mut block.text);
    }
    Ok(Block { first_line, text })
}

impl<'a> Sample<'a> {
    pub fn of(head: &'a Block, keys: &Bfs, report: &mut Report) -> Option<Self> {
        let lines = head.lines().filter(|line| is_row(line, keys));
        let lines: Vec<_> = lines.take(ROWS_MAX).collect();
        let last = lines.last()?.0;
        let separator = keys
            .separator
            .unwrap_or_else(|| best_separator(&lines, report));
        let comments = head
            .lines()
            .take(last as usize)
            .filter_map(|(number, text)| {
                let rest = comment(text, keys.comments).filter(|_| Some(number) > keys.skip)?;
                Some(Row::new(number, text, Fields::of(rest, separator)))
            });
        let (rows, comments) = (rows(&lines, separator), comments.take(ROWS_MAX).collect());
        (!rows.is_empty()).then_some(Self {
            separator,
            rows,
            comments,
        })
    }

    /// The rest of a comment that starts with `start`.
    pub fn says(&self, start: &str) -> Option<&str> {
        (self.comments.iter()).find_map(|it| str::from_utf8(it.text).ok()?.strip_prefix(start))
    }
}

fn rows<'a>(lines: &[(u64, &'a [u8])], separator: Separator) -> Vec<Row<'a>> {
    let (mut rows, mut lines) = (Vec::new(), lines.iter().copied());
    while let Some((number, text)) = lines.next() {
        let mut fields = Fields::default();
        fields.split_lines(text, &mut lines, separator);
        rows.extend((fields.len() > 0).then_some(Row::new(number, text, fields)));
    }
    rows
}

impl<'a> Row<'a> {
    fn new(number: u64, text: &'a [u8], fields: Fields) -> Self {
        Self {
            number,
            text,
            fields,
        }
    }
}

/// The distinct values of a column.
pub fn values<'a>(rows: &'a [Row], column: usize) -> HashSet<&'a [u8]> {
    let values = rows.iter().map(|row| row.fields.get(column));
    values.filter(|value| !value.is_empty()).collect()
}

/// Whether at least half of `rows` have such a field in `column`.
pub fn mostly(rows: &[Row], column: usize, is_such: impl Fn(&[u8]) -> bool) -> bool {
    let such = rows.iter().filter(|row| is_such(row.fields.get(column)));
    2 * such.count() >= rows.len().max(1)
}

/// The most common number of fields.
pub fn usual_width(rows: &[Row]) -> usize {
    let widths = || rows.iter().map(|row| row.fields.len());
    (widths().max_by_key(|&width| widths().filter(|&other| other == width).count())).unwrap_or(0)
}

/// Whether a name in `columns` of `row` is there in another of `rows` too, as a vertex would be.
pub fn recurs(row: &Row, rows: &[Row], columns: [usize; 2]) -> bool {
    let names = columns.map(|column| row.fields.get(column));
    let others = rows.iter().filter(|other| other.text != row.text);
    let mut ids = others.flat_map(|other| columns.map(|column| other.fields.get(column)));
    ids.any(|id| !id.is_empty() && names.contains(&id) && !number::is_numeric(id))
}

/// Whether the first two of `rows` have ids of one pattern: `n1` and `n27`, or `a` and `c`.
pub fn are_alike(rows: &[Row], columns: [usize; 2]) -> bool {
    let pattern = |id: &[u8]| match id {
        // Later letters, such as `u` and `v`, also name columns.
        [b'a'..=b'h' | b'A'..=b'H'] => vec![b'a'],
        _ => id.iter().copied().filter(|c| !c.is_ascii_digit()).collect(),
    };
    let patterns = |row: &Row| columns.map(|column| pattern(row.fields.get(column)));
    matches!(rows, [one, next, ..] if patterns(one) == patterns(next))
}

fn best_separator(lines: &[(u64, &[u8])], report: &mut Report) -> Separator {
    use Separator::{Comma, Pipe, Semicolon, Space, Tab};
    // The less likely one is to be part of a value, the earlier it comes.
    let splits = [Tab, Semicolon, Comma, Pipe, Space].map(|separator| {
        let rows = lines.chunks(1).flat_map(|line| rows(line, separator));
        let rows = Vec::from_iter(rows.filter(|row| row.fields.len() >= 2));
        // In a regular table an empty cell is a column. In a ragged one, tabs may only align.
        let is_regular = rows
            .iter()
            .all(|it| it.fields.cells == rows[0].fields.cells);
        let is_numbered = |row: &&Row| {
            let fields = row.fields.iter().filter(|it| !is_regular || !it.is_empty());
            fields.take(2).filter(|id| number::is_whole(id)).count() == 2
        };
        (separator, rows.iter().filter(is_numbered).count(), rows)
    });
    let ([tab, .., space], is_most) = (&splits, |count| 2 * count >= lines.len());
    // NetworkX's tuples and dictionaries are full of commas.
    let is_python = |row: &&Row| match row.fields.get(0) {
        [b'(', .., b')'] => true,
        first => row.fields.has_attributes && !first.ends_with(b","),
    };
    let is_networkx = is_most(space.2.iter().filter(is_python).count()) && !is_most(tab.2.len());
    // Read as blanks, two tabs around an empty cell would shift the columns.
    let is_tabbed = is_most(tab.1) && tab.2.len() >= space.2.len();
    let rank = |&(separator, numbered, ref rows): &(Separator, usize, Vec<Row>)| {
        let numbered = if is_most(numbered) { numbered } else { 0 };
        let has_header = rows
            .iter()
            .any(|row| header::known_ends(&row.fields).is_some());
        match separator {
            Space => (
                false,
                if is_tabbed { 0 } else { numbered },
                is_networkx,
                false,
                rows.len(),
            ),
            _ => (
                has_header && rows.len() > space.1,
                numbered,
                false,
                is_most(rows.len()),
                rows.len(),
            ),
        }
    };
    // `max_by_key` gives the last of equals.
    let best = splits
        .iter()
        .rev()
        .max_by_key(|it| rank(it))
        .unwrap_or(space);
    let is_linked = |rows: &[Row]| !values(rows, 0).is_disjoint(&values(rows, 1));
    let is_sure = best.0 == Tab || is_linked(&best.2) || rank(best) >= (false, 0, true, false, 0);
    let is_rival = |rows: &[Row]| {
        let is_regular = rows
            .iter()
            .all(|it| it.fields.len() == rows[0].fields.len());
        !is_sure && rows.len() >= best.2.len() && is_regular && is_linked(rows)
    };
    if let Some(rival) = splits.iter().find(|it| is_rival(&it.2)) {
        let [one, other] = [best.0, rival.0].map(Separator::name);
        let problem = format!("can be split in two ways; set `separator` to {one} or {other}");
        report.ambiguous_row(&rival.2[0], &problem);
    }
    best.0
}
