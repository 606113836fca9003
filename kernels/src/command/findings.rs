//! What can be wrong with the keys of a command.

use hetmr_schemas::own::Command;

use super::recipe::VARIABLES;
use crate::own::{self, Name, Template};
use crate::{Finding, Outlook};

/// Linux takes no longer argument or variable.
const VALUE_BYTES_MAX: usize = 128 << 10;

const SHELL_WORDS: [&str; 6] = [">", ">>", "<", "|", "&&", "2>&1"];

/// What can be said of a command from its keys alone.
pub fn outlook(keys: &Command) -> Outlook {
    let mut outlook = own::outlook(&keys.work);
    for (at, word) in keys.run.iter().enumerate() {
        let key = format!("run.{at}");
        if let Some(word) = value(&key, &word.0, keys, &mut outlook).plain() {
            if SHELL_WORDS.contains(&word) {
                outlook.findings.push(Finding {
                    key: key.clone(),
                    problem: format!("there is no shell, so `{word}` is one more argument"),
                    remedy: "for a shell, write `[sh, -c, '…']`".into(),
                    is_warning: true,
                });
            }
            outlook.words.push((key, word.into()));
        }
    }
    if keys.run.first().is_none_or(|it| it.0.trim().is_empty()) {
        let remedy = "start with the program, as in `[python3, work.py]`";
        outlook.refuse("run", "`run` names no program", remedy);
    }
    for (name, text) in &keys.env {
        let key = format!("env.{name}");
        variable(&key, name, &mut outlook);
        value(&key, &text.0, keys, &mut outlook);
    }
    for (at, name) in keys.secrets.iter().enumerate() {
        let key = format!("secrets.{at}");
        variable(&key, name, &mut outlook);
        if keys.env.contains_key(name) {
            let problem = format!("`{name}` is also under `env`, whose values are stored");
            outlook.refuse(&key, &problem, "remove it from `env`");
        }
    }
    outlook
}

fn value(key: &str, text: &str, keys: &Command, outlook: &mut Outlook) -> Template {
    let (work, template) = (&keys.work, Template::parse(text, &keys.work));
    template.survey(key, outlook);
    if text.contains('\0') || text.len() >= VALUE_BYTES_MAX {
        let problem = "no program can be given a zero byte, or 128 KiB in one value";
        outlook.refuse(
            key,
            problem,
            "put it in a file, and list that under `inputs`",
        );
    }
    let is_of_item = |name: &Name| matches!(name, Name::Item | Name::Axis(_));
    let is_of_agent = |name: &Name| matches!(name, Name::Out | Name::Node(_) | Name::Stage(..));
    let size = match (work.items, &work.each) {
        (_, Some(_)) => work.segment(),
        (items, None) => work.segment().min(items.map_or(1, |it| it.span().1)),
    };
    if keys.persistent && !template.names().all(is_of_agent) {
        let problem = "a persistent program starts once, so this has no one segment to stand for";
        let remedy = "read `start`, `end`, `items` and `seed` from each line of standard input";
        outlook.refuse(key, problem, remedy);
    } else if size > 1 && template.names().any(is_of_item) {
        let problem = format!("this stands for one item, and a segment has {size}");
        let remedy = match work.each {
            Some(_) => "write `segment: 1`, or read the items from the file `$HETMR_ITEMS`",
            None => "write `segment: 1`, or use `{start}` and `{end}`",
        };
        outlook.refuse(key, &problem, remedy);
    }
    template
}

fn variable(key: &str, name: &str, outlook: &mut Outlook) {
    if name.is_empty() || name.contains(['=', '\0']) {
        // What follows an `=` may be a secret's value.
        let problem = "this cannot be the name of a variable";
        outlook.refuse(key, problem, "give the name alone, with no `=`");
    } else if name == "CUDA_VISIBLE_DEVICES" {
        let problem = format!("hetmr sets `{name}` to each agent's card");
        outlook.refuse(key, &problem, "choose cards with a node's `gpus`");
    } else if VARIABLES.contains(&name) {
        outlook.refuse(key, &format!("hetmr sets `{name}`"), "choose another name");
    }
}
