//! The end of a job's time. Its machines first take no more work, and then stop the programs that
//! are still running, soon enough for those to have their `grace`.

use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::{FromHost, SAVE_MARGIN};

use super::{DRAIN_MAX, Relay};

/// Batch systems count in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::launch) struct Countdown {
    end: Option<Instant>,
    /// How long before the end work is refused, and programs are stopped; zero if they are not.
    margins: Option<[Duration; 2]>,
    steps_taken: usize,
}

impl Countdown {
    /// The job has `left` to run, or has no limit. Its margins follow from the first such time.
    pub fn set(&mut self, left: Option<Duration>, grace: Duration) {
        self.end = left.map(|left| Instant::now() + left);
        self.margins = self.margins.or(left.map(|left| {
            let stop = (left / 2).min((grace + SAVE_MARGIN) * u32::from(!grace.is_zero()));
            [stop + DRAIN_MAX.min(left / 4), stop]
        }));
    }

    /// Whether the next step is due within `slack`.
    fn is_due_in(&self, slack: Duration) -> bool {
        let margin = self
            .margins
            .and_then(|margins| margins.get(self.steps_taken).copied());
        (self.end.zip(margin)).is_some_and(|(end, margin)| {
            !margin.is_zero() && Instant::now() + margin + slack >= end
        })
    }

    pub fn is_due(&self) -> bool {
        self.is_due_in(Duration::ZERO)
    }

    pub fn has_drained(&self) -> bool {
        self.steps_taken > 0
    }

    /// Takes the next step for the job `id`, whose links have `tag`, if that is due.
    pub fn advance(&mut self, relay: &Relay, tag: u64, id: &str) {
        if !self.is_due_in(ROUNDING) {
            return;
        }
        let (effect, message) = match self.steps_taken {
            0 => ("takes no more work", FromHost::Expiring),
            _ => ("stops its programs", FromHost::Ending),
        };
        self.steps_taken += 1;
        relay.notify(format!("job {id} is near its time limit, and {effect}"));
        relay.tasks.report(relay.uplink.router(), tag, &message);
    }
}
