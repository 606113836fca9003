//! Text to a tree, with syntax errors put in users' terms.

use std::cell::Cell;

use serde::de::DeserializeSeed;
use serde_yaml::Deserializer;

use super::diagnostics::{Diagnostics, Place};
use super::tree::{Kind, Node};
use super::visit::{DEPTH_MAX, FirstPass, SecondPass, Structure, for_first_pass};

/// The scanner's time is quadratic in open brackets, so it is not shown more than this many.
const BRACKETS_MAX: usize = 256;
const SMALLEST_PLAN: &str = "a plan needs at least `problem: {kind: nqueens, size: 8}`";

/// Why text is not one YAML document.
struct Syntax {
    at: usize,
    problem: String,
    remedy: &'static str,
}

/// The plan in a file, unless its syntax hides it.
pub(super) fn parse_file(
    name: &str,
    mut text: String,
    diagnostics: &mut Diagnostics,
) -> Option<Node> {
    if document(&text, 0, 0).is_err() {
        // Text copied from a web page has no-break spaces, which YAML does not take for spaces.
        if let Some(start) = text.find('\u{a0}') {
            let (source, end) = (diagnostics.next_source(), start + 1);
            let problem =
                "this no-break space, and any other in the plan, is read as an ordinary space";
            diagnostics.warn(Place { source, start, end }, problem, "replace them");
        }
        text = replace_tabs(name, text.replace('\u{a0}', " "), diagnostics);
    }
    let root = parse(name, text, 0, diagnostics)?;
    if let Kind::Null(_) = root.kind {
        diagnostics.add(root.place, "the plan is empty", SMALLEST_PLAN);
        return None;
    }
    Some(root)
}

/// The YAML in `text` from byte `from` on.
pub(super) fn parse(
    name: &str,
    text: String,
    from: usize,
    diagnostics: &mut Diagnostics,
) -> Option<Node> {
    let source = diagnostics.next_source();
    let root = match document(&text, from, source) {
        Ok(mut root) => {
            root.resolve(diagnostics);
            Some(root)
        }
        Err(Syntax {
            at,
            problem,
            remedy,
        }) => {
            // The end of the text has no line to show.
            let last = text.trim_end().len().saturating_sub(1);
            let start = text.floor_char_boundary(at.min(last));
            let end = start;
            diagnostics.add(Place { source, start, end }, problem, remedy);
            None
        }
    };
    diagnostics.add_source(name, text);
    root
}

fn document(text: &str, from: usize, source: usize) -> Result<Node, Syntax> {
    let yaml = &text[from..];
    let located = |error: serde_yaml::Error| explain(&error, from);
    if let Some(at) = too_many_brackets(yaml) {
        let problem = format!("over the limit of {DEPTH_MAX} levels of nesting");
        return Err(Syntax {
            at: from + at,
            problem,
            remedy: "nest less deeply",
        });
    }
    let near = Place {
        source,
        start: from,
        end: from,
    };
    let first_pass = FirstPass {
        depth: 0,
        values: &Cell::new(0),
        text_bytes: &Cell::new(0),
    };
    let (shortened, text_bytes, mut found) = (for_first_pass(yaml), &Cell::new(0), None);
    for (first, second) in Deserializer::from_str(&shortened).zip(Deserializer::from_str(yaml)) {
        let structure = &first_pass.deserialize(first).map_err(located)?;
        // Markers such as a closing `---` leave empty documents.
        if let Structure::Null = structure {
            continue;
        }
        let fill = SecondPass {
            structure,
            source: text,
            near,
            text_bytes,
        };
        let mut root = fill.deserialize(second).map_err(located)?;
        root.place = root
            .entries()
            .first()
            .map_or(root.place, |first| first.place);
        if found.is_some() {
            return Err(Syntax {
                at: root.place.start,
                problem: "a second YAML document starts here".into(),
                remedy: "keep one plan in each file",
            });
        }
        found = Some(root);
    }
    let kind = Kind::Null(yaml.trim().into());
    Ok(found.unwrap_or(Node { place: near, kind }))
}

fn too_many_brackets(text: &str) -> Option<usize> {
    let mut open = 0usize;
    text.bytes().position(|byte| {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
        open > BRACKETS_MAX
    })
}

fn explain(error: &serde_yaml::Error, from: usize) -> Syntax {
    let message = error.to_string();
    // The snippet shows the place, and a path through aliases can be very long.
    let problem = message.split(" at line ").next().unwrap_or_default();
    let problem = problem
        .find("over the limit")
        .map_or(problem, |at| &problem[at..]);
    let remedies = [
        ("limit", "make the plan smaller or flatter"),
        (
            "mapping values are not allowed",
            "check the indent, and quote text that holds `: `",
        ),
        (
            "could not find expected ':'",
            "write `key: value` on the line before, with a space",
        ),
        (
            "did not find expected key",
            "line this up with the keys beside it",
        ),
        (
            "did not find expected ','",
            "close the brackets before this, or add a comma",
        ),
        ("<document start>", "quote text that starts with `{` or `[`"),
        ("end of stream", "close the quotes"),
        ("unknown anchor", "define it first, as `&name`"),
        ("control characters", "save the plan as plain text"),
        (
            "cannot start any token",
            "quote text that starts with this character",
        ),
    ];
    let known = remedies.iter().find(|(words, _)| problem.contains(words));
    Syntax {
        at: from + error.location().map_or(0, |location| location.index()),
        problem: problem.into(),
        remedy: known.map_or(
            "expected YAML: `key: value` lines, indented with spaces",
            |k| k.1,
        ),
    }
}

/// Reports lines indented with tabs, and gives the text with spaces instead, so that the plan's
/// other mistakes are found in the same go. On blank and comment lines a tab is no mistake.
fn replace_tabs(name: &str, text: String, diagnostics: &mut Diagnostics) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let (source, mut start) = (diagnostics.next_source(), 0);
    for line in text.split_inclusive('\n') {
        let (margin, rest) = line.split_at(indent(line));
        if margin.contains('\t') && !rest.trim().is_empty() && !rest.starts_with('#') {
            let place = Place {
                source,
                start,
                end: start + margin.len(),
            };
            diagnostics.add(
                place,
                "this line is indented with a tab",
                "indent with spaces",
            );
        }
        start += line.len();
    }
    let with_tab_width = |width: usize| -> String {
        let replace = |line: &str| {
            let (margin, rest) = line.split_at(indent(line));
            margin.replace('\t', &" ".repeat(width)) + rest
        };
        text.split_inclusive('\n').map(replace).collect()
    };
    let mut tries = [2, 4, 8]
        .into_iter()
        .filter(|_| text.contains('\t'))
        .map(with_tab_width);
    let replaced = tries.find(|replaced| document(replaced, 0, 0).is_ok());
    let replaced = replaced.unwrap_or_else(|| with_tab_width(2));
    diagnostics.add_source(name, text);
    replaced
}
