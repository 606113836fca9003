//! The leases that a lane holds, cut into batches for its threads.
//!
//! Threads take batches from the oldest lease that has any left, so when it runs dry they move on
//! to the next instead of idling. Batches end in any order; an answer covers the unbroken run of
//! them from where the last answer stopped.

use std::collections::BTreeMap;
use std::ops::Range;

use hetmr_kernels::Cancel;
use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::protocol::agent::{Answer, Lease, LeaseId, Reply};

/// What has grown to about this size is answered at once, so that messages stay small.
const ANSWER_BYTES: usize = 256 << 10;

/// Work for one call of a mapper.
pub(crate) struct Batch {
    pub lease: Lease,
    pub positions: Range<u64>,
    pub cancel: Cancel,
}

/// What became of a batch that was not cancelled.
pub(crate) type Outcome = Result<BatchOutput, Box<Failure>>;

struct Held {
    lease: Lease,
    cancel: Cancel,
    /// Positions that are in `output`. Those before have been answered.
    merged: Range<u64>,
    /// Positions that no thread has been handed.
    untaken: Range<u64>,
    /// A mapper has worked ahead to here, so nothing before is given back.
    begun_end: u64,
    is_cut_short: bool,
    output: BatchOutput,
    /// The size of its rows, outputs and logs.
    listed_bytes: usize,
    merged_seconds: f64,
    /// Batches that ended ahead of an earlier one, by start, each with its end.
    early: BTreeMap<u64, (u64, Outcome)>,
    running: usize,
    began_seconds: Option<f64>,
}

impl Held {
    fn give_back_the_rest(&mut self) {
        self.untaken.end = self.begun_end.clamp(self.untaken.start, self.untaken.end);
        self.is_cut_short = true;
    }

    fn has_ended(&self) -> bool {
        self.running == 0 && self.untaken.is_empty()
    }
}

pub(crate) struct Queue {
    held: Vec<Held>,
    batch_max: u64,
    /// A batch is at most this part of what its lease has left, so that threads end together.
    parts: u64,
    /// Work is answered once it has taken this long, even if its lease continues.
    unanswered_seconds_max: f64,
    answered_seconds: f64,
    /// Whether its mapper is to free its memory once it has nothing to do.
    pub is_released: bool,
}

impl Queue {
    pub fn new(batch_max: u64, parts: u64, unanswered_seconds_max: f64) -> Self {
        Self {
            held: Vec::new(),
            batch_max: batch_max.max(1),
            parts: parts.max(1),
            unanswered_seconds_max,
            answered_seconds: 0.0,
            is_released: false,
        }
    }

    pub fn push(&mut self, lease: Lease) {
        self.held.push(Held {
            lease,
            cancel: Cancel::default(),
            merged: lease.start..lease.start,
            untaken: lease.start..lease.start + lease.segments,
            begun_end: 0,
            is_cut_short: false,
            output: BatchOutput::default(),
            listed_bytes: 0,
            merged_seconds: 0.0,
            early: BTreeMap::new(),
            running: 0,
            began_seconds: None,
        });
    }

    pub fn has_work(&self) -> bool {
        self.held.iter().any(|held| !held.untaken.is_empty())
    }

    pub fn take(&mut self, now: f64) -> Option<Batch> {
        let held = self.held.iter_mut().find(|held| !held.untaken.is_empty())?;
        let Range { start, end } = held.untaken;
        held.untaken.start += ((end - start) / self.parts).clamp(1, self.batch_max);
        held.running += 1;
        held.began_seconds.get_or_insert(now);
        Some(Batch {
            lease: held.lease,
            positions: start..held.untaken.start,
            cancel: held.cancel.clone(),
        })
    }

    /// Says that a mapper has begun `count` positions from the start of its `batch`, or will. Gives
    /// those of them that the lease has. A later call may lower the count.
    pub fn begin(&mut self, batch: &Batch, count: usize) -> Range<u64> {
        let Some(at) = self.find(batch.lease.id) else {
            return batch.positions.clone();
        };
        let (held, start) = (&mut self.held[at], batch.positions.start);
        held.begun_end = held.untaken.end.min(start + count as u64);
        if held.is_cut_short {
            held.give_back_the_rest();
        }
        start..held.begun_end
    }

