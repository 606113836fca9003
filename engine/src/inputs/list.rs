//! Lists the files that a path or a pattern names.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use hetmr_schemas::digest;
use hetmr_schemas::files::{Bundle, File};
use walkdir::{DirEntry, WalkDir};

use super::Wanted;
use crate::run_dir::RunDir;

const FILES_MAX: usize = 500_000;
/// As a shell matches: `*` stays within one folder, and skips hidden files.
const AS_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub fn is_pattern(part: &str) -> bool {
    part.contains(['*', '?', '['])
}

/// The files that `path` names from `folder`; or why there are none, to follow the path.
pub fn list(folder: &Path, path: &str, wanted: Wanted) -> Result<Bundle, String> {
    let mut names = match wanted {
        Wanted::Glob { .. } => matching(folder, path)?,
        _ => match fs::metadata(folder.join(path)).map_err(|error| unreadable(folder, &error))? {
            found if found.is_file() => vec![path.into()],
            found if found.is_dir() && wanted == Wanted::Tree => {
                walk(folder, path, usize::MAX, |_| true)?
            }
            found if found.is_dir() => return Err("is a folder, and a file is needed".into()),
            _ => return Err("is neither a file nor a folder".into()),
        },
    };
    if names.is_empty() {
        return Err(match wanted {
            Wanted::Glob { .. } => format!("matches no file in {}", folder.display()),
            _ => "holds no file".into(),
        });
    }
    names.sort_unstable();
    let hashed = wanted != Wanted::Glob { hashed: false };
    let describe = |name: String| {
        describe(folder, &name, hashed).map_err(|error| format!("cannot be read: {name}: {error}"))
    };
    Ok(Bundle {
        folder: (folder.to_str())
            .ok_or("lies in a folder whose name is not UTF-8")?
            .into(),
        files: names.into_iter().map(describe).collect::<Result<_, _>>()?,
    })
}

fn unreadable(folder: &Path, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => format!("does not exist in {}", folder.display()),
        _ => format!("cannot be read: {error}"),
    }
}

fn matching(folder: &Path, glob: &str) -> Result<Vec<String>, String> {
    let pattern = Pattern::new(glob).map_err(|error| format!("is not a pattern: {}", error.msg))?;
    let parts: Vec<_> = glob.split('/').collect();
    let fixed = parts
        .iter()
        .position(|part| is_pattern(part))
        .unwrap_or(parts.len());
    let depth = match parts.contains(&"**") {
        true => usize::MAX,
        false => parts.len() - fixed,
    };
    let start = parts[..fixed].join("/");
    if !folder.join(&start).exists() {
        return Ok(Vec::new());
    }
    walk(folder, &start, depth, |name| {
        pattern.matches_with(name, AS_A_SHELL)
    })
}

fn walk(
    folder: &Path,
    start: &str,
    depth: usize,
    wanted: impl Fn(&str) -> bool,
) -> Result<Vec<String>, String> {
    // These change by themselves, and the runs would come to hold copies of one another.
    let is_clutter = |entry: &DirEntry| {
        let is_known = [".git", "__pycache__"]
            .iter()
            .any(|name| entry.file_name() == *name);
        entry.depth() > 0
            && entry.file_type().is_dir()
            && (is_known || RunDir::holds_a_run(entry.path()))
    };
    let entries = WalkDir::new(folder.join(start))
        .follow_links(true)
        .max_depth(depth);
    let name_of = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
    let mut names = Vec::new();
    for entry in entries.into_iter().filter_entry(|entry| !is_clutter(entry)) {
        let entry = match entry {
            Ok(entry) => entry,
            // A broken link matters only if it is wanted.
            Err(error)
                if error.path().is_some_and(|path| {
                    !path.exists() && !wanted(&name_of(path).to_string_lossy())
                }) =>
            {
                continue;
            }
            Err(error) => return Err(format!("cannot be read: {error}")),
        };
        let name = name_of(entry.path());
        if entry.file_type().is_file() && wanted(&name.to_string_lossy()) {
            let name = (name.to_str())
                .ok_or_else(|| format!("holds {name:?}, whose name is not UTF-8"))?;
            names.push(name.trim_start_matches("./").to_owned());
        }
        if names.len() > FILES_MAX {
            return Err(format!(
                "has more than {FILES_MAX} files, which is the limit"
            ));
        }
    }
    Ok(names)
}

fn describe(folder: &Path, name: &str, hashed: bool) -> io::Result<File> {
    let path = folder.join(name);
    let metadata = fs::metadata(&path)?;
    let (bytes, sha256) = match hashed {
        true => digest::measure(fs::File::open(&path)?)?,
        false => (metadata.len(), String::new()),
    };
    Ok(File {
        name: name.into(),
        bytes,
        sha256,
        executable: hashed && metadata.permissions().mode() & 0o100 != 0,
    })
}
