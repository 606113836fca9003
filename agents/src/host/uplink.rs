//! The link to the engine, as a host or a relay sees it: keeping it connected, and giving it up.
//!
//! Each heartbeat names a time until which its sender would like to work, and the engine echoes it.
//! A host works until the latest time that has come back. The engine counts the same span from when
//! the heartbeat arrived, and so hands the work to others only after the host has stopped, whichever
//! direction of the link has failed.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use hetmr_schemas::protocol::agent::HEARTBEAT_SECONDS;
use hetmr_schemas::protocol::host::{FromHost, Permit, SILENCE_MAX, ToHost};

use super::handover::{self, Arrival};
use crate::transport::{
    self, Address, Error, Key, LinkEvent, LinkId, Router, RouterHandle, SecureStream, Stream,
    decode,
};
use crate::{Waker, machine, thread};

/// How long the other end gets to open the link, or to act on a failure.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const REDIAL: Duration = Duration::from_secs(1);

/// Why a host has stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum HostExit {
    /// The engine has no more use for it.
    Done,
    /// It cannot work for the engine, for this reason.
    Refused(String),
    /// It lost the engine or never reached it, for this reason.
    Lost(String),
    /// It was sent this signal.
    Signalled(i32),
}

/// How a process that was started through a login is found by the next login.
#[derive(Debug, Clone)]
pub struct Login {
    /// The same for one machine of one run, in every leg.
    pub session: String,
    /// The link that the engine would continue with.
    pub resume: Option<LinkId>,
}

/// A router, one of whose links leads to the engine.
pub struct Uplink {
    router: Router,
    events: Receiver<LinkEvent>,
    /// That link, once it is open.
    pub link: LinkId,
    /// None until it is configured.
    patience: Cell<Duration>,
    reconnect: Reconnect,
    /// These are readings of [`machine::uptime`].
    next_heartbeat: Cell<Duration>,
    last_echo: Cell<Option<Duration>>,
    deadline: Cell<Duration>,
}

enum Reconnect {
    /// The engine is this process's parent, so a lost connection is a lost engine.
    Never,
    /// The engine logs in again.
    ByEngine,
    Dial(Arc<(Vec<Address>, Key)>),
}

impl Uplink {
    /// The tag of the link to the engine.
    pub const TAG: u64 = 0;

    /// `tap` sees each event first, on the router's thread, and must take those of other links.
    pub fn new(
        waker: &Waker,
        mut tap: impl FnMut(LinkEvent, &RouterHandle) -> Option<LinkEvent> + Send + 'static,
    ) -> Result<Self, Error> {
        let ((sender, events), waker) = (mpsc::channel(), waker.clone());
        let router = Router::new(move |event, router| {
            if tap(event, router).is_some_and(|event| sender.send(event).is_ok()) {
                waker.wake();
            }
        })?;
        Ok(Self {
            router,
            events,
            link: LinkId(0),
            patience: Cell::default(),
            reconnect: Reconnect::Never,
            next_heartbeat: Cell::default(),
            last_echo: Cell::default(),
            deadline: Cell::default(),
        })
    }

    /// Controls the router.
    pub fn router(&self) -> &RouterHandle {
        &self.router.handle
    }

    /// Makes the link over standard input and output, unless a process of an earlier `login` takes
    /// those: then this one is done when that has finished with them.
    pub fn open_stdio(&mut self, login: Option<&Login>) -> Result<(), HostExit> {
        let refused =
            |error: &dyn std::fmt::Display| HostExit::Refused(format!("the engine: {error}"));
        let arrival = login.map(|login| handover::arrive(&login.session, login.resume));
        let listener = match arrival.transpose().map_err(|error| refused(&error))? {
            Some(Arrival::HandedOver) => return Err(HostExit::Done),
            Some(Arrival::First(listener)) => listener,
            None => None,
        };
        let stream = Stream::stdio().map_err(|error| refused(&error))?;
        let secured = SecureStream::initiate(stream, &Key::NONE, &self.router().greeting);
        self.open(secured.map_err(|error| refused(&error))?)?;
        if login.is_some() {
            self.reconnect = Reconnect::ByEngine;
        }
        let listen = |it| handover::listen(it, self.router().clone(), Self::TAG, self.link);
        listener
            .map_or(Ok(()), listen)
            .map_err(|error| refused(&error))
    }

    /// Makes the link over a connection to one of `addresses`, which are called again if it breaks.
    pub fn open_dialled(
        &mut self,
        secured: SecureStream,
        addresses: &[Address],
        key: &Key,
    ) -> Result<(), HostExit> {
        self.reconnect = Reconnect::Dial(Arc::new((addresses.into(), key.clone())));
        self.open(secured)
    }

