//! What the scheduler knows of one agent, and of each of its lanes.

use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Layout, LeaseId};
use hetmr_schemas::run::Fit;

use super::coverage::Coverage;
use super::event::LaneId;
use super::fit::Fitter;
use super::lease::Held;
use super::sample::Sampler;
use super::solve::Offer;
use super::speed::Timings;
use super::tune::Tuner;
use crate::dag::NodeId;

/// A lease that takes this many times its prediction says that the device has slowed.
const SLOWED_RATIO: f64 = 2.0;
/// A machine whose host has been silent for this long is cut off.
const CUT_OFF_SECONDS: f64 = 3.0 * HEARTBEAT_SECONDS;

#[derive(Debug, Clone)]
pub(super) struct Agent {
    pub node: NodeId,
    /// Agents with one number are of one kind, and should be equally fast.
    pub model: usize,
    /// Known once its device is open.
    pub layout: Option<Layout>,
    pub started_seconds: f64,
    pub opened_seconds: Option<f64>,
    pub heard_seconds: f64,
    /// When its host was last heard, if it is on another machine.
    pub host_seconds: Option<f64>,
    /// Whether it has been evicted, and keeps its leases until its host confirms its end.
    pub evicted: bool,
    /// Whether it is about to go, and takes no more leases.
    pub draining: bool,
    /// When it last began to upload the checkpoint of a program that had ended.
    pub saved_seconds: Option<f64>,
    /// The time of one lane. They are alike, so they learn together.
    pub fitter: Fitter,
    pub timings: Timings,
    pub tuner: Option<Tuner>,
    /// One, unless its workload has the device's threads work apart.
    pub lanes: Vec<Lane>,
}

/// Works through leases one after another.
#[derive(Debug, Clone, Default)]
pub(super) struct Lane {
    /// Its place on its node's route through the DAG.
    pub step: usize,
    /// Whether it takes no work, because its card is faster without it.
    pub is_parked: bool,
    pub answered_seconds: f64,
    /// When it last gave back part of a lease.
    pub cut_short_seconds: Option<f64>,
    /// Oldest first, which is the order that it works in.
    pub held: Vec<Held>,
    /// Segments and seconds of its warm-up so far.
    pub warmed: (u64, f64),
    pub sampler: Sampler,
    /// Segments that the latest split gave it, and that it has not been leased yet.
    pub share: u64,
    /// In a one-shot run, the very positions of that share.
    pub reserved: Coverage,
    /// Segments leased to it since the solve in flight was asked for.
    pub leased_since_request: u64,
    /// The lane whose segment was last killed for this one.
    pub takes_from: Option<LaneId>,
}

impl Agent {
    pub fn new(node: NodeId, model: usize, now: f64) -> Self {
        Self {
            node,
            model,
            layout: None,
            started_seconds: now,
            opened_seconds: None,
            heard_seconds: now,
            host_seconds: None,
            evicted: false,
            draining: false,
            saved_seconds: None,
            fitter: Fitter::default(),
            timings: Timings::default(),
            tuner: None,
            lanes: vec![Lane::default()],
        }
    }

    /// The time up to which its messages have arrived. Silence after that is the network's.
    pub fn clock(&self, now: f64) -> f64 {
        self.host_seconds.unwrap_or(now)
    }

    /// Whether its machine is out of reach. It may well be working.
    pub fn is_cut_off(&self, now: f64) -> bool {
        now - self.clock(now) > CUT_OFF_SECONDS
    }

    pub fn takes_leases(&self, now: f64) -> bool {
        !(self.draining || self.evicted || self.is_cut_off(now))
    }

    /// Whether it answers as it goes, and can give back what it has not begun.
    pub fn works_apart(&self) -> bool {
        matches!(self.layout, Some(Layout::Lanes(_)))
    }

    /// The time of the whole device.
    pub fn fit(&self) -> Option<Fit> {
        let Fit { a, b } = self.fitter.fit()?;
        let a = a / self.lanes.iter().filter(|lane| !lane.is_parked).count() as f64;
        Some(Fit { a, b })
    }

    pub fn held(&self) -> impl Iterator<Item = &Held> {
        self.lanes.iter().flat_map(|lane| &lane.held)
    }
}

impl Lane {
    pub fn find(&self, lease: LeaseId) -> Option<usize> {
        self.held.iter().position(|held| held.lease.id == lease)
    }

    /// Each lease that it is working on or has queued, and in how many seconds that should end.
    /// What is overdue, or has no prediction, is expected to take as long again.
    pub fn expected_ends(&self, fit: Option<Fit>, now: f64) -> impl Iterator<Item = (&Held, f64)> {
        let slowed = fit.map_or(1.0, |fit| self.slowed(fit, now));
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

    /// What more work would cost here.
    pub fn offer(&self, fit: Fit, now: f64) -> Offer {
        let (a, last) = (
            fit.a * self.slowed(fit, now),
            self.expected_ends(Some(fit), now).last(),
        );
        // A cancel that is unanswered holds up the lane, and is likewise expected to take as long again.
        let cancels = self.held.iter().filter_map(|held| held.cancelled_seconds);
        let stuck_seconds = cancels.fold(0.0, |most, at| f64::max(most, now - at));
        Offer {
            fit: Fit { a, ..fit },
            wait_seconds: stuck_seconds + last.map_or(0.0, |(_, ends_in)| ends_in),
        }
    }

    pub fn working(&self) -> impl Iterator<Item = &Held> {
        self.held
            .iter()
            .filter(|held| held.cancelled_seconds.is_none())
    }

    pub fn spent_on(&self, held: &Held, now: f64) -> f64 {
        now - held.issued_seconds.max(self.answered_seconds)
    }

    /// How many times slower than its fit the lease in hand shows it to be, at least.
    fn slowed(&self, fit: Fit, now: f64) -> f64 {
        let ratio = (self.working().next()).map_or(1.0, |held| {
            self.spent_on(held, now) / fit.seconds(held.lease.segments)
        });
        if ratio > SLOWED_RATIO { ratio } else { 1.0 }
    }
}
