//! The threads that compute an agent's leases.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hetmr_kernels::{Error, Mapper};
use hetmr_schemas::device::{Device, Kernel};
use hetmr_schemas::wire::{Answer, Job, Lease, LeaseId};

use crate::queue::{Batch, Queue};

/// Receives each answer, or the reason why the device cannot go on.
type Report = Box<dyn Fn(Result<Answer, String>) + Send + Sync>;

/// A workload open on a device, with a thread for each of its mappers.
pub struct Pool {
    shared: Arc<Shared>,
    /// How many segments it takes to give each thread one.
    pub width: u64,
    /// The code that runs.
    pub kernel: Kernel,
}

struct Shared {
    job: Job,
    /// `None` once the pool is dropped.
    queue: Mutex<Option<Queue>>,
    work: Condvar,
    report: Report,
    epoch: Instant,
}

impl Pool {
    /// Opens `job` on `device`. Whichever thread ends a lease calls `report`.
    pub fn open(
        job: Job,
        device: &Device,
        report: impl Fn(Result<Answer, String>) + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let workload = hetmr_kernels::workload(&job.problem).map_err(|error| error.to_string())?;
        let shape = workload.shape();
        if (&shape.cut, shape.segments) != (&job.shape.cut, job.shape.segments) {
            return Err("this agent cuts the problem otherwise than the engine does".into());
        }
        let opened = workload.open(device).map_err(|error| error.to_string())?;
        let threads = opened.mappers.len() as u64;
        // A GPU spreads one launch over the whole card, so its streams take whole leases.
        let (width, parts) = match device {
            Device::Cpu(_) => (threads, 2 * threads),
            Device::Gpu(_) => (1, 1),
        };
        let pool = Self {
            shared: Arc::new(Shared {
                job,
                queue: Mutex::new(Some(Queue::new(opened.batch_max as u64, parts))),
                work: Condvar::new(),
                report: Box::new(report),
                epoch: Instant::now(),
            }),
            width,
            kernel: opened.kernel,
        };
        for mapper in opened.mappers {
            let shared = Arc::clone(&pool.shared);
            (std::thread::Builder::new().name("map".into()))
                .spawn(move || shared.serve(mapper))
                .map_err(|error| format!("cannot start {threads} threads: {error}"))?;
        }
        Ok(pool)
    }

    /// Queues a lease behind those that the pool holds.
    pub fn submit(&self, lease: Lease) {
        let end = lease.start.checked_add(lease.segments);
        if lease.segments == 0 || end.is_none_or(|end| end > self.shared.job.shape.segments) {
            return (self.shared.report)(Err(format!("{lease:?} lies outside the cut")));
        }
        if let Some(queue) = self.shared.lock().as_mut() {
            queue.push(lease);
        }
        self.shared.work.notify_all();
    }

    /// Stops a lease, which is then answered with what is done of it.
    pub fn cancel(&self, lease: LeaseId) {
        let mut queue = self.shared.lock();
        let now = self.shared.now();
        if let Some(answer) = queue.as_mut().and_then(|queue| queue.cancel(lease, now)) {
            (self.shared.report)(Ok(answer));
        }
    }
}

impl Drop for Pool {
    /// Tells the threads to stop, and does not wait: one may be stuck in a driver.
    fn drop(&mut self) {
        if let Some(queue) = self.shared.lock().take() {
            queue.cancel_all();
        }
        self.shared.work.notify_all();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Option<Queue>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    fn serve(&self, mut mapper: Box<dyn Mapper>) {
        // A thread that vanished would leave its lease unanswered while heartbeats go on.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.map_batches(mapper.as_mut())));
        if let Err(reason) = outcome.unwrap_or_else(|_| Err("a kernel panicked".into())) {
            (self.report)(Err(reason));
        }
    }

    fn map_batches(&self, mapper: &mut dyn Mapper) -> Result<(), String> {
        let Job { shape, order, .. } = &self.job;
        let mut segments = Vec::new();
        while let Some(batch) = self.next_batch() {
            segments.clear();
            segments.extend(batch.positions.clone().map(|at| order.segment(shape, at)));
            let value = match mapper.map(&segments, &batch.cancel) {
                Ok(value) => Some(value),
                Err(Error::Cancelled) => None,
                Err(error) => return Err(error.to_string()),
            };
            // Reported under the lock, so that answers leave in the order of their times.
            if let Some(queue) = self.lock().as_mut() {
                let ended = queue.finish(batch, value, self.now());
                if let Some(answer) = ended.map_err(|error| error.to_string())? {
                    (self.report)(Ok(answer));
                }
            }
        }
        Ok(())
    }

    fn next_batch(&self) -> Option<Batch> {
        let mut queue = self.lock();
        loop {
            if let Some(batch) = queue.as_mut()?.take(self.now()) {
                return Some(batch);
            }
            queue = self
                .work
                .wait(queue)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }
}
