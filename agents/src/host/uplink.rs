//! The link to the engine, and the signals, as a host or a foreman sees them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::{FromHost, ToHost};
use libc::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use super::Ending;
use crate::Waker;
use crate::channel::Error;
use crate::net::{Event, Exchange, LinkId, Post, Secured};

/// How long the other end gets to open the link, or to act on last words.
const COURTESY: Duration = Duration::from_secs(5);

/// An exchange, one of whose links leads to the engine.
pub struct Uplink {
    exchange: Exchange,
    events: Receiver<Event>,
    /// That link, once it is open.
    pub link: LinkId,
}

/// Requests to stop.
pub struct Interrupts {
    /// Rings for each.
    pub waker: Waker,
    signal: Arc<AtomicUsize>,
}

impl Uplink {
    /// The tag of the link to the engine.
    pub const TAG: u64 = 0;

    /// `tap` sees each event first, on the exchange's thread, and must take those of other links.
    pub fn new(
        waker: &Waker,
        mut tap: impl FnMut(Event, &Post) -> Option<Event> + Send + 'static,
    ) -> Result<Self, Error> {
        let ((sender, events), waker) = (mpsc::channel(), waker.clone());
        let exchange = Exchange::new(move |event, post| {
            if tap(event, post).is_some_and(|event| sender.send(event).is_ok()) {
                waker.wake();
            }
        })?;
        Ok(Self {
            exchange,
            events,
            link: LinkId(0),
        })
    }

    /// Gives the exchange its orders.
    pub fn post(&self) -> &Post {
        &self.exchange.post
    }

    /// Makes the link to the engine, and returns when it is ready.
    pub fn open(&mut self, secured: Secured) -> Result<(), String> {
        self.post().adopt(Self::TAG, secured);
        self.link = match self.events.recv_timeout(2 * COURTESY) {
            Ok(Event::Opened(_, link)) => link,
            Ok(Event::Closed(.., reason)) => return Err(reason),
            _ => return Err("the link did not open".into()),
        };
        Ok(())
    }

    /// Sends to the engine.
    pub fn send(&self, message: &FromHost) {
        self.post().send(self.link, message);
    }

    /// The engine's next message and the bytes with it, if one comes within `patience`; or why
    /// there will be no more.
    pub fn receive(&self, patience: Duration) -> Result<Option<(ToHost, Vec<u8>)>, Ending> {
        match self.events.recv_timeout(patience) {
            Ok(Event::Packet(_, packet)) => match packet.read().map_err(Ending::Refused)? {
                ToHost::Dismiss(reason) => Err(reason.map_or(Ending::Dismissed, Ending::Refused)),
                message => Ok(Some((message, packet.body))),
            },
            Ok(Event::Closed(.., reason)) => Err(Ending::Lost(reason)),
            Ok(Event::Opened(..)) | Err(_) => Ok(None),
        }
    }

    /// Tells the engine why this is the end, and returns when it has heard.
    pub fn resign(&self, reason: String) -> Ending {
        self.send(&FromHost::Unfit(reason.clone()));
        let began = Instant::now();
        while began.elapsed() < COURTESY && self.receive(COURTESY / 5).is_ok() {}
        Ending::Refused(reason)
    }
}

impl Interrupts {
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
    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }
}
