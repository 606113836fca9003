//! Patterns as a shell has them: `*`, `?`, `[a-z]`, `**` and `{a,b}`.

use glob::{MatchOptions, Pattern};

const ALTERNATIVES_MAX: usize = 1000;

/// A pattern with its braces expanded.
pub struct Glob(Vec<Pattern>);

impl Glob {
    /// The error is a phrase to follow the pattern.
    pub fn new(text: &str) -> Result<Self, String> {
        // A file's name may hold braces too.
        let (mut plain, mut waiting) = (vec![text.to_owned()], expand_once(text));
        while let Some(text) = waiting.pop() {
            match expand_once(&text) {
                more if more.is_empty() => plain.push(text),
                more => waiting.extend(more),
            }
            if plain.len() + waiting.len() > ALTERNATIVES_MAX + 1 {
                return Err(format!(
                    "has more than {ALTERNATIVES_MAX} alternatives, which is the limit"
                ));
            }
        }
        let mut patterns: Vec<_> = plain.iter().map(|text| Pattern::new(text)).collect();
        if patterns.len() > 1 && patterns[0].is_err() {
            _ = patterns.remove(0);
        }
        let patterns = patterns.into_iter().collect::<Result<_, _>>();
        patterns
            .map(Self)
            .map_err(|error| format!("is not a pattern: {}", error.msg))
    }

    /// Whether it matches `path`. `*` stays within one folder, and does not match a leading dot.
    pub fn matches(&self, path: &str) -> bool {
        self.matches_with(path, true)
    }

    /// As [`Self::matches`], but for hidden files too.
    pub fn matches_hidden_too(&self, path: &str) -> bool {
        self.matches_with(path, false)
    }

    fn matches_with(&self, path: &str, require_literal_leading_dot: bool) -> bool {
        let options = MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot,
        };
        self.0
            .iter()
            .any(|pattern| pattern.matches_with(path, options))
    }

    /// The folders that hold every match, each with how many levels to search.
    pub fn roots(&self) -> Vec<(String, usize)> {
        let root = |pattern: &Pattern| {
            let parts: Vec<_> = pattern.as_str().split('/').collect();
            let fixed = parts
                .iter()
                .take_while(|part| !part.contains(['*', '?', '[']))
                .count();
            let depth = if parts.contains(&"**") {
                usize::MAX
            } else {
                parts.len() - fixed
            };
            (parts[..fixed].join("/"), depth)
        };
        let mut roots: Vec<_> = self.0.iter().map(root).collect();
        roots.sort();
        roots.dedup();
        roots
    }
}

/// Whether `text` has a character that is special in a pattern.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// `path` and each folder above it.
pub fn with_folders(path: &str) -> impl Iterator<Item = &str> {
    (path.match_indices('/').map(|(at, _)| &path[..at])).chain([path])
}

/// `text` with each alternative of its first innermost `{a,b}`; nothing if it has none.
fn expand_once(text: &str) -> Vec<String> {
    let group = text.match_indices('}').find_map(|(close, _)| {
        let (before, inside) = text[..close].rsplit_once('{')?;
        (inside.contains(',') && !inside.contains('}')).then_some((
            before,
            inside,
            &text[close + 1..],
        ))
    });
    let Some((before, inside, after)) = group else {
        return Vec::new();
    };
    inside
        .split(',')
        .map(|choice| format!("{before}{choice}{after}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_nest_and_also_stand_for_themselves() {
        let glob = Glob::new("{a,b/c}/*.{fq,fastq{,.gz}}").unwrap();
        for path in ["a/x.fq", "b/c/x.fastq", "a/x.fastq.gz"] {
            assert!(glob.matches(path), "{path}");
        }
        for path in ["b/x.fq", "a/x.fq.gz", "a/.x.fq", "a/b/x.fq"] {
            assert!(!glob.matches(path), "{path}");
        }
        assert!(Glob::new("{x}-{a,b}").unwrap().matches("{x}-b"));
        assert!(Glob::new("{a,b}*").unwrap().matches("{a,b}.txt"));
        assert!(Glob::new(&"{a,b}".repeat(40)).is_err());
    }
}
