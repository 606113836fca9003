//! A command queue, which runs its commands in order.
//!
//! OpenCL cannot tell a running kernel to stop. So launches are kept short, and a cancel only ends
//! the wait for them.

use std::ptr::{null, null_mut};
use std::time::Duration;

use bytemuck::Pod;
use opencl_sys::*;

use super::context::released_by;
use super::icd::{self, Handle, call};
use super::{Buffer, Context, Function};
use crate::{Cancel, Error};

/// Sleeping leaves the core to CPU agents; the other queue keeps the device busy meanwhile.
const POLL: Duration = Duration::from_micros(100);

/// How long a launch should take.
const LAUNCH_TIME: Duration = Duration::from_millis(100);

/// Sizes each launch by the time that the last one took.
pub struct Pace {
    /// The work for the next launch.
    pub units: u64,
    least: u64,
}

impl Pace {
    /// `least` units occupy the device.
    pub fn new(least: u64) -> Self {
        let units = 4 * least;
        Self { units, least }
    }

    pub fn note(&mut self, units: u64, took: Duration) {
        let fitting = (units as f64 * LAUNCH_TIME.div_duration_f64(took)) as u64;
        self.units = fitting.clamp(self.least, self.units.max(4 * units));
    }
}

pub struct Queue {
    handle: Handle,
}

struct Event {
    handle: Handle,
}

released_by!(clReleaseCommandQueue, Queue);
released_by!(clReleaseEvent, Event);

impl Queue {
    pub fn new(context: &Context) -> Result<Self, Error> {
        let (device, context) = (context.device.0, context.handle);
        // SAFETY: the device is the context's.
        let handle = unsafe { call!(context, new clCreateCommandQueue(context.0, device.0, 0)) }?;
        Ok(Self { handle })
    }

    /// A new buffer with these values.
    pub fn upload<T: Pod>(&self, context: &Context, values: &[T]) -> Result<Buffer<T>, Error> {
        let buffer = context.buffer(values.len())?;
        self.write(&buffer, values).map(|()| buffer)
    }

    /// A new buffer of zeros, which makes the runtime allocate it.
    pub fn zeros<T: Pod>(&self, context: &Context, length: usize) -> Result<Buffer<T>, Error> {
        let buffer = context.buffer(length)?;
        self.clear(&buffer, length).map(|()| buffer)
    }

    /// Copies `values` to the start of `buffer`. It blocks until earlier commands have ended.
    pub fn write<T: Pod>(&self, buffer: &Buffer<T>, values: &[T]) -> Result<(), Error> {
        let (queue, to, bytes) = (self.handle, buffer.handle.0, size_of_val(values));
        if bytes == 0 {
            return Ok(());
        }
        let from = values.as_ptr().cast();
        // SAFETY: the call blocks until the values are copied, and checks the buffer's size.
        unsafe {
            call!(
                queue,
                clEnqueueWriteBuffer(queue.0, to, CL_TRUE, 0, bytes, from, 0, null(), null_mut())
            )
        }
    }

    /// Fills `values` from the start of `buffer`. It blocks too, so call [`Self::wait`] first.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>, values: &mut [T]) -> Result<(), Error> {
        let (queue, from, bytes) = (self.handle, buffer.handle.0, size_of_val(values));
        if bytes == 0 {
            return Ok(());
        }
        let to = values.as_mut_ptr().cast();
        // SAFETY: likewise, and any bytes are a `T`.
        unsafe {
            call!(
                queue,
                clEnqueueReadBuffer(queue.0, from, CL_TRUE, 0, bytes, to, 0, null(), null_mut())
            )
        }
    }

    /// Queues the zeroing of the first `length` values of `buffer`.
    pub fn clear<T: Pod>(&self, buffer: &Buffer<T>, length: usize) -> Result<(), Error> {
        let (queue, to) = (self.handle, buffer.handle.0);
        let bytes = length.min(buffer.length) * size_of::<T>();
        if bytes == 0 {
            return Ok(());
        }
        let (zeros, size) = (&[0u8; 16], 1 << size_of::<T>().trailing_zeros().min(4));
        // SAFETY: the runtime copies the pattern, whose size divides that of the range.
        unsafe {
            call!(
                queue,
                clEnqueueFillBuffer(
                    queue.0,
                    to,
                    zeros.as_ptr().cast(),
                    size,
                    0,
                    bytes,
                    0,
                    null(),
                    null_mut()
                )
            )
        }
    }

    /// Queues `function` on `groups` work-groups of `size` work-items.
    ///
    /// # Safety
    ///
    /// With its present arguments, the kernel must stay within its buffers.
    pub unsafe fn launch(
        &self,
        function: &Function,
        groups: usize,
        size: usize,
    ) -> Result<(), Error> {
        let (queue, kernel, items) = (self.handle, function.handle.0, groups * size);
        // SAFETY: the range has one dimension, and the caller vouches for the kernel.
        unsafe {
            call!(
                queue,
                clEnqueueNDRangeKernel(
                    queue.0,
                    kernel,
                    1,
                    null(),
                    &items,
                    &size,
                    0,
                    null(),
                    null_mut()
                )
            )
        }
    }

    /// Waits for all that is queued. After [`Error::Cancelled`] that may still be running.
    pub fn wait(&self, cancel: &Cancel) -> Result<(), Error> {
        match self.ends_while(|| !cancel.is_set())? {
            true => Ok(()),
            false => Err(Error::Cancelled),
        }
    }

    /// Whether all that is queued ends before `go_on` says no.
    pub fn ends_while(&self, go_on: impl Fn() -> bool) -> Result<bool, Error> {
        let (queue, mut marker) = (self.handle, Handle(null_mut()));
        // SAFETY: the pointer is to a live handle.
        unsafe {
            call!(
                queue,
                clEnqueueMarkerWithWaitList(queue.0, 0, null(), &mut marker.0)
            )
        }?;
        let _released = Event { handle: marker };
        // SAFETY: the queue is live.
        unsafe { call!(queue, clFlush(queue.0)) }?;
        loop {
            let mut status: cl_int = 0;
            // SAFETY: the property is a `cl_int`.
            unsafe {
                let (name, to) = (CL_EVENT_COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
                call!(
                    queue,
                    clGetEventInfo(marker.0, name, size_of::<cl_int>(), to, null_mut())
                )
            }?;
            if status <= CL_COMPLETE {
                return icd::check("command queue", status).map(|()| true);
            }
            if !go_on() {
                return Ok(false);
            }
            std::thread::sleep(POLL);
        }
    }
}
