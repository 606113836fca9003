//! The scheduler against agents that are played by hand. The simulator judges its efficiency.

mod chaos;
mod lanes;
mod rules;
mod stand;
