//! The threads that compute an agent's leases of one stage.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use hetmr_kernels::{Error, Mapper, Opened, Threading, backend};
use hetmr_schemas::device::{Device, Kernel};
use hetmr_schemas::order::Order;
use hetmr_schemas::protocol::agent::{Answer, Layout, Lease, LeaseId};
use hetmr_schemas::shape::Shape;

use super::queue::{Batch, Queue};
use super::semaphore::{Permit, Semaphore};
use crate::thread::lock;

/// A lane answers for its work once that has taken this long, so that it reaches the journal.
const UNANSWERED_SECONDS_MAX: f64 = 0.5;

/// The semaphore counts in such parts of a slot, since more lanes than slots can share a GPU.
const PARTS_A_SLOT: u32 = 1024;

/// Receives each answer, or the reason why the device cannot continue.
type Report = Box<dyn Fn(Result<Answer, String>) + Send + Sync>;

/// A workload open on a device, with a thread for each of its mappers.
pub struct Pool {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// How it takes work.
    pub layout: Layout,
    /// The code that runs.
    pub kernel: Kernel,
}

struct Shared {
    shape: Shape,
    order: Order,
    lanes: Vec<Lane>,
    semaphore: Arc<Semaphore>,
    /// How much of the device one mapper takes.
    weight: u32,
    report: Report,
    epoch: Instant,
    /// For each mapper, the first segment of its batch, and when that began.
    running: Vec<Mutex<Option<(u64, f64)>>>,
}

struct Lane {
    /// `None` once the pool is closed.
    queue: Mutex<Option<Queue>>,
    work: Condvar,
}

impl Pool {
    /// What the pools of one device must share.
    pub fn semaphore(device: &Device) -> Arc<Semaphore> {
        Arc::new(Semaphore::new(backend::of(device).slots() * PARTS_A_SLOT))
    }

    /// Sets `opened` to work on `device`. Whichever thread has an answer calls `report`.
    pub fn start(
        opened: Opened,
        (shape, order): (Shape, Order),
        (device, semaphore): (&Device, Arc<Semaphore>),
        report: impl Fn(Result<Answer, String>) + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let (threads, batch_max) = (opened.mappers.len() as u64, opened.batch_max as u64);
        let together = |parts| vec![Queue::new(batch_max, parts, f64::INFINITY)];
        let apart = || (0..threads).map(|_| Queue::new(batch_max, 1, UNANSWERED_SECONDS_MAX));
        let lanes = Layout::Lanes(threads as u32);
        let backend = backend::of(device);
        let (layout, queues, weight) = match opened.threading {
            Threading::Together if backend.splits_leases() => (
                Layout::Together(threads),
                together(2 * threads),
                PARTS_A_SLOT,
            ),
            Threading::Together => (Layout::Together(1), together(1), PARTS_A_SLOT),
            Threading::Lanes => (
                lanes,
                apart().collect(),
                backend.slots() * PARTS_A_SLOT / threads as u32,
            ),
        };
        let lane = |queue| Lane {
            queue: Mutex::new(Some(queue)),
            work: Condvar::new(),
        };
        let mut pool = Self {
            shared: Arc::new(Shared {
                shape,
                order,
                lanes: queues.into_iter().map(lane).collect(),
                semaphore,
                weight,
                report: Box::new(report),
                epoch: Instant::now(),
                running: (0..threads).map(|_| Mutex::default()).collect(),
            }),
            threads: Vec::new(),
            layout,
            kernel: opened.kernel,
        };
        for (at, mapper) in opened.mappers.into_iter().enumerate() {
            let shared = Arc::clone(&pool.shared);
            let thread = (std::thread::Builder::new().name("map".into()))
                .spawn(move || shared.serve(at, mapper))
                .map_err(|error| format!("cannot start {threads} threads: {error}"))?;
            pool.threads.push(thread);
        }
        Ok(pool)
    }

    /// Queues a lease behind those that its lane holds.
    pub fn submit(&self, lease: Lease) {
        let end = lease.start.checked_add(lease.segments);
        let fits = lease.segments > 0 && end.is_some_and(|end| end <= self.shared.shape.segments);
        let Some(lane) = self.shared.lanes.get(lease.lane as usize).filter(|_| fits) else {
            return (self.shared.report)(Err(format!("{lease:?} is beyond the last segment")));
        };
        if let Some(queue) = lane.lock().as_mut() {
            queue.push(lease);
        }
        lane.work.notify_all();
    }

    /// The first segment of each batch in hand, and its seconds so far.
    pub fn running(&self) -> impl Iterator<Item = (u64, f64)> {
        let batches = self.shared.running.iter().filter_map(|it| *lock(it));
        batches.map(|(segment, began)| (segment, self.shared.now() - began))
    }

    /// Stops a lease, which is then answered with what is done of it.
    pub fn cancel(&self, lease: Lease) {
        self.cut_short(lease, Queue::cancel);
    }

