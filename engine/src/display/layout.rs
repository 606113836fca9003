//! Headings, sentences and tables, laid out for a terminal or as Markdown.

use console::{Alignment, Color, Term, measure_text_width, pad_str, style};

use crate::format::{printable, table};

/// Some words, and how they should look.
#[derive(Clone, Default)]
pub struct Cell {
    text: String,
    /// Users' text is set as code in Markdown, where it can be no link, tag or mention.
    is_ours: bool,
    colour: Option<Color>,
}

/// One part of a document.
pub enum Block {
    Title(String, Color),
    /// Its cells, with spaces between.
    Line(Vec<Cell>),
    /// Its headings, and its rows.
    Table(&'static [&'static str], Vec<Vec<Cell>>),
}

impl Cell {
    /// Words of hetmr's own, or a number.
    pub fn ours(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            is_ours: true,
            colour: None,
        }
    }

    /// Text from a plan, a run or a file's name.
    pub fn theirs(text: &str) -> Self {
        Self {
            text: printable(text),
            ..Self::default()
        }
    }

    pub fn coloured(self, colour: Color) -> Self {
        let colour = Some(colour);
        Self { colour, ..self }
    }

    fn text(&self) -> String {
        match self.colour {
            Some(colour) if !self.text.is_empty() => style(&self.text).fg(colour).to_string(),
            _ => self.text.clone(),
        }
    }

    fn markdown(&self) -> String {
        if self.is_ours || self.text.is_empty() {
            return self.text.clone();
        }
        let ticks = self.text.split(|c| c != '`').map(str::len).max();
        let fence = "`".repeat(ticks.unwrap_or(0) + 1);
        let is_tight = fence.len() == 1 && self.text.trim() == self.text;
        let gap = if is_tight { "" } else { " " };
        format!("{fence}{gap}{}{gap}{fence}", self.text)
    }

    /// A table is split at bars before its code is found. Parsers disagree on whether a backslash
    /// can undo the one that escapes a bar, so a bar that follows one is spelt out.
    fn markdown_in_table(&self) -> String {
        (self.markdown().replace(r"\|", r"\\u{7c}")).replace('|', r"\|")
    }
}

/// In colour, where standard output is a terminal that takes it.
pub fn text(blocks: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::Title(title, colour) => style(title).fg(*colour).bold().to_string(),
        Block::Line(cells) => joined(cells, Cell::text, " "),
        Block::Table(headings, rows) => {
            let headings = headings.iter().map(|text| style(text).dim().to_string());
            let mut lines = vec![headings.collect::<Vec<_>>()];
            lines.extend(rows.iter().map(|row| row.iter().map(Cell::text).collect()));
            let width = |column| {
                let cells = lines.iter().filter_map(|line| line.get(column));
                cells.map(|cell: &String| measure_text_width(cell)).max()
            };
            let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
            let line = |cells: &Vec<String>| {
                let padded = (cells.iter().zip(&widths))
                    .map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None) + "  ");
                format!("\n{}", padded.collect::<String>().trim_end())
            };
            lines.iter().map(line).collect()
        }
    };
    let mut text = String::new();
    for (at, this) in blocks.iter().enumerate() {
        let follows_table = at > 0 && matches!(blocks[at - 1], Block::Table(..));
        if follows_table && !matches!(this, Block::Table(..)) {
            text.push('\n');
        }
        text += &(block(this) + "\n");
    }
    text
}

/// As GitHub and GitLab read it.
pub fn markdown(blocks: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::Title(title, _) => format!("### {title}\n"),
        Block::Line(cells) => joined(cells, Cell::markdown, " ") + "\n",
        Block::Table(headings, rows) => {
            let rule = "---|".repeat(headings.len());
            let head = format!("| {} |\n|{rule}\n", headings.join(" | "));
            rows.iter().fold(head, |table, row| {
                table + &format!("| {} |\n", joined(row, Cell::markdown_in_table, " | "))
            })
        }
    };
    blocks.iter().map(block).collect::<Vec<_>>().join("\n")
}

fn joined(cells: &[Cell], show: fn(&Cell) -> String, between: &str) -> String {
    cells.iter().map(show).collect::<Vec<_>>().join(between)
}

/// A table for standard output, whose first row has the headings. On a terminal that is too narrow,
/// the `optional` columns are left out in turn.
pub fn fitted_table(mut rows: Vec<Vec<String>>, mut left: usize, optional: &[&str]) -> String {
    let room = (Term::stdout().size_checked()).map_or(usize::MAX, |(_, width)| width.into());
    for heading in optional {
        let is_too_wide = table(&rows, left)
            .lines()
            .any(|line| measure_text_width(line) > room);
        if let Some(at) = rows[0]
            .iter()
            .position(|it| it == heading)
            .filter(|_| is_too_wide)
        {
            rows.iter_mut().for_each(|row| drop(row.remove(at)));
            left -= usize::from(at < left);
        }
    }
    table(&rows, left)
}
