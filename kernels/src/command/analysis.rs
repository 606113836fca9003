//! What can be wrong with the keys of a command.

use hetmr_schemas::own::Command;
use hetmr_schemas::written::Written;

use super::invocation::VARIABLES;
use crate::own::{self, Catalog, Item, Name, Template};
use crate::{Analysis, Error};

/// Linux takes no longer argument or variable.
const VALUE_BYTES_MAX: usize = 128 << 10;

const SHELL_REMEDY: &str = "for a shell, write `[sh, -c, '…']`";
const SHELL_WORDS: [&str; 6] = [">", ">>", "<", "|", "&&", "2>&1"];

/// What can be said of a command from its keys alone.
pub fn analyze(keys: &Command) -> Analysis {
    let mut analysis = own::analyze(&keys.work);
    for (at, word) in keys.run.iter().enumerate() {
        let key = format!("run.{at}");
        if let Some(word) = value(&key, &word.0, keys, &mut analysis).plain() {
            if SHELL_WORDS.contains(&word) {
                let problem = format!("there is no shell, so `{word}` is one more argument");
                analysis.warn(&key, &problem, SHELL_REMEDY);
            } else if let Some(name) = variable_in(word).filter(|_| is_lone_argument(keys, at)) {
                let problem = format!("there is no shell, so `${name}` is passed on as it is");
                analysis.warn(&key, &problem, SHELL_REMEDY);
            }
            analysis.words.push((key, word.into()));
        }
    }
    if keys.run.first().is_none_or(|it| it.0.trim().is_empty()) {
        let remedy = "start with the program, as in `[python3, work.py]`";
        analysis.error("run", "`run` names no program", remedy);
    }
    for (name, text) in &keys.env {
        let key = format!("env.{name}");
        variable(&key, name, &mut analysis);
        value(&key, &text.0, keys, &mut analysis);
        if let Some((problem, remedy)) = unexpanded(name, &text.0) {
            analysis.warn(&key, &problem, &remedy);
        }
    }
    own::checkpoint_word::analyze(keys, &mut analysis);
    (keys.environment.iter()).for_each(|it| super::environment::analyze(it, &mut analysis));
    for (at, name) in keys.secrets.iter().enumerate() {
        let key = format!("secrets.{at}");
        variable(&key, name, &mut analysis);
        if keys.env.contains_key(name) {
            let problem = format!("`{name}` is also under `env`, whose values are stored");
            analysis.error(&key, &problem, "remove it from `env`");
        }
    }
    analysis
}

/// Gives `keys` the columns of their table, which are placeholders, and checks the keys again.
/// Returns the warnings about placeholders that this has brought.
pub(super) fn with_columns(keys: &mut Command, catalog: &Catalog) -> Result<Vec<String>, Error> {
    let (known, columns) = (analyze(keys).diagnostics, catalog.columns());
    keys.work.clone_from(&catalog.work);
    for text in keys.run.iter().chain(keys.env.values()) {
        for word in Template::of_command(&text.0, keys).unfilled() {
            let has_it =
                |item| matches!(item, Item::Point(row) if row.iter().any(|it| it.1.text() == word));
            if (0..10).filter_map(|at| catalog.listed(at)).any(has_it) {
                let problem = format!(
                    "`{word}` is a cell of the table, and not in its header; if a title comes first, add `skip: N`"
                );
                return Err(Error::Key {
                    key: "each.table".into(),
                    problem,
                });
            }
        }
    }
    let (mut warnings, columns) = (Vec::new(), columns.join(", "));
    let found = analyze(keys).diagnostics.into_iter();
    for it in found.filter(|it| !known.contains(it) && !it.key.starts_with("each")) {
        let (key, problem) = (it.key, format!("{}; {}", it.problem, it.remedy));
        match it.is_warning {
            true => warnings.push(format!("`{key}`: {problem} (the table has {columns:.200})")),
            false => return Err(Error::Key { key, problem }),
        }
    }
    Ok(warnings)
}

/// If the `value` of the variable `name` under `env` seems to use another, what is wrong with that
/// and what to write.
pub fn unexpanded(name: &str, value: &str) -> Option<(String, String)> {
    let used = variable_in(value)?;
    Some((
        format!("`env` expands no variables, so `${used}` is passed on as it is"),
        format!(
            "write the value in full, or set it in a shell: `run: [sh, -c, '{name}=\"{value:.80}\" exec …']`"
        ),
    ))
}

