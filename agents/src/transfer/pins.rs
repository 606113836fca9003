//! Which cached files a host's agents still need. No IO happens here.

use std::collections::{BTreeMap, BTreeSet};

use hetmr_schemas::protocol::agent::{LeaseId, StageId};
use hetmr_schemas::protocol::host::Peer;

type Lease = (StageId, LeaseId);

#[derive(Default)]
pub(super) struct Pins {
    agents: BTreeMap<Peer, Needs>,
}

#[derive(Default)]
struct Needs {
    holding: BTreeSet<Lease>,
    /// By hash: until these leases have been answered, or else until the agent ends.
    files: BTreeMap<String, Option<BTreeSet<Lease>>>,
}

impl Pins {
    pub fn start(&mut self, peer: Peer) {
        self.agents.insert(peer, Needs::default());
    }

    pub fn lease(&mut self, peer: Peer, lease: Lease) {
        (self.agents.get_mut(&peer)).map(|needs| needs.holding.insert(lease));
    }

    /// A file that is `is_item` is for one of the leases in hand; it is not known which.
    pub fn pin(&mut self, peer: Peer, sha256: &str, is_item: bool) {
        if let Some(needs) = self.agents.get_mut(&peer)
            && needs.files.get(sha256) != Some(&None)
        {
            let until = is_item.then(|| needs.holding.clone());
            needs.files.insert(sha256.into(), until);
        }
    }

    /// Ends the leases that `is_over` picks. Gives the files that nobody needs any longer.
    pub fn answer(&mut self, peer: Peer, is_over: impl Fn(&Lease) -> bool) -> Vec<String> {
        let Some(needs) = self.agents.get_mut(&peer) else {
            return Vec::new();
        };
        needs.holding.retain(|lease| !is_over(lease));
        let mut done = Vec::new();
        needs.files.retain(|sha256, until| {
            let Some(until) = until else { return true };
            until.retain(|lease| !is_over(lease));
            done.extend(until.is_empty().then(|| sha256.clone()));
            !until.is_empty()
        });
        self.unneeded(done)
    }

    /// Gives the files that nobody needs any longer.
    pub fn end(&mut self, peer: Peer) -> Vec<String> {
        let needs = self.agents.remove(&peer).unwrap_or_default();
        self.unneeded(needs.files.into_keys().collect())
    }

    pub fn all(&self) -> BTreeSet<String> {
        let each = self.agents.values().flat_map(|needs| needs.files.keys());
        each.cloned().collect()
    }

    fn unneeded(&self, mut files: Vec<String>) -> Vec<String> {
        files.retain(|file| (self.agents.values()).all(|needs| !needs.files.contains_key(file)));
        files
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_free_when_its_last_user_is_done() {
        let (mut pins, lease) = (Pins::default(), |n| (StageId(0), LeaseId(n)));
        [1, 2]
            .map(Peer)
            .into_iter()
            .for_each(|peer| pins.start(peer));
        pins.pin(Peer(1), "model", false);
        pins.pin(Peer(2), "model", false);
        [10, 11]
            .into_iter()
            .for_each(|n| pins.lease(Peer(1), lease(n)));
        pins.pin(Peer(1), "shard", true);
        pins.pin(Peer(1), "model", true);
        pins.lease(Peer(1), lease(12));
        assert!(pins.answer(Peer(1), |held| *held == lease(10)).is_empty());
        assert_eq!(pins.answer(Peer(1), |held| *held == lease(11)), ["shard"]);
        assert!(pins.end(Peer(2)).is_empty());
        assert_eq!(pins.end(Peer(1)), ["model"]);
    }
}
