//! Machines from any batch system, through the three commands in the plan.
//!
//! A job has no pipe to its relay. Its script, the binary and its output are in a private folder of
//! the cache, which its machine must see.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hetmr_agents::process::excerpt;
use hetmr_agents::transport::Recipient;
use hetmr_kernels::text::shell_word;
use hetmr_schemas::launcher::Batch as Keys;
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::FromHost;
use tempfile::TempDir;

use super::bootstrap;
use super::launcher::{Access, LaunchOptions, Launcher, Role};
use super::relay::{Callback, Countdown, QUERY_INTERVAL_MAX, QUEUE_WAIT, Relay, Stop};
use crate::format::clipped;

/// How often jobs' output is looked at, which may be on a shared file system.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// One `status` may fail for a busy server, so a job is gone only after this many, this far apart.
const MISSES_MAX: u32 = 3;
const MISS_INTERVAL: Duration = Duration::from_secs(1);
/// A job that is still queued has its place to lose, so it gets more of them, ever further apart.
const QUEUED_ERRORS_MAX: u32 = 6;

pub(super) struct Batch;

/// Cancels its jobs when it is dropped.
struct Queue<'a> {
    relay: &'a Relay,
    keys: Keys,
    callback: Callback,
    jobs: Vec<Job>,
    folder: TempDir,
}

struct Job {
    id: String,
    tag: u64,
    /// How many more may take its place.
    renewals: u32,
    submitted: Instant,
    /// Whether it has printed its key.
    has_started: bool,
    queried: Instant,
    misses: u32,
    /// Of the last `status`.
    error: Option<String>,
    is_reported: bool,
    countdown: Countdown,
}

impl Launcher for Batch {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(Access::relay(node))
    }

    fn provide(&self, relay: &Relay) -> Result<Infallible, Stop> {
        let keys = relay.node.batch.clone().unwrap_or_default();
        let (_listener, callback) = relay.listen(keys.port)?;
        let count = keys.jobs.unwrap_or(1);
        let renewals = keys.renew.saturating_sub(relay.renewed / count);
        let mut queue = Queue {
            folder: prepare_folder(relay)?,
            relay,
            keys,
            callback,
            jobs: Vec::new(),
        };
        for _ in 0..count {
            match queue.submit(renewals) {
                Ok(()) => relay.poll()?,
                Err(reason) if queue.jobs.is_empty() => return Err(reason.into()),
                Err(reason) => {
                    let submitted = queue.jobs.len();
                    relay.notify(format!(
                        "only {submitted} of {count} jobs were submitted: {reason}"
                    ));
                    break;
                }
            }
        }
        loop {
            queue.check()?;
            let checked = Instant::now();
            while checked.elapsed() < CHECK_INTERVAL {
                relay.poll()?;
            }
        }
    }

    /// Few batch systems confine a job to its cores, so the machine's number says nothing.
    fn threads(&self, asked: Option<u32>, _: u32, _: u32) -> u32 {
        asked.unwrap_or(1)
    }
}

/// A private folder in the cache, with the binary in it.
fn prepare_folder(relay: &Relay) -> Result<TempDir, String> {
    let var = |name: &str| {
        relay
            .node
            .env
            .get(name)
            .map(Into::into)
            .or_else(|| std::env::var_os(name))
    };
    let cache = (var("HETMR_CACHE")
        .filter(|it| !it.is_empty())
        .map(PathBuf::from))
    .or_else(|| hetmr_kernels::folders::cache(var))
    .ok_or("HOME is not set; set HETMR_CACHE in the node's `env` to a shared folder")?;
    let prepare = || -> io::Result<_> {
        let jobs = std::path::absolute(cache.join("jobs"))?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&jobs)?;
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("")
            .permissions(private)
            .tempdir_in(jobs)?;
        io::copy(
            &mut relay.executable.read()?,
            &mut create(&folder.path().join("hetmr"))?,
        )?;
        Ok(folder)
    };
    prepare().map_err(|error| format!("cannot write in {}: {error}", cache.display()))
}

fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o700)
        .open(path)
}

