//! An open device, with its programs and buffers. Each object is released when it is dropped; the
//! runtime keeps it for as long as a queued command or another object needs it.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr::null_mut;

use bytemuck::Pod;
use hetmr_schemas::device::{Kernel, Opencl};
use hetmr_schemas::digest::sha256;
use opencl_sys::*;

use super::discover::describe;
use super::icd::{self, Device, Handle, call};
use crate::Error;

/// How much of a compiler's log a message quotes.
const LOG_CHARS_MAX: usize = 4000;

/// Defines the `Drop` that releases a type's `handle`.
macro_rules! released_by {
    ($function:ident, $type:ident $(<$parameter:ident>)?) => {
        impl$(<$parameter>)? Drop for $type$(<$parameter>)? {
            fn drop(&mut self) {
                // SAFETY: this is the object's one owner.
                let _ = unsafe { call!(self.handle, $function(self.handle.0)) };
            }
        }
    };
}
pub(super) use released_by;

pub struct Context {
    pub device: Device,
    pub description: Opencl,
    pub(super) handle: Handle,
}

pub struct Program {
    handle: Handle,
    device: Device,
    sha256: String,
}

/// A kernel function, with the arguments that it was last given.
pub struct Function {
    pub(super) handle: Handle,
    /// The most work-items that a work-group of it can have.
    pub group_size_max: usize,
}

pub struct Buffer<T> {
    pub(super) handle: Handle,
    pub length: usize,
    values: PhantomData<T>,
}

released_by!(clReleaseContext, Context);
released_by!(clReleaseProgram, Program);
released_by!(clReleaseKernel, Function);
released_by!(clReleaseMemObject, Buffer<T>);

impl Context {
    pub fn open(wanted: &Opencl) -> Result<Self, Error> {
        let (runtime, position) = (&wanted.runtime, wanted.position);
        let is_it = |&found: &_| {
            let found = describe(runtime, position, found);
            (found.model, found.uuid) == (wanted.model.clone(), wanted.uuid.clone())
        };
        let found = icd::devices(runtime)?.into_iter().nth(position as usize);
        let gone = || Error::Unsupported("the OpenCL device is no longer there".into());
        let (device, platform) = found.filter(is_it).ok_or_else(gone)?;
        let properties = [CL_CONTEXT_PLATFORM, platform.0 as cl_context_properties, 0];
        // SAFETY: the properties end in zero, and the list has one device of that platform.
        let handle = unsafe {
            let properties = properties.as_ptr();
            call!(platform, new clCreateContext(properties, 1, &device.0.0, None, null_mut()))
        }?;
        Ok(Self {
            device,
            description: wanted.clone(),
            handle,
        })
    }

    /// How many queues to keep busy. A second one fills the compute units that the end of a launch
    /// leaves idle. Oclgrind has one unit, and cannot be used from two threads.
    pub fn queues(&self) -> usize {
        self.description.compute_units.clamp(1, 2) as usize
    }

    /// The local memory of a work-group.
    pub fn local_bytes(&self) -> usize {
        self.device.number(CL_DEVICE_LOCAL_MEM_SIZE) as usize
    }

