//! A test harness: a scheduler whose books are checked after every event.

use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Lease, Reply};
use serde_json::{Value, json};

use crate::dag::NodeId;
use crate::scheduler::*;

pub struct Harness {
    pub scheduler: Scheduler,
    pub now: f64,
    /// What agents hold, as they see it.
    pub leases: Vec<(AgentId, Lease)>,
    /// Every action so far.
    pub log: Vec<Action>,
    /// Agents that send no heartbeat.
    pub silent: Vec<AgentId>,
    /// Whether solves go unanswered.
    pub is_solver_stuck: bool,
    /// Whether all agents are of one kind.
    are_alike: bool,
}

impl Harness {
    /// `keys` may have `duplicates`, `rebalance`, `retries`, `sizes`, `alike`, `tunes`, `persistent`,
    /// and how many are `done`.
    pub fn new(segments: u64, keys: Value) -> Self {
        let retries = keys["retries"].as_u64().unwrap_or(1);
        let mut problem = json!({"kind": "command", "run": ["true"], "retries": retries});
        problem["persistent"] = (keys["persistent"] == true).into();
        if keys["tunes"] == true {
            problem["resources"] = json!({"gpus": "auto"});
        }
        let mut plan = Plan::new("", serde_json::from_value(problem).unwrap());
        plan.solver.rebalance = keys["rebalance"] != false;
        if keys["sizes"].is_array() {
            plan.sampling.sizes = serde_json::from_str(&keys["sizes"].to_string()).unwrap();
        }
        let shape = Shape {
            cut: String::new(),
            segments,
            block: 1,
            duplicates: keys["duplicates"] == true,
        };
        let (stage, mut done) = (plan.stages().next().unwrap(), Coverage::default());
        done.claim(0..keys["done"].as_u64().unwrap_or(0));
        Self {
            scheduler: Scheduler::new(&plan, stage, &shape, done, 0.0),
            now: 0.0,
            leases: Vec::new(),
            log: Vec::new(),
            silent: Vec::new(),
            is_solver_stuck: false,
            are_alike: keys["alike"] != false,
        }
    }

    /// Starts these agents, or starts them again.
    pub fn start(&mut self, agents: &[(AgentId, Layout)]) {
        for &(id, _) in agents {
            self.leases.retain(|held| held.0 != id);
            self.feed(Event::Started(
                id,
                NodeId(0),
                if self.are_alike { 0 } else { id.0 },
            ));
        }
        self.feed(Event::Settled(NodeId(0)));
        for &(id, layout) in agents {
            self.feed(Event::Ready(id, layout));
        }
    }

    /// Gives the actions that follow from `event`, through any solve.
    pub fn feed(&mut self, event: Event) -> Vec<Action> {
        let (before, mut solve) = (self.log.len(), None);
        if let Event::Lost(id) = event {
            self.leases.retain(|held| held.0 != id);
        }
        for action in self.scheduler.handle(event, self.now) {
            match &action {
                Action::Lease(id, lease) => {
                    self.check_lease(*id, lease);
                    self.leases.push((*id, *lease));
                }
                Action::Evict(id, _) | Action::Disable(id) => {
                    self.leases.retain(|held| held.0 != *id)
                }
                Action::Solve(request) => solve = Some(solve::solve(request)),
                _ => {}
            }
            self.log.push(action);
        }
        self.check_books();
        if let Some(split) = solve.filter(|_| !self.is_solver_stuck) {
            self.feed(Event::Solved(split));
        }
        self.log[before..].into()
    }

    /// An agent's leases, oldest first.
    pub fn held(&self, id: AgentId) -> Vec<Lease> {
        (self
            .leases
            .iter()
            .filter(|held| held.0 == id)
            .map(|held| held.1))
        .collect()
    }

    /// What an agent would say, having `done` and `failed` some of `lease`, and keeping `left`.
    pub fn reply(
        &mut self,
        lease: Lease,
        [done, failed, left]: [u64; 3],
        busy_seconds: f64,
    ) -> Reply {
        for (_, held) in self.leases.iter_mut().filter(|held| held.1.id == lease.id) {
            (held.start, held.segments) = (lease.start + done + failed, left);
        }
        self.leases.retain(|held| held.1.segments > 0);
        Reply {
            lease: lease.id,
            lane: lease.lane,
            start: lease.start,
            done,
            failed,
            fatal: false,
            left,
            busy_seconds,
        }
    }

    /// Answers an agent's oldest lease after `seconds`: in full, unless `parts` say otherwise.
    pub fn answer(&mut self, id: AgentId, parts: Option<[u64; 3]>, seconds: f64) -> Vec<Action> {
        let lease = self.held(id)[0];
        self.now += seconds;
        let reply = self.reply(lease, parts.unwrap_or([lease.segments, 0, 0]), seconds);
        self.feed(Event::Answered(id, reply))
    }

