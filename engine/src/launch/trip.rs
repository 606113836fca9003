//! One command that leads to a machine, from its start to its end, and when to run it again.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use hetmr_agents::Waker;
use hetmr_agents::crew::{ending, last_words, this_program};
use hetmr_agents::net::{Event, KEY_VARIABLE, Key, LinkId, Post, Refusal, Secured, Stream};
use hetmr_schemas::node::Node;

use super::Setting;
use super::bootstrap::{self, Word};
use super::way::Way;
use crate::dag::NodeId;

/// How long a login may go without a sign of life.
const LOGIN: Duration = Duration::from_secs(60);
/// How long a command gets to end by itself and say why, and then to heed SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

pub struct Trip {
    pub node: NodeId,
    pub way: Way,
    pub state: State,
    /// Whether it has ever led to a machine at work.
    pub has_worked: bool,
    /// When it began to fail, and how often it has since.
    pub trouble: Option<(Instant, u32)>,
    /// The last failure that the user was told of.
    pub told: String,
}

pub enum State {
    /// To be started at this time.
    Due(Instant),
    Out(Outing),
    Over,
}

/// The command, running. Dropping this kills it.
pub struct Outing {
    /// Marks its events.
    pub tag: u64,
    pub link: Option<LinkId>,
    pub began: Instant,
    /// What the far end said was wrong.
    pub verdict: Option<String>,
    /// When and why its stream ended.
    pub closed: Option<(Instant, String)>,
    child: Child,
    errors: File,
    is_terminated: bool,
}

/// Where the news of an outing goes.
#[derive(Clone)]
pub struct Base {
    pub post: Post,
    pub events: Sender<Event>,
    pub waker: Waker,
}

impl Outing {
    /// The outcome comes as `Opened` or `Closed`, with `tag`.
    pub fn start(
        way: &Way,
        node: &Node,
        (setting, private_folder): (&Setting, &Path),
        tag: u64,
        base: Base,
    ) -> io::Result<Self> {
        let key = Key::fresh()?;
        let mut command = match way.hops.first() {
            Some(words) => command(words),
            None => {
                let mut command = Command::new(this_program());
                command.args(&way.args).env(KEY_VARIABLE, key.reveal());
                command
            }
        };
        (setting.secrets.iter()).for_each(|name| _ = command.env_remove(name));
        if node.ssh.is_none() {
            command.envs(&node.env);
        }
        if setting.plan_folder.is_dir() {
            command.current_dir(&setting.plan_folder);
        }
        let (child, stream, errors) = converse(command, private_folder)?;
        let outing = Self {
            tag,
            link: None,
            began: Instant::now(),
            verdict: None,
            closed: None,
            child,
            errors,
            is_terminated: false,
        };
        let (way, node) = (way.clone(), node.clone());
        std::thread::Builder::new().spawn(move || {
            match arrive(stream, &way, &node, &key, &base.post) {
                Ok(secured) => base.post.adopt(tag, secured),
                Err(refusal) => {
                    let _ = base
                        .events
                        .send(Event::Closed(tag, LinkId(0), refusal.to_string()));
                    base.waker.wake();
                }
            }
        })?;
        Ok(outing)
    }

    /// Why it has ended, once its stream has and the command has too. `shown` names the command.
    pub fn outcome(&mut self, shown: &str) -> Option<String> {
        let (since, reason) = self.closed.clone()?;
        let status = self.child.try_wait().ok().flatten();
        if status.is_none() && since.elapsed() < 2 * GRACE {
            if since.elapsed() > GRACE {
                self.terminate();
            }
            return None;
        }
        let is_telling = !self.is_terminated && !reason.starts_with("it is hetmr");
        Some(self.verdict.take().unwrap_or_else(|| {
            match (
                status.filter(|status| is_telling && !status.success()),
                last_words(&self.errors),
            ) {
                (Some(status), _) => format!("`{shown}` {}", ending(status, &self.errors)),
                (None, words) if words.is_empty() || reason.starts_with("it is") => {
                    format!("`{shown}`: {reason}")
                }
                (None, words) => format!("`{shown}`: {reason}, after: {words}"),
            }
        }))
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn terminate(&mut self) {
        if !std::mem::replace(&mut self.is_terminated, true) {
            signal(&mut self.child, libc::SIGTERM);
        }
    }
}

impl Drop for Outing {
    fn drop(&mut self) {
        signal(&mut self.child, libc::SIGKILL);
        let _ = self.child.wait();
    }
}

/// The program and arguments in `words`.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Starts `command` in a session of its own, where it can neither ask for a password nor get a
/// Ctrl-C. Gives it, the stream to it, and a file in `folder` that has its standard error.
pub fn converse(mut command: Command, folder: &Path) -> io::Result<(Child, Stream, File)> {
    let ((near, far), errors) = (UnixStream::pair()?, tempfile::tempfile_in(folder)?);
    near.set_write_timeout(Some(LOGIN))?;
    command
        .env("SSH_ASKPASS_REQUIRE", "never")
        .stdin(OwnedFd::from(far.try_clone()?))
        .stdout(OwnedFd::from(far))
        .stderr(errors.try_clone()?);
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            // `srun` gives up its job on this, and `ssh` its login, however their parent ends.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
    let child = command.spawn().map_err(|error| {
        let program = command.get_program().to_string_lossy();
        io::Error::other(format!("cannot run `{program}`: {error}"))
    })?;
    Ok((child, Stream::child(near), errors))
}

/// Signals the group of a child that `converse` started, unless that has ended.
pub fn signal(child: &mut Child, signal: i32) {
    if let Ok(None) = child.try_wait() {
        // SAFETY: `kill` touches no memory, and the group's leader is a child not yet reaped.
        unsafe { libc::kill(-(child.id() as i32), signal) };
    }
}

fn arrive(
    mut stream: Stream,
    way: &Way,
    node: &Node,
    key: &Key,
    post: &Post,
) -> Result<Secured, Refusal> {
    stream.set_patience(LOGIN);
    if let Some((_, further)) = way.hops.split_first() {
        (further.iter()).try_for_each(|words| bootstrap::hop(&stream, node, words))?;
        bootstrap::begin(&stream, node, &way.args, key)?;
        while bootstrap::listen(&mut stream)? == Word::Send {
            bootstrap::send_binary(&stream)?;
        }
    }
    Secured::answer(stream, key, &post.greeting, || {})
}
