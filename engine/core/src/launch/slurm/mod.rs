//! Machines from Slurm. The engine starts a [`relay`] where Slurm's commands are, and that runs a
//! [`job`] with one task on each machine.

mod job;
pub mod relay;

use std::time::Duration;

use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::HostConfig;

use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};
use super::ssh;

pub(super) struct Slurm;

impl Launcher for Slurm {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        let mut command = HostCommand::new(node, Role::SlurmRelay);
        // It waits for its job to leave the queue.
        command.exit_wait = Duration::from_secs(20);
        Ok(Access::Relay(ssh::behind_login(command, node)))
    }

    /// Slurm numbers the cards that it grants by their bus, and CUDA otherwise by their speed.
    fn configure(&self, config: &mut HostConfig) {
        (config.default_env).insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    }

    /// An allocation that was there before may be smaller than the plan would have asked for.
    fn limits_cpus(&self) -> bool {
        true
    }
}
