//! `split` through OpenCL. The host lists a batch of segments as `tasks`, and the work-groups of
//! `count.cl` take their cells one by one.

mod route;
mod tasks;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Instant;

use hetmr_schemas::device::{DeviceType, Kernel, Vendor};
use route::LEVELS;
use tasks::{Sets, TASKS_PER_SEGMENT, Task};

use super::Cut;
use crate::backend::opencl::{Buffer, Context, Function, Pace, Program, Queue};
use crate::nqueens::Counter;
use crate::{Cancel, Error};

const SOURCE: &str = concat!(include_str!("search.cl"), include_str!("count.cl"));

/// The most segments in a batch.
pub const BATCH_MAX: usize = 1024;
/// Smaller tables are doubled, to have every family counted whole. All small boards share one build.
const TABLE_WORDS_MIN: usize = 2048;
/// The local memory of a work-group's queues for each work-item, and of the rest but the table.
const QUEUE_BYTES: usize = 200;
const ROUTE_BYTES: usize = 640;

/// A compute unit of a GPU holds no more work-items of this kernel.
const ITEMS_PER_UNIT: usize = 768;

/// How the kernel is built and launched.
#[derive(Clone, Copy, Debug)]
struct Layout {
    group_size: usize,
    groups: usize,
    table_words: usize,
    is_table_local: bool,
    is_doubled: bool,
}

impl Layout {
    fn fit(cut: &Cut, context: &Context) -> Self {
        let (device, indices) = (&context.description, 1 << (cut.odds() - 1));
        let table_words = TABLE_WORDS_MIN.max(indices);
        let room = context
            .local_bytes()
            .saturating_sub(ROUTE_BYTES + 4 * table_words);
        let is_table_local = room >= 32 * QUEUE_BYTES;
        // Every work-item pays for starting and draining each search, so a group is as small as
        // leaves the device enough of them. AMD's cards may run 64 work-items in step.
        let least = if device.maker() == Some(Vendor::Amd) {
            64
        } else {
            32
        };
        let wanted = (table_words / 32).clamp(least, 256);
        let (group_size, groups_per_unit) = match device.r#type {
            DeviceType::Gpu if is_table_local => {
                let size = wanted.min(1 << (room / QUEUE_BYTES).ilog2());
                (size, ITEMS_PER_UNIT / size)
            }
            DeviceType::Gpu => (128, 4),
            _ => (1, 1),
        };
        Self {
            group_size,
            groups: groups_per_unit * device.compute_units.max(1) as usize,
            table_words,
            is_table_local,
            is_doubled: indices < table_words,
        }
    }

    fn options(&self) -> String {
        let (group, words) = (self.group_size, self.table_words);
        let is_local = u8::from(self.is_table_local);
        format!("-cl-std=CL1.2 -DGROUP={group} -DTABLE_WORDS={words} -DTABLE_IS_LOCAL={is_local}")
    }
}

/// One queue's counter.
pub struct OpenclCounter {
    cut: Arc<Cut>,
    layout: Layout,
    queue: Queue,
    function: Function,
    /// In cells.
    pace: Pace,
    next_cell: Buffer<u32>,
    tasks: Buffer<Task>,
    totals: Buffer<[u64; 4]>,
    /// The kernel's other buffers.
    _words: [Buffer<u32>; 5],
}

impl OpenclCounter {
    /// A counter for each queue.
    pub(crate) fn open(cut: &Arc<Cut>, context: &Context) -> Result<(Vec<Self>, Kernel), Error> {
        Self::open_as(cut, Layout::fit(cut, context), context)
    }

    fn open_as(
        cut: &Arc<Cut>,
        layout: Layout,
        context: &Context,
    ) -> Result<(Vec<Self>, Kernel), Error> {
        let (program, sets) = (context.build(SOURCE, &layout.options())?, Sets::of(cut));
        let counter = |_| Self::new(cut, layout, &sets, context, &program);
        let name = format!("split opencl, groups of {}", layout.group_size);
        Ok((
            (0..context.queues())
                .map(counter)
                .collect::<Result<_, _>>()?,
            program.record(name),
        ))
    }

    fn new(
        cut: &Arc<Cut>,
        layout: Layout,
        sets: &Sets,
        context: &Context,
        program: &Program,
    ) -> Result<Self, Error> {
        let (queue, mut function) = (Queue::new(context)?, program.function("count")?);
        let (groups, indices) = (layout.groups, 1u32 << (cut.odds() - 1));
        let flip = indices - u32::from(!layout.is_doubled);
        let saved_words = cut.odd_sets(cut.odds() / 2).len().next_multiple_of(32);
        let frames = 32 * layout.group_size + 2 * LEVELS;
        let words = [
            queue.upload(context, &sets.even)?,
            queue.upload(context, &sets.odd)?,
            queue.zeros(context, groups * 4 * frames)?,
            queue.zeros(context, groups * 8 * saved_words)?,
            queue.zeros(
                context,
                groups * layout.table_words * usize::from(!layout.is_table_local),
            )?,
        ];
        let (next_cell, totals) = (context.buffer(1)?, context.buffer(groups)?);
        let tasks = context.buffer(BATCH_MAX * TASKS_PER_SEGMENT)?;
        let [even, odd, stacks, saved, tables] = &words;
        // SAFETY: these are the kernel's arguments after its first two, and the buffers live as long.
        unsafe {
            function.set(
                2,
                &[
                    &cut.size(),
                    &flip,
                    &(saved_words as u32),
                    &next_cell,
                    &tasks,
                ],
            )?;
            function.set(7, &[even, odd, stacks, saved, tables, &totals])?;
        }
        queue.wait(&Cancel::default())?;
        Ok(Self {
            cut: Arc::clone(cut),
            layout,
            queue,
            function,
            pace: Pace::new(groups as u64),
            next_cell,
            tasks,
            totals,
            _words: words,
        })
    }

    /// The value of at most [`BATCH_MAX`] segments.
    fn count_batch(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let tasks = tasks::of(&self.cut, segments, self.layout.is_doubled)?;
        // A cancelled launch may still be running.
        self.queue.wait(cancel)?;
        self.queue.write(&self.tasks, &tasks)?;
        let (cells, groups) = (
            tasks.last().map_or(0, |task| task.cells_end),
            self.layout.groups,
        );
        let (mut sum, mut start, mut totals) = (0, 0, vec![[0; 4]; groups]);
        while start < cells {
            cancel.check()?;
            let (began, end) = (
                Instant::now(),
                u64::from(cells).min(u64::from(start) + self.pace.units) as u32,
            );
            self.queue.write(&self.next_cell, &[start])?;
            // SAFETY: the tasks were just written, and `new` sized the buffers for this layout.
            unsafe {
                self.function.set(0, &[&end, &(tasks.len() as u32)])?;
                (self.queue).launch(&self.function, groups, self.layout.group_size)?;
            }
            self.queue.wait(cancel)?;
            self.queue.read(&self.totals, &mut totals)?;
            for &[low, high, balance, _] in &totals {
                if balance != 0 {
                    return Err(Error::Overflow);
                }
                sum += u128::from(high) << 64 | u128::from(low);
            }
            self.pace.note((end - start).into(), began.elapsed());
            start = end;
        }
        Ok(sum)
    }
}

impl Counter for OpenclCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        (segments.chunks(BATCH_MAX))
            .map(|batch| self.count_batch(batch, cancel))
            .sum()
    }
}
