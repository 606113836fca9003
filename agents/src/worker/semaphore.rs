//! Shares one device among the stages that are open on it.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::thread::lock;

/// A device's threads, handed out in the order asked, so that a wide segment is not starved.
pub struct Semaphore {
    threads: u32,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    taken: u32,
    tickets: u64,
    served: u64,
}

/// Some of the threads, until it is dropped.
pub(crate) struct Permit<'a>(&'a Semaphore, u32);

impl Semaphore {
    /// For a device with this many threads or streams.
    pub fn new(threads: u32) -> Self {
        Self {
            threads,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub(crate) fn acquire(&self, threads: u32) -> Permit<'_> {
        let threads = threads.min(self.threads);
        let mut state = lock(&self.state);
        let ticket = state.tickets;
        state.tickets += 1;
        let waits =
            |state: &mut State| state.served != ticket || state.taken + threads > self.threads;
        let mut state =
            (self.changed.wait_while(state, waits)).unwrap_or_else(PoisonError::into_inner);
        state.served += 1;
        state.taken += threads;
        self.wake_waiters(&state);
        Permit(self, threads)
    }

    /// Waking costs a system call even where nobody waits, which is the rule.
    fn wake_waiters(&self, state: &State) {
        if state.served < state.tickets {
            self.changed.notify_all();
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.taken -= self.1;
        self.0.wake_waiters(&state);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;

    #[test]
    fn small_and_large_permits_never_exceed_the_device() {
        let (semaphore, busy, most) = (Semaphore::new(4), AtomicU32::new(0), AtomicU32::new(0));
        std::thread::scope(|scope| {
            for threads in [1, 1, 1, 2, 3, 4] {
                let (semaphore, busy, most) = (&semaphore, &busy, &most);
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _permit = semaphore.acquire(threads);
                        most.fetch_max(busy.fetch_add(threads, SeqCst) + threads, SeqCst);
                        std::thread::yield_now();
                        busy.fetch_sub(threads, SeqCst);
                    }
                });
            }
        });
        assert_eq!(most.into_inner(), 4);
    }
}
