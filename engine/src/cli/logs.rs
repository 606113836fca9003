//! `hetmr logs`: what segments have printed, from the run's `logs/`.
//!
//! An attempt that runs for a while has `segment-N.partial-TIME.log`. If it ends with an answer, that
//! is removed, and the whole is added to `segment-N.log` or to its worker's log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::args::LogsArguments;
use super::runs;
use crate::display::output::{notice, say};
use crate::format::{in_stage, printable, printable_lines};
use crate::{Error, Exit, StoredRun, peek};

const POLL: Duration = Duration::from_millis(100);
/// No more logs of running attempts are kept open, to be read to their end after they are removed.
const OPEN_MAX: usize = 500;

/// A stage, and one of its segments; or none, for a log that an agent's workers share.
type Source = (String, Option<u64>);

#[derive(Default)]
struct Follower {
    read_bytes: BTreeMap<PathBuf, u64>,
    partial: BTreeMap<PathBuf, (Source, File)>,
    /// What has been shown of each of those.
    shown: BTreeMap<PathBuf, Vec<u8>>,
    /// The same of attempts that have since ended with an answer, to be left out of the whole logs.
    repeats: BTreeMap<Source, Vec<u8>>,
    /// The heading of the last text, if headings are wanted.
    heading: Option<String>,
}

pub fn show(arguments: &LogsArguments) -> Result<Exit, Error> {
    let dir = runs::resolve(arguments.run.as_deref())?;
    let run = StoredRun::open(&dir)?;
    let stage = arguments.stage.as_deref();
    let segments = (arguments.item).map(|item| run.segments_of(stage, Some(item)));
    let segments = segments.transpose()?;
    run.segments_of(stage, None)?;
    let mut follower = Follower {
        heading: (segments.as_ref().is_none_or(|it| it.len() > 1)).then(String::new),
        ..Follower::default()
    };
    loop {
        let is_last = !(arguments.follow && peek::is_live(&dir));
        let failed = arguments
            .failed
            .then(|| StoredRun::open(&dir))
            .transpose()?;
        let failed = failed.map(|run| run.failed_segments());
        let is_wanted = |(name, segment): &Source| {
            let is_in =
                |set: &BTreeSet<_>| segment.is_some_and(|it| set.contains(&(name.clone(), it)));
            stage.is_none_or(|stage| stage == name)
                && [&segments, &failed].into_iter().flatten().all(is_in)
        };
        match follower.show_new(&dir.join("logs"), is_wanted) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(Exit::Done),
            outcome => outcome?,
        }
        if is_last {
            break;
        }
        std::thread::sleep(POLL * if arguments.failed { 10 } else { 1 });
    }
    if follower.read_bytes.is_empty() {
        say(&notice(
            "there is no such log; an item has none if it has not started, came from the cache or \
             printed only its result, and persistent workers share logs, which `hetmr logs` shows \
             without --item",
        ));
    }
    Ok(Exit::Done)
}

/// The source of a log, and whether its attempt had not ended.
fn source(logs: &Path, path: &Path) -> Option<(Source, bool)> {
    let stage = path.parent()?.strip_prefix(logs).ok()?.to_str()?.into();
    let name = path.file_name()?.to_str()?;
    let Some(rest) = name.strip_prefix("segment-") else {
        return name
            .starts_with("worker-")
            .then_some(((stage, None), false));
    };
    let (number, rest) = rest.split_once('.')?;
    Some((
        (stage, Some(number.parse().ok()?)),
        rest.starts_with("partial-"),
    ))
}

impl Follower {
    fn show_new(&mut self, logs: &Path, is_wanted: impl Fn(&Source) -> bool) -> io::Result<()> {
        let entries = walkdir::WalkDir::new(logs)
            .follow_root_links(false)
            .max_depth(2);
        let file = |entry: walkdir::DirEntry| {
            let (source, is_partial) = source(logs, entry.path()).filter(|it| is_wanted(&it.0))?;
            let found = entry.metadata().ok().filter(|it| it.is_file())?;
            let is_new = found.len() > self.read_bytes.get(entry.path()).copied().unwrap_or(0);
            is_new.then_some((
                source,
                found.modified().ok()?,
                entry.into_path(),
                is_partial,
                found.len(),
            ))
        };
        let mut files = Vec::from_iter(entries.into_iter().flatten().filter_map(file));
        files.sort();
        // After the listing, so that an attempt whose whole log is listed is read to its end.
        for (path, (source, mut file)) in std::mem::take(&mut self.partial) {
            let is_removed = !path.exists();
            self.show_partial(&path, &source, &mut file)?;
            match is_removed {
                true => {
                    let shown = self.shown.remove(&path).unwrap_or_default();
                    self.repeats.insert(source, shown);
                }
                false => drop(self.partial.insert(path, (source, file))),
            }
        }
        for (source, _, path, is_partial, bytes) in files {
            let Ok(mut file) = File::open(&path) else {
                continue;
            };
            if is_partial {
                self.show_partial(&path, &source, &mut file)?;
                (self.partial)
                    .extend((self.partial.len() < OPEN_MAX).then_some((path, (source, file))));
                continue;
            }
            let text = self.read(&path, &mut file, bytes)?;
            let text = self.without_repeats(&source, text);
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            self.print(&source, &name, &text)?;
        }
        Ok(())
    }

    fn read(&mut self, path: &Path, file: &mut File, end: u64) -> io::Result<Vec<u8>> {
        let (start, mut text) = (self.read_bytes.entry(path.into()).or_default(), Vec::new());
        file.seek(SeekFrom::Start(*start))?;
        *start += file
            .take(end.saturating_sub(*start))
            .read_to_end(&mut text)? as u64;
        Ok(text)
    }

    fn show_partial(&mut self, path: &Path, source: &Source, file: &mut File) -> io::Result<()> {
        let text = self.read(path, file, u64::MAX)?;
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let own = lines.filter(|line| !line.starts_with(b"[hetmr: "));
        (self.shown.entry(path.into()).or_default()).extend(own.flatten());
        self.print(source, "", &text)
    }

    fn without_repeats(&mut self, source: &Source, mut text: Vec<u8>) -> Vec<u8> {
        if self.repeats.remove(source).is_some() {
            return Vec::new();
        }
        self.repeats.retain(|other, shown| {
            let is_workers = source.1.is_none() && other.0 == source.0;
            let at = is_workers
                .then(|| memchr::memmem::find(&text, shown))
                .flatten();
            at.map(|at| drop(text.drain(at..at + shown.len())))
                .is_none()
        });
        text
    }

    fn print(&mut self, (stage, segment): &Source, name: &str, text: &[u8]) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let mut out = io::stdout().lock();
        let name = segment.map_or(name.into(), |segment| format!("segment {segment}"));
        let heading = printable(&in_stage(stage, &name));
        if let Some(last) = self.heading.as_mut().filter(|last| **last != heading) {
            let gap = if last.is_empty() { "" } else { "\n" };
            writeln!(out, "{gap}==> {heading} <==")?;
            *last = heading;
        }
        match out.is_terminal() {
            true => {
                let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
                writeln!(out, "{}", printable_lines(&text.replace('\r', "\n")))?
            }
            false => out.write_all(text)?,
        }
        out.flush()
    }
}
