//! Signals, turned into flags that wake the driver.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hetmr_agents::{Waker, is_ignored};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

use crate::error::Exit;

/// Why a run stops early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Interrupt,
    Terminate,
    TimeUp,
}

impl Stop {
    pub fn exit(self) -> Exit {
        match self {
            Stop::Interrupt => Exit::Interrupted,
            Stop::Terminate | Stop::TimeUp => Exit::Stopped,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Stop::Interrupt => "Ctrl-C was pressed",
            Stop::Terminate => "it was sent SIGTERM or SIGHUP",
            Stop::TimeUp => "the time given by --for is up",
        }
    }
}

pub struct Signals {
    /// Rings for each signal.
    pub waker: Waker,
    stop: Arc<AtomicUsize>,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let signals = Self {
            waker: Waker::new()?,
            stop: Arc::default(),
        };
        let mut stops = vec![SIGINT, SIGTERM];
        // Under nohup, a closed terminal is not meant to stop the run.
        stops.extend((!is_ignored(SIGHUP)).then_some(SIGHUP));
        for &signal in &stops {
            flag::register_usize(signal, Arc::clone(&signals.stop), signal as usize)?;
        }
        // With a handler, a limit on file size is a failed write like a full disk, not a crash.
        for signal in stops.into_iter().chain([SIGXFSZ]) {
            low_level::pipe::register(signal, signals.waker.writer()?)?;
        }
        Ok(signals)
    }

    /// Fails once there is a request to stop.
    pub fn check(&self) -> Result<(), crate::Error> {
        (self.stop()).map_or(Ok(()), |stop| Err(crate::Error::Stopped(stop.exit())))
    }

    /// The request to stop, once there is one.
    pub fn stop(&self) -> Option<Stop> {
        match self.stop.load(Ordering::SeqCst) as i32 {
            SIGINT => Some(Stop::Interrupt),
            SIGTERM | SIGHUP => Some(Stop::Terminate),
            _ => None,
        }
    }
}
