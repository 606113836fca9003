//! What goes wrong in a simulated run.

use super::link::Link;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// The process ends, or reports a GPU error, and is started again at once.
    Crash,
    /// The same, and it is set aside.
    Die,
    /// SIGSTOP: no work and no messages.
    Hang,
    /// The device stops, and heartbeats continue.
    Stick,
}

/// The user takes an agent out for a while.
#[derive(Debug, Clone, Copy)]
pub(super) struct Drain {
    pub at_seconds: f64,
    pub for_seconds: f64,
    pub agent: usize,
    /// Whether its work is cancelled.
    pub is_now: bool,
    /// Whether it comes back as a node that `apply` has added.
    pub replaces_node: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Faults {
    /// When, to which agent, and what.
    pub events: Vec<(f64, usize, Fault)>,
    /// Agents that are not there from the start, and when they join.
    pub joins: Vec<(usize, f64)>,
    pub drains: Vec<Drain>,
    /// The links of the agents that are on other machines.
    pub links: std::collections::BTreeMap<usize, Link>,
    /// The chance that a message is lost; that it is up to 5 s late; that an answer comes twice.
    pub lost: f64,
    pub late: f64,
    pub twice: f64,
}
