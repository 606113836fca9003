//! A user's source, and the little that is read from it without a compiler: the names of `Out`'s
//! fields, which C++ cannot list, and its preprocessor lines.

use std::io::Read;

use crate::{Error, Inputs, text};

const BYTES_MAX: u64 = 1 << 20;
/// The harness has these already, on every device, with or without `c` and `.h`.
const HEADERS: [&str; 8] = [
    "assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib",
];

/// A source file.
pub struct Source {
    /// As messages show it. It can stand in a C string.
    pub name: String,
    /// With its `#include` lines blank.
    pub text: String,
    /// The macros that it defines, which must not reach the harness.
    pub macros: Vec<String>,
    /// The line of `struct Out`.
    pub out_line: usize,
    /// The line of `map`.
    pub map_line: usize,
    /// The fields of `Out`, each with its line.
    pub members: Vec<(String, usize)>,
    /// The line of a brace that has no partner, and what to say of it. `#if` may excuse it.
    pub stray_brace: Option<(usize, &'static str)>,
}

/// A word, a number or a mark, and its line.
type Token<'a> = (&'a str, usize);

impl Source {
    pub fn read(inputs: &Inputs) -> Result<Self, Error> {
        let (file, path) = inputs.file("source")?;
        let name = file
            .name
            .replace(|c: char| c.is_control() || "\"\\".contains(c), "_");
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(BYTES_MAX + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::Input(format!("cannot read {name}: {error}")))?;
        if bytes.len() as u64 > BYTES_MAX {
            let problem = "is larger than 1 MiB, the limit for a source; put data under `inputs`";
            return Err(Error::Input(format!("{name} {problem}")));
        }
        Self::parse(name, &text::decode(&bytes))
    }

    pub fn parse(name: String, text: &str) -> Result<Self, Error> {
        let refuse = |place: &str, problem: &str| Error::Input(format!("{name}{place}{problem}"));
        if text.contains('\0') {
            return Err(refuse(" ", "is not text"));
        }
        let bare = without_comments(text);
        let (mut kept, mut macros, mut tokens) = (String::new(), Vec::new(), Vec::new());
        let mut in_directive = false;
        for ((line, bare), number) in text.lines().zip(bare.lines()).zip(1..) {
            let mut line = line.to_string();
            match words(bare)[..] {
                _ if in_directive => {}
                ["#", "include", "<", header, ..] if is_given(header) => {
                    // Only up to the bracket, since a comment may open behind it.
                    line.replace_range(bare.find('#').unwrap_or(0)..end_of_include(bare), "");
                }
                ["#", "include", ..] => {
                    let problem = "a kernel is one file, and a GPU's compiler has no library: it \
                                   can include only C's assert, float, limits, math, stddef, \
                                   stdint, stdio and stdlib headers";
                    return Err(refuse(&format!(":{number}: "), problem));
                }
                ["#", "define", macro_name, ..] => macros.push(macro_name.into()),
                ["#", ..] => {}
                ref all => tokens.extend(all.iter().map(|word| (*word, number))),
            }
            in_directive = (in_directive || bare.trim_start().starts_with('#'))
                && bare.trim_end().ends_with('\\');
            kept = kept + &line + "\n";
        }
        let stray_brace = stray_brace(&tokens);
        let (out_line, body) = out(&tokens).ok_or_else(|| match stray_brace {
            Some((line, problem)) => refuse(&format!(":{line}: "), problem),
            None => refuse(" ", "does not define `struct Out { ... };`"),
        })?;
        let map = (tokens.windows(2)).find(|pair| (pair[0].0, pair[1].0) == ("map", "("));
        let map = map.ok_or_else(|| refuse(" ", &format!("does not define `{MAP}`")))?;
        Ok(Self {
            text: kept,
            macros,
            out_line,
            map_line: map[0].1,
            members: members(body),
            stray_brace,
            name,
        })
    }

    /// Whether it names `float`, or a literal or a function of that type.
    pub fn may_use_float(&self) -> bool {
        let is_float = |word: &str| match word.strip_suffix(['f', 'F']) {
            Some(stem) if word.starts_with(|c: char| c.is_ascii_digit()) => {
                !stem.contains(['x', 'X'])
            }
            Some(stem) => ["uniform", "sqrt"].contains(&stem),
            None => word == "float",
        };
        words(&without_comments(&self.text))
            .into_iter()
            .any(is_float)
    }
}

/// The form of the user's function.
pub const MAP: &str = "HETMR_FN void map(unsigned long long item, Rng &rng, Out &out)";

fn is_given(header: &str) -> bool {
    (HEADERS.iter()).any(|given| header == *given || header.strip_prefix('c') == Some(given))
}

