//! The scheduler against agents that are played by hand. The simulator judges its efficiency.

mod chaos;
mod failures;
mod fixtures;
mod harness;
mod lanes;
mod late;
mod long;
mod reviews;
mod rules;
mod stragglers;
mod tuning;
