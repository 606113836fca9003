//! Whether `{checkpoint}` is a placeholder in a command. The first release passed it on as text, and
//! scripts have variables of that name.

use hetmr_schemas::own::Command;

use super::placeholder::{CHECKPOINT, Template, lacks_columns};
use super::script::Script;
use crate::Analysis;

/// The value of `checkpoint_placeholder`, with its default; nothing if it makes no difference.
pub fn resolve(keys: &Command) -> Option<bool> {
    let mut texts = affected(keys).map(|(_, text)| text).peekable();
    texts.peek()?;
    // A column may have this name, so a script's own use of it cannot be told.
    let default = || lacks_columns(&keys.work) || !texts.all(is_scripts_own);
    Some(keys.checkpoint_placeholder.unwrap_or_else(default))
}

/// Warns if the word is left to the script, and the plan has not asked for that.
pub fn analyze(keys: &Command, analysis: &mut Analysis) {
    if keys.checkpoint_placeholder.is_none()
        && resolve(keys) == Some(false)
        && let Some((key, _)) = affected(keys).next()
    {
        analysis.warn(
            &key,
            "`{checkpoint}` seems to be the script's own, so it is passed on unchanged",
            "write `checkpoint_placeholder: false` if that is right, or `true` for hetmr's folder",
        );
    }
}

/// The keys and texts that the choice changes.
fn affected(keys: &Command) -> impl Iterator<Item = (String, &str)> {
    let run = (keys.run.iter().enumerate()).map(|(at, word)| (format!("run.{at}"), &*word.0));
    let env = (keys.env.iter()).map(|(name, value)| (format!("env.{name}"), &*value.0));
    run.chain(env).filter(|(_, text)| {
        let parse = |has_checkpoint| Template::parse_with(text, &keys.work, has_checkpoint);
        text.contains(CHECKPOINT) && !parse(true).is_same(&parse(false))
    })
}

/// Whether every `{checkpoint}` is in a template's double braces, or uses a variable of the script.
fn is_scripts_own(text: &str) -> bool {
    let mut tokens = text.split(|c: char| !c.is_alphanumeric() && !"_-./{$".contains(c));
    let has_variable = tokens.any(|token| token == CHECKPOINT);
    let script = Script::new(text);
    text.match_indices("{checkpoint}").all(|(at, _)| {
        text[..at].ends_with(['$', '{']) || (has_variable && script.has_own_brace(at))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_word_is_left_only_to_a_script_that_has_its_own() {
        for (text, expected) in [
            ("{checkpoint}", Some(true)),
            ("train checkpoint={checkpoint}/last.pt", Some(true)),
            (r#"train "a.f" --checkpoint {checkpoint}"#, Some(true)),
            (r#"open(f"{checkpoint}/{step}")"#, Some(true)),
            (
                r#"checkpoint = "{checkpoint}"; f"{checkpoint}""#,
                Some(true),
            ),
            ("echo {{checkpoint}} > {checkpoint}/a", Some(true)),
            (
                r#"for checkpoint in all: load(f"{checkpoint}")"#,
                Some(false),
            ),
            ("'{checkpoint}.pt'.format(checkpoint=3)", Some(false)),
            ("checkpoint=3; F'{checkpoint}'", Some(false)),
            (r##"checkpoint = 3; puts "#{checkpoint}""##, Some(false)),
            (r#"printf "a\n{checkpoint}" @{checkpoint}/b"#, Some(true)),
            ("render {{checkpoint}}", Some(false)),
            ("checkpoint=a; cat ${checkpoint}", None),
            ("--checkpoint", None),
        ] {
            let mut keys: Command = serde_json::from_value(json!({"run": ["a", text]})).unwrap();
            assert_eq!(resolve(&keys), expected, "{text}");
            let mut analysis = Analysis::default();
            analyze(&keys, &mut analysis);
            let is_silent = analysis.diagnostics.is_empty();
            assert_eq!(is_silent, expected != Some(false), "{text}");

            for given in [true, false] {
                keys.checkpoint_placeholder = Some(given);
                assert_eq!(resolve(&keys), expected.and(Some(given)), "{text}");
            }
        }
    }

    #[test]
    fn an_axis_keeps_the_name() {
        let keys = json!({"run": ["{checkpoint}"], "each": {"grid": {"checkpoint": ["a"]}}});
        assert_eq!(resolve(&serde_json::from_value(keys).unwrap()), None);
    }
}
