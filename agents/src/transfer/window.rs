//! How many bytes of files may be on their way in one direction.
//!
//! Heartbeats and leases share the stream, and wait behind whatever is queued on it. So the window
//! grows only while pieces come back about as fast as the fastest did, and shrinks when they queue.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::thread::lock;

const BYTES_MIN: u64 = 32 << 10;
const BYTES_MAX: u64 = 16 << 20;
pub(super) const PIECE_BYTES_MAX: u64 = 256 << 10;
/// How long a message may have to wait behind files.
const QUEUEING_MAX: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Window {
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    /// Beyond `BYTES_MIN`.
    growth: u64,
    in_flight: u64,
    fastest: Option<Duration>,
}

/// Room for one piece, which is given back when this is dropped.
pub(super) struct Slot<'a> {
    window: &'a Window,
    pub bytes: u64,
}

impl Window {
    /// Room for at most `wanted` bytes, if there is any within `timeout`.
    pub fn take(&self, wanted: u64, timeout: Duration) -> Option<Slot<'_>> {
        let is_full = |state: &mut State| state.in_flight >= BYTES_MIN + state.growth;
        let waited = (self.freed).wait_timeout_while(lock(&self.state), timeout, is_full);
        let (mut state, _) = waited.ok().filter(|(_, wait)| !wait.timed_out())?;
        let bytes = wanted
            .min((BYTES_MIN + state.growth) / 4)
            .min(PIECE_BYTES_MAX);
        state.in_flight += bytes;
        Some(Slot {
            window: self,
            bytes,
        })
    }
}

impl Slot<'_> {
    /// Its piece was answered after `round_trip`.
    pub fn answered(self, round_trip: Duration) {
        let mut state = lock(&self.window.state);
        let fastest = state
            .fastest
            .map_or(round_trip, |known| known.min(round_trip));
        state.fastest = Some(fastest);
        if round_trip > fastest + QUEUEING_MAX {
            state.growth = state.growth.saturating_sub(self.bytes / 2);
        } else if 2 * state.in_flight >= BYTES_MIN + state.growth {
            state.growth = (state.growth + self.bytes).min(BYTES_MAX - BYTES_MIN);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.window.state).in_flight -= self.bytes;
        self.window.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Sends for a simulated minute. Gives the part of the link's speed that was used, and the
    /// longest that a piece waited in its queue.
    fn over_a_link(bytes_a_second: f64, round_trip: f64) -> (f64, f64) {
        let (window, mut flying) = (Window::default(), VecDeque::new());
        let (mut now, mut free_at, mut sent, mut waited) = (0.0_f64, 0.0_f64, 0, 0.0_f64);
        while now < 60.0 {
            while let Some(slot) = window.take(u64::MAX, Duration::ZERO) {
                waited = waited.max(free_at - now);
                free_at = free_at.max(now) + slot.bytes as f64 / bytes_a_second;
                flying.push_back((slot, now, free_at + round_trip));
            }
            let (slot, asked, answered) = flying.pop_front().unwrap();
            (now, sent) = (answered, sent + slot.bytes);
            slot.answered(Duration::from_secs_f64(answered - asked));
        }
        (sent as f64 / now / bytes_a_second, waited)
    }

    #[test]
    fn a_link_is_filled_and_its_queue_stays_short() {
        for (speed, round_trip) in [
            (1e5, 0.05),
            (1e6, 0.001),
            (1e7, 0.2),
            (1e8, 0.05),
            (1e9, 1e-4),
        ] {
            let (used, waited) = over_a_link(speed, round_trip);
            assert!(used > 0.9 && waited < 0.6, "{speed}: {used}, {waited}");
        }
    }
}
