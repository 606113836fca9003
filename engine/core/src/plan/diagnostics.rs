//! Mistakes in a plan, each with its place and what would be right.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::Error;

/// More than this many are counted but not shown.
const SHOWN_MAX: usize = 50;

/// Some bytes of one source.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Debug, PartialEq, Eq)]
struct Diagnostic {
    place: Place,
    problem: String,
    remedy: String,
}

/// The texts that a plan came from (its file, and each `--set`), and what is wrong in them.
#[derive(Debug, Default)]
pub(super) struct Diagnostics {
    sources: Vec<(String, String)>,
    found: Vec<Diagnostic>,
    /// Those that do not stop the plan.
    warnings: Vec<Diagnostic>,
}

impl Diagnostics {
    /// The number that the next source will have.
    pub fn next_source(&self) -> usize {
        self.sources.len()
    }

    pub fn add_source(&mut self, name: &str, text: String) {
        self.sources.push((name.into(), text));
    }

    pub fn add(&mut self, place: Place, problem: impl Into<String>, remedy: impl Into<String>) {
        self.found.push(Diagnostic {
            place,
            problem: problem.into(),
            remedy: remedy.into(),
        });
    }

    pub fn warn(&mut self, place: Place, problem: impl Into<String>, remedy: impl Into<String>) {
        self.add(place, problem, remedy);
        self.warnings.extend(self.found.pop());
    }

    pub fn warnings(&self) -> Vec<String> {
        let line = |warning: &Diagnostic| {
            let place = self.locate(warning.place);
            format!("{place}: {}; {}", warning.problem, warning.remedy)
        };
        self.warnings.iter().take(SHOWN_MAX).map(line).collect()
    }

    /// The name of its source, and its line.
    pub fn locate(&self, place: Place) -> String {
        format!("{}:{}", self.sources[place.source].0, self.line(place) + 1)
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn line(&self, place: Place) -> usize {
        let before = &self.sources[place.source].1.as_bytes()[..place.start];
        before.iter().filter(|&&byte| byte == b'\n').count()
    }

    fn render(&self, mistake: &Diagnostic) -> String {
        let (name, text) = &self.sources[mistake.place.source];
        let Place { start, end, .. } = mistake.place;
        let label = AnnotationKind::Primary
            .span(start..end)
            .label(&mistake.remedy);
        let snippet = Snippet::source(text).path(name).annotation(label);
        let report = [Level::ERROR
            .primary_title(&mistake.problem)
            .element(snippet)];
        Renderer::plain().render(&report)
    }
}

impl From<Diagnostics> for Error {
    fn from(mut diagnostics: Diagnostics) -> Self {
        let mut found = std::mem::take(&mut diagnostics.found);
        found.sort_by_key(|mistake| mistake.place);
        found.dedup();
        let hidden = found.len().saturating_sub(SHOWN_MAX);
        found.truncate(SHOWN_MAX);
        // A file with tabs is two sources, as written and with spaces, whose lines agree.
        found.sort_by_cached_key(|mistake| {
            let is_override =
                diagnostics.sources[mistake.place.source].0 != diagnostics.sources[0].0;
            (is_override, diagnostics.line(mistake.place))
        });
        let mut reports: Vec<_> = found
            .iter()
            .map(|mistake| diagnostics.render(mistake))
            .collect();
        if hidden > 0 {
            reports.push(format!("and {hidden} more mistakes"));
        }
        Error::Plan(reports.join("\n\n"))
    }
}

/// The start of a user's text, for quoting in a message.
pub(super) fn excerpt(text: &str) -> String {
    crate::format::clipped(&text.replace('\n', " "), 60)
}

/// "`a`, `b` or `c`", from words that are quoted already.
pub(super) fn either(choices: &[String]) -> String {
    match choices {
        [] => "nothing".into(),
        [only] => only.clone(),
        [rest @ .., last] => format!("{} or {last}", rest.join(", ")),
    }
}

/// The choice that `word` is probably a typo for.
pub(super) fn near_miss<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let word = excerpt(word).to_lowercase();
    let distance = |choice: &str| strsim::damerau_levenshtein(&word, choice);
    (choices.iter().copied())
        .filter(|choice| distance(choice) <= (choice.len() / 3).clamp(1, 3))
        .min_by_key(|choice| distance(choice))
}

/// Names the near miss of `word`, or else all the choices.
pub(super) fn suggest(word: &str, choices: &[&str]) -> String {
    if let Some(choice) = near_miss(word, choices) {
        return format!("did you mean `{choice}`?");
    }
    let quoted: Vec<_> = choices.iter().map(|choice| format!("`{choice}`")).collect();
    format!("expected {}", either(&quoted))
}
