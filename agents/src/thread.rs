//! Threads and locks.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use tracing::dispatcher::{self, Dispatch};

/// Starts a thread that logs where the caller does, since each run in a process has its own log.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let dispatch = dispatcher::get_default(Dispatch::clone);
    (Builder::new().name(name.into())).spawn(move || dispatcher::with_default(&dispatch, work))
}

/// No holder of this crate's locks leaves its data half changed, so a panic need not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