impl Queue<'_> {
    fn file(&self, tag: u64, extension: &str) -> PathBuf {
        self.folder.path().join(format!("hetmr-{tag}.{extension}"))
    }

    fn submit(&mut self, renewals: u32) -> Result<(), String> {
        let tag = self.relay.new_tag();
        let [path, key, log] = ["sh", "key", "log"].map(|extension| self.file(tag, extension));
        let quoted = |path: &Path| shell_word(&path.to_string_lossy()).to_string();
        let args: Vec<_> = Role::Job
            .args()
            .into_iter()
            .chain(self.callback.args())
            .collect();
        let script = format!(
            "#!/bin/sh\nexec >{} 2>{}\ncd\n{}exec {} {} </dev/null\n",
            quoted(&key),
            quoted(&log),
            bootstrap::places(&self.relay.node),
            quoted(&self.folder.path().join("hetmr")),
            bootstrap::line(&args),
        );
        // The output files are made here, since NFS remembers for a while that a file is missing.
        (create(&key).and(create(&log)).and(create(&path)))
            .and_then(|mut file| file.write_all(script.as_bytes()))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        let seconds = self
            .keys
            .time
            .map_or(0, |time| time.seconds().ceil() as u64);
        let values = [
            (
                "{time}",
                format!(
                    "{:02}:{:02}:{:02}",
                    seconds / 3600,
                    seconds / 60 % 60,
                    seconds % 60
                ),
            ),
            ("{minutes}", seconds.div_ceil(60).to_string()),
            ("{seconds}", seconds.to_string()),
            ("{name}", format!("hetmr-{tag}")),
            ("{script}", path.to_string_lossy().into()),
        ];
        let id = job_id(&self.run(&self.keys.submit, &values, script.as_bytes())?)?;
        self.jobs.push(Job {
            id,
            tag,
            renewals,
            submitted: Instant::now(),
            has_started: false,
            queried: Instant::now(),
            misses: 0,
            error: None,
            is_reported: false,
            countdown: Countdown::default(),
        });
        Ok(())
    }

    fn run(
        &self,
        words: &[String],
        values: &[(&str, String)],
        input: &[u8],
    ) -> Result<String, String> {
        let fill = |word: &String| {
            (values.iter()).fold(word.clone(), |word, (name, value)| {
                word.replace(name, value)
            })
        };
        let words: Vec<_> = words.iter().map(fill).collect();
        self.relay.run(self.relay.command(&words), input)
    }

    fn cancel(&self, job: &Job) {
        // It fails for a job that has ended.
        let _ = self.run(&self.keys.cancel, &[("{id}", job.id.clone())], &[]);
    }

    fn check(&mut self) -> Result<(), Stop> {
        for at in (0..self.jobs.len()).rev() {
            if self.has_ended(at) {
                let job = self.jobs.remove(at);
                self.replace(job)?;
            }
        }
        let is_coming = |job: &&Job| job.has_started || !job.is_reported;
        self.relay
            .expect(self.jobs.iter().filter(is_coming).count());
        Ok(())
    }

    /// Follows a job through the queue and its time.
    fn has_ended(&mut self, at: usize) -> bool {
        let (relay, tag) = (self.relay, self.jobs[at].tag);
        if !self.jobs[at].has_started {
            let printed = fs::read_to_string(self.file(tag, "key")).unwrap_or_default();
            let sealed = printed.strip_prefix(Recipient::MARK);
            let has_key = sealed.is_some_and(|sealed| self.callback.admit(sealed, tag));
            let (job, time) = (&mut self.jobs[at], self.keys.time.filter(|_| has_key));
            job.has_started = has_key;
            job.countdown.set(time.map(|time| time.0), relay.grace);
        }
        let job = &mut self.jobs[at];
        job.countdown.advance(relay, tag, &job.id);
        let has_connected = relay.tasks.connected(tag) > 0;
        if has_connected && relay.tasks.link(tag).is_none() {
            return true;
        }
        let is_doubtful = |job: &Job| !job.has_started && job.error.is_some();
        let pause = match has_connected || job.misses > 0 {
            true if is_doubtful(job) => MISS_INTERVAL * (1 << job.misses.saturating_sub(1)),
            true => MISS_INTERVAL,
            false => (job.submitted.elapsed() / 2).clamp(QUEUE_WAIT, QUERY_INTERVAL_MAX),
        };
        if relay.tasks.is_connected(tag) || job.queried.elapsed() < pause {
            return false;
        }
        let id = [("{id}", job.id.clone())];
        let status = self.run(&self.keys.status, &id, &[]);
        let is_there = status.as_ref().is_ok_and(|it| !it.trim().is_empty());
        let job = &mut self.jobs[at];
        job.error = status.err();
        (job.queried, job.misses) = (Instant::now(), if is_there { 0 } else { job.misses + 1 });
        if is_there && !job.has_started && !std::mem::replace(&mut job.is_reported, true) {
            relay.notify(format!("job {} is waiting in the queue", job.id));
        }
        job.misses
            >= if is_doubtful(job) {
                QUEUED_ERRORS_MAX
            } else {
                MISSES_MAX
            }
    }

    /// Submits another in place of one that has ended, if that is allowed.
    fn replace(&mut self, job: Job) -> Result<(), Stop> {
        let (relay, tag) = (self.relay, job.tag);
        let has_given_up = relay.tasks.have_given_up(tag);
        self.cancel(&job);
        self.callback.keys.remove(tag);
        relay.release(tag, "its job has ended");
        let printed = File::open(self.file(tag, "log"))
            .map(|log| excerpt(&log))
            .unwrap_or_default();
        let how = match (job.has_started, &*printed) {
            _ if job.countdown.has_drained() => "reached its time limit".into(),
            (false, "") => format!(
                "left the queue without running hetmr; it was cancelled, or its machine cannot see {}{}",
                self.folder.path().display(),
                (job.error.as_ref())
                    .map_or(String::new(), |it| format!("; or `status` is wrong: {it}"))
            ),
            (_, "") => "has ended".into(),
            _ => format!("has ended: {printed}"),
        };
        let mut reason = format!("job {} {how}", job.id);
        let renewals = job.renewals.checked_sub(u32::from(!has_given_up));
        if let Some(renewals) = renewals.filter(|_| relay.tasks.has_worked(tag)) {
            relay.await_engine()?;
            if !has_given_up {
                relay.send(&FromHost::Renewed);
            }
            relay.notify(format!(
                "{reason}; submitting another (renewals left after it: {renewals})"
            ));
            match self.submit(renewals) {
                Ok(()) => return Ok(()),
                Err(refusal) => reason = refusal,
            }
        }
        if self.jobs.is_empty() {
            return Err(reason.into());
        }
        relay.notify(reason);
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        self.jobs.iter().for_each(|job| self.cancel(job));
    }
}

