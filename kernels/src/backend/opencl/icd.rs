//! The installed runtimes, and calls into them.
//!
//! The system's `libOpenCL` loads every runtime at once, so one that crashes would take all the
//! others with it. Instead a process loads just one, by the interface that the loader itself uses
//! (the extension `cl_khr_icd`): each object starts with a pointer to its runtime's functions.

use std::ffi::{c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use opencl_sys::cl_icd::_cl_icd_dispatch;
use opencl_sys::*;

use crate::Error;

const VENDORS: &str = "/etc/OpenCL/vendors";

/// A platform, a device, or anything that was created from them.
#[derive(Clone, Copy)]
pub struct Handle(pub *mut c_void);

// SAFETY: every OpenCL call is thread-safe but `clSetKernelArg`, which `Function` guards by `&mut`.
unsafe impl Send for Handle {}
// SAFETY: likewise.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    ///
    /// The object must be live. The table of an old runtime ends after the functions that it has.
    pub unsafe fn table(self) -> *const _cl_icd_dispatch {
        // SAFETY: the caller vouches for the object, which starts with this pointer.
        unsafe { *self.0.cast() }
    }
}

/// Calls a function of the runtime that `$object` belongs to, and checks its status. The second
/// form is for functions that return an object. Both are unsafe.
macro_rules! call {
    (@function $object:expr, $name:ident) => {
        (*$object.table()).$name.ok_or(opencl_sys::CL_INVALID_OPERATION)
    };
    ($object:expr, $name:ident($($argument:expr),*)) => {{
        let status = call!(@function $object, $name).map(|function| function($($argument),*));
        super::icd::check(stringify!($name), status.unwrap_or_else(|status| status))
    }};
    ($object:expr, new $name:ident($($argument:expr),*)) => {{
        let mut status = opencl_sys::CL_INVALID_OPERATION;
        let made = call!(@function $object, $name).map(|it| it($($argument,)* &mut status));
        super::icd::check(stringify!($name), status)
            .map(|()| super::icd::Handle(made.unwrap_or(std::ptr::null_mut())))
    }};
}
pub(super) use call;

pub fn check(function: &str, status: cl_int) -> Result<(), Error> {
    let name = match status {
        CL_SUCCESS => return Ok(()),
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
            let reason = format!("it has too little memory ({function} gave error {status})");
            return Err(Error::Ineligible(reason));
        }
        CL_DEVICE_NOT_AVAILABLE => " (CL_DEVICE_NOT_AVAILABLE)",
        CL_OUT_OF_RESOURCES => " (CL_OUT_OF_RESOURCES)",
        CL_BUILD_PROGRAM_FAILURE => " (CL_BUILD_PROGRAM_FAILURE)",
        CL_INVALID_BINARY => " (CL_INVALID_BINARY)",
        CL_INVALID_KERNEL_NAME => " (CL_INVALID_KERNEL_NAME)",
        _ => "",
    };
    Err(Error::Unsupported(format!(
        "OpenCL's {function} failed with error {status}{name}"
    )))
}

/// The answer of a function that gives a property's size, and then its bytes.
pub fn property(
    ask: impl Fn(usize, *mut c_void, *mut usize) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut size = 0;
    ask(0, null_mut(), &mut size)?;
    let mut bytes = vec![0; size];
    ask(size, bytes.as_mut_ptr().cast(), null_mut())?;
    Ok(bytes)
}

/// A property that is text.
pub fn text(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    text.trim_matches(|c: char| c == '\0' || c.is_whitespace())
        .into()
}

/// One maker's library.
pub struct Runtime {
    /// That of its `.icd` file, or else of the library.
    pub name: String,
    pub library: String,
}

