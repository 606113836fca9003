//! Which of a machine's devices a node asks for.

mod opencl;

use hetmr_schemas::device::{Cpu, Device, Gpu, Opencl};
use hetmr_schemas::node::{Cpus, CpusWord, GpuId, Gpus, GpusWord, Node};
use hetmr_schemas::protocol::agent::Hardware;

/// `cpus: auto` leaves this many cores to feed each GPU.
const CORES_PER_GPU: u32 = 2;

/// The name and device of each of `node`'s agents, GPUs first; or why it cannot have them.
pub fn select(
    node: &Node,
    prefix: &str,
    hardware: &Hardware,
) -> Result<Vec<(String, Device)>, String> {
    let mut gpus = Vec::new();
    match &node.gpus {
        Gpus::Word(GpusWord::All) => gpus.extend(&hardware.gpus),
        Gpus::Word(GpusWord::None) => {}
        Gpus::Listed(ids) => {
            for id in ids {
                let gpu = find(id, hardware)
                    .map_err(|why| format!("node {prefix} asks for {id}, but {why}"))?;
                if gpus.contains(&gpu) {
                    return Err(format!("node {} lists GPU {} twice", node.name, gpu.index));
                }
                gpus.push(gpu);
            }
        }
    }
    let others = opencl::select(node, prefix, hardware, &gpus)?;
    let (launcher, offered) = (super::launcher_for(node), hardware.cpu.threads);
    let spare = offered
        .saturating_sub(CORES_PER_GPU * (gpus.len() + others.len()) as u32)
        .max(1);
    let threads = match node.cpus {
        Cpus::Word(CpusWord::None) => None,
        Cpus::Word(CpusWord::Auto) => Some(launcher.threads(None, spare, offered)),
        Cpus::Threads(threads) => Some(launcher.threads(Some(threads), spare, offered)),
    };
    let on_gpu = |gpu: &Gpu| {
        (
            format!("{prefix}-gpu{}", gpu.index),
            Device::Gpu(gpu.clone()),
        )
    };
    let on_opencl = |device: &Opencl| {
        let name = format!("{prefix}-opencl{}", device.index);
        (name, Device::Opencl(Box::new(device.clone())))
    };
    let on_cpu = |threads| {
        let model = hardware.cpu.model.clone();
        (format!("{prefix}-cpu"), Device::Cpu(Cpu { model, threads }))
    };
    Ok(gpus
        .into_iter()
        .map(on_gpu)
        .chain(others.into_iter().map(on_opencl))
        .chain(threads.map(on_cpu))
        .collect())
}

/// Notices of the devices that none of `agents` has, with one for each of `hardware.notices` first.
pub fn unused(
    node: &Node,
    prefix: &str,
    hardware: &Hardware,
    agents: &[(String, Device)],
) -> Vec<String> {
    let has_opencl = agents.iter().any(|it| matches!(it.1, Device::Opencl(_)));
    let effect = match (hardware.gpus.is_empty(), has_opencl) {
        (true, false) => "runs on its CPUs alone",
        (true, true) => "has no GPU through CUDA",
        (false, _) => "leaves out a GPU",
    };
    let of_cuda = (hardware.notices.iter()).map(|why| format!("node {prefix} {effect}: {why}"));
    of_cuda
        .chain(opencl::unused(node, prefix, hardware))
        .collect()
}

fn find<'a>(id: &GpuId, hardware: &'a Hardware) -> Result<&'a Gpu, String> {
    let matches = |gpu: &&Gpu| match id {
        GpuId::Index(index) => gpu.index == *index,
        GpuId::Uuid(start) => gpu.uuid.to_lowercase().starts_with(&start.to_lowercase()),
    };
    match hardware.gpus.iter().filter(matches).collect::<Vec<_>>()[..] {
        [gpu] => Ok(gpu),
        ref all @ [_, _, ..] => Err(format!(
            "that matches {} GPUs; use a longer prefix",
            all.len()
        )),
        [] => {
            let there: Vec<_> = (hardware.gpus.iter())
                .map(|gpu| format!("{} ({}, {})", gpu.index, gpu.model, gpu.uuid))
                .collect();
            let only = (!there.is_empty()).then(|| format!("it has only GPU {}", there.join(", ")));
            Err(only
                .into_iter()
                .chain(hardware.notices.clone())
                .collect::<Vec<_>>()
                .join("; "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(gpus: Gpus, cores: u32) -> Result<Vec<String>, String> {
        let gpu = |index| Gpu {
            index,
            uuid: format!("GPU-a{index}b"),
            model: "Card".into(),
            capability: [9, 0],
            multiprocessors: 1,
            memory_bytes: 1,
            driver: String::new(),
        };
        let hardware = Hardware {
            cpu: Cpu {
                model: "Chip".into(),
                threads: cores,
            },
            memory_bytes: None,
            gpus: vec![gpu(0), gpu(1)],
            notices: Vec::new(),
            opencl: Vec::new(),
            opencl_notices: Vec::new(),
        };
        let agents = select(
            &Node {
                gpus,
                ..Node::default()
            },
            "local",
            &hardware,
        )?;
        Ok(agents
            .iter()
            .map(|(name, device)| format!("{name}: {device}"))
            .collect())
    }

    #[test]
    fn auto_leaves_two_cores_a_gpu_and_keeps_one_thread() {
        let all = Gpus::Word(GpusWord::All);
        let expected = [
            "local-gpu0: Card",
            "local-gpu1: Card",
            "local-cpu: Chip, 12 threads",
        ];
        assert_eq!(names(all.clone(), 16).unwrap(), expected);
        assert_eq!(names(all, 2).unwrap()[2], "local-cpu: Chip, 1 thread");
    }

    #[test]
    fn a_listed_gpu_must_be_there_once() {
        let uuid = |start: &str| GpuId::Uuid(start.into());
        let listed = |ids: &[GpuId]| names(Gpus::Listed(ids.into()), 4);
        assert_eq!(listed(&[uuid("GPU-A1")]).unwrap()[0], "local-gpu1: Card");
        assert!(
            listed(&[uuid("GPU-a")])
                .unwrap_err()
                .contains("matches 2 GPUs")
        );
        assert!(
            listed(&[uuid("GPU-a1b"), GpuId::Index(1)])
                .unwrap_err()
                .contains("twice")
        );
        let absent = listed(&[GpuId::Index(2)]).unwrap_err();
        assert!(absent.contains("asks for GPU 2, but it has only GPU 0 (Card, GPU-a0b), 1"));
    }
}
