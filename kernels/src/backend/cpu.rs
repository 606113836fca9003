//! A machine's processors.

use std::io::{BufRead, BufReader};

use hetmr_schemas::device::Cpu;

use super::Backend;
use crate::{Error, Opened, Placement, Workload};

/// The processor, with as many threads as affinity, control groups and Slurm allow.
pub fn list() -> Cpu {
    // Line by line, because the kernel is slow to describe each further core.
    let model = std::fs::File::open("/proc/cpuinfo").ok().and_then(|file| {
        let mut lines = BufReader::new(file).lines().map_while(Result::ok);
        let line = lines.find(|line| line.starts_with("model name"))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    });
    let threads = std::thread::available_parallelism().map_or(1, |n| n.get() as u32);
    // Not every site has Slurm enforce what it grants.
    let granted = std::env::var("SLURM_CPUS_ON_NODE").ok();
    let granted = granted.and_then(|count| count.parse().ok());
    Cpu {
        model: model.unwrap_or_else(|| format!("{} CPU", std::env::consts::ARCH)),
        threads: granted.map_or(threads, |granted: u32| granted.clamp(1, threads)),
    }
}

impl Backend for Cpu {
    fn open(&self, workload: &dyn Workload, place: &Placement) -> Result<Opened, Error> {
        workload.open_cpu(self, place)
    }

    fn slots(&self) -> u32 {
        self.threads
    }

    fn slots_for(&self, threads: u32) -> u32 {
        threads
    }

    fn splits_leases(&self) -> bool {
        true
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        vec![("CUDA_VISIBLE_DEVICES", String::new())]
    }
}
