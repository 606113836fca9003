//! Names in braces.
//!
//! Only an exact known name is replaced, and not after `$`, so awk programs, JSON and `${HOME}`
//! need no escaping. A value is never scanned again: braces in an item stay as they are.

use std::collections::{BTreeMap, BTreeSet};

use hetmr_schemas::own::{Command, Work};

use super::is_name;
use super::script::Script;
use crate::{Analysis, Error};

pub(super) const BUILT_IN: [(&str, Name); 6] = [
    ("start", Name::Start),
    ("end", Name::End),
    ("last", Name::Last),
    ("item", Name::Item),
    ("seed", Name::Seed),
    ("out", Name::Out),
];

pub(super) const CHECKPOINT: &str = "checkpoint";

/// What a placeholder stands for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Name {
    /// The number of the segment's first item.
    Start,
    /// One more than that of its last.
    End,
    /// That of its last.
    Last,
    /// Its one item.
    Item,
    /// Its seed.
    Seed,
    /// The folder for its outputs.
    Out,
    /// The folder that its next attempt gets back.
    Checkpoint,
    /// One value of its point, or the `stem` of its file.
    Axis(String),
    /// One of the node's `vars`.
    Node(String),
    /// An earlier stage, and a field of its result or `outputs`.
    Stage(String, String),
}

/// A part of a [`Template`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    /// Stays as it is.
    Text(String),
    /// Is replaced.
    Name(Name),
}

/// Text with placeholders.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    pieces: Vec<Piece>,
    /// Words in braces that are no placeholder, but look like one; each with the one that it resembles.
    unfilled: Vec<(String, Option<String>)>,
}

impl Template {
    /// Finds the placeholders that `work` gives a meaning to.
    pub fn parse(text: &str, work: &Work) -> Self {
        Self::parse_with(text, work, false)
    }

    /// Finds the placeholders in a word of a command's `run`, or in a value of its `env`.
    pub fn of_command(text: &str, keys: &Command) -> Self {
        Self::parse_with(text, &keys.work, keys.checkpoint_placeholder != Some(false))
    }

    pub(super) fn parse_with(text: &str, work: &Work, has_checkpoint: bool) -> Self {
        let (axes, mut template) = (axes(work), Self::default());
        let (script, mut warned) = (Script::new(text), BTreeSet::new());
        let (mut copied, mut from) = (0, 0);
        while let Some(open) = text[from..].find('{').map(|at| from + at) {
            from = open + 1;
            let Some(close) = text[from..].find(['{', '}']).map(|at| from + at) else {
                break;
            };
            let (before, word, after) = (&text[copied..open], &text[from..close], &text[close..]);
            if after.starts_with('{') || before.ends_with('$') || before.ends_with("${") {
                continue;
            }
            // An axis may have this name too, so it is not among those that are built in.
            let checkpoint = (has_checkpoint && word == CHECKPOINT).then_some(Name::Checkpoint);
            let Some(name) = known(word, &axes).or(checkpoint) else {
                let meant = near_miss(word, &axes);
                let is_suspect = meant.is_some()
                    || (looks_like_placeholder(word) && !script.has_own_brace(open));
                if is_suspect && warned.insert(word) {
                    template.unfilled.push((word.into(), meant));
                }
                continue;
            };
            template.push_text(before);
            if before.ends_with('{') && after.starts_with("}}") {
                template.push_text(word);
            } else {
                template.pieces.push(Piece::Name(name));
            }
            copied = close + 1;
            from = copied;
        }
        template.push_text(&text[copied..]);
        // These may yet turn out to be columns.
        if lacks_columns(work) {
            template.unfilled.clear();
        }
        template
    }

