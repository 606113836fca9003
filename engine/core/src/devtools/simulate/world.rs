//! Plays the driver, the network and the agents to a real scheduler.

use std::ops::Range;

use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Layout, Lease, LeaseId};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::case::Case;
use super::costs::Work;
use super::fault::{Drain, Fault};
use super::link::Link;
use super::process::{Process, Stop};
use super::timeline::Timeline;
use crate::dag::NodeId;
use crate::scheduler::solve::solve;
use crate::scheduler::{Action, AgentId, Coverage, Event, Forecast, Scheduler};

const SOLVE_SECONDS: f64 = 1e-3;
const RESTART_SECONDS: f64 = 0.2;
const QUIET_HEARTBEAT_SECONDS: f64 = 8.0;
const LATE_SECONDS_MAX: f64 = 5.0;
/// A run is stuck if it takes this many times as long as one device would alone.
const STUCK_RATIO: f64 = 10.0;

/// How a simulated run went.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub seconds: f64,
    /// The first forecast made a tenth of the way in.
    pub predicted_seconds: Option<f64>,
    /// The forecasts in force a quarter, a half and three quarters of the way in.
    pub quarters: [Option<Forecast>; 3],
    pub leases: u64,
    pub solves: u64,
    pub evictions: u64,
    /// Running segments that the scheduler said it killed.
    pub kills: u64,
    /// Outages that a machine worked through.
    pub reconnections: u64,
    pub drains: u64,
    pub added_nodes: u64,
    /// Segments that were answered and did not count.
    pub dropped: u64,
}

/// An agent and the number of its process. What was meant for an earlier process is dropped.
type Address = (usize, u32);

enum Step {
    /// With an answer, the positions that the agent really computed.
    AtEngine(Event, Range<u64>),
    Start(usize),
    Pulse(Address),
    Lease(Address, Lease),
    Stop(Address, LeaseId, Stop),
    Fault(usize, Fault),
    /// The heartbeat of an agent's host.
    HostPulse(usize),
    /// That host ends its agent, for want of the engine.
    Expire(usize),
    /// It has been told to.
    Kill(Address),
    /// The engine learns that the agent has ended.
    Ended(Address),
    Drain(Drain),
    /// The driver looks whether a draining agent has finished.
    Leave(usize),
    Undrain(usize),
}

/// What the driver knows of an agent.
#[derive(Clone, Copy, Default)]
struct Member {
    node: usize,
    is_drained: bool,
    /// Whether it waits to be undrained, with no process.
    is_paused: bool,
}

struct World<'a> {
    case: &'a Case,
    work: &'a Work,
    scheduler: Scheduler,
    timeline: Timeline<Step>,
    processes: Vec<Process>,
    members: Vec<Member>,
    /// Kept apart from the scheduler's own account, and in another form.
    counted: Vec<bool>,
    forecasts: Vec<(f64, Forecast)>,
    rng: Pcg64,
    now: f64,
    outcome: Outcome,
}

/// Runs `case` under `plan`, whose order `work` is in. Fails if a promise is broken.
pub(super) fn simulate(case: &Case, plan: &Plan, work: &Work) -> Result<Outcome, String> {
    let stage = plan.stages().next().ok_or("the plan has no problem")?;
    let mut world = World {
        case,
        work,
        scheduler: Scheduler::new(plan, stage, &case.shape(), Coverage::default(), 0.0),
        timeline: Timeline::new(),
        processes: case.fleet.iter().map(|_| Process::default()).collect(),
        members: vec![Member::default(); case.fleet.len()],
        counted: vec![false; case.segments as usize],
        forecasts: Vec::new(),
        rng: Pcg64::seed_from_u64(case.seed),
        now: 0.0,
        outcome: Outcome::default(),
    };
    if let Some(error) = case.cost_error {
        let rng = &mut Pcg64::seed_from_u64(!case.seed);
        let stated =
            |at| (work.of(at..at + 1) * rng.random_range(1.0 - error..=1.0 + error)) as f32;
        (world.scheduler).set_costs((0..case.segments).map(stated).collect());
    }
    world
        .run(plan)
        .map_err(|broken| format!("seed {}, at {:.3} s: {broken}", case.seed, world.now))?;
    let at_a_tenth = world
        .forecasts
        .iter()
        .find(|(at, _)| *at >= world.now / 10.0);
    let in_force = |part: f64| {
        let last = world
            .forecasts
            .iter()
            .rfind(|(at, _)| *at <= part * world.now);
        last.map(|&(_, forecast)| forecast)
    };
    Ok(Outcome {
        seconds: world.now,
        predicted_seconds: at_a_tenth.map(|(_, forecast)| forecast.finish_seconds),
        quarters: [0.25, 0.5, 0.75].map(in_force),
        ..world.outcome
    })
}

