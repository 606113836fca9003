//! Which GPUs this process can use, and why not the others.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result};
use hetmr_schemas::device::Gpu;

/// CUDA 12.0, in the driver's notation: the version that the shipped PTX declares.
const DRIVER_MIN: i32 = 12_000;
/// Pascal, the target of the shipped PTX.
const CAPABILITY_MIN: [u32; 2] = [6, 0];

/// Before CUDA 12.8, which is driver 570, a process sees one MIG instance at most.
const MANY_INSTANCES_MIN: i32 = 12_080;
const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// The GPUs of this machine.
#[derive(Debug, Default)]
pub struct GpuList {
    /// Those that can run the kernels.
    pub gpus: Vec<Gpu>,
    /// One sentence for each reason why some or all cannot.
    pub notices: Vec<String>,
}

/// Asks the driver for its GPUs, honouring `CUDA_VISIBLE_DEVICES`. Creates no context.
pub fn list() -> GpuList {
    let mut found = GpuList::default();
    let (count, driver) = match start_driver() {
        Ok(started) => started,
        Err(reason) => {
            found.notices.push(reason);
            return found;
        }
    };
    for index in 0..count {
        match inspect(index, &driver) {
            Ok(gpu) if gpu.capability >= CAPABILITY_MIN => found.gpus.push(gpu),
            Ok(gpu) => found.notices.push(format!(
                "GPU {index} ({}) has compute capability {}.{}, and hetmr needs 6.0 (Pascal) or later",
                gpu.model, gpu.capability[0], gpu.capability[1]
            )),
            Err(error) => found.notices.push(format!(
                "GPU {index} cannot be queried: {}",
                super::describe(&error)
            )),
        }
    }
    let is_chosen =
        std::env::var(VISIBLE).is_ok_and(|it| it.starts_with("MIG-") && !it.contains(','));
    if found.gpus.iter().any(|gpu| gpu.uuid.starts_with("MIG-"))
        && (!is_chosen && version().is_ok_and(|version| version < MANY_INSTANCES_MIN))
    {
        found.notices.push(format!(
            "drivers before 570 show only one MIG instance; to use more, add a node for each, \
             with its UUID from `nvidia-smi -L` as {VISIBLE} in `env`"
        ));
    }
    found
}

/// The number that picks `gpu` in a child's `CUDA_VISIBLE_DEVICES`, which replaces this process's.
pub(crate) fn visible_number(gpu: &Gpu) -> Result<String, String> {
    let Ok(visible) = std::env::var(VISIBLE) else {
        return Ok(gpu.index.to_string());
    };
    let entry = visible.split(',').nth(gpu.index as usize).map(str::trim);
    let number = entry.filter(|entry| entry.parse::<u32>().is_ok());
    number.map(String::from).ok_or(format!(
        "`gpu_numbers` is set, and its card has no number in {VISIBLE}={visible}"
    ))
}

/// The newest CUDA that the driver supports, such as 12040 for 12.4.
pub fn version() -> Result<i32, String> {
    // SAFETY: this only tries to load the driver's library, whose initialisers ask nothing of us.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed (libcuda was not found)".into());
    }
    let mut version = 0;
    // SAFETY: the library is present, and the pointer is to a live integer.
    let asked = unsafe { sys::cuDriverGetVersion(&mut version) }.result();
    asked.map(|()| version).map_err(not_started)
}

/// The number of GPUs and the driver's description.
fn start_driver() -> Result<(i32, String), String> {
    // The version comes first: cudarc panics on a symbol that an old driver lacks.
    let version = version()?;
    let cuda = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
    if version < DRIVER_MIN {
        return Err(format!(
            "the NVIDIA driver is too old: it supports {cuda}, and hetmr needs CUDA 12.0 (driver 525) or later"
        ));
    }
    result::init().map_err(not_started)?;
    let count = result::device::get_count().map_err(not_started)?;
    if count == 0 {
        return Err(none_visible());
    }
    match std::fs::read_to_string("/sys/module/nvidia/version") {
        Ok(release) => Ok((count, format!("{} ({cuda})", release.trim()))),
        Err(_) => Ok((count, cuda)),
    }
}

fn not_started(error: DriverError) -> String {
    match error.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => none_visible(),
        _ => format!(
            "the NVIDIA driver did not start: {}",
            super::describe(&error)
        ),
    }
}

fn none_visible() -> String {
    match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(value) => format!("no GPU is visible with CUDA_VISIBLE_DEVICES={value:?}"),
        None => "the NVIDIA driver found no GPU".into(),
    }
}

fn inspect(index: i32, driver: &str) -> Result<Gpu, DriverError> {
    let device = result::device::get(index)?;
    let (mut own, mut parent) = (
        sys::CUuuid { bytes: [0; 16] },
        sys::CUuuid { bytes: [0; 16] },
    );
    // SAFETY: `device` came from the driver, and both pointers are to live UUIDs.
    let memory_bytes = unsafe {
        sys::cuDeviceGetUuid_v2(&mut own, device).result()?;
        sys::cuDeviceGetUuid(&mut parent, device).result()?;
        result::device::total_mem(device)? as u64
    };
    // SAFETY: `device` came from the driver.
    let ask = |what| unsafe { result::device::get_attribute(device, what) }.map(i32::unsigned_abs);
    // Only for a MIG instance do the two calls differ: the older one names the whole card.
    let kind = if own.bytes == parent.bytes {
        "GPU"
    } else {
        "MIG"
    };
    Ok(Gpu {
        index: index.unsigned_abs(),
        uuid: format!("{kind}-{}", hyphenated(&own)),
        model: result::device::get_name(device)?,
        capability: [
            ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ],
        multiprocessors: ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory_bytes,
        driver: driver.into(),
    })
}

fn hyphenated(uuid: &sys::CUuuid) -> String {
    let mut text = String::new();
    for (at, byte) in uuid.bytes.iter().enumerate() {
        if [4, 6, 8, 10].contains(&at) {
            text.push('-');
        }
        text += &format!("{byte:02x}");
    }
    text
}