    /// Takes a batch back, with no outcome if it was cancelled. Gives the answers that are due.
    pub fn finish(&mut self, batch: Batch, outcome: Option<Outcome>, now: f64) -> Vec<Answer> {
        let mut answers = Vec::new();
        let Some(at) = self.find(batch.lease.id) else {
            return answers;
        };
        let held = &mut self.held[at];
        held.running -= 1;
        if let Some(Err(_)) = outcome {
            held.give_back_the_rest();
        }
        let Range { start, end } = batch.positions;
        held.early
            .extend(outcome.map(|outcome| (start, (end, outcome))));
        loop {
            let held = &mut self.held[at];
            match held.early.remove(&held.merged.end) {
                None => break,
                Some((end, Ok(output))) => answers.extend(self.merge(at, end, output, now)),
                Some((end, Err(failure))) => {
                    answers.push(self.answer(at, Some((end, *failure)), now))
                }
            }
        }
        let held = &self.held[at];
        let is_overdue = now - self.busy_since(at) >= self.unanswered_seconds_max;
        let is_large = || held.listed_bytes + held.output.value.size() >= ANSWER_BYTES;
        if held.has_ended() {
            if answers.last().is_none_or(|answer| answer.reply.left > 0) {
                answers.push(self.answer(at, None, now));
            }
            self.end(at, answers.last_mut());
        } else if !held.merged.is_empty() && (is_overdue || is_large()) {
            answers.push(self.answer(at, None, now));
        }
        answers
    }

    /// Gives back what has not been begun of a lease, and says how it stands.
    pub fn recall(&mut self, lease: LeaseId) -> Option<Answer> {
        let at = self.find(lease)?;
        self.held[at].give_back_the_rest();
        let mut answer = self.answer(at, None, self.held[at].merged_seconds);
        if self.held[at].has_ended() {
            self.end(at, Some(&mut answer));
        }
        Some(answer)
    }

    /// Answers at once if no thread is working on the lease.
    pub fn cancel(&mut self, lease: LeaseId) -> Option<Answer> {
        let at = self.find(lease)?;
        self.held[at].cancel.set();
        self.held[at].begun_end = 0;
        self.held[at].give_back_the_rest();
        self.held[at].has_ended().then(|| self.recall(lease))?
    }

    pub fn cancel_all(&self) {
        self.held.iter().for_each(|held| held.cancel.set());
    }

    fn find(&self, lease: LeaseId) -> Option<usize> {
        self.held.iter().position(|held| held.lease.id == lease)
    }

    /// Values that clash are sent apart, so that the engine finds it whatever the split.
    fn merge(&mut self, at: usize, end: u64, mut output: BatchOutput, now: f64) -> Option<Answer> {
        let (bytes, mut earlier) = (output.listed_bytes(), None);
        if self.held[at].output.append(&mut output).is_err() {
            earlier = Some(self.answer(at, None, now));
            self.held[at].output = output;
        }
        let held = &mut self.held[at];
        (held.merged.end, held.merged_seconds) = (end, now);
        held.listed_bytes += bytes;
        earlier
    }

    /// The lane has been busy since the earliest start among the leases that it holds.
    fn busy_since(&self, at: usize) -> f64 {
        let starts = self.held.iter().filter_map(|held| held.began_seconds);
        (self.held[at].began_seconds).map_or(f64::INFINITY, |began| {
            starts.fold(began, f64::min).max(self.answered_seconds)
        })
    }

    /// Answers for what is merged, and for a failure from there to the position given.
    fn answer(&mut self, at: usize, failure: Option<(u64, Failure)>, until: f64) -> Answer {
        let busy_seconds = (until - self.busy_since(at)).max(0.0);
        if busy_seconds > 0.0 {
            self.answered_seconds = until;
        }
        let held = &mut self.held[at];
        let (failed_to, failure) = failure.unzip();
        let next = failed_to.unwrap_or(held.merged.end);
        let done = std::mem::replace(&mut held.merged, next..next);
        held.listed_bytes = 0;
        Answer {
            reply: Reply {
                lease: held.lease.id,
                lane: held.lease.lane,
                start: done.start,
                done: done.end - done.start,
                failed: next - done.end,
                fatal: failure.as_ref().is_some_and(|failure| failure.fatal),
                left: held.untaken.end - next,
                busy_seconds,
            },
            batch_output: std::mem::take(&mut held.output),
            failure,
        }
    }

