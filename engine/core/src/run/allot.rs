//! Shares one machine's GPUs, cores and memory among its agents, as a stage's `resources` ask.

use hetmr_kernels::{backend, own};
use hetmr_schemas::device::Device;
use hetmr_schemas::node::{Cpus, Node};
use hetmr_schemas::own::{GpuShare, Work};
use hetmr_schemas::protocol::agent::Allotment;
use hetmr_schemas::size::Size;

use crate::format::counted;
use crate::launch::{MachineId, MachineInfo};

/// `gpus: auto` tries no more than this many segments at once on a card.
const TUNED_LANES_MAX: u32 = 32;

/// What a node has of a machine. Several nodes can be on this one.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub machine: MachineId,
    cores: u32,
    memory_bytes: Option<u64>,
}

impl Capacity {
    pub fn of(node: &Node, found: &MachineInfo) -> Self {
        Self {
            machine: found.id,
            cores: match node.cpus {
                Cpus::Threads(threads) => threads.max(found.hardware.cpu.threads),
                Cpus::Word(_) => found.hardware.cpu.threads,
            },
            memory_bytes: found.hardware.memory_bytes,
        }
    }
}

/// What each of one machine's `agents` gets, or why it sits out.
pub fn allot(
    work: Option<&Work>,
    agents: &[(&Device, Capacity)],
) -> Vec<Result<Allotment, String>> {
    let Some(work) = work else {
        return vec![Ok(Allotment::default()); agents.len()];
    };
    let alone = |&(device, capacity): &(&Device, Capacity)| {
        let threads = own::threads_on(work, device).map_err(|why| why.to_string())?;
        let gpus = agents
            .iter()
            .filter(|(other, _)| own::threads_on(work, other).is_ok());
        let lanes = lanes(work, device, threads, capacity.cores / gpus.count() as u32);
        Ok(Allotment {
            lanes: Some(lanes),
            companions: Vec::new(),
        })
    };
    let mut allotments: Vec<_> = agents.iter().map(alone).collect();
    if let Some(GpuShare::Count(count @ 2.0..)) = work.resources.gpus {
        group(count as usize, agents, &mut allotments);
    }
    if let Some(needed) = work.resources.memory {
        fit_in_memory(needed, agents, &mut allotments);
    }
    allotments
}

/// How many segments a device could run at once, with `cores` to feed it.
fn lanes(work: &Work, device: &Device, threads: u32, cores: u32) -> u32 {
    let backend = backend::of(device);
    let wanted = match work.resources.gpus {
        None => return backend.slots() / backend.slots_for(threads),
        // People write a third as 0.333 or 0.3334.
        Some(GpuShare::Count(part)) => (1.001 / part) as u32,
        Some(GpuShare::Word(_)) => (cores / threads).min(TUNED_LANES_MAX),
    };
    let fitting = match (device.memory_bytes(), work.resources.gpu_memory) {
        (Some(memory_bytes), Some(Size(bytes @ 1..))) => memory_bytes / bytes,
        _ => u64::MAX,
    };
    u64::from(wanted).min(fitting).max(1) as u32
}

/// The first agent of each group of `count` GPUs runs the segments, and the others sit out.
fn group(
    count: usize,
    agents: &[(&Device, Capacity)],
    allotments: &mut [Result<Allotment, String>],
) {
    let able: Vec<_> = (0..agents.len())
        .filter(|&at| allotments[at].is_ok())
        .collect();
    for of_node in able.chunk_by(|&x, &y| agents[x].1.machine == agents[y].1.machine) {
        let mut by_model = of_node.to_vec();
        by_model.sort_by_key(|&at| agents[at].0.model());
        let (mut groups, mut mixed) = (Vec::new(), Vec::new());
        for alike in by_model.chunk_by(|&x, &y| agents[x].0.model() == agents[y].0.model()) {
            groups.extend(alike.chunks_exact(count));
            mixed.extend(alike.chunks_exact(count).remainder());
        }
        mixed.sort_unstable();
        groups.extend(mixed.chunks_exact(count));
        for group in groups {
            let companions = group[1..].iter().map(|&at| agents[at].0.clone());
            if let Ok(first) = &mut allotments[group[0]] {
                first.companions = companions.collect();
            }
            group[1..]
                .iter()
                .for_each(|&at| allotments[at] = Err(String::new()));
        }
        for &at in mixed.chunks_exact(count).remainder() {
            let has = counted(of_node.len() as u64, "suitable GPU");
            let rest = if of_node.len() > count {
                ", so this one is left over"
            } else {
                ""
            };
            allotments[at] = Err(format!(
                "a segment needs {count} GPUs, and its machine has {has}{rest}"
            ));
        }
    }
}

