//! Signs that braces in a word of `run` belong to the script's own language.

/// How far before a brace the backslash of a LaTeX command is looked for.
const COMMAND_CHARS_MAX: usize = 64;

/// Text that may be a script. Braces are named by their byte offset in it.
pub(super) struct Script<'a> {
    text: &'a str,
    first_f_string: Option<usize>,
    last_format_call: Option<usize>,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut quotes = text.match_indices(['"', '\'']).map(|(at, _)| at);
        let has_f_prefix = |at: &usize| {
            let mut words = text[..*at].rsplit(|c: char| !c.is_alphanumeric() && !".-".contains(c));
            let word = words.next().unwrap_or_default();
            ["f", "fr", "rf"]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
        };
        Self {
            text,
            first_f_string: quotes.find(has_f_prefix),
            last_format_call: text.rfind(".format(").max(text.rfind(".format_map(")),
        }
    }

    /// Whether the brace at `at` seems to belong to the script's language.
    pub fn has_own_brace(&self, at: usize) -> bool {
        self.is_in_format_string(at) || self.is_in_markup(at)
    }

    /// Whether the brace at `at` may be Python's.
    fn is_in_format_string(&self, at: usize) -> bool {
        self.first_f_string.is_some_and(|start| start < at) || self.last_format_call > Some(at)
    }

    /// Whether the brace at `at` seems to be that of LaTeX, Perl, Ruby or a template.
    fn is_in_markup(&self, at: usize) -> bool {
        let before = &self.text[..at];
        let word = before.chars().rev().take_while(|c| !c.is_whitespace());
        before.ends_with(['{', '%', '@', '#']) || word.take(COMMAND_CHARS_MAX).any(|c| c == '\\')
    }
}
