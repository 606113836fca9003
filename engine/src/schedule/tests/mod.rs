//! The scheduler against agents that are played by hand. The simulator judges its efficiency.

mod chaos;
mod failures;
mod lanes;
mod late;
mod reviews;
mod rules;
mod scenes;
mod stand;
mod stragglers;
