//! Writes files on another thread, in order, so that leases do not wait for the disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Error;

type Job = Box<dyn FnOnce() -> Result<(), Error> + Send>;

pub(super) struct Background {
    jobs: Sender<Job>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    unfinished: AtomicUsize,
    first_error: Mutex<Option<Error>>,
}

impl Background {
    pub fn start() -> std::io::Result<Self> {
        let ((jobs, inbox), shared) = (mpsc::channel::<Job>(), Arc::<Shared>::default());
        let theirs = Arc::clone(&shared);
        hetmr_agents::thread::spawn("save", move || {
            for job in inbox {
                if let Err(error) = job() {
                    let first = theirs.first_error.lock();
                    first
                        .unwrap_or_else(PoisonError::into_inner)
                        .get_or_insert(error);
                }
                theirs.unfinished.fetch_sub(1, Ordering::SeqCst);
            }
        })?;
        Ok(Self { jobs, shared })
    }

    /// Fails if an earlier job has.
    pub fn add(
        &self,
        job: impl FnOnce() -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        self.shared.unfinished.fetch_add(1, Ordering::SeqCst);
        let _ = self.jobs.send(Box::new(job));
        self.check()
    }

    /// Whether the disk is not keeping up, so that what will soon be out of date is not worth adding.
    pub fn is_behind(&self) -> bool {
        self.shared.unfinished.load(Ordering::SeqCst) > 64
    }

    /// Returns when every job so far is done.
    pub fn wait(&self) -> Result<(), Error> {
        let (done, is_done) = mpsc::channel();
        let added = self.add(move || Ok(_ = done.send(())));
        let _ = is_done.recv();
        added.and(self.check())
    }

    fn check(&self) -> Result<(), Error> {
        let first = self.shared.first_error.lock();
        first
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .map_or(Ok(()), Err)
    }
}
