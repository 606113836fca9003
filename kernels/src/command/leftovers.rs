//! Finds the processes that a program has left running.
//!
//! The agent's parent is a subreaper, so each of them descends from one of that parent's other
//! children. Usually there are none, and one read of `/proc` shows it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, getpgid, getpid, getppid};

const EXEC_MILLISECONDS_MAX: u32 = 1000;

/// Tells one lane's processes from those of other lanes.
pub(super) struct Tracker {
    /// The lane's folder, which holds `{out}` and the working directory.
    folder: PathBuf,
    group_file: OnceLock<Option<File>>,
    /// Zero if there is none.
    group: AtomicI32,
}

impl Tracker {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            // With a closing slash, lane 1's folder is no prefix of lane 10's.
            folder: folder.join(""),
            group_file: OnceLock::new(),
            group: AtomicI32::new(0),
        }
    }

    /// Records the lane's process group, or that it has none, for the agent's watchdog.
    pub fn record(&self, group: Option<Pid>) {
        self.group.store(Pid::as_raw(group), Ordering::Relaxed);
        let create = || File::create(self.folder.join("group")).ok();
        if let Some(file) = self.group_file.get_or_init(create) {
            let id = group.map_or(String::new(), |id| id.as_raw_pid().to_string());
            // Without the record, the watchdog still finds processes by their environment.
            let _ = file.write_all_at(format!("{id:10}\n").as_bytes(), 0);
        }
    }

    /// The lane's program first, and then all that it has started.
    pub fn family(&self) -> Vec<Pid> {
        let group = Pid::from_raw(self.group.load(Ordering::Relaxed));
        group.map_or(Vec::new(), |pid| [tree(pid), self.orphans(pid)].concat())
    }

    /// The lane's processes that have lost their parent, and their descendants.
    pub fn orphans(&self, group: Pid) -> Vec<Pid> {
        let (mut seen, mut found) = (BTreeSet::from([getpid().as_raw_pid()]), Vec::new());
        // A process can fork and exit while it is examined, so look until none is new.
        loop {
            // Orphans go to the first thread, and this is asked after every segment.
            let adopted = |pid| {
                children_of_threads(
                    pid,
                    [proc(pid).join("task").join(pid.as_raw_pid().to_string())],
                )
            };
            let mut roots = getppid().map(adopted).unwrap_or_default();
            roots.retain(|root| seen.insert(root.as_raw_pid()));
            let trees = roots.iter().map(|&root| tree(root));
            let own = trees.filter(|tree| tree.iter().any(|&pid| self.owns(pid, group)));
            found.extend(own.flatten());
            if roots.is_empty() || !found.is_empty() {
                return found;
            }
        }
    }

    /// A process can leave its group or clear its environment, so any trace of the lane counts.
    fn owns(&self, pid: Pid, group: Pid) -> bool {
        let names_folder = |text: Vec<u8>| {
            memchr::memmem::find(&text, self.folder.as_os_str().as_bytes()).is_some()
        };
        let uses_folder = |folder: PathBuf| {
            let mut links = descriptors(pid).chain([proc(pid).join("cwd")]);
            links.any(|link| link.read_link().is_ok_and(|to| to.starts_with(&folder)))
        };
        getpgid(Some(pid)) == Ok(group)
            || arguments_and_environment(pid).is_some_and(names_folder)
            || self.folder.canonicalize().is_ok_and(uses_folder)
    }
}

/// The processes that a persistent worker keeps from one request to the next.
pub(super) struct Helpers {
    pub known: Vec<Pid>,
    /// Holds the id of the newest process.
    newest_file: Option<File>,
    newest: Option<[u8; 12]>,
}

impl Helpers {
    pub fn new() -> Self {
        Self {
            known: Vec::new(),
            newest_file: File::open("/proc/sys/kernel/ns_last_pid").ok(),
            newest: None,
        }
    }

    /// False if no process has started since the last call. Listing a worker's processes would
    /// take longer than a short request does.
    pub fn may_have_grown(&mut self) -> bool {
        let mut id = [0; 12];
        let read = (self.newest_file.as_ref()).and_then(|file| file.read_at(&mut id, 0).ok());
        std::mem::replace(&mut self.newest, read.map(|_| id)) != Some(id)
    }
}

