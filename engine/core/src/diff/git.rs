//! Reads one commit through git's plumbing, which writes nothing and runs no hook or filter.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::Error;

/// What a commit has at a path. Each holds an object's id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry {
    File(String),
    Link(String),
    Submodule(String),
}

/// A commit of the repository around some folder.
pub struct Commit {
    /// The top of the working tree; canonical.
    pub top: PathBuf,
    /// By the absolute path that each would have there.
    pub entries: BTreeMap<PathBuf, Entry>,
    batch: Child,
    replies: BufReader<ChildStdout>,
}

impl Commit {
    pub fn open(folder: &Path, reference: &str) -> Result<Self, Error> {
        if reference.is_empty() || reference.starts_with('-') {
            return Err(Error::Input(format!(
                "`{reference}` is not a valid commit name"
            )));
        }
        let top = ask(folder, ["rev-parse", "--show-toplevel"]).map_err(|why| {
            let folder = folder.display();
            Error::Input(format!(
                "--base needs a git repository around {folder}: {why}"
            ))
        })?;
        let top = path(top.strip_suffix(b"\n").unwrap_or(&top)).canonicalize()?;
        let id = id_of(&top, reference).ok_or_else(|| {
            Error::Input(format!(
                "`{reference}` is not a commit in {}; a shallow clone may have to fetch it first",
                top.display()
            ))
        })?;
        let listing = ask(&top, ["ls-tree", "-r", "-z", "--full-tree", &id])
            .map_err(|why| Error::Input(format!("cannot list `{reference}`: {why}")))?;
        let entries = (listing.split(|&byte| byte == 0))
            .filter_map(|line| entry(&top, line))
            .collect();
        let mut batch = (git(&top).args(["cat-file", "--batch"]))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = batch.stdout.take().ok_or(io::Error::other("no pipe"))?;
        Ok(Self {
            top,
            entries,
            replies: BufReader::new(replies),
            batch,
        })
    }

    /// Copies the bytes of an object as they were committed.
    pub fn copy(&mut self, id: &str, mut to: impl Write) -> io::Result<()> {
        let requests = self.batch.stdin.as_mut();
        (requests.ok_or(io::ErrorKind::BrokenPipe)?).write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        let bytes = (header.split_whitespace().nth(2)).and_then(|size| size.parse().ok());
        let bytes = bytes.ok_or_else(|| io::Error::other(format!("git has no object {id}")))?;
        io::copy(&mut (&mut self.replies).take(bytes), &mut to)?;
        // The newline that ends the reply, which is missing if that was cut short.
        self.replies.read_exact(&mut [0])
    }

    /// The files at or under `start` that are in the working tree and that git ignores.
    pub fn ignored(&self, start: &Path) -> Vec<PathBuf> {
        let list = ["ls-files", "-z", "-o", "-i", "--exclude-standard", "--"].map(OsStr::new);
        // Git refuses a path outside the repository, where it ignores nothing.
        let listing = ask(&self.top, list.into_iter().chain([start.as_os_str()]));
        (listing.unwrap_or_default().split(|&byte| byte == 0))
            .filter(|name| !name.is_empty())
            .map(|name| self.top.join(path(name)))
            .collect()
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        // It may be in the middle of a reply that nobody will read.
        let _ = self.batch.kill();
        let _ = self.batch.wait();
    }
}

/// The commit that `reference` names in the repository at `folder`.
pub fn id_of(folder: &Path, reference: &str) -> Option<String> {
    let commit = format!("{reference}^{{commit}}");
    let id = String::from_utf8(ask(folder, ["rev-parse", "--verify", "-q", &commit]).ok()?).ok()?;
    // `^main` is verified too, as `^ID`.
    Some(id.trim().to_owned()).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// `MODE TYPE ID\tPATH`. A forged tree can have a path that leaves it, which is dropped.
fn entry(top: &Path, line: &[u8]) -> Option<(PathBuf, Entry)> {
    let (head, name) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
    let mut words = str::from_utf8(head).ok()?.split(' ');
    let (mode, id, name) = (words.next()?, words.nth(1)?.into(), path(&name[1..]));
    let entry = match mode {
        "120000" => Entry::Link(id),
        "160000" => Entry::Submodule(id),
        _ => Entry::File(id),
    };
    hetmr_schemas::files::stays_inside(&name.to_string_lossy()).then(|| (top.join(name), entry))
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // Reading the index would otherwise start the monitor that the repository's settings name.
    git.args(["-c", "core.fsmonitor=", "--literal-pathspecs", "-C"]);
    git.arg(folder).stdin(Stdio::null());
    git
}

/// What git prints, or why it would not.
fn ask(
    folder: &Path,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<Vec<u8>, String> {
    match git(folder).args(arguments).output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
        Err(error) => Err(format!("cannot run git: {error}")),
    }
}
