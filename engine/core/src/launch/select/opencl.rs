//! Which of a machine's OpenCL devices a node asks for. One card may be listed by several runtimes,
//! and by CUDA too.

use hetmr_schemas::device::{DeviceType, Gpu, Opencl, Vendor};
use hetmr_schemas::node::{Node, OpenclDevices, OpenclId, OpenclWord};
use hetmr_schemas::protocol::agent::Hardware;

/// The devices of `node`, whose other agents have `gpus`; or why it cannot have them.
pub fn select<'a>(
    node: &Node,
    prefix: &str,
    hardware: &'a Hardware,
    gpus: &[&Gpu],
) -> Result<Vec<&'a Opencl>, String> {
    let ids = match &node.opencl {
        OpenclDevices::Word(OpenclWord::All) => return Ok(free(hardware, gpus)),
        OpenclDevices::Word(OpenclWord::None) => &[][..],
        OpenclDevices::Listed(ids) => ids,
    };
    let mut devices = Vec::new();
    for id in ids {
        let device = find(id, hardware).map_err(|why| format!("node {prefix} {why}"))?;
        if devices.contains(&device) {
            let (name, index) = (&node.name, device.index);
            return Err(format!("node {name} lists OpenCL device {index} twice"));
        }
        devices.push(device);
    }
    Ok(devices)
}

/// Notices of the runtimes that failed, and of GPUs that `node` could use only through OpenCL.
pub fn unused(node: &Node, prefix: &str, hardware: &Hardware) -> Vec<String> {
    let failures = hardware.opencl_notices.iter();
    let mut notices = Vec::from_iter(failures.map(|why| format!("node {prefix}: {why}")));
    let left = free(hardware, &Vec::from_iter(&hardware.gpus)).into_iter();
    let left = left.filter(|device| device.r#type == DeviceType::Gpu);
    let models = Vec::from_iter(left.map(|device| &*device.model)).join(", ");
    if node.opencl.is_none() && !models.is_empty() {
        notices.push(format!(
            "node {prefix} could also use {models} through OpenCL; add `opencl: all` to the node"
        ));
    }
    notices
}

/// Each GPU and accelerator that is not one of `gpus`, by the first runtime that lists it.
fn free<'a>(hardware: &'a Hardware, gpus: &[&Gpu]) -> Vec<&'a Opencl> {
    let mut devices = Vec::<&Opencl>::new();
    for device in &hardware.opencl {
        let is_taken = gpus.iter().any(|gpu| is_gpu(device, gpu))
            || devices.iter().any(|other| is_same(device, other));
        if device.r#type != DeviceType::Cpu && !is_taken {
            devices.push(device);
        }
    }
    devices
}

/// Where a runtime tells no UUID, a card that may be the same is taken to be.
fn is_gpu(device: &Opencl, gpu: &Gpu) -> bool {
    match &device.uuid {
        // The UUID of a MIG instance is not that of its card.
        Some(uuid) if gpu.uuid.starts_with("GPU-") => gpu.uuid.ends_with(uuid),
        _ => device.maker() == Some(Vendor::Nvidia) && device.model == gpu.model,
    }
}

/// Likewise. Runtimes make up different UUIDs for one card, so only its address is sure.
fn is_same(one: &Opencl, other: &Opencl) -> bool {
    one.runtime != other.runtime
        && match (&one.pci, &other.pci) {
            (Some(one), Some(other)) => one == other,
            _ => (one.vendor_id, one.r#type) == (other.vendor_id, other.r#type),
        }
}

fn find<'a>(id: &OpenclId, hardware: &'a Hardware) -> Result<&'a Opencl, String> {
    let matches = |device: &&Opencl| match id {
        OpenclId::Index(index) => device.index == *index,
        OpenclId::Name(part) => [&device.model, &device.platform, &device.runtime]
            .into_iter()
            .chain(&device.uuid)
            .any(|text| text.to_lowercase().contains(&part.to_lowercase())),
    };
    let names = |devices: Vec<&Opencl>| {
        let name = |it: &Opencl| format!("{} ({}, by {})", it.index, it.model, it.runtime);
        Vec::from_iter(devices.into_iter().map(name)).join(", ")
    };
    let found = Vec::from_iter(hardware.opencl.iter().filter(matches));
    let why = match found[..] {
        [device] => return Ok(device),
        [] if hardware.opencl.is_empty() => "it has none".into(),
        [] => format!("it has only {}", names(hardware.opencl.iter().collect())),
        _ => format!("that matches {}; give its number", names(found)),
    };
    let asked = match id {
        OpenclId::Index(index) => index.to_string(),
        OpenclId::Name(part) => format!("`{part}`"),
    };
    let reasons = [&[why], &hardware.opencl_notices[..]].concat().join("; ");
    Err(format!("asks for OpenCL device {asked}, but {reasons}"))
}