impl World<'_> {
    fn run(&mut self, plan: &Plan) -> Result<(), String> {
        let (fleet, faults) = (&self.case.fleet, &self.case.faults);
        for agent in 0..fleet.len() {
            let joins = faults.joins.iter().find(|(late, _)| *late == agent);
            self.timeline
                .add(joins.map_or(0.0, |&(_, at)| at), Step::Start(agent));
        }
        self.timeline
            .add(0.0, Step::AtEngine(Event::Settled(NodeId(0)), 0..0));
        for &(at, agent, fault) in &faults.events {
            self.timeline.add(at, Step::Fault(agent, fault));
        }
        for &drain in &faults.drains {
            self.timeline.add(drain.at_seconds, Step::Drain(drain));
        }
        for (&agent, link) in &faults.links {
            self.timeline.add(0.0, Step::HostPulse(agent));
            (link.expiries()).for_each(|at| self.timeline.add(at, Step::Expire(agent)));
        }
        let cost = self.work.of(0..self.case.segments);
        // Only a one-shot run may have to wait for any device but the first, which never fails.
        let waited_for = if plan.solver.rebalance {
            1
        } else {
            fleet.len()
        };
        let alone = fleet[..waited_for].iter().map(|device| {
            let leases = device.lanes.map_or(1, |_| self.case.segments) as f64;
            (cost / device.speed + leases * device.least_seconds()) * device.slows.1
        });
        let stuck_seconds = 1000.0 + STUCK_RATIO * alone.fold(0.0, f64::max);

        while !self.scheduler.is_complete() {
            let deadline = self.scheduler.deadline().max(self.now);
            let tick = || (deadline, Step::AtEngine(Event::Tick, 0..0));
            let (now, step) = self.timeline.next_by(deadline).unwrap_or_else(tick);
            self.now = now;
            if now > self.case.limit_seconds {
                self.now = f64::INFINITY;
                return Ok(());
            }
            if now > stuck_seconds {
                return Err("the run is stuck".into());
            }
            self.take(step)?;
        }
        match self.counted.iter().position(|&counted| !counted) {
            Some(position) => Err(format!("position {position} never counted")),
            None => Ok(()),
        }
    }

    fn take(&mut self, step: Step) -> Result<(), String> {
        match step {
            Step::AtEngine(event, computed) => self.feed(event, computed)?,
            Step::Drain(drain) => self.drain(drain)?,
            Step::Leave(agent) if self.members[agent].is_drained => {
                if !self.scheduler.is_done_with(AgentId(agent)) {
                    (self.timeline).add(self.now + HEARTBEAT_SECONDS, Step::Leave(agent));
                } else if self.processes[agent].number > 0 {
                    self.feed(Event::Lost(AgentId(agent)), 0..0)?;
                    self.end_process(agent);
                }
            }
            Step::Undrain(agent) => {
                self.members[agent].is_drained = false;
                match std::mem::take(&mut self.members[agent].is_paused) {
                    true => self.timeline.add(self.now, Step::Start(agent)),
                    false => self.feed(Event::Undrained(AgentId(agent)), 0..0)?,
                }
            }
            Step::Start(agent) if self.members[agent].is_drained => {
                self.members[agent].is_paused = true
            }
            Step::Start(agent) if self.clears(agent) > self.now => {
                self.timeline.add(self.clears(agent), Step::Start(agent));
            }
            Step::Start(agent) if self.processes[agent].fault != Some(Fault::Die) => {
                let number = self.processes[agent].number + 1;
                let device = &self.case.fleet[agent];
                self.processes[agent] = Process::new(number, device);
                let kind = device.kind.unwrap_or(agent);
                let node = NodeId(self.members[agent].node);
                self.feed(Event::Started(AgentId(agent), node, kind), 0..0)?;
                if self.case.faults.links.contains_key(&agent) {
                    self.feed(Event::HostAlive(AgentId(agent)), 0..0)?;
                }
                let layout = device.lanes.map_or(Layout::Together(1), Layout::Lanes);
                let ready = Step::AtEngine(Event::Ready(AgentId(agent), layout), 0..0);
                self.timeline.add(self.now + device.latency_seconds, ready);
                self.timeline
                    .add(self.now + HEARTBEAT_SECONDS, Step::Pulse((agent, number)));
            }
            Step::Fault(agent, fault) if self.processes[agent].number > 0 => {
                self.processes[agent].fault.get_or_insert(fault);
                if let Fault::Crash | Fault::Die = fault {
                    self.feed(Event::Lost(AgentId(agent)), 0..0)?;
                    self.end_process(agent);
                }
            }
            Step::HostPulse(agent) => {
                let alive = Step::AtEngine(Event::HostAlive(AgentId(agent)), 0..0);
                self.timeline.add(self.arrival(agent), alive);
                let next = self.now + HEARTBEAT_SECONDS;
                self.timeline.add(next, Step::HostPulse(agent));
                let is_back = (self.now..next).contains(&self.clears(agent))
                    && self.clears(agent) > self.now
                    && self.processes[agent].leases().next().is_some();
                self.outcome.reconnections += u64::from(is_back);
            }
            Step::Expire(agent) => self.kill(agent, self.now + Link::MARGIN_SECONDS),
            Step::Kill((agent, number)) if self.processes[agent].number == number => {
                self.kill(agent, self.arrival(agent));
            }
            Step::Ended((agent, number)) if self.processes[agent].number == number => {
                self.feed(Event::Lost(AgentId(agent)), 0..0)?;
                self.end_process(agent);
            }
            Step::Pulse(to) if self.talks(to) => {
                let holding = self.processes[to.0].leases().map(|it| it.id).collect();
                self.post(to.0, Event::Heartbeat(AgentId(to.0), holding), 0..0);
                let troubled = self.case.faults.events.iter().any(|fault| fault.1 == to.0);
                let is_quiet =
                    !troubled && self.now + QUIET_HEARTBEAT_SECONDS < self.case.quiet_seconds;
                let gap = if is_quiet {
                    QUIET_HEARTBEAT_SECONDS
                } else {
                    HEARTBEAT_SECONDS
                };
                self.timeline.add(self.now + gap, Step::Pulse(to));
            }
            Step::Lease(to, lease) if self.talks(to) => {
                self.check_runs_once(lease)?;
                self.processes[to.0].submit(lease);
                self.begin(to, lease.lane as usize);
            }
            Step::Stop(to, lease, why) if self.talks(to) => self.stop(to, lease, why),
            _ => {}
        }
        Ok(())
    }

    fn drain(&mut self, drain: Drain) -> Result<(), String> {
        let agent = drain.agent;
        self.members[agent].is_drained = true;
        self.outcome.drains += 1;
        self.feed(Event::Draining(AgentId(agent)), 0..0)?;
        if drain.is_now {
            self.feed(Event::Cancel(AgentId(agent)), 0..0)?;
        }
        let back = self.now + drain.for_seconds;
        self.timeline.add(self.now, Step::Leave(agent));
        self.timeline.add(back, Step::Undrain(agent));
        if drain.replaces_node {
            self.outcome.added_nodes += 1;
            let node = self.outcome.added_nodes as usize;
            self.members[agent].node = node;
            self.scheduler.add_node(&node.to_string());
            (self.timeline).add(back, Step::AtEngine(Event::Settled(NodeId(node)), 0..0));
        }
        Ok(())
    }

    fn talks(&self, (agent, number): Address) -> bool {
        let process = &self.processes[agent];
        process.number == number && matches!(process.fault, None | Some(Fault::Stick))
    }

    /// A host ends its agent, and the engine learns of that at `known`.
    fn kill(&mut self, agent: usize, known: f64) {
        let process = &mut self.processes[agent];
        if process.number > 0 {
            process.fault = Some(
                process
                    .fault
                    .filter(|&it| it == Fault::Die)
                    .unwrap_or(Fault::Crash),
            );
            process.lanes.clear();
            self.timeline
                .add(known, Step::Ended((agent, process.number)));
        }
    }

    /// When the link of an agent is next up.
    fn clears(&self, agent: usize) -> f64 {
        let link = self.case.faults.links.get(&agent);
        link.map_or(self.now, |link| link.clears(self.now))
    }

    /// When a message to or from an agent arrives, if nothing else delays it.
    fn arrival(&self, agent: usize) -> f64 {
        self.clears(agent) + self.case.fleet[agent].latency_seconds
    }

    fn end_process(&mut self, agent: usize) {
        self.processes[agent].fault.get_or_insert(Fault::Crash);
        self.processes[agent].number += 1;
        self.processes[agent].lanes.clear();
        self.timeline
            .add(self.now + RESTART_SECONDS, Step::Start(agent));
    }

    /// Over a channel that loses and reorders messages, the engine cannot know what is running.
    /// In a large fleet the check would take most of the time.
    fn check_runs_once(&self, lease: Lease) -> Result<(), String> {
        let faults = &self.case.faults;
        if self.case.duplicates || self.processes.len() > 100 || faults.lost + faults.late > 0.0 {
            return Ok(());
        }
        let meets = |other: &Lease| {
            other.start < lease.start + lease.segments && lease.start < other.start + other.segments
        };
        match self
            .processes
            .iter()
            .flat_map(Process::leases)
            .find(|other| meets(other))
        {
            Some(other) => Err(format!("{lease:?} would run beside {other:?}")),
            None => Ok(()),
        }
    }

    fn begin(&mut self, at: Address, lane: usize) {
        let (device, state) = (
            &self.case.fleet[at.0],
            &mut self.processes[at.0].lanes[lane],
        );
        if let Some((lease, end)) = state.begin(device, self.work, self.now, &mut self.rng) {
            self.timeline.add(end, Step::Stop(at, lease, Stop::Through));
        }
    }

    /// Answers a lease with as much of it as is done.
    fn stop(&mut self, at: Address, id: LeaseId, why: Stop) {
        let Some(reply) = self.processes[at.0].stop(id, why, self.work, self.now) else {
            return;
        };
        for _ in 0..=u8::from(self.rng.random_bool(self.case.faults.twice)) {
            let computed = reply.start..reply.start + reply.done;
            self.post(at.0, Event::Answered(AgentId(at.0), reply), computed);
        }
        self.begin(at, reply.lane as usize);
    }

    /// How late a message is, unless it is lost.
    fn delay(&mut self) -> Option<f64> {
        let late = self.rng.random_bool(self.case.faults.late);
        let seconds = if late {
            self.rng.random_range(0.0..LATE_SECONDS_MAX)
        } else {
            0.0
        };
        (!self.rng.random_bool(self.case.faults.lost)).then_some(seconds)
    }

    fn post(&mut self, agent: usize, event: Event, computed: Range<u64>) {
        if let Some(delay) = self.delay() {
            let arrives = self.arrival(agent) + delay;
            self.timeline.add(arrives, Step::AtEngine(event, computed));
        }
    }

    fn send(&mut self, agent: AgentId, step: impl FnOnce(Address) -> Step) {
        if let Some(delay) = self.delay() {
            let arrives = self.arrival(agent.0) + delay;
            self.timeline
                .add(arrives, step((agent.0, self.processes[agent.0].number)));
        }
    }

    fn feed(&mut self, event: Event, computed: Range<u64>) -> Result<(), String> {
        self.outcome.dropped += computed.end - computed.start;
        for action in self.scheduler.handle(event, self.now) {
            match action {
                Action::Lease(_, lease) if lease.segments == 0 => {
                    return Err("a lease is empty".into());
                }
                Action::Lease(agent, lease) => {
                    self.outcome.leases += 1;
                    self.send(agent, |to| Step::Lease(to, lease));
                }
                Action::Cancel(agent, lease) => {
                    self.send(agent, |to| Step::Stop(to, lease, Stop::Cancel))
                }
                Action::Recall(agent, lease) => {
                    self.send(agent, |to| Step::Stop(to, lease, Stop::Recall))
                }
                Action::Killed(_) => self.outcome.kills += 1,
                Action::Count(positions, _) if positions != computed => {
                    return Err(format!(
                        "{positions:?} counted, but {computed:?} was computed"
                    ));
                }
                Action::Count(positions, _) => {
                    let counted =
                        &mut self.counted[positions.start as usize..positions.end as usize];
                    if counted.contains(&true) {
                        return Err(format!("some of {positions:?} counted twice"));
                    }
                    counted.fill(true);
                    self.outcome.dropped -= counted.len() as u64;
                }
                Action::Solve(request) => {
                    self.outcome.solves += 1;
                    let solved = Step::AtEngine(Event::Solved(solve(&request)), 0..0);
                    self.timeline.add(self.now + SOLVE_SECONDS, solved);
                }
                Action::Evict(agent, _) if self.case.faults.links.contains_key(&agent.0) => {
                    self.outcome.evictions += 1;
                    let kill = Step::Kill((agent.0, self.processes[agent.0].number));
                    self.timeline.add(self.arrival(agent.0), kill);
                }
                Action::Evict(agent, _) => {
                    self.outcome.evictions += 1;
                    self.end_process(agent.0);
                }
                Action::Fitted(_, fit)
                    if !(fit.a > 0.0 && fit.b >= 0.0 && fit.seconds(1).is_finite()) =>
                {
                    return Err(format!("{fit:?} is not a fit"));
                }
                Action::Forecast(it) if !it.latest_seconds.is_finite() => {
                    return Err("a forecast is not finite".into());
                }
                Action::Forecast(forecast) => self.forecasts.push((self.now, forecast)),
                Action::GiveUp(_) | Action::Disable(_) | Action::Release(..) => {
                    return Err(format!("{action:?}, with no failed segment"));
                }
                Action::Fitted(..)
                | Action::Sampled(..)
                | Action::Planned(_)
                | Action::Resized(..) => {}
            }
        }
        Ok(())
    }
}