/// The first name in `text` that is written as `$NAME` or `${NAME}`, in capitals.
fn variable_in(text: &str) -> Option<&str> {
    text.split('$').skip(1).find_map(|rest| {
        let rest = rest.strip_prefix('{').unwrap_or(rest);
        let name = rest
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()?;
        let is_capitals =
            name.starts_with(|c: char| c.is_ascii_uppercase()) && name == name.to_uppercase();
        (is_capitals && name.len() > 1).then_some(name)
    })
}

/// Whether the word of `run` at `at` is not a script for a shell, awk or the like.
fn is_lone_argument(keys: &Command, at: usize) -> bool {
    let takes_script = |word: &Written| {
        word.0.starts_with('-') && word.0.ends_with(['c', 'e']) && word.0.len() <= 6
    };
    let word = &keys.run[at].0;
    !word.contains(char::is_whitespace)
        && !word.starts_with('{')
        && !keys.run[..at].iter().any(takes_script)
}

fn value(key: &str, text: &str, keys: &Command, analysis: &mut Analysis) -> Template {
    let (work, template) = (&keys.work, Template::of_command(text, keys));
    template.analyze(key, analysis);
    if text.contains('\0') || text.len() >= VALUE_BYTES_MAX {
        let problem = "no program can be given a zero byte, or 128 KiB in one value";
        analysis.error(
            key,
            problem,
            "put it in a file, and list that under `inputs`",
        );
    }
    let is_of_item = |name: &Name| matches!(name, Name::Item | Name::Axis(_));
    let is_of_agent = |name: &Name| {
        matches!(
            name,
            Name::Out | Name::Checkpoint | Name::Node(_) | Name::Stage(..)
        )
    };
    let size = match (work.items, &work.each) {
        (None, Some(_)) => work.segment(),
        (Some(_), Some(_)) => 1,
        (items, None) => work.segment().min(items.map_or(1, |it| it.span().1)),
    };
    let is_position = |name: &Name| matches!(name, Name::Start | Name::End | Name::Last);
    // A column may be called `start`, so this waits until the table has been read.
    let hides_positions =
        work.cache && work.each.is_some() && work.items.is_none() && !own::lacks_columns(work);
    if hides_positions && template.names().any(is_position) {
        let problem = "with `cache`, an answer must not depend on its item's position";
        analysis.error(key, problem, "use `{item}`, one of its values, or `{seed}`");
    } else if hides_positions && size > 1 && template.names().any(|name| *name == Name::Seed) {
        let problem = format!("with `cache`, each item has its own seed, and a segment has {size}");
        let remedy = "write `segment: 1`, or read the seeds from the file `$HETMR_SEEDS`";
        analysis.error(key, &problem, remedy);
    } else if keys.persistent && !template.names().all(is_of_agent) {
        let problem = "a persistent program starts once, so it cannot take a placeholder that differs between segments";
        let remedy = "read `start`, `end`, `items` and `seed` from each line of standard input";
        analysis.error(key, problem, remedy);
    } else if size > 1 && template.names().any(is_of_item) {
        let problem = format!("this stands for one item, and a segment has {size}");
        let remedy = match work.each {
            Some(_) => "write `segment: 1`, or read the items from the file `$HETMR_ITEMS`",
            None => "write `segment: 1`, or use `{start}` and `{end}`",
        };
        analysis.error(key, &problem, remedy);
    }
    template
}

fn variable(key: &str, name: &str, analysis: &mut Analysis) {
    if name.is_empty() || name.contains(['=', '\0']) {
        // What follows an `=` may be a secret's value.
        let problem = "this cannot be the name of a variable";
        analysis.error(key, problem, "give the name alone, with no `=`");
    } else if name == "CUDA_VISIBLE_DEVICES" {
        let problem = format!("hetmr sets `{name}` to each agent's card");
        analysis.error(key, &problem, "choose cards with a node's `gpus`; `gpu_numbers: true` gives numbers in place of UUIDs");
    } else if VARIABLES.contains(&name) {
        analysis.error(key, &format!("hetmr sets `{name}`"), "choose another name");
    }
}
