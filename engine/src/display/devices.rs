//! The table of `hetmr devices`.

use crate::Machine;
use crate::format::{row, table};
use crate::schemas::device::Device;

pub fn text(machines: &[Machine]) -> String {
    let mut rows = vec![row(["node", "gpu", "device", "agent", "details"])];
    for machine in machines {
        for (device, agent) in &machine.devices {
            let (index, details) = match (device, agent) {
                (Device::Gpu(gpu), _) => {
                    let ([major, minor], uuid, driver) = (gpu.capability, &gpu.uuid, &gpu.driver);
                    let gib = gpu.memory_bytes as f64 / f64::from(1 << 30);
                    let details =
                        format!("{uuid}, sm_{major}{minor}, {gib:.1} GiB, driver {driver}");
                    (gpu.index.to_string(), details)
                }
                (Device::Opencl(it), _) => {
                    let (kind, runtime, driver) = (it.r#type.name(), &it.runtime, &it.driver);
                    let gib = it.memory_bytes as f64 / f64::from(1 << 30);
                    let uuid = it.uuid.as_ref().map(|uuid| format!("{uuid}, "));
                    let details = format!("{kind}, {gib:.1} GiB, {runtime} {driver}");
                    (
                        format!("opencl {}", it.index),
                        uuid.unwrap_or_default() + &details,
                    )
                }
                (Device::Cpu(all), Some((_, Device::Cpu(used)))) => (
                    "-".into(),
                    format!("{} of {} threads", used.threads, all.threads),
                ),
                (Device::Cpu(all), _) => ("-".into(), format!("0 of {} threads", all.threads)),
            };
            let agent = agent.as_ref().map_or("unused", |(name, _)| name);
            rows.push(row([
                &machine.name,
                &index,
                device.model(),
                agent,
                &details,
            ]));
        }
    }
    table(&rows, 5)
}
