//! The signals that stop a host or a relay.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::Waker;

/// Requests to stop.
pub struct StopSignals {
    /// Is woken for each.
    pub waker: Waker,
    signal: Arc<AtomicUsize>,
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
