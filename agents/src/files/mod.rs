//! Files between machines. An agent asks at its host's `counter`; the host looks in its `cache`,
//! and its `courier` moves what is missing, in pieces, to and from the engine's `porter`.

mod away;
mod cache;
mod counter;
mod courier;
mod pins;
mod porter;
mod window;

pub(crate) use away::Away;
pub(crate) use cache::Cache;
pub(crate) use counter::Counter;
pub use porter::{Offers, Porters};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No holder of these locks leaves its data half changed, so a panic in one need not spread.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