/// The id in the last line that `submit` has printed: its only word, or else its only number.
fn job_id(printed: &str) -> Result<String, String> {
    let line = printed.trim().lines().next_back().unwrap_or_default();
    // LSF names the queue as well, which may start with a digit.
    let bracketed = (line.strip_prefix("Job <")).and_then(|rest| Some(rest.split_once('>')?.0));
    let words = (bracketed.unwrap_or(line).split_whitespace())
        .map(|word| word.trim_matches(['<', '>', '.', ',']));
    let mut ids: Vec<_> = words.collect();
    if ids.len() > 1 {
        ids.retain(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        ids.dedup();
    }
    // It may end up in a line of shell, or be taken for an option.
    let is_plain = |id: &str| {
        id.starts_with(char::is_alphanumeric)
            && id
                .chars()
                .all(|c| c.is_alphanumeric() || "._-@:".contains(c))
    };
    match ids[..] {
        [id] if is_plain(id) => Ok(id.into()),
        _ => Err(format!(
            "`submit` must print one job id on its last line, and printed `{}`; cancel that job by hand",
            clipped(line, 200)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_id_is_read_as_each_system_prints_it_or_refused() {
        for (printed, id) in [
            ("17\n", "17"),
            ("Your job 17 (\"hetmr-1\") has been submitted\n", "17"),
            (
                "Quota: 80% used\n17.pbs-1.example.org\n",
                "17.pbs-1.example.org",
            ),
            ("Job <17> is submitted to queue <24h>.\n", "17"),
            ("17.0 - 17.0\n", "17.0"),
        ] {
            assert_eq!(job_id(printed).unwrap(), id);
        }
        for printed in [
            "",
            "1 job(s) submitted to cluster 17.",
            "--all",
            "17;reboot",
            "no luck",
        ] {
            assert!(job_id(printed).is_err(), "{printed}");
        }
    }
}