    /// Gives back what has not been begun of a lease.
    pub fn recall(&self, lease: Lease) {
        self.cut_short(lease, Queue::recall);
    }

    /// Has a lane free the memory that it keeps between segments.
    pub fn release(&self, lane: u32) {
        if let Some(lane) = self.shared.lanes.get(lane as usize) {
            lane.lock()
                .iter_mut()
                .for_each(|queue| queue.is_released = true);
            lane.work.notify_all();
        }
    }

    fn cut_short(&self, lease: Lease, how: fn(&mut Queue, LeaseId) -> Option<Answer>) {
        if let Some(lane) = self.shared.lanes.get(lease.lane as usize)
            && let Some(queue) = lane.lock().as_mut()
            && let Some(answer) = how(queue, lease.id)
        {
            (self.shared.report)(Ok(answer));
        }
    }

    /// Stops the work. Gives the threads worth waiting for: those that have programs to end.
    pub fn close(mut self) -> Vec<JoinHandle<()>> {
        match self.layout {
            Layout::Lanes(_) => std::mem::take(&mut self.threads),
            Layout::Together(_) => Vec::new(),
        }
    }
}

impl Drop for Pool {
    /// Tells the threads to stop, and does not wait: one may be stuck in a driver.
    fn drop(&mut self) {
        for lane in &self.shared.lanes {
            if let Some(queue) = lane.lock().take() {
                queue.cancel_all();
            }
            lane.work.notify_all();
        }
    }
}

impl Lane {
    fn lock(&self) -> MutexGuard<'_, Option<Queue>> {
        lock(&self.queue)
    }
}

impl Shared {
    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    fn serve(&self, at: usize, mut mapper: Box<dyn Mapper>) {
        // A thread that vanished would leave its lease unanswered while heartbeats continue.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.map_batches(at, mapper.as_mut())));
        if let Err(reason) = outcome.unwrap_or_else(|_| Err("a kernel panicked".into())) {
            (self.report)(Err(reason));
        }
    }

    fn map_batches(&self, at: usize, mapper: &mut dyn Mapper) -> Result<(), String> {
        let (lane, running) = (&self.lanes[at % self.lanes.len()], &self.running[at]);
        let mut segments = Vec::new();
        while let Some((batch, _permit)) = self.next_batch(lane, mapper) {
            segments.clear();
            segments
                .extend((batch.positions.clone()).map(|at| self.order.segment(&self.shape, at)));
            *lock(running) = Some((segments[0], self.now()));
            self.work_ahead(lane, mapper, &batch);
            let outcome = match mapper.map(&segments, batch.lease.attempt, &batch.cancel) {
                Ok(output) => Some(Ok(output)),
                // A batch system has signalled the program too, and that is no fault of the segment.
                Err(Error::Failed(_)) if super::IS_TERMINATED.load(Ordering::SeqCst) => {
                    (lane.lock().iter_mut()).for_each(|queue| _ = queue.cancel(batch.lease.id));
                    None
                }
                Err(Error::Failed(failure)) => Some(Err(failure)),
                Err(Error::Cancelled) => None,
                Err(error) => return Err(error.to_string()),
            };
            *lock(running) = None;
            // Reported under the lock, so that answers leave in the order of their times.
            if let Some(queue) = lane.lock().as_mut() {
                for answer in queue.finish(batch, outcome, self.now()) {
                    (self.report)(Ok(answer));
                }
            }
        }
        Ok(())
    }

    fn work_ahead(&self, lane: &Lane, mapper: &mut dyn Mapper, batch: &Batch) {
        let begin = |count| Some(lane.lock().as_mut()?.begin(batch, count));
        if let count @ 2.. = mapper.look_ahead()
            && let Some(positions) = begin(count).filter(|it| it.end > batch.positions.end)
        {
            let segments = Vec::from_iter(positions.map(|at| self.order.segment(&self.shape, at)));
            begin(mapper.work_ahead(&segments, &batch.cancel));
        }
    }

    /// The permit comes before the batch, so that work which waits for one can still be recalled.
    fn next_batch(&self, lane: &Lane, mapper: &mut dyn Mapper) -> Option<(Batch, Permit<'_>)> {
        loop {
            let is_idle = |queue: &mut Option<Queue>| {
                queue
                    .as_ref()
                    .is_some_and(|it| !it.has_work() && !it.is_released)
            };
            let woken = lane.work.wait_while(lane.lock(), is_idle);
            let mut woken = woken.unwrap_or_else(PoisonError::into_inner);
            let queue = woken.as_mut()?;
            let is_released = !queue.has_work() && std::mem::take(&mut queue.is_released);
            drop(woken);
            if is_released {
                mapper.release();
                continue;
            }
            let permit = self.semaphore.acquire(self.weight);
            if let Some(batch) = lane.lock().as_mut()?.take(self.now()) {
                return Some((batch, permit));
            }
        }
    }
}