/// The runtimes that the usual loaders would find, each once.
pub fn installed() -> Vec<Runtime> {
    let named = std::env::var("OCL_ICD_FILENAMES").unwrap_or_default();
    let mut paths = Vec::from_iter(named.split_terminator(':').map(PathBuf::from));
    let vendors = std::env::var_os("OCL_ICD_VENDORS").filter(|it| !it.is_empty());
    let vendors = PathBuf::from(vendors.unwrap_or(VENDORS.into()));
    let is_icd = |path: &Path| path.extension().is_some_and(|it| it == "icd");
    match vendors.read_dir() {
        Ok(entries) => {
            let mut files = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
            files.sort();
            paths.extend(files.into_iter().filter(|path| is_icd(path)));
        }
        // ocl-icd's variable may also name one `.icd` file, or a library.
        Err(_) if is_icd(&vendors) => paths.push(Path::new(VENDORS).join(vendors)),
        Err(_) => paths.extend(vendors.is_file().then_some(vendors)),
    }
    let mut runtimes = Vec::<Runtime>::new();
    for path in paths {
        let library = match is_icd(&path) {
            true => text(&std::fs::read(&path).unwrap_or_default()),
            false => path.to_string_lossy().into(),
        };
        let mut name = String::from(path.file_stem().unwrap_or_default().to_string_lossy());
        if runtimes.iter().any(|known| known.name == name) {
            name += &format!("-{}", runtimes.len());
        }
        if !library.is_empty() && runtimes.iter().all(|known| known.library != library) {
            runtimes.push(Runtime { name, library });
        }
    }
    runtimes
}

/// Loads the runtime called `name`, which is never unloaded, and gives each of its devices with its platform.
pub fn devices(name: &str) -> Result<Vec<(Device, Handle)>, Error> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<Platforms>;
    type Platforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;

    let runtime = installed().into_iter().find(|it| it.name == name);
    let runtime = runtime.ok_or(Error::Unsupported("it is no longer installed".into()))?;
    let unloadable = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        Error::Unsupported(cause.unwrap_or(error.to_string()))
    };
    // SAFETY: the machine's owner installed the library as a runtime, which has this function.
    let get_platforms = unsafe {
        let library = libloading::Library::new(&runtime.library).map_err(unloadable)?;
        // Runtimes start threads, so they cannot be unloaded.
        let library = Box::leak(Box::new(library));
        let lookup = library.get::<Lookup>(b"clGetExtensionFunctionAddress");
        lookup.map_err(unloadable)?(c"clIcdGetPlatformIDsKHR".as_ptr())
    };
    let get_platforms = get_platforms.ok_or(Error::Unsupported("it lacks cl_khr_icd".into()))?;
    // SAFETY: `handles` passes a list of the length that it gives.
    let platforms =
        handles(
            |length, list, count| match unsafe { get_platforms(length, list, count) } {
                CL_PLATFORM_NOT_FOUND_KHR => Ok(()),
                status => check("clIcdGetPlatformIDsKHR", status),
            },
        )?;
    let mut devices = Vec::new();
    for platform in platforms {
        // SAFETY: likewise, and a platform lives as long as its library.
        let found = handles(|length, list, count| unsafe {
            let get = call!(@function platform, clGetDeviceIDs);
            match get.map(|get| get(platform.0, CL_DEVICE_TYPE_ALL, length, list, count)) {
                Ok(CL_DEVICE_NOT_FOUND) => Ok(()),
                Ok(status) | Err(status) => check("clGetDeviceIDs", status),
            }
        })?;
        devices.extend(found.into_iter().map(|device| (Device(device), platform)));
    }
    Ok(devices)
}

/// The answer of a function that gives a list's length, and then the list.
fn handles(
    ask: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> Result<(), Error>,
) -> Result<Vec<Handle>, Error> {
    let mut count = 0;
    ask(0, null_mut(), &mut count)?;
    let mut list = vec![null_mut(); count as usize];
    if count > 0 {
        ask(count, list.as_mut_ptr(), null_mut())?;
    }
    Ok(list.into_iter().map(Handle).collect())
}

/// A device, which lives as long as the process.
#[derive(Clone, Copy)]
pub struct Device(pub(super) Handle);

impl Device {
    pub fn bytes(self, name: cl_device_info) -> Result<Vec<u8>, Error> {
        // SAFETY: `property` passes a buffer of the size that it gives.
        property(|size, value, needed| unsafe {
            call!(self.0, clGetDeviceInfo(self.0.0, name, size, value, needed))
        })
    }

    /// Empty if the runtime does not know the property.
    pub fn text(self, name: cl_device_info) -> String {
        text(&self.bytes(name).unwrap_or_default())
    }

    /// A whole number of any width, or zero if the runtime does not know the property.
    pub fn number(self, name: cl_device_info) -> u64 {
        let bytes = self.bytes(name).unwrap_or_default();
        (bytes.iter().take(8).rev()).fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn has_extension(self, name: &str) -> bool {
        let extensions = self.text(CL_DEVICE_EXTENSIONS);
        extensions.split_whitespace().any(|it| it == name)
    }
}