    /// Its placeholders.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Name(name) => Some(name),
            Piece::Text(_) => None,
        })
    }

    /// The words in braces that look like placeholders, but are none.
    pub fn unfilled(&self) -> impl Iterator<Item = &str> {
        self.unfilled.iter().map(|(word, _)| &**word)
    }

    /// Whether `other` gives the same text for every segment.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.pieces == other.pieces
    }

    /// Its text, if it has no placeholder.
    pub fn plain(&self) -> Option<&str> {
        match &self.pieces[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Replaces the placeholders that `value` has a value for.
    pub fn bind(
        &self,
        mut value: impl FnMut(&Name) -> Result<Option<String>, Error>,
    ) -> Result<Self, Error> {
        let mut bound = Self::default();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => bound.push_text(text),
                Piece::Name(name) => match value(name)? {
                    Some(text) => bound.push_text(&text),
                    None => bound.pieces.push(piece.clone()),
                },
            }
        }
        Ok(bound)
    }

    /// Joins what `text` gives for each piece, in order.
    pub fn fill(&self, text: impl FnMut(&Piece) -> String) -> String {
        self.pieces.iter().map(text).collect()
    }

    /// Notes what the value of `key` asks of nodes and stages, and warns of braces that nothing fills.
    pub fn analyze(&self, key: &str, analysis: &mut Analysis) {
        for name in self.names().cloned() {
            match name {
                Name::Node(var) => _ = analysis.node_vars.insert((key.into(), var)),
                Name::Stage(stage, field) => {
                    analysis.stage_fields.insert((key.into(), stage, field));
                }
                _ => {}
            }
        }
        for (word, meant) in &self.unfilled {
            let remedy = match meant {
                Some(meant) => format!("did you mean `{{{meant}}}`?"),
                None => format!("to substitute it, make `{word}` one of the names under `each`"),
            };
            let problem =
                format!("`{{{word}}}` is not a placeholder, so it is passed on unchanged");
            analysis.warn(key, &problem, &remedy);
        }
    }

    fn push_text(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pieces.push(Piece::Text(text.into())),
        }
    }
}

impl Name {
    /// The value of `{node.NAME}` on a node with these `vars`; nothing for other placeholders.
    pub fn of_node(&self, vars: &BTreeMap<String, String>) -> Result<Option<String>, Error> {
        let Name::Node(var) = self else {
            return Ok(None);
        };
        let lacking = || Error::Ineligible(format!("its node has no `{var}` under `vars`"));
        vars.get(var).cloned().map(Some).ok_or_else(lacking)
    }
}

/// Whether the items are the rows of a table that has not been read yet.
pub(crate) fn lacks_columns(work: &Work) -> bool {
    (work.each.as_ref()).is_some_and(|each| each.table.is_some() && each.columns.is_none())
}

/// The names of an item's parts.
fn axes(work: &Work) -> Vec<&str> {
    match &work.each {
        Some(each) if each.files.is_some() || each.folders.is_some() => vec!["stem"],
        Some(each) => each.names(),
        None => Vec::new(),
    }
}

fn known(word: &str, axes: &[&str]) -> Option<Name> {
    if let Some(var) = word.strip_prefix("node.") {
        return is_path(var).then(|| Name::Node(var.into()));
    }
    if let Some(rest) = word.strip_prefix("stages.") {
        let (stage, field) = rest.split_once('.').filter(|_| is_path(rest))?;
        return Some(Name::Stage(stage.into(), field.into()));
    }
    let built_in =
        || (BUILT_IN.into_iter()).find_map(|(text, name)| (text == word).then_some(name));
    (axes.contains(&word).then(|| Name::Axis(word.into()))).or_else(built_in)
}

fn is_path(text: &str) -> bool {
    text.split('.').all(is_name)
}

/// Whether `word` could be the name of an axis, and is not a statement of awk.
fn looks_like_placeholder(word: &str) -> bool {
    const AWK: [&str; 5] = ["print", "next", "exit", "getline", "nextfile"];
    let is_taken = AWK.contains(&word) || word == CHECKPOINT;
    is_name(word) && word.starts_with(char::is_alphabetic) && !is_taken
}

/// The placeholder that `word` is one typo away from.
fn near_miss(word: &str, axes: &[&str]) -> Option<String> {
    let word = word.trim();
    // `{}` and `{x}` are one typo away from too many words, and `{2}` is a regular expression's.
    if !is_path(word) || !word.starts_with(char::is_alphabetic) {
        return None;
    }
    let (head, tail) = word.split_once('.').unwrap_or((word, ""));
    let head = head.to_lowercase();
    let is_near = |name: &&str| {
        strsim::osa_distance(&head, &name.to_lowercase()) <= usize::from(head.len() > 1)
    };
    match tail {
        "" => (axes.iter().copied().chain(BUILT_IN.map(|(text, _)| text)))
            .find(is_near)
            .map(String::from),
        _ if is_near(&"node") => Some(format!("node.{tail}")),
        _ if is_near(&"stages") && tail.contains('.') => Some(format!("stages.{tail}")),
        _ if is_near(&"stages") => Some(format!("stages.{tail}.outputs")),
        _ => None,
    }
}
