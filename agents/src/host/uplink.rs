//! The link to the engine, and the signals, as a host or a relay sees them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::{FromHost, ToHost};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::Waker;
use crate::transport::{Error, LinkEvent, LinkId, Router, RouterHandle, SecureStream, decode};

/// How long the other end gets to open the link, or to act on a failure.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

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

/// A router, one of whose links leads to the engine.
pub struct Uplink {
    router: Router,
    events: Receiver<LinkEvent>,
    /// That link, once it is open.
    pub link: LinkId,
}

/// Requests to stop.
pub struct StopSignals {
    /// Is woken for each.
    pub waker: Waker,
    signal: Arc<AtomicUsize>,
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
        })
    }

    /// Controls the router.
    pub fn router(&self) -> &RouterHandle {
        &self.router.handle
    }

    /// Makes the link to the engine, and returns when it is ready.
    pub fn open(&mut self, secured: SecureStream) -> Result<(), String> {
        self.router().adopt(Self::TAG, secured);
        self.link = match self.events.recv_timeout(2 * REPLY_TIMEOUT) {
            Ok(LinkEvent::Opened(_, link)) => link,
            Ok(LinkEvent::Closed(.., reason)) => return Err(reason),
            _ => return Err("the link did not open".into()),
        };
        Ok(())
    }

    /// Sends to the engine.
    pub fn send(&self, message: &FromHost) {
        self.router().send(self.link, message);
    }

    /// The engine's next message and the bytes with it, if one comes within `timeout`; or why
    /// there will be no more.
    pub fn receive(&self, timeout: Duration) -> Result<Option<(ToHost, Vec<u8>)>, HostExit> {
        let malformed = |error: Error| HostExit::Refused(error.to_string());
        match self.events.recv_timeout(timeout) {
            Ok(LinkEvent::Packet(_, packet)) => match decode(&packet.header).map_err(malformed)? {
                ToHost::Exit(reason) => Err(reason.map_or(HostExit::Done, HostExit::Refused)),
                message => Ok(Some((message, packet.body))),
            },
            Ok(LinkEvent::Closed(.., reason)) => Err(HostExit::Lost(reason)),
            Ok(LinkEvent::Opened(..)) | Err(_) => Ok(None),
        }
    }

    /// Tells the engine why this is the end, and returns when it has answered.
    pub fn fail(&self, reason: String) -> HostExit {
        self.send(&FromHost::Failed(reason.clone()));
        let began = Instant::now();
        while began.elapsed() < REPLY_TIMEOUT && self.receive(REPLY_TIMEOUT / 5).is_ok() {}
        HostExit::Refused(reason)
    }
}

impl StopSignals {
    /// While `idle` is set, a signal has its usual effect instead.
    pub fn install(idle: &Arc<AtomicBool>) -> io::Result<Self> {
        let (waker, signal) = (Waker::new()?, Arc::<AtomicUsize>::default());
        // Under nohup, a closed terminal is not meant to stop anything.
        let hangup = (!crate::is_ignored(SIGHUP)).then_some(SIGHUP);
        for number in [SIGINT, SIGTERM].into_iter().chain(hangup) {
            flag::register_conditional_default(number, Arc::clone(idle))?;
            flag::register_usize(number, Arc::clone(&signal), number as usize)?;
            low_level::pipe::register(number, waker.writer()?)?;
        }
        Ok(Self { waker, signal })
    }

    /// The last that has come.
    pub fn received(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }
}
