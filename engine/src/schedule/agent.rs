//! What the scheduler knows of one agent.

use hetmr_schemas::run::Fit;
use hetmr_schemas::wire::LeaseId;

use super::Coverage;
use super::fit::Fitter;
use super::lease::Held;
use super::sample::Sampler;
use super::solve::Offer;
use crate::dag::NodeId;

/// A lease that takes this many times its prediction says that the device has slowed.
const SLOWED_RATIO: f64 = 2.0;

#[derive(Debug, Clone)]
pub(super) struct Agent {
    pub node: NodeId,
    /// Its place on its node's route through the DAG.
    pub step: usize,
    /// Known once its device is open.
    pub width: Option<u64>,
    pub started_seconds: f64,
    pub heard_seconds: f64,
    pub answered_seconds: f64,
    /// When it last answered a lease that was cancelled.
    pub cut_short_seconds: Option<f64>,
    /// Oldest first, which is the order that it works in.
    pub held: Vec<Held>,
    /// Segments and seconds of its warm-up so far.
    pub warmed: (u64, f64),
    pub sampler: Sampler,
    pub fitter: Fitter,
    /// Segments that the latest split gave it, and that it has not been leased yet.
    pub share: u64,
    /// In a one-shot run, the very positions of that share.
    pub reserved: Coverage,
    /// Segments leased to it since the solve in flight was asked for.
    pub leased_since_request: u64,
}

impl Agent {
    pub fn new(node: NodeId, now: f64) -> Self {
        Self {
            node,
            step: 0,
            width: None,
            started_seconds: now,
            heard_seconds: now,
            answered_seconds: now,
            cut_short_seconds: None,
            held: Vec::new(),
            warmed: (0, 0.0),
            sampler: Sampler::default(),
            fitter: Fitter::default(),
            share: 0,
            reserved: Coverage::default(),
            leased_since_request: 0,
        }
    }

    pub fn find(&self, lease: LeaseId) -> Option<usize> {
        self.held.iter().position(|held| held.lease.id == lease)
    }

    /// Each lease that it is working on or has queued, and in how many seconds that should end.
    /// What is overdue, or has no prediction, is expected to take as long again.
    pub fn outlook(&self, now: f64) -> impl Iterator<Item = (&Held, f64)> {
        let (fit, slowed) = (self.fitter.fit(), self.slowed(now));
        let mut ends_in = 0.0;
        self.working().enumerate().map(move |(place, held)| {
            let predicted = fit.map_or(0.0, |fit| fit.seconds(held.lease.segments));
            ends_in += match place {
                0 => (predicted - self.spent_on(held, now)).abs(),
                _ => predicted * slowed,
            };
            (held, ends_in)
        })
    }

    /// What more work would cost here. None until it has been timed.
    pub fn offer(&self, now: f64) -> Option<Offer> {
        let Fit { a, b } = self.fitter.fit()?;
        let a = a * self.slowed(now);
        Some(Offer {
            fit: Fit { a, b },
            wait_seconds: self.outlook(now).last().map_or(0.0, |(_, ends_in)| ends_in),
        })
    }

    fn working(&self) -> impl Iterator<Item = &Held> {
        self.held
            .iter()
            .filter(|held| held.cancelled_seconds.is_none())
    }

    pub fn spent_on(&self, held: &Held, now: f64) -> f64 {
        now - held.issued_seconds.max(self.answered_seconds)
    }

    /// How many times slower than its fit the lease in hand shows it to be, at least.
    fn slowed(&self, now: f64) -> f64 {
        let (Some(held), Some(fit)) = (self.working().next(), self.fitter.fit()) else {
            return 1.0;
        };
        let ratio = self.spent_on(held, now) / fit.seconds(held.lease.segments);
        if ratio > SLOWED_RATIO { ratio } else { 1.0 }
    }
}
