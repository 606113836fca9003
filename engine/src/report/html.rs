//! Markup in which text stays text: whatever [`html!`] is given is escaped, unless it is markup.

use std::fmt::{self, Display, Formatter, Write};
use std::ops::AddAssign;

use crate::format::{clipped, printable_lines};

/// Longer text is cut, so that one name cannot swell the page.
const CHARS_MAX: usize = 4000;

/// Markup that only [`html!`] can make.
#[derive(Debug, Clone, Default)]
pub struct Html(String);

/// As `format!`. `concat!` keeps it from capturing a variable, which would not be escaped.
macro_rules! html {
    ($template:expr $(, $part:expr)* $(,)?) => {
        $crate::report::html::Html::from_template(format!(
            concat!($template) $(, $crate::report::html::Escaped(&$part))*
        ))
    };
}
pub(super) use html;

impl Html {
    /// For [`html!`] alone.
    pub fn from_template(markup: String) -> Self {
        Self(markup)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Html> for String {
    fn from(html: Html) -> String {
        html.0
    }
}

impl AddAssign for Html {
    fn add_assign(&mut self, more: Html) {
        self.0 += &more.0;
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(String::from).collect())
    }
}

/// What can stand between tags, or in an attribute's quotes.
pub trait Part {
    fn write(&self, out: &mut Formatter) -> fmt::Result;
}

/// Shows a [`Part`].
pub struct Escaped<'a>(pub &'a dyn Part);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.write(out)
    }
}

impl Part for Html {
    fn write(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Part for &str {
    fn write(&self, out: &mut Formatter) -> fmt::Result {
        let text = printable_lines(&clipped(self, CHARS_MAX));
        text.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            _ => out.write_char(c),
        })
    }
}

impl Part for String {
    fn write(&self, out: &mut Formatter) -> fmt::Result {
        self.as_str().write(out)
    }
}

impl<T: Part> Part for &T {
    fn write(&self, out: &mut Formatter) -> fmt::Result {
        T::write(self, out)
    }
}

impl<T: Part> Part for Option<T> {
    fn write(&self, out: &mut Formatter) -> fmt::Result {
        self.iter().try_for_each(|part| part.write(out))
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Part for $type {
            fn write(&self, out: &mut Formatter) -> fmt::Result {
                Display::fmt(self, out)
            }
        }
    )*};
}
numbers!(u32, u64, usize, f64);

/// The first `most` of `things`, and a line that says how many are left out.
pub fn some<T>(
    things: impl IntoIterator<Item = T>,
    most: usize,
    show: impl FnMut(T) -> Html,
) -> (Html, Html) {
    let mut things = things.into_iter();
    let shown = things.by_ref().take(most).map(show).collect();
    let rest = match things.count() {
        0 => Html::default(),
        more => html!("<p class='note'>The run's files have {} more.</p>", more),
    };
    (shown, rest)
}

/// A titled part of the page, unless it has nothing to show.
pub fn section(id: &str, title: &str, note: &str, body: Html) -> Html {
    let note = (!note.is_empty()).then(|| html!("<p class='note'>{}</p>", note));
    match body.is_empty() {
        true => body,
        false => html!(
            "<section id='{}'><h2>{}</h2>{}{}</section>\n",
            id,
            title,
            note,
            body
        ),
    }
}

/// One entry of a `<dl>`.
pub fn fact(name: &str, value: impl Part) -> Html {
    html!("<div><dt>{}</dt><dd>{}</dd></div>", name, value)
}

/// `part` of `whole` as a percentage for a style, whatever a record says that they are.
pub fn extent(part: f64, whole: f64) -> f64 {
    let ratio = part / whole;
    if ratio > 0.0 {
        ratio.min(1.0) * 100.0
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_once_and_markup_never() {
        let inner = html!("<b title='{}'>{:.1}</b>", "'\"><&\u{1b}", 0.25 + 1.0 / 3.0);
        assert_eq!(
            String::from(html!("<p>{}</p>", inner)),
            r"<p><b title='&#39;&#34;&#62;&#60;&#38;\u{1b}'>0.6</b></p>"
        );
    }
}
