//! A simulated agent's process: the leases that it holds, and its answers.

use std::collections::VecDeque;
use std::ops::Range;

use hetmr_schemas::protocol::agent::{Lease, LeaseId, Reply};
use rand_pcg::Pcg64;

use super::costs::Work;
use super::device::Device;
use super::fault::Fault;

#[derive(Default)]
pub(super) struct Process {
    pub number: u32,
    /// None while it is well.
    pub fault: Option<Fault>,
    pub lanes: Vec<Lane>,
}

#[derive(Default, Clone)]
pub(super) struct Lane {
    queue: VecDeque<Lease>,
    /// How many segments of the first lease it is at, and from when to when.
    running: Option<(u64, Range<f64>)>,
}

/// Why a lease is answered.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Through,
    Cancel,
    Recall,
}

impl Process {
    pub fn new(number: u32, device: &Device) -> Self {
        Self {
            number,
            fault: None,
            lanes: vec![Lane::default(); device.lane_count()],
        }
    }

    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.lanes.iter().flat_map(|lane| &lane.queue)
    }

    pub fn submit(&mut self, lease: Lease) {
        self.lanes[lease.lane as usize].queue.push_back(lease);
    }

    /// The answer to a lease, if it holds that and is not stuck in it.
    pub fn stop(&mut self, id: LeaseId, why: Stop, work: &Work, now: f64) -> Option<Reply> {
        let lease = *self.leases().find(|lease| lease.id == id)?;
        let lane = &mut self.lanes[lease.lane as usize];
        let place = lane.queue.iter().position(|lease| lease.id == id)?;
        let (done, left, busy_seconds) = match (lane.running.clone().filter(|_| place == 0), why) {
            (None, _) => (0, 0, 0.0),
            (Some(_), _) if self.fault == Some(Fault::Stick) => return None,
            (Some((segments, _)), Stop::Recall) => (0, segments, 0.0),
            (Some((segments, time)), Stop::Through) => {
                lane.running = None;
                (segments, lease.segments - segments, time.end - time.start)
            }
            (Some((segments, time)), Stop::Cancel) => {
                lane.running = None;
                let part = (now - time.start) / (time.end - time.start);
                let done = work.within(lease.start..lease.start + segments, part);
                (done, 0, now - time.start)
            }
        };
        (lane.queue[place].start, lane.queue[place].segments) = (lease.start + done, left);
        lane.queue.retain(|lease| lease.segments > 0);
        Some(Reply {
            lease: id,
            lane: lease.lane,
            start: lease.start,
            done,
            failed: 0,
            fatal: false,
            left,
            busy_seconds,
        })
    }
}

impl Lane {
    /// Goes on to its first lease, if it is idle. Gives that, and when the next answer is due.
    pub fn begin(
        &mut self,
        device: &Device,
        work: &Work,
        now: f64,
        rng: &mut Pcg64,
    ) -> Option<(LeaseId, f64)> {
        let lease = self.queue.front().filter(|_| self.running.is_none())?;
        let segments = device.lanes.map_or(lease.segments, |_| 1);
        let cost = work.of(lease.start..lease.start + segments);
        let end = device.end_seconds(now, segments, cost, rng);
        self.running = Some((segments, now..end));
        Some((lease.id, end))
    }
}