    /// The size of the largest buffer.
    pub fn buffer_bytes_max(&self) -> usize {
        self.device.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE) as usize
    }

    /// Compiles `source`.
    pub fn build(&self, source: &str, options: &str) -> Result<Program, Error> {
        if self.device.number(CL_DEVICE_COMPILER_AVAILABLE) == 0 {
            return Err(Error::Ineligible(
                "it cannot compile kernels at run time, so it runs only `kind: bfs`, from the \
                 node's `fpga_binary`; see `hetmr fpga-source --help`"
                    .into(),
            ));
        }
        let (mut start, length) = (source.as_ptr().cast(), source.len());
        // SAFETY: there is one text, of that length.
        let made = unsafe {
            call!(self.handle, new clCreateProgramWithSource(self.handle.0, 1, &mut start, &length))
        };
        self.finish(made?, source.as_bytes(), options)
    }

    /// Loads what a compiler has made for this device.
    pub fn load_binary(&self, binary: &[u8], options: &str) -> Result<Program, Error> {
        let (context, device) = (self.handle, self.device.0);
        let (mut start, length) = (binary.as_ptr(), binary.len());
        // SAFETY: there is one device, and one binary of that length.
        let made = unsafe {
            call!(context, new clCreateProgramWithBinary(
                context.0, 1, &device.0, &length, &mut start, null_mut()
            ))
        };
        self.finish(made?, binary, options)
    }

    /// Loads a module of SPIR-V.
    pub fn load_spirv(&self, module: &[u8], options: &str) -> Result<Program, Error> {
        let (context, version) = (self.handle, self.device.text(CL_DEVICE_VERSION));
        if version.as_str() < "OpenCL 2.1" {
            return Err(Error::Ineligible(format!(
                "SPIR-V needs OpenCL 2.1, and it has {version}"
            )));
        }
        // SAFETY: the runtime is new enough to have the function, and the module has that length.
        let made = unsafe {
            let (start, length) = (module.as_ptr().cast(), module.len());
            call!(context, new clCreateProgramWithIL(context.0, start, length))
        };
        self.finish(made?, module, options)
    }

    fn finish(&self, handle: Handle, input: &[u8], options: &str) -> Result<Program, Error> {
        let (device, sha256) = (self.device, sha256(input));
        let program = Program {
            handle,
            device,
            sha256,
        };
        let options = CString::new(options).unwrap_or_default();
        // SAFETY: there is one device, and with no callback the call returns when it is done.
        let built = unsafe {
            call!(
                handle,
                clBuildProgram(handle.0, 1, &device.0.0, options.as_ptr(), None, null_mut())
            )
        };
        let Err(error) = built else {
            return Ok(program);
        };
        // SAFETY: `property` passes a buffer of the size that it gives.
        let log = icd::property(|size, value, needed| unsafe {
            let log = CL_PROGRAM_BUILD_LOG;
            call!(
                handle,
                clGetProgramBuildInfo(handle.0, device.0.0, log, size, value, needed)
            )
        });
        let log = icd::text(&log.unwrap_or_default());
        Err(Error::Ineligible(format!(
            "{error}; the compiler's log:\n{log:.LOG_CHARS_MAX$}"
        )))
    }

    /// Its content is undefined. A runtime may put off the allocation until the first use.
    pub fn buffer<T: Pod>(&self, length: usize) -> Result<Buffer<T>, Error> {
        // A buffer cannot be empty.
        let (context, bytes) = (self.handle, length.max(1) * size_of::<T>());
        // SAFETY: no memory of the host is passed.
        let handle = unsafe {
            call!(context, new clCreateBuffer(context.0, CL_MEM_READ_WRITE, bytes, null_mut()))
        }?;
        Ok(Buffer {
            handle,
            length,
            values: PhantomData,
        })
    }
}

impl Program {
    /// Its entry in records.
    pub fn record(&self, name: String) -> Kernel {
        let sha256 = Some(self.sha256.clone());
        Kernel { name, sha256 }
    }

    pub fn function(&self, name: &str) -> Result<Function, Error> {
        let (program, name) = (self.handle, CString::new(name).unwrap_or_default());
        // SAFETY: the name ends in zero.
        let handle = unsafe { call!(program, new clCreateKernel(program.0, name.as_ptr())) }?;
        let mut function = Function {
            handle,
            group_size_max: 0,
        };
        let (most, device) = ((&raw mut function.group_size_max).cast(), self.device.0.0);
        // SAFETY: the property is a `size_t`.
        unsafe {
            let (name, size) = (CL_KERNEL_WORK_GROUP_SIZE, size_of::<usize>());
            call!(
                handle,
                clGetKernelWorkGroupInfo(handle.0, device, name, size, most, null_mut())
            )
        }?;
        Ok(function)
    }
}

/// An argument of a kernel.
pub trait Argument {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

impl<T> Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        // SAFETY: these are the bytes of one pointer.
        unsafe {
            std::slice::from_raw_parts((&raw const self.handle.0).cast(), size_of::<cl_mem>())
        }
    }
}

impl Function {
    /// Sets the arguments from number `first` on.
    ///
    /// # Safety
    ///
    /// Each must have the type that the kernel declares, and a buffer must outlive the launches.
    pub unsafe fn set(&mut self, first: u32, arguments: &[&dyn Argument]) -> Result<(), Error> {
        for (argument, index) in arguments.iter().zip(first..) {
            let (kernel, bytes) = (self.handle, argument.bytes());
            // SAFETY: the caller vouches for the type, and the runtime copies the bytes.
            unsafe {
                call!(
                    kernel,
                    clSetKernelArg(kernel.0, index, bytes.len(), bytes.as_ptr().cast())
                )
            }?;
        }
        Ok(())
    }
}