/// Whether a process will continue by itself: it runs, waits for a disk, or sleeps for a set time.
pub(super) fn is_busy(pid: Pid) -> bool {
    let runs = || matches!(stat(pid, 0).as_deref(), Some("R" | "D"));
    let read = |name| fs::read_to_string(proc(pid).join(name));
    let is_sleep = |call: String| {
        let number = call.split(' ').next().and_then(|it| it.parse().ok());
        number.is_none_or(|it| [libc::SYS_nanosleep, libc::SYS_clock_nanosleep].contains(&it))
    };
    // On a busy core, Linux may keep a sleeping process in its run queue, and then names no place.
    // Its system call tells, if we may see that.
    let sleeps = || match read("wchan").as_deref() {
        Ok("0") => stat(pid, 0).as_deref() == Some("S") && read("syscall").map_or(true, is_sleep),
        place => place.is_ok_and(|it| it.contains("nanosleep")),
    };
    // It may fall asleep or wake between two reads.
    runs() || sleeps() || runs()
}

pub(super) fn has_one_thread(pid: Pid) -> bool {
    stat(pid, 17).is_some_and(|threads| threads == "1")
}

/// One of `pids` that has a file under `out` open for writing, and that file's name there.
pub(super) fn writer(pids: &[Pid], out: &Path) -> Option<(Pid, PathBuf)> {
    let out = out.canonicalize().ok()?;
    let written = |link: PathBuf| {
        let name = link.read_link().ok()?.strip_prefix(&out).ok()?.to_owned();
        // The mode of the link is the mode in which the file was opened.
        (link.symlink_metadata().ok()?.mode() & 0o200 != 0).then_some(name)
    };
    (pids.iter()).find_map(|&pid| Some((pid, descriptors(pid).find_map(written)?)))
}

/// The name of a process's program.
pub(super) fn name(pid: Pid) -> String {
    let name = fs::read(proc(pid).join("comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii()).into()
}

/// `root` and its descendants.
pub fn tree(root: Pid) -> Vec<Pid> {
    let below = children(root).into_iter().flat_map(tree);
    [root].into_iter().chain(below).collect()
}

/// The children of a process.
pub fn children(parent: Pid) -> Vec<Pid> {
    children_of_threads(parent, entries(proc(parent).join("task")))
}

fn children_of_threads(parent: Pid, threads: impl IntoIterator<Item = PathBuf>) -> Vec<Pid> {
    static IS_LISTED: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let parse = |text: &str| Pid::from_raw(text.parse().ok()?);
    if *IS_LISTED {
        let lists = threads
            .into_iter()
            .filter_map(|thread| fs::read_to_string(thread.join("children")).ok());
        return (lists.collect::<String>().split(' ').filter_map(parse)).collect();
    }
    // Some kernels are built without those lists.
    let all = entries("/proc".into()).filter_map(|path| parse(path.file_name()?.to_str()?));
    all.filter(|&pid| stat(pid, 1).and_then(|id| parse(&id)) == Some(parent))
        .collect()
}

/// Both read as empty during an `exec`, so this waits for that to end.
fn arguments_and_environment(pid: Pid) -> Option<Vec<u8>> {
    let read = |name| fs::read(proc(pid).join(name)).unwrap_or_default();
    for _ in 0..EXEC_MILLISECONDS_MAX {
        let [before, environment, after] = ["cmdline", "environ", "cmdline"].map(read);
        if before == after && !after.is_empty() {
            return Some([after, environment].concat());
        }
        stat(pid, 0).filter(|state| state != "Z")?;
        std::thread::sleep(Duration::from_millis(1));
    }
    None
}

/// The field of `/proc/PID/stat` that is `nth` after the name, which may hold any text.
fn stat(pid: Pid, nth: usize) -> Option<String> {
    let stat = fs::read(proc(pid).join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    Some(stat.rsplit_once(") ")?.1.split(' ').nth(nth)?.into())
}

fn descriptors(pid: Pid) -> impl Iterator<Item = PathBuf> {
    entries(proc(pid).join("fd"))
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn proc(pid: Pid) -> PathBuf {
    format!("/proc/{}", pid.as_raw_pid()).into()
}
