//! A compiler's log, told in limits of the user's file alone.

use super::program::{HARNESS, PRELUDE, TICK};
use super::source::Source;
use crate::Error;

/// Later errors mostly follow from earlier ones.
const SHOWN_MAX: usize = 5;
const LETTERS_MAX: usize = 300;

/// One error.
struct Diagnostic<'a> {
    file: &'a str,
    line: usize,
    column: Option<usize>,
    words: &'a str,
}

/// Why `compiler` failed: [`Error::Input`] if the source is at fault, and else [`Error::Ineligible`].
pub fn explain(log: &str, compiler: &str, source: &Source) -> Error {
    let mut all: Vec<_> = log.lines().filter_map(diagnostic).collect();
    let name = &source.name;
    // With a brace astray, the compiler complains of the harness that has slipped in or out.
    if let Some((line, words)) = source.stray_brace.filter(|_| !all.is_empty()) {
        all = vec![Diagnostic {
            file: name,
            line,
            column: None,
            words,
        }];
    }
    let own = all.iter().filter(|it| it.file == name);
    let mut told: Vec<_> = own.map(|it| shown(it, source)).collect();
    if told.is_empty() {
        told.extend(log.lines().filter_map(|line| undefined(line, name)));
    }
    // What the source asked of the harness, such as `Counts` of a type that is no number.
    let asked_at = log.lines().find_map(|line| mention(line, name));
    if let Some(first) = all.first().filter(|_| told.is_empty())
        && (first.file == HARNESS || (first.file == PRELUDE && asked_at.is_some()))
    {
        let line = asked_at.unwrap_or(source.out_line);
        told.push(shown(
            &Diagnostic {
                line,
                column: None,
                ..*first
            },
            source,
        ));
    }
    if told.is_empty() {
        let end: Vec<_> = log.lines().take(SHOWN_MAX).map(short).collect();
        let end = end.join("\n");
        return Error::Ineligible(format!("{compiler} does not work, or lacks C++17:\n{end}"));
    }
    let mut seen = std::collections::BTreeSet::new();
    told.retain(|one| seen.insert(one.clone()));
    if told.len() > SHOWN_MAX {
        told[SHOWN_MAX] = format!("and {} more", told.len() - SHOWN_MAX);
        told.truncate(SHOWN_MAX + 1);
    }
    let told = told.join("\n");
    Error::Input(format!("{name} does not compile with {compiler}:\n{told}"))
}

/// The warnings about the user's file.
pub fn warnings(log: &str, source: &Source) -> String {
    let is_own = |line: &&str| line.starts_with(&source.name) && line.contains(": warning");
    let own = log.lines().filter(is_own);
    own.map(|line| short(line) + "\n").collect()
}

/// Reads `FILE:LINE:COLUMN: error: WORDS`, or NVRTC's `FILE(LINE): error: WORDS`.
fn diagnostic(line: &str) -> Option<Diagnostic<'_>> {
    let marks = [": error", ": fatal error", ": catastrophic error"];
    let (place, rest) = marks.iter().find_map(|mark| line.split_once(mark))?;
    let words = rest.split_once(": ")?.1;
    let (place, last) = match place.strip_suffix(')') {
        Some(place) => place.rsplit_once('(')?,
        None => place.rsplit_once(':')?,
    };
    let last = last.parse().ok()?;
    let earlier = (place.rsplit_once(':')).and_then(|(file, it)| Some((file, it.parse().ok()?)));
    let (file, line, column) = match earlier {
        Some((file, line)) => (file, line, Some(last)),
        None => (place, last, None),
    };
    Some(Diagnostic {
        file,
        line,
        column,
        words,
    })
}

/// The line of `file` that a note names.
fn mention(note: &str, file: &str) -> Option<usize> {
    let number = match note.strip_prefix(file) {
        Some(rest) => rest.get(1..)?,
        None => note.strip_suffix(file)?.rsplit_once("at line ")?.1,
    };
    number
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// A linker's word of a function that has no body.
fn undefined(line: &str, file: &str) -> Option<String> {
    let marks = [
        "undefined reference to ",
        "undefined symbol: ",
        "Unresolved extern function ",
    ];
    let (_, what) = marks.iter().find_map(|mark| line.split_once(mark))?;
    let plain = |mangled: &str| {
        let name = mangled.trim_start_matches(|c: char| c.is_ascii_digit());
        let length = mangled[..mangled.len() - name.len()].parse().ok()?;
        Some(format!("`{}`", name.get(..length)?))
    };
    let unmangled = what
        .split_once("_ZN5hetmr4user")
        .and_then(|(_, it)| plain(it));
    let what = unmangled.as_deref().unwrap_or(what);
    Some(format!(
        "{file}: {} is declared, and never defined",
        short(what)
    ))
}

fn shown(diagnostic: &Diagnostic, source: &Source) -> String {
    let Diagnostic {
        line,
        column,
        words,
        ..
    } = *diagnostic;
    // Our own assertions speak for themselves, however the compiler wraps them.
    let ours = words
        .starts_with("static")
        .then(|| words.find(TICK))
        .flatten();
    let (words, column) = match ours {
        Some(at) => (words[at..].trim_end_matches('"').replace(TICK, "`"), None),
        None => (words.into(), column),
    };
    let code = source
        .text
        .lines()
        .nth(line.wrapping_sub(1))
        .unwrap_or_default();
    let mut shown = format!(
        "{}:{line}: {}\n{line:>5} | {}",
        source.name,
        short(&words),
        short(code)
    );
    let before = column.and_then(|column| code.get(..column.checked_sub(1)?));
    if let Some(before) = before.filter(|it| it.len() < LETTERS_MAX && !code.contains('\t')) {
        shown += &format!("\n      | {:1$}^", "", before.chars().count());
    }
    shown
}

fn short(text: &str) -> String {
    let plain = text.replace("hetmr::user::", "").replace("hetmr::", "");
    plain.chars().take(LETTERS_MAX).collect()
}
