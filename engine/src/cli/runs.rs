//! The runs in the current folder: finding the one that is meant, `ls` and `clean`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::args::CleanArguments;
use crate::display::layout::fitted_table;
use crate::display::output::{notice, print, print_as, say};
use crate::format::{clipped, counted, percent, printable, row, time};
use crate::schemas::run::Status;
use crate::{Error, Exit, StoredRun, peek};

const RUNS: &str = "runs";
const NAMES_MAX: usize = 20;

struct Found {
    path: PathBuf,
    /// When it last changed.
    modified: SystemTime,
}

/// The runs directly in `folders`, the newest last. No link is followed.
fn find(folders: &[&Path]) -> Vec<Found> {
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let run = |entry: fs::DirEntry| {
        entry.file_type().ok().filter(fs::FileType::is_dir)?;
        let path = entry.path();
        let journal = fs::symlink_metadata(path.join("journal.jsonl")).ok()?;
        Some(Found {
            modified: journal.modified().ok().filter(|_| journal.is_file())?,
            path: path.strip_prefix(".").unwrap_or(&path).into(),
        })
    };
    let mut runs = Vec::from_iter(entries.filter_map(run));
    runs.sort_by(|x, y| (x.modified, &x.path).cmp(&(y.modified, &y.path)));
    runs
}

/// A run that is still starting has no record yet.
pub fn name_of(dir: &Path) -> Option<String> {
    (peek::live(dir).map(|it| it.name)).or_else(|| Some(peek::record(dir)?.name))
}

fn find_here() -> Vec<Found> {
    find(&[RUNS.as_ref(), ".".as_ref()])
}

/// The directory that `given` stands for: a path, a folder under `runs/`, or a plan's name. With
/// none, the one live run.
pub fn resolve(given: Option<&Path>) -> Result<PathBuf, Error> {
    let paths = given.map(|given| [given.into(), Path::new(RUNS).join(given)]);
    let mut paths = paths.into_iter().flatten();
    if let Some(path) = paths.find(|path: &PathBuf| path.join("journal.jsonl").is_file()) {
        return Ok(path);
    }
    let all = find_here();
    let is_named =
        |run: &&Found| given.is_none_or(|name| name_of(&run.path).is_some_and(|it| *name == *it));
    let named = Vec::from_iter(all.iter().filter(is_named));
    let is_live = |run: &&Found| peek::is_live(&run.path);
    let live = Vec::from_iter(named.iter().copied().filter(is_live));
    let (problem, listed) = match (&live[..], named.last().filter(|_| given.is_some()), given) {
        ([run], ..) => return Ok(run.path.clone()),
        ([], Some(run), _) => return Ok(run.path.clone()),
        // Opening it says what is wrong with it.
        ([], _, Some(given)) if given.exists() => return Ok(given.into()),
        ([], _, Some(given)) => {
            let problem = format!(
                "{} is not a run directory: it does not exist",
                given.display()
            );
            (
                problem + ", and no run here has that name",
                all.iter().collect(),
            )
        }
        ([], ..) => ("no run is live here".into(), all.iter().collect()),
        _ => ("several runs are live, so specify one".into(), live),
    };
    let names = listed.iter().rev().map(|run| run.path.to_string_lossy());
    let mut names = Vec::from_iter(names.take(NAMES_MAX));
    names.extend((listed.len() > NAMES_MAX).then(|| "…".into()));
    Err(Error::Input(match names.is_empty() {
        true => problem,
        false => format!("{problem}; available runs: {}", names.join(", ")),
    }))
}

/// For commands that check or compare: whatever is at `given` goes before a run of that name.
pub fn path_or_name(given: PathBuf) -> PathBuf {
    let named = (!given.exists()).then(|| resolve(Some(&given)).ok());
    named.flatten().unwrap_or(given)
}

impl Found {
    fn age_seconds(&self) -> f64 {
        self.modified.elapsed().unwrap_or_default().as_secs_f64()
    }

    fn bytes(&self) -> u64 {
        let files = walkdir::WalkDir::new(&self.path).into_iter().flatten();
        let files = files.filter(|entry| entry.file_type().is_file());
        files.filter_map(|it| Some(it.metadata().ok()?.len())).sum()
    }

    /// Tells the user if it cannot be read.
    fn open(&self) -> Option<StoredRun> {
        let run = StoredRun::open(&self.path);
        run.inspect_err(|error| say(&notice(&error.to_string())))
            .ok()
    }
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

pub fn list(folder: Option<&Path>, as_json: bool) -> Result<Exit, Error> {
    let mut rows = vec![row(["run", "name", "state", "progress", "age", "size"])];
    let mut objects = Vec::new();
    for found in folder.map_or(Ok(find_here()), find_in)? {
        let Some(run) = found.open() else { continue };
        let (it, age, bytes) = (run.summary(), found.age_seconds(), found.bytes());
        let name = peek::live(&found.path).map_or(it.name.clone(), |live| live.name);
        rows.push(vec![
            found.path.display().to_string(),
            clipped(&name, 40),
            it.status.to_string(),
            percent(it.segments_done, it.segments),
            time(age.ceil()),
            size(bytes),
        ]);
        objects.push(json!({
            "run_dir": found.path.to_string_lossy(),
            "name": name,
            "status": it.status,
            "segments": it.segments,
            "segments_done": it.segments_done,
            "age_seconds": age,
            "bytes": bytes,
        }));
    }
    print_as(&Value::from(objects), as_json, |_| match rows.len() {
        1 => "There are no runs here.\n".into(),
        _ => fitted_table(rows, 3, &["name", "size", "age"]),
    })
}

fn find_in(folder: &Path) -> Result<Vec<Found>, Error> {
    fs::read_dir(folder).map_err(Error::reading(folder))?;
    Ok(find(&[folder]))
}

pub fn clean(arguments: &CleanArguments) -> Result<Exit, Error> {
    let folder = arguments.folder.as_deref();
    let found = folder.map_or(Ok(find(&[RUNS.as_ref()])), find_in)?;
    // Another program's folder may have a file of the journal's name, but not a run's record too.
    let is_over =
        |run: &StoredRun| run.summary().status != Status::Running && !run.record().legs.is_empty();
    let runs = found.iter().rev();
    let runs = runs.filter_map(|found| Some((found, found.open().filter(is_over)?)));
    let age_min = arguments.older_than.map_or(0.0, |age| age.seconds());
    let (mut count, mut total, mut exit) = (0, 0, Exit::Done);
    for (found, run) in runs.skip(arguments.keep) {
        if found.age_seconds() < age_min {
            continue;
        }
        let (status, bytes) = (run.summary().status, found.bytes());
        if let Some(Err(error)) = arguments.yes.then(|| run.delete()) {
            exit = super::report(&error);
            continue;
        }
        let line = format!("{} ({status}, {})", found.path.display(), size(bytes));
        print(&(printable(&line) + "\n"))?;
        (count, total) = (count + 1, total + bytes);
    }
    let (runs, total) = (counted(count, "run"), size(total));
    print(&match (count, arguments.yes) {
        (0, _) => "There is nothing to delete.\n".into(),
        (_, true) => format!("Deleted {runs}, {total}.\n"),
        (_, false) => format!("This would delete {runs}, {total}. Add --yes to confirm.\n"),
    })?;
    Ok(exit)
}
