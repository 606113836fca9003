//! Runs a [`HostCommand`], says why it ended, and decides when to run it again.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use hetmr_agents::process::{Executable, describe_exit, excerpt};
use hetmr_agents::thread;
use hetmr_agents::transport::{
    HandshakeError, Key, LinkId, RouterHandle, SecureStream, Stream, StreamHandle,
};
use hetmr_schemas::node::Node;

use super::bootstrap::{self, Bootstrap, LOGIN_TIMEOUT};
use super::launcher::{HostCommand, LaunchOptions, Role};
use super::process::Process;
use super::ssh;

/// How long a command gets to exit by itself and say why, and then to heed SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const BACKOFF_SECONDS_MAX: u64 = 30;
/// The same, while the machine may be working and waiting for the engine.
const RESUME_BACKOFF_SECONDS_MAX: u64 = 2;
/// A machine that had worked is tried for this long if the run depends on it, and else for ever.
const OUTAGE_MAX: Duration = Duration::from_secs(300);
/// After an attempt that lasted this long, earlier failures are forgotten.
const STABLE: Duration = Duration::from_secs(120);
const BUSY_TRIES: u32 = 4;

/// One command, over all its attempts.
pub(super) struct Connection {
    /// Marks its links.
    pub tag: u64,
    pub command: HostCommand,
    pub state: State,
    /// The link to its host, which outlives an attempt.
    pub link: Option<LinkId>,
    /// Whether it has ever led to a working machine.
    pub has_worked: bool,
    /// The last failure that the user was told of.
    pub reported: String,
    /// Lets a login find the host that an earlier one has left.
    session: String,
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
    /// Why it has failed, where that is known better than its exit status and output can tell.
    pub cause: Option<String>,
    pub stream: StreamHandle,
    process: Process,
    began: Instant,
    /// When its stream was seen to have ended.
    closed: Option<Instant>,
    is_terminated: bool,
}

/// What an attempt is started with.
pub(super) struct Context<'a> {
    pub node: &'a Node,
    pub options: &'a LaunchOptions,
    pub executable: &'a Executable,
    pub router: &'a RouterHandle,
    pub private_folder: &'a Path,
}

impl Connection {
    pub fn new(tag: u64, command: HostCommand, session: String) -> Self {
        Self {
            tag,
            command,
            state: State::Waiting(Instant::now()),
            link: None,
            has_worked: false,
            reported: String::new(),
            session,
            outage: None,
        }
    }

    pub fn attempt(&mut self) -> Option<&mut Attempt> {
        match &mut self.state {
            State::Running(attempt) => Some(attempt),
            _ => None,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed)
    }

    /// Starts the command when that is due. Says why it has ended, if it has; [`Self::retry`] must follow.
    pub fn check(&mut self, context: &Context) -> Option<String> {
        match &mut self.state {
            State::Waiting(due) if *due <= Instant::now() => {
                self.start(context).err().map(|error| error.to_string())
            }
            State::Running(attempt) => attempt.failure(&self.command.shown),
            _ => None,
        }
    }

    fn start(&mut self, context: &Context) -> io::Result<()> {
        let (node, options, hops) = (context.node, context.options, self.command.hops.clone());
        let mut args = self.command.args();
        if !hops.is_empty() && self.command.role != Role::Task {
            args.push(format!("--session={}", self.session));
            args.extend(self.link.map(|link| format!("--resume={}", link.0)));
        }
        let mut command = match hops.first() {
            Some(hop) => bootstrap::command(&hop.words),
            None => {
                let mut command = context.executable.command();
                command.args(&args);
                command
            }
        };
        (options.secrets.iter()).for_each(|name| _ = command.env_remove(name));
        command.envs(&self.command.env);
        if options.plan_folder.is_dir() {
            command.current_dir(&options.plan_folder);
        }
        for hop in &hops {
            tracing::info!(
                "node {}: running {}",
                node.name,
                bootstrap::line(&hop.words)
            );
        }
        let is_paced = self.command.is_paced;
        let (process, mut stream) = Process::spawn(command, is_paced, context.private_folder)?;
        let handle = stream.handle();
        self.state = State::Running(Attempt {
            cause: None,
            stream: handle.clone(),
            process,
            began: Instant::now(),
            closed: None,
            is_terminated: false,
        });
        let bootstrap = Bootstrap {
            node: node.clone(),
            args,
            executable: context.executable.clone(),
            is_paced,
        };
        let (tag, router, callback) = (
            self.tag,
            context.router.clone(),
            self.command.callback.clone(),
        );
        let connect = move || -> Result<(), HandshakeError> {
            stream.set_timeout(LOGIN_TIMEOUT);
            if !hops.is_empty() {
                bootstrap::enter(&mut stream, &hops)?;
                bootstrap.run(&mut stream)?;
            }
            match callback {
                Some(callback) => Err(callback.admit_from(&mut stream, tag).into()),
                None => adopt(stream, &router, tag),
            }
        };
        let report = move |error: HandshakeError| handle.close(&error.to_string());
        thread::spawn("connect", move || connect().map_err(report)).map(drop)
    }

    /// Notes that the attempt has ended, and says whether there will be another. `is_optional` is
    /// whether the run can continue without it.
    pub fn retry(&mut self, reason: &str, is_optional: bool) -> bool {
        let was_stable = (self.attempt()).is_some_and(|attempt| attempt.began.elapsed() > STABLE);
        let outage = self.outage.filter(|_| !was_stable);
        let (since, failures) = outage.map_or((Instant::now(), 1), |(since, n)| (since, n + 1));
        self.outage = Some((since, failures));
        let retries = match self.has_worked {
            true => since.elapsed() < OUTAGE_MAX || is_optional || self.link.is_some(),
            false => ssh::was_busy(reason) && failures < BUSY_TRIES,
        };
        let backoff = 2u64.saturating_pow(failures - 1).min(match self.link {
            Some(_) => RESUME_BACKOFF_SECONDS_MAX,
            None => BACKOFF_SECONDS_MAX,
        });
        self.state = State::Failed;
        if retries {
            tracing::info!("{reason}; trying again in {backoff} s");
            self.state = State::Waiting(Instant::now() + Duration::from_secs(backoff));
        }
        retries
    }
}

fn adopt(stream: Stream, router: &RouterHandle, tag: u64) -> Result<(), HandshakeError> {
    let secured = SecureStream::respond(stream, &[Key::NONE], &router.greeting, drop)?;
    router.adopt(tag, secured);
    Ok(())
}

impl Attempt {
    /// Why it has ended, once its stream has and the command has too. `shown` names the command.
    fn failure(&mut self, shown: &str) -> Option<String> {
        let reason = self.stream.end_reason()?.to_owned();
        let since = *self.closed.get_or_insert_with(Instant::now);
        let status = self.process.status();
        if status.is_none() && since.elapsed() < 2 * GRACE {
            if since.elapsed() > GRACE {
                self.terminate();
            }
            return None;
        }
        let status = status.filter(|status| !self.is_terminated && !status.success());
        let errors = &self.process.errors;
        Some(match (self.cause.take(), status, excerpt(errors)) {
            (Some(cause), ..) => cause,
            (_, Some(status), _) => format!("`{shown}` {}", describe_exit(status, errors)),
            (.., printed) if printed.is_empty() => format!("`{shown}`: {reason}"),
            (.., printed) => format!("`{shown}`: {reason}, after: {printed}"),
        })
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.status().is_some()
    }

    pub fn terminate(&mut self) {
        if !std::mem::replace(&mut self.is_terminated, true) {
            self.process.terminate();
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.stream.close("its command was ended");
    }
}
