//! Machines that are reached with `mpirun`.
//!
//! Each gets an `mpirun` of its own. A single one would end all ranks when one machine fails, could
//! not bring that one back, and gives its standard input to one rank only.

use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::HostConfig;

use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};
use super::{bootstrap, ssh};
use crate::plan::user_and_machine;

pub(super) struct Mpi;

impl Launcher for Mpi {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        let mpi = node.mpi.clone().unwrap_or_default();
        let command = |host: &String| {
            let (user, machine) = user_and_machine(host);
            let usual = format!("mpirun -n 1 --host {machine} --bind-to none --wdir /");
            let mut words: Vec<_> = usual.split(' ').map(String::from).collect();
            // Open MPI takes `user@` in a hostfile, but not after `--host`.
            if let Some(user) = user {
                words.extend(["--mca".into(), "plm_rsh_args".into(), format!("-l {user}")]);
            }
            words.extend(mpi.args.clone());
            let mut command = HostCommand::new(node, Role::Host);
            command.machine = machine.into();
            ssh::behind_login(command.through(words, bootstrap::loader()), node)
        };
        Ok(Access::Hosts(mpi.hosts.iter().map(command).collect()))
    }

    /// An MPI program that a command starts must not take itself for a rank of the host's job.
    fn configure(&self, config: &mut HostConfig) {
        config.unset_prefixes = ["OMPI_", "PMIX_", "PMI_"].map(String::from).into();
    }
}
