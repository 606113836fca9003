//! Plays the driver, the network and the agents to a real scheduler.

use std::collections::VecDeque;
use std::ops::Range;

use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Layout, Lease, LeaseId, Reply};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::case::Case;
use super::costs::Work;
use super::fault::Fault;
use super::timeline::Timeline;
use crate::dag::NodeId;
use crate::scheduler::solve::solve;
use crate::scheduler::{Action, AgentId, Coverage, Event, Scheduler};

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
    pub leases: u64,
    pub solves: u64,
    pub evictions: u64,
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
    /// The lease is through, or a cancel has arrived.
    End(Address, LeaseId),
    Fault(usize, Fault),
}

#[derive(Default)]
struct Process {
    number: u32,
    /// None while it is well.
    fault: Option<Fault>,
    queue: VecDeque<Lease>,
    /// When the first of the queue began, and will end.
    running: Range<f64>,
}

struct World<'a> {
    case: &'a Case,
    work: &'a Work,
    scheduler: Scheduler,
    timeline: Timeline<Step>,
    processes: Vec<Process>,
    /// Kept apart from the scheduler's own account, and in another form.
    counted: Vec<bool>,
    forecasts: Vec<(f64, f64)>,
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
        counted: vec![false; case.segments as usize],
        forecasts: Vec::new(),
        rng: Pcg64::seed_from_u64(case.seed),
        now: 0.0,
        outcome: Outcome::default(),
    };
    world
        .run(plan)
        .map_err(|broken| format!("seed {}, at {:.3} s: {broken}", case.seed, world.now))?;
    let at_a_tenth = world
        .forecasts
        .iter()
        .find(|(at, _)| *at >= world.now / 10.0);
    Ok(Outcome {
        seconds: world.now,
        predicted_seconds: at_a_tenth.map(|&(_, finish)| finish),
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
        let cost = self.work.of(0..self.case.segments);
        // Only a one-shot run may have to wait for any device but the first, which never fails.
        let waited_for = if plan.solver.rebalance {
            1
        } else {
            fleet.len()
        };
        let alone = fleet[..waited_for]
            .iter()
            .map(|device| (cost / device.speed + device.least_seconds()) * device.slows.1);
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
            Step::Start(agent) if self.processes[agent].fault != Some(Fault::Die) => {
                let number = self.processes[agent].number + 1;
                self.processes[agent] = Process {
                    number,
                    ..Process::default()
                };
                self.feed(Event::Started(AgentId(agent), NodeId(0), agent), 0..0)?;
                let ready = self.now + self.case.fleet[agent].latency_seconds;
                self.timeline.add(
                    ready,
                    Step::AtEngine(Event::Ready(AgentId(agent), Layout::Together(1)), 0..0),
                );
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
            Step::Pulse(to) if self.talks(to) => {
                let holding = self.processes[to.0]
                    .queue
                    .iter()
                    .map(|lease| lease.id)
                    .collect();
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
                self.processes[to.0].queue.push_back(lease);
                if self.processes[to.0].queue.len() == 1 {
                    self.begin(to);
                }
            }
            Step::End(to, lease) if self.talks(to) => self.end(to, lease),
            _ => {}
        }
        Ok(())
    }

    fn talks(&self, (agent, number): Address) -> bool {
        let process = &self.processes[agent];
        process.number == number && matches!(process.fault, None | Some(Fault::Stick))
    }

    fn end_process(&mut self, agent: usize) {
        self.processes[agent].fault.get_or_insert(Fault::Crash);
        self.processes[agent].number += 1;
        self.processes[agent].queue.clear();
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
            .flat_map(|process| &process.queue)
            .find(|other| meets(other))
        {
            Some(other) => Err(format!("{lease:?} would run beside {other:?}")),
            None => Ok(()),
        }
    }

    fn begin(&mut self, at: Address) {
        let process = &mut self.processes[at.0];
        if let Some(lease) = process.queue.front() {
            let cost = self.work.of(lease.start..lease.start + lease.segments);
            let end =
                self.case.fleet[at.0].end_seconds(self.now, lease.segments, cost, &mut self.rng);
            process.running = self.now..end;
            self.timeline.add(end, Step::End(at, lease.id));
        }
    }

    /// Answers a lease with as much of it as is done.
    fn end(&mut self, at: Address, id: LeaseId) {
        let process = &mut self.processes[at.0];
        let place = process.queue.iter().position(|lease| lease.id == id);
        let is_running = place == Some(0);
        if is_running && process.fault == Some(Fault::Stick) {
            return;
        }
        let Some(lease) = place.and_then(|place| process.queue.remove(place)) else {
            return;
        };
        let Range { start: began, end } = process.running;
        let positions = lease.start..lease.start + lease.segments;
        let (done, busy_seconds) = match is_running {
            false => (0, 0.0),
            true if self.now >= end => (lease.segments, end - began),
            true => (
                self.work
                    .within(positions, (self.now - began) / (end - began)),
                self.now - began,
            ),
        };
        for _ in 0..=u8::from(self.rng.random_bool(self.case.faults.twice)) {
            let event = Event::Answered(
                AgentId(at.0),
                Reply {
                    lease: id,
                    lane: 0,
                    start: lease.start,
                    done,
                    failed: 0,
                    fatal: false,
                    left: 0,
                    busy_seconds,
                },
            );
            self.post(at.0, event, lease.start..lease.start + done);
        }
        if is_running {
            self.begin(at);
        }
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
            let arrives = self.now + self.case.fleet[agent].latency_seconds + delay;
            self.timeline.add(arrives, Step::AtEngine(event, computed));
        }
    }

    fn send(&mut self, agent: AgentId, step: impl FnOnce(Address) -> Step) {
        if let Some(delay) = self.delay() {
            let arrives = self.now + self.case.fleet[agent.0].latency_seconds + delay;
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
                Action::Cancel(agent, lease) => self.send(agent, |to| Step::End(to, lease)),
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
                Action::Evict(agent, _) => {
                    self.outcome.evictions += 1;
                    self.end_process(agent.0);
                }
                Action::Fitted(_, fit)
                    if !(fit.a > 0.0 && fit.b >= 0.0 && fit.seconds(1).is_finite()) =>
                {
                    return Err(format!("{fit:?} is not a fit"));
                }
                Action::Forecast(finish) if !finish.is_finite() => {
                    return Err("a forecast is not finite".into());
                }
                Action::Forecast(finish) => self.forecasts.push((self.now, finish)),
                Action::Recall(..) | Action::GiveUp(_) | Action::Disable(_) => {
                    return Err(format!("{action:?}, with no lanes and no failed segment"));
                }
                Action::Fitted(..) | Action::Sampled(..) | Action::Planned(_) => {}
            }
        }
        Ok(())
    }
}