    /// Lets time pass with heartbeats and no answer.
    pub fn wait(&mut self, seconds: f64) -> Vec<Action> {
        let (before, end) = (self.log.len(), self.now + seconds);
        let mut beat = self.now;
        loop {
            if self.now >= beat {
                beat += HEARTBEAT_SECONDS;
                for id in self.scheduler.ids() {
                    let holding = self.held(id).iter().map(|lease| lease.id).collect();
                    if !self.silent.contains(&id) {
                        self.feed(Event::Heartbeat(id, holding));
                    }
                }
            }
            self.feed(Event::Tick);
            if self.now >= end || self.scheduler.is_complete() {
                return self.log[before..].into();
            }
            self.now = self
                .scheduler
                .deadline()
                .max(self.now + 1e-4)
                .min(beat)
                .min(end);
        }
    }

    /// Lets `seconds` pass while all agents work side by side, at `pace` seconds a segment.
    pub fn work(&mut self, pace: f64, seconds: f64) -> Vec<Action> {
        let (before, end) = (self.log.len(), self.now + seconds);
        let mut began = vec![self.now; self.scheduler.agents.len()];
        loop {
            let due = self.scheduler.ids().filter_map(|id| {
                let lease = *self.held(id).first()?;
                Some((began[id.0] + pace * lease.segments as f64, id, lease))
            });
            let first = due.min_by(|x, y| x.0.total_cmp(&y.0));
            let Some((at, id, lease)) = first.filter(|first| first.0 < end) else {
                self.wait(end - self.now);
                return self.log[before..].into();
            };
            self.wait(at - self.now);
            let reply = self.reply(lease, [lease.segments, 0, 0], at - began[id.0]);
            self.feed(Event::Answered(id, reply));
            began[id.0] = at;
        }
    }

    /// For a test to arrange, or to look into.
    pub fn lane(&mut self, id: AgentId, at: usize) -> &mut Lane {
        self.scheduler.lane(LaneId(id, at)).unwrap()
    }

    /// Has each of `ids` answer at `pace` seconds a segment until it has a lease of the map.
    pub fn reach_the_map(&mut self, ids: &[AgentId], pace: f64) {
        let maps = |harness: &Self, id| harness.scheduler.standing(id).unwrap().0 == Phase::Map;
        for &id in ids {
            while !maps(self, id)
                && let Some(lease) = self.held(id).first()
            {
                self.answer(id, None, pace * lease.segments as f64);
            }
        }
        self.wait(0.01);
        assert!(
            ids.iter()
                .all(|&id| maps(self, id) && !self.held(id).is_empty())
        );
    }

    fn check_lease(&self, id: AgentId, lease: &Lease) {
        let (scheduler, range) = (&self.scheduler, lease.start..lease.start + lease.segments);
        assert!(!range.is_empty() && !scheduler.stopping && !scheduler.counted.overlaps(&range));
        assert!(!scheduler.agents[id.0].as_ref().unwrap().draining);
    }

    /// Each position that has not counted has an owner; just one, unless it may run twice at once.
    fn check_books(&self) {
        let scheduler = &self.scheduler;
        if scheduler.is_complete() {
            return;
        }
        let lanes = || scheduler.lanes().map(|(.., lane)| lane);
        let gone = scheduler.agents.iter().filter(|agent| agent.is_none());
        assert_eq!(
            scheduler.lane_count as usize,
            lanes().count() + gone.count()
        );
        let mut kept = scheduler.counted.clone();
        let mut keep = |range: std::ops::Range<u64>| {
            assert!(
                scheduler.duplicates || !kept.overlaps(&range),
                "{range:?} has two owners"
            );
            kept.insert(range);
        };
        for mut pool in lanes()
            .map(|lane| lane.reserved.clone())
            .chain([scheduler.free.clone()])
        {
            while let Some(range) = pool.take(u64::MAX) {
                assert!(!scheduler.counted.overlaps(&range), "{range:?} has counted");
                keep(range);
            }
        }
        scheduler.retries.waiting().for_each(&mut keep);
        for lane in lanes() {
            assert!(scheduler.rebalance || lane.share == lane.reserved.len());
            let has_retry = lane.held.iter().any(|held| held.retry.is_some());
            assert!(lane.held.len() <= 2 - usize::from(has_retry));
            lane.held
                .iter()
                .filter(|held| held.owns)
                .for_each(|held| keep(held.range()));
        }
        assert_eq!(
            kept.len(),
            scheduler.segments,
            "some have no owner: {kept:?}"
        );
    }
}