fn end_of_include(line: &str) -> usize {
    line.find('>').map_or(line.len(), |at| at + 1)
}

/// `text` with spaces for each byte of its comments and its quoted text.
pub fn without_comments(text: &str) -> String {
    let (mut bare, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str, from: usize| {
            (rest[from..].find(end)).map_or(rest.len(), |at| from + at + end.len())
        };
        // After a digit, a quote mark groups digits.
        let in_word = bare.ends_with(|last: char| last.is_ascii_alphanumeric());
        let blank = match first {
            '/' if rest.starts_with("//") => until("\n", 2),
            '/' if rest.starts_with("/*") => until("*/", 2),
            '"' => quoted(rest),
            '\'' if !in_word => quoted(rest),
            _ => 0,
        };
        match blank {
            0 => bare.push(first),
            _ => {
                bare.extend((rest.bytes().take(blank)).map(|b| if b == b'\n' { '\n' } else { ' ' }))
            }
        }
        rest = &rest[blank.max(first.len_utf8())..];
    }
    bare
}

/// How many bytes the quoted text at the start of `rest` has.
fn quoted(rest: &str) -> usize {
    let mut is_escaped = false;
    let closes = |&(_, byte): &(usize, u8)| {
        let closes = !is_escaped && (byte == rest.as_bytes()[0] || byte == b'\n');
        is_escaped = !is_escaped && byte == b'\\';
        closes
    };
    let close = rest.bytes().enumerate().skip(1).find(closes);
    close.map_or(rest.len(), |(at, _)| at + 1)
}

fn in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(line: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), line.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|letter| !in_word(letter)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

fn stray_brace(tokens: &[Token]) -> Option<(usize, &'static str)> {
    let mut open = Vec::new();
    for &(word, line) in tokens {
        match word {
            "{" => open.push(line),
            "}" if open.pop().is_none() => return Some((line, "this `}` closes nothing")),
            _ => {}
        }
    }
    Some((open.pop()?, "a `}` is missing in what begins here"))
}

/// How many tokens there are up to the bracket that closes the first one, with both.
fn bracketed(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let closes = |(word, _): &Token| {
        depth += i32::from("([{".contains(word)) - i32::from(")]}".contains(word));
        depth <= 0
    };
    (tokens.iter().position(closes)).map_or(tokens.len(), |at| at + 1)
}

/// The line of `struct Out {` or of `typedef struct {...} Out`, and what follows the brace.
fn out<'a>(tokens: &'a [Token<'a>]) -> Option<(usize, &'a [Token<'a>])> {
    let word = |at: usize| tokens.get(at).map_or("", |token| token.0);
    let mut at = 0;
    while at < tokens.len() {
        let length = bracketed(&tokens[at..]);
        let is_named = at >= 2 && (word(at - 2), word(at - 1)) == ("struct", "Out");
        if word(at) == "{"
            && (is_named || (word(at + length), word(at + length + 1)) == ("Out", ";"))
        {
            return Some((tokens[at].1, &tokens[at + 1..at + length]));
        }
        at += length;
    }
    None
}

/// The data members that `body` declares.
fn members(mut body: &[Token]) -> Vec<(String, usize)> {
    let mut members = Vec::new();
    // The last name of the declarator so far, and what the rest of it can no longer be.
    let (mut name, mut is_named, mut is_data, mut angles) = (None, false, true, 0);
    while let Some(&(word, line)) = body.first() {
        let mut length = bracketed(body);
        match word {
            "static" | "using" | "typedef" | "friend" | "template" | "operator" => is_data = false,
            "alignas" | "decltype" | "__attribute__" => length += bracketed(&body[1..]),
            "struct" | "enum" | "union" | "class" if !is_named => {
                let opens = body.iter().take(6).position(|token| "{;".contains(token.0));
                if let Some(at) = opens.filter(|at| body[*at].0 == "{") {
                    length = at + bracketed(&body[at..]);
                }
            }
            // A shift, as in `Counts<1 << 8>`.
            "<" if body.get(1).is_some_and(|next| next.0 == "<") => length = 2,
            "<" if !is_named => angles += 1,
            ">" if angles > 0 => angles -= 1,
            _ if angles > 0 && word != ";" => {}
            "(" if !is_named => is_data = false,
            "{" if !is_data => (name, is_named, is_data) = (None, false, true),
            "=" | "{" => is_named = true,
            "," | ";" => {
                members.extend(name.take().filter(|_| is_data));
                (is_named, angles) = (false, 0);
                is_data |= word == ";";
            }
            _ if !is_named && word.starts_with(|c: char| in_word(c) && !c.is_numeric()) => {
                name = Some((word.to_string(), line));
            }
            _ => {}
        }
        body = &body[length..];
    }
    members
}