/// Hands out the segments that the memory holds one at a time, to the GPUs and then to the CPUs.
fn fit_in_memory(
    needed: Size,
    agents: &[(&Device, Capacity)],
    allotments: &mut [Result<Allotment, String>],
) {
    let Some(bytes) = agents.iter().filter_map(|(_, it)| it.memory_bytes).min() else {
        return;
    };
    let (room, mut given) = (bytes / needed.0.max(1), vec![0; agents.len()]);
    let mut turns = Vec::new();
    for (at, allotment) in allotments.iter().enumerate() {
        let lanes = allotment.as_ref().map_or(0, |it| it.lanes.unwrap_or(1));
        let is_cpu = matches!(agents[at].0, Device::Cpu(_));
        turns.extend((0..lanes).map(|lane| (is_cpu, lane, at)));
    }
    turns.sort_unstable();
    (turns.into_iter().zip(0..room)).for_each(|((.., at), _)| given[at] += 1);
    let mut why = format!(
        "a segment needs {needed} of memory, and its machine has {}",
        Size(bytes >> 20 << 20)
    );
    why.extend((room > 0).then_some(", which its other agents use"));
    for (allotment, lanes) in allotments.iter_mut().zip(given) {
        match allotment {
            Ok(_) if lanes == 0 => *allotment = Err(why.clone()),
            Ok(allotment) => allotment.lanes = Some(lanes),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use hetmr_schemas::device::{Cpu, Gpu};

    use super::*;

    /// On a machine with 12 cores, 20 GB and GPUs of these models with 8 GB each: every agent's
    /// lanes and the numbers of its further GPUs. The CPUs come last.
    fn allotted(resources: &str, models: &str) -> String {
        let work = serde_json::from_str(&format!(r#"{{"resources": {resources}}}"#)).unwrap();
        let gpu = |(model, index): (char, u32)| {
            Device::Gpu(Gpu {
                index,
                uuid: String::new(),
                model: model.into(),
                capability: [9, 0],
                multiprocessors: 1,
                memory_bytes: 8_000_000_000,
                driver: String::new(),
            })
        };
        let cpu = Device::Cpu(Cpu {
            model: String::new(),
            threads: 8,
        });
        let devices: Vec<_> = models.chars().zip(0..).map(gpu).chain([cpu]).collect();
        let capacity = Capacity {
            machine: MachineId(0),
            cores: 12,
            memory_bytes: Some(20_000_000_000),
        };
        let agents: Vec<_> = devices.iter().map(|device| (device, capacity)).collect();
        let word = |allotment: Result<Allotment, String>| {
            let Ok(Allotment { lanes, companions }) = allotment else {
                return "-".to_owned();
            };
            let place = |it| format!("+{}", devices.iter().position(|other| other == it).unwrap());
            lanes.unwrap().to_string() + &companions.iter().map(place).collect::<String>()
        };
        Vec::from_iter(allot(Some(&work), &agents).into_iter().map(word)).join(" ")
    }

    #[test]
    fn a_card_is_shared_within_its_memory_and_the_machines_cores() {
        for (resources, lanes) in [
            ("{}", "1 1 8"),
            (r#"{"gpus": 1}"#, "1 1 -"),
            (r#"{"gpus": 0.3334}"#, "3 3 -"),
            (r#"{"gpus": 0.4}"#, "2 2 -"),
            (r#"{"gpus": 0.1, "gpu_memory": "3GB"}"#, "2 2 -"),
            (r#"{"gpus": "auto"}"#, "6 6 -"),
            (r#"{"gpus": "auto", "threads": 2}"#, "3 3 -"),
        ] {
            assert_eq!(allotted(resources, "aa"), lanes, "{resources}");
        }
    }

    #[test]
    fn several_gpus_are_of_one_model_where_that_can_be() {
        assert_eq!(allotted(r#"{"gpus": 2}"#, "abab"), "1+2 1+3 - - -");
        assert_eq!(allotted(r#"{"gpus": 2}"#, "abacd"), "1+2 1+3 - - - -");
        assert_eq!(allotted(r#"{"gpus": 3}"#, "aa"), "- - -");
    }

    #[test]
    fn memory_goes_to_the_gpus_first() {
        assert_eq!(allotted(r#"{"memory": "4GB"}"#, "aa"), "1 1 3");
        assert_eq!(
            allotted(r#"{"memory": "4GB", "gpus": 0.25}"#, "aa"),
            "3 2 -"
        );
        assert_eq!(allotted(r#"{"memory": "15GB"}"#, "aa"), "1 - -");
        assert_eq!(allotted(r#"{"memory": "21GB"}"#, ""), "-");
    }
}
