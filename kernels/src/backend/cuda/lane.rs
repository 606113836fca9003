//! A stream whose kernels can be stopped while they run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, CudaEvent, CudaSlice, CudaStream};

use crate::{Cancel, Error};

/// Sleeping leaves the core to CPU agents; the other lane keeps the GPU busy meanwhile.
pub(super) const POLL: Duration = Duration::from_micros(100);

/// One stream, and the word that tells its kernels to give up.
pub struct Lane {
    /// Copies and launches go here.
    pub stream: Arc<CudaStream>,
    /// Zero, until a cancel. Kernels poll it through a volatile pointer, and return when it is set.
    pub stop: CudaSlice<u32>,
    /// Sets `stop` while `stream` is busy.
    side: Arc<CudaStream>,
    drained: CudaEvent,
}

impl Lane {
    pub(super) fn new(context: &Arc<CudaContext>) -> Result<Self, Error> {
        let stream = context.new_stream()?;
        let stop = stream.alloc_zeros(1)?;
        stream.synchronize()?;
        Ok(Self {
            stream,
            stop,
            side: context.new_stream()?,
            drained: context.new_event(None)?,
        })
    }

    /// Waits for all that is queued. After [`Error::Cancelled`] the stream is idle and fit for
    /// use, and whatever its kernels wrote is void. Copy results back only after this call,
    /// because a copy to pageable memory blocks and cannot be cancelled.
    pub fn wait(&mut self, cancel: &Cancel) -> Result<(), Error> {
        if self.ends_while(|| !cancel.is_set())? {
            return Ok(());
        }
        self.set_stop(1)?;
        self.stream.synchronize()?;
        self.set_stop(0)?;
        Err(Error::Cancelled)
    }

    /// Whether all that is queued ends before `go_on` says no.
    pub fn ends_while(&self, go_on: impl Fn() -> bool) -> Result<bool, Error> {
        self.drained.record(&self.stream)?;
        while !self.drained.try_is_complete()? {
            if !go_on() {
                return Ok(false);
            }
            std::thread::sleep(POLL);
        }
        Ok(true)
    }

    /// Whether its kernels stop within `patience` of being told to. If not, the lane is lost.
    pub fn halt(&mut self, patience: Duration) -> Result<bool, Error> {
        self.set_stop(1)?;
        let told = Instant::now();
        let has_stopped = self.ends_while(|| told.elapsed() < patience)?;
        if has_stopped {
            self.set_stop(0)?;
        }
        Ok(has_stopped)
    }

    /// The first of `words`, while a kernel may be changing it.
    pub fn peek(&self, words: &CudaSlice<u64>) -> Result<u64, Error> {
        let mut first = [0];
        self.side.memcpy_dtoh(&words.slice(..1), &mut first)?;
        self.side.synchronize()?;
        Ok(first[0])
    }

    /// A copy, because a memset may have to wait for a free multiprocessor.
    fn set_stop(&mut self, value: u32) -> Result<(), Error> {
        self.side.memcpy_htod(&[value], &mut self.stop)?;
        Ok(self.side.synchronize()?)
    }
}
