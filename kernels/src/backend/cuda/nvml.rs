//! Which processes are on a GPU, from the management library that comes with the driver. Asking
//! does not put this process on the card.

use std::ffi::{CString, c_char, c_uint, c_void};

use libloading::Library;

type Handle = *mut c_void;
type ListProcesses = unsafe extern "C" fn(Handle, *mut c_uint, *mut ProcessInfo) -> c_uint;

const PROCESSES_MAX: usize = 4096;

/// `nvmlProcessInfo_v2_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    pid: c_uint,
    memory_bytes: u64,
    instances: [c_uint; 2],
}

/// One GPU, or one MIG instance.
pub struct Nvml {
    device: Handle,
    list: ListProcesses,
    _library: Library,
}

impl Nvml {
    /// The GPU with this UUID.
    pub fn open(uuid: &str) -> Result<Self, String> {
        let uuid = CString::new(uuid).map_err(|error| error.to_string())?;
        let missing = |error| format!("cannot load NVIDIA's libnvidia-ml.so.1: {error}");
        // SAFETY: the types are those of nvml.h, and the library outlives the copied pointers.
        unsafe {
            let library = Library::new("libnvidia-ml.so.1").map_err(missing)?;
            let init: unsafe extern "C" fn() -> c_uint =
                *library.get("nvmlInit_v2").map_err(missing)?;
            let find: unsafe extern "C" fn(*const c_char, *mut Handle) -> c_uint =
                *library.get("nvmlDeviceGetHandleByUUID").map_err(missing)?;
            let list =
                *(library.get("nvmlDeviceGetComputeRunningProcesses_v2")).map_err(missing)?;
            let mut device = std::ptr::null_mut();
            check(init())?;
            check(find(uuid.as_ptr(), &mut device))?;
            Ok(Self {
                device,
                list,
                _library: library,
            })
        }
    }

    /// The ids of the processes that compute on it. A desktop's do not count.
    pub fn processes(&self) -> Result<Vec<u32>, String> {
        let mut all = vec![ProcessInfo::default(); PROCESSES_MAX];
        let mut count = all.len() as c_uint;
        // SAFETY: `all` has room for `count` entries.
        check(unsafe { (self.list)(self.device, &mut count, all.as_mut_ptr()) })?;
        Ok(all.iter().take(count as usize).map(|it| it.pid).collect())
    }
}

fn check(code: c_uint) -> Result<(), String> {
    match code {
        0 => Ok(()),
        _ => Err(format!("NVIDIA's management library gave error {code}")),
    }
}