    fn end(&mut self, at: usize, last: Option<&mut Answer>) {
        self.held.remove(at);
        if let Some(last) = last {
            last.reply.left = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use hetmr_schemas::partial::Partial;

    use super::*;

    fn queue(batch_max: u64, timeout: f64, leases: &[(u64, u64)]) -> Queue {
        let mut queue = Queue::new(batch_max, 1, timeout);
        for &(start, segments) in leases {
            queue.push(Lease::new(start, start, segments));
        }
        queue
    }

    /// Start, done, failed and left; the sum of the positions done; and the time.
    type Summary = ([u64; 4], u128, f64);

    fn summary(
        Answer {
            reply,
            batch_output: output,
            ..
        }: Answer,
    ) -> Summary {
        let parts = [reply.start, reply.done, reply.failed, reply.left];
        (parts, output.value.count("n"), reply.busy_seconds)
    }

    fn end(queue: &mut Queue, batch: Batch, outcome: Option<Outcome>, now: f64) -> Vec<Summary> {
        queue
            .finish(batch, outcome, now)
            .into_iter()
            .map(summary)
            .collect()
    }

    fn finish(queue: &mut Queue, batch: Batch, now: f64) -> Vec<Summary> {
        let sum = batch.positions.clone().map(u128::from).sum();
        end(
            queue,
            batch,
            Some(Ok(Partial::of_count("n", sum).into())),
            now,
        )
    }

    #[test]
    fn threads_move_on_to_the_next_lease_and_no_time_counts_twice() {
        let mut queue = queue(10, f64::INFINITY, &[(0, 15), (100, 5)]);
        let [a, b] = [(); 2].map(|()| queue.take(1.0).unwrap());
        assert_eq!(finish(&mut queue, b, 2.0), []);
        let c = queue.take(2.0).unwrap();
        assert_eq!(c.positions, 100..105);
        assert_eq!(finish(&mut queue, a, 4.0), [([0, 15, 0, 0], 105, 3.0)]);
        assert_eq!(finish(&mut queue, c, 5.0), [([100, 5, 0, 0], 510, 1.0)]);
        assert!(queue.take(5.0).is_none());
    }

    #[test]
    fn a_cancelled_lease_answers_with_its_unbroken_start() {
        let mut queue = queue(10, f64::INFINITY, &[(0, 100), (100, 5)]);
        let [a, b, c] = [(); 3].map(|()| queue.take(0.0).unwrap());
        assert_eq!(
            queue.cancel(LeaseId(100)).map(summary),
            Some(([100, 0, 0, 0], 0, 0.0))
        );
        assert_eq!(queue.cancel(LeaseId(0)), None);
        assert!(b.cancel.is_set() && queue.take(1.0).is_none());
        assert_eq!(finish(&mut queue, c, 1.0), []);
        assert_eq!(end(&mut queue, b, None, 1.0), []);
        assert_eq!(finish(&mut queue, a, 2.0), [([0, 10, 0, 0], 45, 2.0)]);
    }

    #[test]
    fn a_lane_answers_as_it_goes_and_a_recall_spares_the_segment_in_hand() {
        let mut queue = queue(1, 1.0, &[(10, 9)]);
        let mut step = |from, to| {
            let batch = queue.take(from).unwrap();
            finish(&mut queue, batch, to)
        };
        assert_eq!(step(0.0, 0.5), []);
        assert_eq!(step(0.5, 2.0), [([10, 2, 0, 7], 21, 2.0)]);
        assert_eq!(step(2.0, 2.25), []);
        let in_hand = queue.take(2.25).unwrap();
        assert_eq!(
            queue.recall(LeaseId(10)).map(summary),
            Some(([12, 1, 0, 1], 12, 0.25))
        );
        assert!(!in_hand.cancel.is_set() && !queue.has_work());
        assert_eq!(
            finish(&mut queue, in_hand, 9.0),
            [([13, 1, 0, 0], 13, 6.75)]
        );
    }

    #[test]
    fn a_recall_spares_what_a_mapper_has_worked_ahead() {
        let mut queue = queue(1, f64::INFINITY, &[(10, 90)]);
        let first = queue.take(0.0).unwrap();
        assert_eq!(queue.begin(&first, 20), 10..30);
        assert_eq!(queue.recall(LeaseId(10)).unwrap().reply.left, 20);
        queue.begin(&first, 2);
        assert_eq!(finish(&mut queue, first, 1.0), []);
        let second = queue.take(1.0).unwrap();
        assert_eq!(finish(&mut queue, second, 1.0), [([10, 2, 0, 0], 21, 1.0)]);
    }

    #[test]
    fn a_failure_ends_its_lease_and_keeps_what_ran_beside_it() {
        let mut queue = queue(2, f64::INFINITY, &[(0, 100)]);
        let [a, b, c] = [(); 3].map(|()| queue.take(0.0).unwrap());
        assert_eq!(finish(&mut queue, a, 1.0), []);
        let failure = Some(Err(Box::default()));
        assert_eq!(end(&mut queue, b, failure, 2.0), [([0, 2, 2, 2], 1, 2.0)]);
        assert!(!queue.has_work());
        assert_eq!(finish(&mut queue, c, 3.0), [([4, 2, 0, 0], 9, 1.0)]);
    }
}
