//! A private folder to run hetmr in, and the means to watch what it does there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use hetmr_schemas::journal::{Counted, Line, Record};
use hetmr_schemas::order::mix;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a hang takes this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Sandbox(TempDir);

/// A hetmr that is still running. It is killed if the test fails first.
pub struct Running {
    child: Child,
    log: PathBuf,
}

#[derive(Debug)]
pub struct Ended {
    /// None after a fatal signal.
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

/// `HETMR_BINARY` names another build, as on a GPU machine that has no Rust.
pub fn binary() -> PathBuf {
    let path = std::env::var("HETMR_BINARY").unwrap_or(env!("CARGO_BIN_EXE_hetmr").into());
    fs::canonicalize(path).unwrap()
}

/// A file of the project.
pub fn project(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// `PATH`, with python3 itself in front. A version manager's shim takes longer than most scripts.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let ask = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable)"])
        .output();
    let python = PathBuf::from(String::from_utf8(ask.unwrap().stdout).unwrap().trim());
    format!(
        "{}:{}",
        python.parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    )
});

/// A plan that sleeps for `segments` milliseconds at speed 1, on one node for each speed.
pub fn sleep_plan(segments: u64, speeds: &[f64]) -> String {
    let node = |(at, speed)| {
        format!("  - {{name: n{at}, gpus: none, cpus: 1, env: {{HETMR_SLEEP_SPEED: {speed}}}}}\n")
    };
    let nodes: String = speeds.iter().enumerate().map(node).collect();
    format!(
        "problem: {{kind: sleep, segments: {segments}, mean: 1ms, costs: peaked}}\nnodes:\n{nodes}"
    )
}

/// The result of such a plan, worked out without the engine.
pub fn sleep_result(segments: u64) -> Value {
    json!({"checksum": (0..segments).map(|n| u128::from(mix(n))).sum::<u128>()})
}

/// A line of a journal, less its end, with a checksum that holds for `record`.
pub fn journal_line(record: &Value) -> String {
    let crc = crc32fast::hash(record.to_string().as_bytes());
    format!(r#"{{"crc":"{crc:08x}","record":{record}}}"#)
}

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(seen) = look() {
            return seen;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` touches no memory, and the id is that of a process which this test started.
    unsafe { libc::kill(pid as i32, signal) };
}

/// A zombie counts as gone: in a container there may be nobody to reap it.
pub fn is_gone(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

impl Sandbox {
    /// A folder that holds `plan` as `p.yaml`.
    pub fn new(plan: &str) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.write("p.yaml", plan);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Replaces `old`, which must be there, in a file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "no {old:?} in:\n{text}");
        self.write(name, text.replace(old, new));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `program` with this folder as its working, temporary and cache folder.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env("PATH", &*PATH)
            .env("TMPDIR", self.path("tmp"))
            .env("XDG_STATE_HOME", self.path("state"))
            .env("XDG_CACHE_HOME", self.path("cache"));
        command
    }

    /// hetmr with arguments that are separated by spaces.
    pub fn hetmr(&self, line: &str) -> Command {
        let mut command = self.command(&binary());
        command.args(line.split_whitespace());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        static SPAWNED: AtomicU32 = AtomicU32::new(0);
        let log = self.path(&format!("log-{}", SPAWNED.fetch_add(1, Ordering::Relaxed)));
        let file = |stream| File::create(log.with_extension(stream)).unwrap();
        let child = command
            .stdout(file("out"))
            .stderr(file("err"))
            .spawn()
            .unwrap();
        Running { child, log }
    }

    pub fn start(&self, line: &str) -> Running {
        self.spawn(&mut self.hetmr(line))
    }

    pub fn run(&self, line: &str) -> Ended {
        self.start(line).wait()
    }

    /// The answers in a run's journal so far.
    pub fn answers(&self, run: &str) -> Vec<Counted> {
        let journal = fs::read(self.path(run).join("journal.jsonl")).unwrap_or_default();
        let answer = |line| match serde_json::from_slice::<Line>(line).ok()?.record {
            Record::Answer(answer) => Some(answer),
            _ => None,
        };
        journal
            .split(|&byte| byte == b'\n')
            .filter_map(answer)
            .collect()
    }

    /// Returns once `segments` have counted in `run`.
    pub fn await_segments(&self, run: &str, segments: u64) {
        let done = || {
            self.answers(run)
                .iter()
                .map(|answer| answer.segments)
                .sum::<u64>()
        };
        eventually("answers", || (done() >= segments).then_some(()));
    }

    /// The id of an agent's `nth` process, from 0, once its device is open.
    pub fn agent_pid(&self, run: &str, agent: &str, nth: usize) -> u32 {
        eventually(agent, || {
            let text = fs::read_to_string(self.path(&format!("{run}/agents/{agent}.json"))).ok()?;
            Some(
                serde_json::from_str::<Value>(&text).ok()?["processes"][nth]["pid"].as_u64()?
                    as u32,
            )
        })
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output so far.
    pub fn out(&self) -> String {
        fs::read_to_string(self.log.with_extension("out")).unwrap()
    }

    /// Standard error so far.
    pub fn err(&self) -> String {
        fs::read_to_string(self.log.with_extension("err")).unwrap()
    }

    pub fn wait(mut self) -> Ended {
        let status = eventually("hetmr to end", || self.child.try_wait().unwrap());
        Ended {
            code: status.code(),
            out: self.out(),
            err: self.err(),
        }
    }

    pub fn end_by(self, number: i32) -> Ended {
        signal(self.pid(), number);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("hetmr had printed:\n{}", self.err());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.out, self.err);
        self
    }

    /// Asserts that standard error holds `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no {words:?} in:\n{}", self.err);
        self
    }

    /// Asserts that standard output holds `words`.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "no {words:?} in:\n{}", self.out);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}
