//! The leases that an agent holds, cut into batches for its threads.
//!
//! Threads take batches from the oldest lease that has any left, so when it runs dry they move on
//! to the next instead of idling. Batches end in any order; a lease's value covers the unbroken run
//! of them from its start, which is all that a cancelled lease may answer with.

use std::collections::BTreeMap;
use std::ops::Range;

use hetmr_kernels::Cancel;
use hetmr_schemas::partial::{Overflow, Partial};
use hetmr_schemas::wire::{Answer, Lease, LeaseId};

/// Work for one call of a mapper.
pub(crate) struct Batch {
    pub lease: LeaseId,
    pub positions: Range<u64>,
    pub cancel: Cancel,
}

struct Held {
    lease: Lease,
    cancel: Cancel,
    /// Positions before this have been handed to a thread.
    taken_to: u64,
    /// Positions before this are in `value`.
    merged_to: u64,
    value: Partial,
    /// Batches that ended ahead of an earlier one: start → (end, value).
    early: BTreeMap<u64, (u64, Partial)>,
    running: usize,
    began_seconds: Option<f64>,
}

impl Held {
    fn untaken(&self) -> u64 {
        if self.cancel.is_set() {
            return 0;
        }
        self.lease.start + self.lease.segments - self.taken_to
    }
}

pub(crate) struct Queue {
    held: Vec<Held>,
    batch_max: u64,
    /// A batch is at most this part of what its lease has left, so that threads end together.
    parts: u64,
    last_end_seconds: f64,
}

impl Queue {
    pub fn new(batch_max: u64, parts: u64) -> Self {
        Self {
            held: Vec::new(),
            batch_max: batch_max.max(1),
            parts: parts.max(1),
            last_end_seconds: 0.0,
        }
    }

    pub fn push(&mut self, lease: Lease) {
        self.held.push(Held {
            lease,
            cancel: Cancel::default(),
            taken_to: lease.start,
            merged_to: lease.start,
            value: Partial::default(),
            early: BTreeMap::new(),
            running: 0,
            began_seconds: None,
        });
    }

    pub fn take(&mut self, now: f64) -> Option<Batch> {
        let held = self.held.iter_mut().find(|held| held.untaken() > 0)?;
        let start = held.taken_to;
        held.taken_to += (held.untaken() / self.parts).clamp(1, self.batch_max);
        held.running += 1;
        held.began_seconds.get_or_insert(now);
        Some(Batch {
            lease: held.lease.id,
            positions: start..held.taken_to,
            cancel: held.cancel.clone(),
        })
    }

    /// Takes a batch back, with no value if it was cancelled. Answers its lease if that has ended.
    pub fn finish(
        &mut self,
        batch: Batch,
        value: Option<Partial>,
        now: f64,
    ) -> Result<Option<Answer>, Overflow> {
        if let Some(held) = self.find(batch.lease) {
            held.running -= 1;
            let Range { start, end } = batch.positions;
            held.early.extend(value.map(|value| (start, (end, value))));
            while let Some((end, value)) = held.early.remove(&held.merged_to) {
                held.value.merge(&value)?;
                held.merged_to = end;
            }
        }
        Ok(self.answer(batch.lease, now))
    }

    /// Answers at once if no thread is working on the lease.
    pub fn cancel(&mut self, lease: LeaseId, now: f64) -> Option<Answer> {
        self.find(lease)?.cancel.set();
        self.answer(lease, now)
    }

    pub fn cancel_all(&self) {
        self.held.iter().for_each(|held| held.cancel.set());
    }

    fn find(&mut self, lease: LeaseId) -> Option<&mut Held> {
        self.held.iter_mut().find(|held| held.lease.id == lease)
    }

    fn answer(&mut self, lease: LeaseId, now: f64) -> Option<Answer> {
        let ended =
            |held: &Held| held.lease.id == lease && held.running == 0 && held.untaken() == 0;
        let held = self.held.remove(self.held.iter().position(ended)?);
        let busy_seconds = held.began_seconds.map_or(0.0, |began| {
            // The device has been busy since the earliest start among the leases that it holds.
            let starts = self.held.iter().filter_map(|other| other.began_seconds);
            let since = starts.fold(began, f64::min).max(self.last_end_seconds);
            self.last_end_seconds = now;
            now - since
        });
        Some(Answer {
            lease,
            done: held.merged_to - held.lease.start,
            value: held.value,
            busy_seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(leases: &[(u64, u64)]) -> Queue {
        let mut queue = Queue::new(10, 1);
        for &(start, segments) in leases {
            let id = LeaseId(start);
            queue.push(Lease {
                id,
                start,
                segments,
            });
        }
        queue
    }

    fn finish(queue: &mut Queue, batch: Batch, now: f64) -> Option<(u64, u128, f64)> {
        let sum = batch.positions.clone().map(u128::from).sum();
        let answer = queue.finish(batch, Some(Partial::of_count("n", sum)), now);
        (answer.unwrap()).map(|answer| (answer.done, answer.value.count("n"), answer.busy_seconds))
    }

    #[test]
    fn threads_move_on_to_the_next_lease_and_no_time_counts_twice() {
        let mut queue = queue(&[(0, 15), (100, 5)]);
        let [a, b] = [(); 2].map(|()| queue.take(1.0).unwrap());
        assert_eq!(finish(&mut queue, b, 2.0), None);
        let c = queue.take(2.0).unwrap();
        assert_eq!(c.positions, 100..105);
        assert_eq!(finish(&mut queue, a, 4.0), Some((15, 105, 3.0)));
        assert_eq!(finish(&mut queue, c, 5.0), Some((5, 510, 1.0)));
        assert!(queue.take(5.0).is_none());
    }

    #[test]
    fn a_cancelled_lease_answers_with_its_unbroken_start() {
        let mut queue = queue(&[(0, 100), (100, 5)]);
        let [a, b, c] = [(); 3].map(|()| queue.take(0.0).unwrap());
        assert_eq!(queue.cancel(LeaseId(100), 1.0).map(|a| a.done), Some(0));
        assert_eq!(queue.cancel(LeaseId(0), 1.0), None);
        assert!(b.cancel.is_set() && queue.take(1.0).is_none());
        assert_eq!(finish(&mut queue, c, 1.0), None);
        assert_eq!(queue.finish(b, None, 1.0), Ok(None));
        assert_eq!(finish(&mut queue, a, 2.0), Some((10, 45, 2.0)));
    }
}
