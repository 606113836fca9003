//! A seeded simulator around the real scheduler. It checks at every step that no segment counts
//! twice, and at the end that each has counted.

mod baselines;
mod case;
mod costs;
mod device;
mod fault;
pub mod study;
mod timeline;
mod world;

#[cfg(test)]
mod tests;