    fn open(&mut self, secured: SecureStream) -> Result<(), HostExit> {
        self.router().adopt(Self::TAG, secured);
        self.link = match self.events.recv_timeout(2 * REPLY_TIMEOUT) {
            Ok(LinkEvent::Opened(_, link)) => link,
            Ok(LinkEvent::Closed(.., reason) | LinkEvent::Refused(_, reason)) => {
                return Err(HostExit::Lost(reason));
            }
            _ => return Err(HostExit::Lost("the link did not open".into())),
        };
        // It has no work before the engine has had this heartbeat.
        self.deadline
            .set(machine::uptime() + SILENCE_MAX + self.patience.get());
        self.beat();
        Ok(())
    }

    /// Sends to the engine.
    pub fn send(&self, message: &FromHost) {
        self.router().send(self.link, message);
    }

    /// Sets how long to continue after losing the engine. The first such time is asked for at once.
    pub fn set_patience(&self, patience: Duration) {
        if self.patience.replace(patience).is_zero() && !patience.is_zero() {
            self.next_heartbeat.take();
            self.beat();
        }
    }

    /// Sends a heartbeat if one is due, and says how soon the next is.
    pub fn beat(&self) -> Duration {
        let (now, span) = (machine::uptime(), SILENCE_MAX + self.patience.get());
        if now >= self.next_heartbeat.get() {
            (self.next_heartbeat).set(now + Duration::from_secs_f64(HEARTBEAT_SECONDS));
            self.send(&FromHost::Heartbeat(Permit { from: now, span }));
        }
        self.next_heartbeat.get() - now
    }

    /// Whether the engine is answering.
    pub fn is_heard(&self) -> bool {
        (self.last_echo.get()).is_some_and(|sent| machine::uptime() < sent + SILENCE_MAX)
    }

    /// The engine's next message and the bytes with it, if one comes within `timeout`; or why
    /// there will be no more. It must be called as often as heartbeats are due.
    pub fn receive(&self, mut timeout: Duration) -> Result<Option<(ToHost, Vec<u8>)>, HostExit> {
        let malformed = |error: Error| HostExit::Refused(error.to_string());
        self.beat();
        while let Ok(event) = self.events.recv_timeout(std::mem::take(&mut timeout)) {
            match event {
                LinkEvent::Packet(_, packet) => match decode(&packet.header).map_err(malformed)? {
                    ToHost::Exit(why) => return Err(why.map_or(HostExit::Done, HostExit::Refused)),
                    ToHost::Permit(Permit { from, span }) => {
                        self.last_echo.set(Some(from));
                        self.deadline.update(|deadline| deadline.max(from + span));
                    }
                    message => return Ok(Some((message, packet.body))),
                },
                LinkEvent::Disconnected(.., broken) => self.reconnect(broken.reason)?,
                LinkEvent::Closed(.., reason) => return Err(HostExit::Lost(reason)),
                LinkEvent::Opened(..) | LinkEvent::Refused(..) => {}
            }
        }
        let now = machine::uptime();
        if now > self.deadline.get() && !matches!(self.reconnect, Reconnect::Never) {
            let seconds = (now - self.last_echo.get().unwrap_or(now)).as_secs();
            return Err(HostExit::Lost(format!("no answer came for {seconds} s")));
        }
        Ok(None)
    }

    fn reconnect(&self, reason: String) -> Result<(), HostExit> {
        let target = match &self.reconnect {
            _ if self.last_echo.get().is_none() => return Err(HostExit::Lost(reason)),
            Reconnect::Never => return Err(HostExit::Lost(reason)),
            Reconnect::ByEngine => return Ok(()),
            Reconnect::Dial(target) => Arc::downgrade(target),
        };
        let (router, link) = (self.router().clone(), self.link);
        let redial = move || {
            // Only for as long as this link is wanted.
            while let Some((addresses, key)) = target.upgrade().map(Arc::unwrap_or_clone) {
                match transport::dial(&addresses, &key, &router.greeting) {
                    Ok(secured) if secured.link() == link => {
                        return router.adopt(Self::TAG, secured);
                    }
                    Ok(_) => return router.close(link, "it has been started again"),
                    Err(_) => std::thread::sleep(REDIAL),
                }
            }
        };
        (thread::spawn("redial", redial).map(drop)).map_err(|_| HostExit::Lost(reason))
    }

    /// Tells the engine why this is the end, and returns when it has answered.
    pub fn fail(&self, reason: String) -> HostExit {
        self.send(&FromHost::Failed(reason.clone()));
        let began = machine::uptime();
        while machine::uptime() < began + REPLY_TIMEOUT && self.receive(self.beat()).is_ok() {}
        HostExit::Refused(reason)
    }
}
