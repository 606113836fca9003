//! What this machine is and has.

use std::time::SystemTime;

use hetmr_schemas::device::Cpu;
use hetmr_schemas::protocol::agent::Hardware;

/// The machine's devices, as this process may use them. GPUs are looked for only if `gpus`.
pub fn hardware(gpus: bool) -> Hardware {
    let census = gpus.then(hetmr_kernels::cuda::census).unwrap_or_default();
    Hardware {
        cpu: cpu(),
        gpus: census.gpus,
        notices: census.notices,
    }
}

/// The processor, with as many threads as affinity, control groups and Slurm allow.
pub fn cpu() -> Cpu {
    use std::io::{BufRead, BufReader};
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

/// The machine's name.
pub fn host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname")
        .map_or_else(|_| "localhost".into(), |name| name.trim().into())
}

/// The time of day in RFC 3339. It labels records; no duration is ever taken from it.
pub fn timestamp() -> String {
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    humantime::format_rfc3339_seconds(now).to_string()
}
