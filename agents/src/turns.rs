//! Shares one device among the stages that are open on it.

use std::sync::{Condvar, Mutex, PoisonError};

/// A device's threads, handed out in the order asked, so that a wide segment is not starved.
pub struct Turns {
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
pub(crate) struct Turn<'a>(&'a Turns, u32);

impl Turns {
    /// For a device with this many threads or streams.
    pub fn new(threads: u32) -> Self {
        Self {
            threads,
            state: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub(crate) fn take(&self, threads: u32) -> Turn<'_> {
        let threads = threads.min(self.threads);
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let ticket = state.tickets;
        state.tickets += 1;
        let waits =
            |state: &mut State| state.served != ticket || state.taken + threads > self.threads;
        let mut state =
            (self.changed.wait_while(state, waits)).unwrap_or_else(PoisonError::into_inner);
        state.served += 1;
        state.taken += threads;
        self.call_the_next(&state);
        Turn(self, threads)
    }

    /// Waking costs a system call even where nobody waits, which is the rule.
    fn call_the_next(&self, state: &State) {
        if state.served < state.tickets {
            self.changed.notify_all();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.taken -= self.1;
        self.0.call_the_next(&state);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;

    #[test]
    fn narrow_and_wide_turns_never_exceed_the_device() {
        let (turns, busy, most) = (Turns::new(4), AtomicU32::new(0), AtomicU32::new(0));
        std::thread::scope(|scope| {
            for threads in [1, 1, 1, 2, 3, 4] {
                let (turns, busy, most) = (&turns, &busy, &most);
                scope.spawn(move || {
                    for _ in 0..200 {
                        let _turn = turns.take(threads);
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
