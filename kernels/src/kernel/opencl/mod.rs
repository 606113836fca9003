//! A kernel on an OpenCL device. A running launch cannot be stopped there, so a job's claims are
//! spread over short launches.

mod compiler;
mod dialect;

use std::io::Read;
use std::time::Instant;

use hetmr_schemas::batch::Failure;
use hetmr_schemas::device::{DeviceType, Opencl};

use super::arrays::Array;
use super::batch::Setup;
use super::launch::{Launch, Limits, Runner, Width};
use super::layout::DESCRIPTION_WORDS;
use super::program::{OPENCL, Program};
use crate::backend::opencl::{Buffer, Context, Function, Pace, Queue};
use crate::{Error, Opened, Placement, Stopwatch, Threading};

/// Enough to fill the largest card with segments of one item.
const BATCH_MAX: u64 = 1 << 19;
const GROUP_SIZE: usize = 64;
/// A GPU hides its latencies behind other work-groups.
const GPU_GROUPS_PER_UNIT: usize = 8;
/// The words of a board that say what has failed: `Board` in `ledger.hpp`.
const BOARD_HEAD_WORDS: usize = 3;
/// `HETMR_OUT_OF_RANGE` in `opencl.hpp`.
const OUT_OF_RANGE: i64 = 1;

/// One queue, since the harness keeps a launch's state in variables of the program.
struct DeviceRunner {
    context: Context,
    queue: Queue,
    sweep: Function,
    groups: usize,
    group_size: usize,
    pace: Pace,
    job: Buffer<u64>,
    starts: Buffer<u64>,
    board: Buffer<u64>,
    arrays: Buffer<u64>,
    fault: Buffer<i64>,
}

pub fn open(program: &Program, device: &Opencl, place: &Placement) -> Result<Opened, Error> {
    let context = Context::open(device)?;
    let (built, kernel) = compiler::build(program, &context, place)?;
    let (queue, mut describe) = (Queue::new(&context)?, built.function("hetmr_describe")?);
    let mut description = vec![0u64; program.kernel.fields.len() * DESCRIPTION_WORDS];
    let words = queue.upload(&context, &description)?;
    // SAFETY: the kernel's one parameter is a pointer to a description for each field.
    unsafe {
        describe.set(0, &[&words])?;
        queue.launch(&describe, 1, 1)?;
    }
    queue.read(&words, &mut description)?;

    let (sweep, units) = (
        built.function("hetmr_sweep")?,
        device.compute_units.max(1) as usize,
    );
    let (groups, group_size) = match device.r#type {
        DeviceType::Gpu => (
            GPU_GROUPS_PER_UNIT * units,
            GROUP_SIZE.min(sweep.group_size_max),
        ),
        _ => (units, 1),
    };
    let groups = groups.min(OPENCL.block as usize / group_size);
    let width = Width {
        warp: OPENCL.warp,
        threads: (groups * group_size) as u64,
    };
    let setup = Setup::new(program.kernel, &description, width, place)?;
    let runner = DeviceRunner {
        sweep,
        groups,
        group_size,
        pace: Pace::new(width.threads),
        job: queue.upload(&context, &Launch::default().as_words())?,
        starts: context.buffer(0)?,
        board: context.buffer(0)?,
        arrays: queue.upload(&context, &joined(&program.arrays)?)?,
        fault: context.buffer(3)?,
        queue,
        context,
    };
    // Only a batch of one segment can be held to that segment's timeout.
    let wanted = program.kernel.keys.work.timeout.map_or(BATCH_MAX, |_| 1);
    Ok(Opened {
        mappers: vec![setup.mapper(runner)],
        threading: Threading::Together,
        batch_max: setup.batch_max(wanted),
        kernel,
    })
}

/// The word at which each array starts, and then the arrays. Each has a word to spare, which an
/// index outside an empty one reads.
fn joined(arrays: &[Array]) -> Result<Vec<u64>, Error> {
    let mut words = vec![0; arrays.len().max(1)];
    for (slot, array) in arrays.iter().enumerate() {
        let unreadable =
            |error| Error::Unsupported(format!("cannot read `{}`: {error}", array.key));
        let (mut reader, bytes) = super::gpu::reader(&array.content).map_err(unreadable)?;
        let start = words.len();
        words[slot] = start as u64;
        words.resize(start + bytes / 8 + 1, 0);
        let room = &mut bytemuck::cast_slice_mut(&mut words[start..])[..bytes];
        reader.read_exact(room).map_err(unreadable)?;
    }
    Ok(words)
}

fn failed(reason: String, fatal: bool) -> Error {
    Error::Failed(Box::new(Failure {
        reason,
        fatal,
        ..Failure::default()
    }))
}

impl DeviceRunner {
    /// Fails if the last launch has noted a fault.
    fn check_fault(&self) -> Result<(), Error> {
        let mut fault = [0; 3];
        self.queue.read(&self.fault, &mut fault)?;
        let reason = match fault {
            [0, ..] => return Ok(()),
            [OUT_OF_RANGE, index, size] => {
                format!("index {index} is outside an input, where it must be below {size}")
            }
            [_, line, _] => format!("the assertion in line {line} failed"),
        };
        Err(failed(reason, false))
    }
}

impl Runner for DeviceRunner {
    fn run(&mut self, job: &Launch, starts: &[u64], limits: Limits) -> Result<Vec<u64>, Error> {
        // A cancelled launch may still be running.
        self.queue.wait(limits.cancel)?;
        let (words, clock) = (job.words as usize, Stopwatch::start());
        for (buffer, needed) in [(&mut self.starts, starts.len()), (&mut self.board, words)] {
            if buffer.length < needed {
                *buffer = self.context.buffer(needed.next_power_of_two())?;
            }
        }
        let (queue, mut board) = (&self.queue, vec![0; words]);
        queue.write(&self.starts, starts)?;
        queue.clear(&self.board, words)?;
        queue.clear(&self.fault, 3)?;
        let mut start = 0;
        while start < job.claims && board[1] == 0 {
            limits.cancel.check()?;
            let (began, claims) = (Instant::now(), job.claims.min(start + self.pace.units));
            queue.write(&self.job, &Launch { claims, ..*job }.as_words())?;
            queue.write(&self.board, &[start])?;
            // SAFETY: the arguments match the kernel's parameters, and the harness stays within
            // the job's segments and words.
            unsafe {
                let (job, fault) = (&self.job, &self.fault);
                (self.sweep).set(0, &[job, &self.starts, &self.board, &self.arrays, fault])?;
                queue.launch(&self.sweep, self.groups, self.group_size)?;
            }
            let is_overdue = || {
                limits
                    .batch_timeout()
                    .is_some_and(|it| clock.elapsed() > it)
            };
            if !queue.ends_while(|| !limits.cancel.is_set() && !is_overdue())? {
                limits.cancel.check()?;
                // Only a new process is rid of the launch.
                return Err(failed(limits.overdue(), true));
            }
            self.check_fault()?;
            queue.read(&self.board, &mut board[..BOARD_HEAD_WORDS])?;
            self.pace.note(claims - start, began.elapsed());
            start = claims;
        }
        queue.read(&self.board, &mut board).map(|()| board)
    }
}
