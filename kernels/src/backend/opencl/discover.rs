//! The runtimes' devices. Each is asked in a process of its own, where it may crash or hang.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hetmr_schemas::device::{DeviceType, Opencl};
use opencl_sys::*;

use super::icd::{self, Device, Handle, Runtime, call};
use crate::{Error, Stopwatch};

/// The hidden command of hetmr that calls [`print_devices`].
pub const LIST_COMMAND: &str = "list-opencl";
/// Runtimes print too.
const ANSWER_PREFIX: &str = "hetmr-devices:";

/// Which runtimes are asked, and why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// All, for devices to be used or shown.
    Full,
    /// Only for a notice of GPUs that go unused, which must not hold up the run.
    Quick {
        /// Whether to ask NVIDIA's runtime, which is slow to start, or the others.
        nvidia: bool,
    },
}

/// Runtimes that have been asked for their devices.
pub struct Inquiry {
    listing: Listing,
    clock: Stopwatch,
    asked: Vec<(Runtime, io::Result<(Child, File)>)>,
}

impl Inquiry {
    /// Starts a process for each runtime, and returns at once.
    pub fn start(listing: Listing) -> Self {
        let is_wanted = |runtime: &Runtime| {
            let nvidia = runtime.library.contains("libnvidia-opencl");
            [Listing::Full, Listing::Quick { nvidia }].contains(&listing)
        };
        let start = |runtime| {
            let asked = ask(&runtime);
            (runtime, asked)
        };
        Self {
            listing,
            clock: Stopwatch::start(),
            asked: (icd::installed().into_iter().filter(is_wanted).map(start)).collect(),
        }
    }

    /// The devices, and one sentence for each runtime that gave no answer.
    pub fn finish(self) -> (Vec<Opencl>, Vec<String>) {
        let is_full = self.listing == Listing::Full;
        let patience = Duration::from_secs(if is_full { 20 } else { 2 });
        let (mut devices, mut notices) = (Vec::new(), Vec::new());
        for (runtime, asked) in self.asked {
            match asked.and_then(|(child, output)| answer(child, output, &self.clock, patience)) {
                Ok(found) => devices.extend(found),
                Err(why) if is_full => notices.push(format!(
                    "the OpenCL runtime {} is left out: {why}",
                    runtime.name
                )),
                Err(_) => {}
            }
        }
        (devices.iter_mut().zip(0..)).for_each(|(device, index)| device.index = index);
        (devices, notices)
    }
}

fn ask(runtime: &Runtime) -> io::Result<(Child, File)> {
    let output = tempfile::tempfile()?;
    let child = Command::new("/proc/self/exe")
        .args([LIST_COMMAND, "--", &runtime.name])
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(Stdio::null())
        .spawn()?;
    Ok((child, output))
}

fn answer(
    mut child: Child,
    mut output: File,
    clock: &Stopwatch,
    patience: Duration,
) -> io::Result<Vec<Opencl>> {
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if clock.elapsed() < patience => std::thread::sleep(Duration::from_millis(1)),
            None => {
                child.kill()?;
                // A process that is stuck in a driver may outlast even this signal.
                std::thread::Builder::new().spawn(move || child.wait())?;
                let why = format!("it did not list its devices in {} s", patience.as_secs());
                return Err(io::Error::other(why));
            }
        }
    };
    let mut bytes = Vec::new();
    output
        .rewind()
        .and_then(|()| output.read_to_end(&mut bytes))?;
    let text = String::from_utf8_lossy(&bytes);
    match text.lines().find_map(|it| it.strip_prefix(ANSWER_PREFIX)) {
        Some(json) => serde_json::from_str::<Result<_, String>>(json)?.map_err(io::Error::other),
        None => Err(io::Error::other(format!(
            "it crashed while listing its devices ({status})"
        ))),
    }
}

/// Prints the devices of one runtime for the process that lists them all, and exits.
pub fn print_devices(runtime: &str) -> ! {
    let answer = describe_all(runtime).map_err(|error| error.to_string());
    let json = serde_json::to_string(&answer).unwrap_or_default();
    let printed = writeln!(io::stdout(), "\n{ANSWER_PREFIX}{json}");
    // SAFETY: it only ends the process, without the runtime's exit handlers, which may be slow.
    unsafe { libc::_exit(printed.is_err().into()) }
}

/// Loads a runtime into this process, and describes its devices.
pub(super) fn describe_all(runtime: &str) -> Result<Vec<Opencl>, Error> {
    let devices = icd::devices(runtime)?.into_iter().zip(0..);
    Ok(devices.map(|(it, at)| describe(runtime, at, it)).collect())
}

pub(super) fn describe(
    runtime: &str,
    position: u32,
    (device, platform): (Device, Handle),
) -> Opencl {
    // SAFETY: `property` passes a buffer of the size that it gives.
    let platform = icd::property(|size, value, needed| unsafe {
        let name = CL_PLATFORM_NAME;
        call!(
            platform,
            clGetPlatformInfo(platform.0, name, size, value, needed)
        )
    });
    let extra = |extension, name| {
        device
            .has_extension(extension)
            .then(|| device.bytes(name).ok())?
    };
    let uuid = extra("cl_khr_device_uuid", CL_DEVICE_UUID_KHR).and_then(|it| it.try_into().ok());
    let pci = extra("cl_khr_pci_bus_info", CL_DEVICE_PCI_BUS_INFO_KHR);
    let pci = pci.and_then(|bytes| bytemuck::try_pod_read_unaligned::<[u32; 4]>(&bytes).ok());
    // AMD's own name is that of the chip, such as gfx1100.
    let board = extra("cl_amd_device_attribute_query", CL_DEVICE_BOARD_NAME_AMD);
    let board = board.map(|it| icd::text(&it)).filter(|it| !it.is_empty());
    Opencl {
        index: position,
        r#type: match device.number(CL_DEVICE_TYPE) {
            types if types & CL_DEVICE_TYPE_GPU != 0 => DeviceType::Gpu,
            types if types & CL_DEVICE_TYPE_CPU != 0 => DeviceType::Cpu,
            _ => DeviceType::Accelerator,
        },
        model: board.unwrap_or_else(|| device.text(CL_DEVICE_NAME)),
        vendor_id: device.number(CL_DEVICE_VENDOR_ID) as u32,
        platform: icd::text(&platform.unwrap_or_default()),
        runtime: runtime.into(),
        position,
        uuid: uuid
            .map(u128::from_be_bytes)
            .filter(|&it| it != 0)
            .map(hyphenated),
        pci: pci.map(|[domain, bus, slot, function]| {
            format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}")
        }),
        compute_units: device.number(CL_DEVICE_MAX_COMPUTE_UNITS) as u32,
        memory_bytes: device.number(CL_DEVICE_GLOBAL_MEM_SIZE),
        driver: device.text(CL_DRIVER_VERSION),
    }
}

fn hyphenated(uuid: u128) -> String {
    let mut text = format!("{uuid:032x}");
    [20, 16, 12, 8].iter().for_each(|&at| text.insert(at, '-'));
    text
}
