//! One stream's launches, and what becomes of a kernel that crashes or never ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaFunction, CudaSlice, DeviceRepr, LaunchConfig, PushKernelArg};
use hetmr_schemas::batch::Failure;

use super::super::launch::{Launch, Limits, Runner};
use super::super::program::GPU;
use crate::backend::cuda::{Lane, await_turn, describe};
use crate::{Error, Stopwatch};

/// How long an overdue kernel gets to notice that it should stop.
const GRACE: Duration = Duration::from_secs(1);
/// How long a stream waits to be closed once the other has brought the card down.
const RESTART: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

// SAFETY: a `Launch` is `repr(C)` and holds only words.
unsafe impl DeviceRepr for Launch {}

/// What a card's streams share.
pub struct Loaded {
    function: CudaFunction,
    blocks: u32,
    _arrays: Vec<CudaSlice<u8>>,
    /// A crash takes both streams down. A batch of one segment would bear the attribute, so it has the
    /// card to itself; larger ones are only halved.
    card: RwLock<()>,
    is_down: AtomicBool,
}

impl Loaded {
    pub fn new(function: CudaFunction, blocks: u32, arrays: Vec<CudaSlice<u8>>) -> Self {
        Self {
            function,
            blocks,
            _arrays: arrays,
            card: RwLock::new(()),
            is_down: AtomicBool::new(false),
        }
    }
}

/// `None` once the card is down.
pub struct Stream(Option<Live>);

struct Live {
    starts: CudaSlice<u64>,
    board: CudaSlice<u64>,
    lane: Lane,
    loaded: Arc<Loaded>,
}

impl Stream {
    /// Launches an empty job, for which the driver reserves every thread's local memory.
    pub fn new(lane: Lane, loaded: &Arc<Loaded>) -> Result<Self, Error> {
        let mut live = Live {
            starts: lane.stream.alloc_zeros(4096)?,
            board: lane.stream.alloc_zeros(4096)?,
            lane,
            loaded: Arc::clone(loaded),
        };
        live.launch(&Launch::default())?;
        live.lane.stream.synchronize()?;
        Ok(Self(Some(live)))
    }
}

impl Runner for Stream {
    fn run(&mut self, job: &Launch, starts: &[u64], limits: Limits) -> Result<Vec<u64>, Error> {
        let Some(live) = &mut self.0 else {
            return Err(await_restart(limits));
        };
        let loaded = Arc::clone(&live.loaded);
        let (card, cancel) = (&loaded.card, limits.cancel);
        let _turn = match limits.segments {
            1 => (Some(await_turn(|| card.try_write(), cancel)?), None),
            _ => (None, Some(await_turn(|| card.try_read(), cancel)?)),
        };
        if loaded.is_down.load(Ordering::Relaxed) {
            return Err(await_restart(limits));
        }
        let outcome = live.run(job, starts, limits).map_err(attribute);
        if matches!(&outcome, Err(Error::Failed(failure)) if failure.fatal) {
            loaded.is_down.store(true, Ordering::Relaxed);
            // Freeing would wait for a kernel that may never end. The process is about to go.
            std::mem::forget(self.0.take());
        }
        outcome
    }
}

/// An error now could reach the engine before the failure that explains it.
fn await_restart(limits: Limits) -> Error {
    let began = Instant::now();
    while began.elapsed() < RESTART {
        if limits.cancel.is_set() {
            return Error::Cancelled;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Error::Unsupported("an earlier segment crashed the GPU".into())
}

/// Errors that a kernel's own code causes fail its batch. No context survives them.
fn attribute(error: Error) -> Error {
    use CUresult::*;
    let Error::Cuda(cause) = &error else {
        return error;
    };
    let hint = match cause.0 {
        CUDA_ERROR_LAUNCH_FAILED | CUDA_ERROR_ILLEGAL_INSTRUCTION => {
            "; an index outside an input does this, and `devices: cpu` would name it"
        }
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_LAUNCH_TIMEOUT => "",
        _ => return error,
    };
    failed(
        format!("it crashed the GPU: {}{hint}", describe(cause)),
        true,
    )
}

fn failed(reason: String, fatal: bool) -> Error {
    Error::Failed(Box::new(Failure {
        reason,
        fatal,
        ..Failure::default()
    }))
}

impl Live {
    fn run(&mut self, job: &Launch, starts: &[u64], limits: Limits) -> Result<Vec<u64>, Error> {
        let (stream, words) = (Arc::clone(&self.lane.stream), job.words as usize);
        for (slice, needed) in [(&mut self.starts, starts.len()), (&mut self.board, words)] {
            if slice.len() < needed {
                *slice = stream.alloc_zeros(needed.next_power_of_two())?;
            }
        }
        stream.memcpy_htod(starts, &mut self.starts)?;
        stream.memset_zeros(&mut self.board.slice_mut(..words))?;
        self.launch(job)?;
        if let (Some(timeout), Some(batch_timeout)) = (limits.timeout, limits.batch_timeout())
            && self.is_overdue(timeout, batch_timeout, limits)?
        {
            let has_stopped = self.lane.halt(GRACE)?;
            return Err(failed(limits.overdue(), !has_stopped));
        }
        self.lane.wait(limits.cancel)?;
        let board = stream.clone_dtoh(&self.board.slice(..words))?;
        stream.synchronize()?;
        Ok(board)
    }

    fn launch(&mut self, job: &Launch) -> Result<(), Error> {
        let warps = u64::from(GPU.block) / GPU.warp;
        let blocks = job
            .claims
            .div_ceil(warps)
            .clamp(1, self.loaded.blocks.into());
        let config = LaunchConfig {
            grid_dim: (blocks as u32, 1, 1),
            block_dim: (GPU.block, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.lane.stream.launch_builder(&self.loaded.function);
        launch
            .arg(job)
            .arg(&self.starts)
            .arg(&mut self.board)
            .arg(&self.lane.stop);
        // SAFETY: the arguments match the kernel's parameters. The harness stays within the job's
        // segments and words, and with no claims it touches neither. What the user's code does can
        // harm only the card's memory, of which the host trusts no word as an address or a length.
        unsafe { launch.launch(config) }?;
        Ok(())
    }

    /// Waits for the launch, or a cancel. A batch has thousands of segments, so besides their total
    /// time it watches the claims: a strand lies within one segment, and if none was taken for a
    /// whole timeout, then one has run for that long.
    fn is_overdue(
        &self,
        timeout: Duration,
        batch_timeout: Duration,
        limits: Limits,
    ) -> Result<bool, Error> {
        let (clock, mut claims) = (Stopwatch::start(), None);
        loop {
            let looked = clock.elapsed();
            let go_on = || clock.elapsed() - looked < timeout && !limits.cancel.is_set();
            if self.lane.ends_while(go_on)? || limits.cancel.is_set() {
                return Ok(false);
            }
            if clock.elapsed() >= batch_timeout {
                return Ok(true);
            }
            let now = Some(self.lane.peek(&self.board)?);
            if std::mem::replace(&mut claims, now) == now {
                return Ok(true);
            }
        }
    }
}
