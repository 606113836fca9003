//! Finds the program, and says why it would not start.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hetmr_schemas::files::File;
use rustix::fs::Access;

use super::staging::{self, join_inside, may};
use crate::{Cancel, Inputs};

/// Where `execvp` looks when there is no `PATH`.
const PATH_BY_DEFAULT: &str = "/bin:/usr/bin";

/// The path to run for `name`: absolute, or relative to the working directory. That is `cwd` if
/// the node has one, and else holds just the inputs.
pub(super) fn find(
    name: &str,
    path: Option<&OsStr>,
    cwd: Option<&Path>,
    inputs: &Inputs,
) -> Result<PathBuf, String> {
    let path = path.unwrap_or(OsStr::new(PATH_BY_DEFAULT));
    // Where a candidate's content is, and whether it may be run.
    let locate = |candidate: &Path| {
        if candidate.is_relative() && cwd.is_none() {
            return input(&candidate.to_string_lossy(), inputs);
        }
        let found = cwd.unwrap_or(Path::new("")).join(candidate);
        found
            .is_file()
            .then(|| (may(&found, Access::EXEC_OK), found))
    };
    let candidates: Vec<PathBuf> = match name.contains('/') {
        true => vec![name.into()],
        false => {
            (std::env::split_paths(path).map(|it| Path::new(".").join(it).join(name))).collect()
        }
    };
    let mut is_seen = false;
    for candidate in candidates {
        match locate(&candidate) {
            Some((true, content)) => {
                return shebang_problem(&content, path)
                    .map_or(Ok(candidate), |it| Err(format!("`{name}` {it}")));
            }
            found => is_seen |= found.is_some(),
        }
    }
    let problem = match cwd {
        _ if is_seen => "is not executable; use `chmod +x`, or name its interpreter first".into(),
        _ if name.starts_with('/') => "does not exist".into(),
        Some(cwd) if name.contains('/') => format!("is not in the node's `cwd`, {}", cwd.display()),
        None if name.contains('/') => "is not among the `inputs`; list it there".into(),
        _ if input(name, inputs).is_some() => {
            format!("is not in PATH; write `./{name}` for the input")
        }
        _ if name.contains(' ') => {
            "is not in PATH; `run` is a list, with one argument an entry".into()
        }
        _ => format!("is not in PATH ({})", path.display()),
    };
    Err(format!("the program `{name}` {problem}"))
}

fn input(name: &str, inputs: &Inputs) -> Option<(bool, PathBuf)> {
    let files =
        || staging::bundles(inputs).flat_map(|it| it.files.iter().map(move |file| (it, file)));
    let home = staging::home(files().map(|(_, file)| file));
    let is_it = |file: &File| join_inside(&home, &file.name) == join_inside(&home, name);
    let (bundle, file) = files().find(|(_, file)| is_it(file))?;
    let content = staging::fetch(inputs, bundle, file, &Cancel::default()).ok()?;
    Some((file.executable, content.path))
}

/// What is wrong with a script's first line. The system would say only that a file is missing.
fn shebang_problem(content: &Path, path: &OsStr) -> Option<String> {
    let mut start = Vec::new();
    (std::fs::File::open(content)
        .ok()?
        .take(256)
        .read_to_end(&mut start))
    .ok()?;
    let line = start.split(|byte| *byte == b'\n').next()?;
    let remedy = "or name its interpreter first in `run`";
    let Some(line) = line.strip_prefix(b"#!") else {
        let is_text = !start.contains(&0) || start.starts_with(&[0xff, 0xfe]);
        return is_text.then(|| {
            format!("does not start with `#!`; add that line and save it as plain UTF-8, {remedy}")
        });
    };
    if line.ends_with(b"\r") {
        return Some(format!(
            "has Windows line ends, which break `#!`; save it with LF, {remedy}"
        ));
    }
    let words = line
        .split(u8::is_ascii_whitespace)
        .filter(|it| !it.is_empty());
    let mut words = words.map(|word| Path::new(OsStr::from_bytes(word)));
    let is_listed = |word| std::env::split_paths(path).any(|it| it.join(word).exists());
    // Not an option of `env`, a variable or a path.
    let is_bare = |word: &Path| {
        (word.to_str()).is_some_and(|it| !it.starts_with('-') && !it.contains(['=', '/']))
    };
    let missing = match (words.next()?, words.next()) {
        (first, _) if first.is_absolute() && !first.exists() => first,
        (env, Some(word)) if env.ends_with("env") && is_bare(word) && !is_listed(word) => word,
        _ => return None,
    };
    Some(format!(
        "needs the interpreter `{}`, which does not exist",
        missing.display()
    ))
}
