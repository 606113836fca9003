//! Runs a [`HostCommand`], says why it ended, and decides when to run it again.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use hetmr_agents::process::{Executable, describe_exit, excerpt, signal_group};
use hetmr_agents::thread;
use hetmr_agents::transport::{HandshakeError, KEY_VARIABLE, Key, LinkId, SecureStream};
use hetmr_schemas::node::Node;
use rustix::process::Signal;

use super::bootstrap::{self, LOGIN_TIMEOUT};
use super::launcher::{HostCommand, LaunchOptions};
use super::network::{Network, NetworkEvent};
use super::ssh;
use crate::dag::NodeId;

/// How long a command gets to exit by itself and say why, and then to heed SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const BACKOFF_SECONDS_MAX: u64 = 30;
/// A machine that had worked is tried for this long if the run depends on it, and else for ever.
const OUTAGE_MAX: Duration = Duration::from_secs(300);
/// After an attempt that lasted this long, earlier failures are forgotten.
const STABLE: Duration = Duration::from_secs(120);
const BUSY_TRIES: u32 = 4;

/// One command, over all its attempts.
pub(super) struct Connection {
    pub node: NodeId,
    pub command: HostCommand,
    pub state: State,
    /// Whether it has ever led to a working machine.
    pub has_worked: bool,
    /// How many of the node's renewals its relays have used.
    pub renewed: u32,
    /// The last failure that the user was told of.
    pub reported: String,
    /// When it began to fail, and how often it has since.
    outage: Option<(Instant, u32)>,
}

pub(super) enum State {
    /// To be started at this time.
    Waiting(Instant),
    Running(Attempt),
    Failed,
}

/// The command, running. Dropping this kills it.
pub(super) struct Attempt {
    /// Marks its events.
    pub tag: u64,
    pub link: Option<LinkId>,
    /// Why it has failed, where that is known better than its exit status and output can tell.
    pub cause: Option<String>,
    /// When and why its stream ended.
    pub closed: Option<(Instant, String)>,
    began: Instant,
    child: Child,
    stderr: File,
    is_terminated: bool,
}

/// What an attempt is started with.
pub(super) struct Context<'a> {
    pub node: &'a Node,
    pub options: &'a LaunchOptions,
    pub executable: &'a Executable,
    pub network: &'a Network,
    pub private_folder: &'a Path,
}

impl Connection {
    pub fn new(node: NodeId, command: HostCommand) -> Self {
        Self {
            node,
            command,
            state: State::Waiting(Instant::now()),
            has_worked: false,
            renewed: 0,
            reported: String::new(),
            outage: None,
        }
    }

    pub fn attempt(&mut self) -> Option<&mut Attempt> {
        match &mut self.state {
            State::Running(attempt) => Some(attempt),
            _ => None,
        }
    }

    /// The outcome comes as an event with `tag`.
    pub fn start(&mut self, tag: u64, context: Context) -> io::Result<()> {
        let (key, args) = (Key::generate()?, self.command.role.args());
        let (node, options) = (context.node.clone(), context.options);
        let mut command = match self.command.hops.first() {
            Some(words) => bootstrap::command(words),
            None => {
                let mut command = context.executable.command();
                command.args(&args).env(KEY_VARIABLE, key.reveal());
                command
            }
        };
        (options.secrets.iter()).for_each(|name| _ = command.env_remove(name));
        command.envs(&self.command.env);
        if options.plan_folder.is_dir() {
            command.current_dir(&options.plan_folder);
        }
        for words in &self.command.hops {
            tracing::info!("node {}: running {}", node.name, bootstrap::line(words));
        }
        let (child, mut stream, stderr) = bootstrap::spawn(command, context.private_folder)?;
        self.state = State::Running(Attempt {
            tag,
            link: None,
            cause: None,
            closed: None,
            began: Instant::now(),
            child,
            stderr,
            is_terminated: false,
        });
        let (hops, executable) = (self.command.hops.clone(), context.executable.clone());
        let (router, events) = (
            context.network.router.handle.clone(),
            context.network.sender.clone(),
        );
        thread::spawn("connect", move || {
            let connect = || {
                stream.set_timeout(LOGIN_TIMEOUT);
                if let Some((_, further)) = hops.split_first() {
                    (further.iter()).try_for_each(|words| bootstrap::hop(&stream, &node, words))?;
                    bootstrap::begin(&stream, &node, &args, &key, &executable)?;
                    while bootstrap::needs_binary(&mut stream)? {
                        tracing::info!("node {}: sending the hetmr binary", node.name);
                        bootstrap::send_binary(&stream, &executable)?;
                    }
                }
                SecureStream::respond(stream, &key, &router.greeting, || {})
            };
            match connect() {
                Ok(secured) => router.adopt(tag, secured),
                Err(error) => events.send(NetworkEvent::HandshakeFailed(tag, error)),
            }
        })?;
        Ok(())
    }

    /// Notes that the attempt has ended, and says whether there will be another. `is_optional` is
    /// whether the run can go on without it.
    pub fn retry(&mut self, reason: &str, is_optional: bool) -> bool {
        let was_stable = (self.attempt())
            .is_some_and(|attempt| attempt.link.is_some() && attempt.began.elapsed() > STABLE);
        let outage = self.outage.filter(|_| !was_stable);
        let (since, failures) = outage.map_or((Instant::now(), 1), |(since, n)| (since, n + 1));
        self.outage = Some((since, failures));
        let retries = match self.has_worked {
            true => since.elapsed() < OUTAGE_MAX || is_optional,
            false => ssh::was_busy(reason) && failures < BUSY_TRIES,
        };
        let backoff = 2u64.saturating_pow(failures - 1).min(BACKOFF_SECONDS_MAX);
        self.state = State::Failed;
        if retries {
            tracing::info!("{reason}; trying again in {backoff} s");
            self.state = State::Waiting(Instant::now() + Duration::from_secs(backoff));
        }
        retries
    }
}

impl Attempt {
    pub fn fail_handshake(&mut self, error: HandshakeError, shown: &str) {
        if let HandshakeError::Version { .. } = error {
            self.cause = Some(format!("`{shown}`: {error}"));
        }
        self.closed = Some((Instant::now(), error.to_string()));
    }

    /// Why it has ended, once its stream has and the command has too. `shown` names the command.
    pub fn failure(&mut self, shown: &str) -> Option<String> {
        let (since, reason) = self.closed.clone()?;
        let status = self.child.try_wait().ok().flatten();
        if status.is_none() && since.elapsed() < 2 * GRACE {
            if since.elapsed() > GRACE {
                self.terminate();
            }
            return None;
        }
        let status = status.filter(|status| !self.is_terminated && !status.success());
        Some(match (self.cause.take(), status, excerpt(&self.stderr)) {
            (Some(cause), ..) => cause,
            (_, Some(status), _) => format!("`{shown}` {}", describe_exit(status, &self.stderr)),
            (.., printed) if printed.is_empty() => format!("`{shown}`: {reason}"),
            (.., printed) => format!("`{shown}`: {reason}, after: {printed}"),
        })
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn terminate(&mut self) {
        if !std::mem::replace(&mut self.is_terminated, true) {
            signal_group(&mut self.child, Signal::TERM);
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        signal_group(&mut self.child, Signal::KILL);
        let _ = self.child.wait();
    }
}
