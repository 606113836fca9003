//! Time for timeouts, which leaves out pauses.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Measures the time for which this process has been able to run.
///
/// No clock leaves out SIGSTOP, a frozen control group and a paused virtual machine alike. So the
/// owner reads it at least every [`Self::INTERVAL`], and a longer gap is taken for a pause.
#[derive(Debug, Clone)]
pub struct Stopwatch {
    last_read: Cell<Instant>,
    total: Cell<Duration>,
}

impl Stopwatch {
    /// The most that counts of the time between two readings.
    pub const INTERVAL: Duration = Duration::from_millis(200);

    /// Starts at zero.
    pub fn start() -> Self {
        Self {
            last_read: Instant::now().into(),
            total: Cell::default(),
        }
    }

    /// The time since the start, less pauses.
    pub fn elapsed(&self) -> Duration {
        let now = Instant::now();
        let gap = now - self.last_read.replace(now);
        self.total.update(|total| total + gap.min(Self::INTERVAL));
        self.total.get()
    }
}
