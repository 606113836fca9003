//! How long a host's agents have been at their present segments. No IO happens here.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::{LeaseId, StageId, ToAgent, ToEngine};
use hetmr_schemas::protocol::host::Peer;

/// For each lease, its lane and when that lane last answered or got it.
#[derive(Default)]
pub(super) struct SegmentAges(BTreeMap<(Peer, StageId, u32), BTreeMap<LeaseId, Instant>>);

impl SegmentAges {
    pub fn note_to_agent(&mut self, peer: Peer, message: &ToAgent, now: Instant) {
        match *message {
            ToAgent::Lease(stage, lease) => {
                let lane = self.0.entry((peer, stage, lease.lane)).or_default();
                lane.insert(lease.id, now);
            }
            ToAgent::Close(stage) => self.0.retain(|lane, _| (lane.0, lane.1) != (peer, stage)),
            _ => {}
        }
    }

    pub fn note_from_agent(&mut self, peer: Peer, message: &ToEngine, now: Instant) {
        if let ToEngine::Answer(stage, answer) = message
            && let Some(lane) = self.0.get_mut(&(peer, *stage, answer.reply.lane))
        {
            let reply = answer.reply;
            lane.retain(|&lease, _| lease != reply.lease || reply.left > 0);
            if reply.done + reply.failed > 0 {
                lane.values_mut().for_each(|since| *since = now);
            }
        }
    }

    pub fn note_exit(&mut self, peer: Peer) {
        self.0.retain(|lane, _| lane.0 != peer);
    }

    pub fn oldest(&self, now: Instant) -> Duration {
        let first = self.0.values().flat_map(BTreeMap::values).min();
        first.map_or(Duration::ZERO, |&since| now - since)
    }
}

#[cfg(test)]
mod tests {
    use hetmr_schemas::protocol::agent::{Answer, Lease, Reply};

    use super::*;

    #[test]
    fn a_queued_lease_begins_when_the_one_before_it_ends() {
        let (mut ages, start, stage) = (SegmentAges::default(), Instant::now(), StageId(0));
        let at = |seconds| start + Duration::from_secs(seconds);
        for id in 0..2 {
            ages.note_to_agent(
                Peer(1),
                &ToAgent::Lease(stage, Lease::new(id, id, 1)),
                at(0),
            );
        }
        assert_eq!(ages.oldest(at(100)).as_secs(), 100);
        let reply = Reply {
            lease: LeaseId(0),
            lane: 0,
            start: 0,
            done: 1,
            failed: 0,
            fatal: false,
            left: 0,
            busy_seconds: 100.0,
        };
        let answer = Box::new(Answer {
            reply,
            batch_output: Default::default(),
            failure: None,
        });
        ages.note_from_agent(Peer(1), &ToEngine::Answer(stage, answer), at(100));
        assert_eq!(ages.oldest(at(130)).as_secs(), 30);
        ages.note_exit(Peer(1));
        assert_eq!(ages.oldest(at(130)).as_secs(), 0);
    }
}
