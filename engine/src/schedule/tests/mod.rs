//! The scheduler against agents that are played by hand. The simulator judges its efficiency.

mod chaos;
mod failures;
mod lanes;
mod late;
mod rules;
mod scenes;
mod stand;
