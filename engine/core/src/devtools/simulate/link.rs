//! The link to another machine, which goes down for a while. It delays messages, and loses none.

use std::ops::Range;

use rand::Rng;

use super::case::log_uniform;

#[derive(Debug, Clone)]
pub(super) struct Link {
    /// In order, and apart.
    pub outages: Vec<Range<f64>>,
    /// This long into an outage, the machine ends its agent.
    pub patience_seconds: f64,
}

impl Link {
    /// The engine gives a machine up this long after that has given up itself.
    pub const MARGIN_SECONDS: f64 = 4.0;

    /// One whose first outage begins at `seconds`.
    pub fn random(mut seconds: f64, rng: &mut impl Rng) -> Self {
        let mut outages = Vec::new();
        for _ in 0..rng.random_range(1..=3) {
            let end = seconds + log_uniform(rng, 0.1, 100.0);
            outages.push(seconds..end);
            seconds = end + log_uniform(rng, 0.1, 30.0);
        }
        Self {
            outages,
            patience_seconds: log_uniform(rng, 8.0, 60.0),
        }
    }

    /// When a message gets through that is sent at `now`.
    pub fn clears(&self, now: f64) -> f64 {
        let outage = self.outages.iter().find(|outage| outage.contains(&now));
        outage.map_or(now, |outage| outage.end)
    }

    /// The times at which the machine gives up.
    pub fn expiries(&self) -> impl Iterator<Item = f64> {
        let due = |outage: &Range<f64>| {
            Some(outage.start + self.patience_seconds).filter(|due| outage.contains(due))
        };
        self.outages.iter().filter_map(due)
    }
}
