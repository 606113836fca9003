//! Machines that are reached with `mpirun`, of Open MPI or MPICH.
//!
//! Each gets an `mpirun` of its own. A single one would end all ranks when one machine fails, could
//! not bring that one back, and gives its standard input to one rank only. Its pipes carry only the
//! start, since Open MPI 5 buffers output by line and both fail on input that comes fast.

use std::convert::Infallible;
use std::io::Write;

use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{FromHost, HostConfig};
use tempfile::NamedTempFile;

use super::bootstrap::Hop;
use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};
use super::relay::{Callback, Relay, Stop};
use crate::plan::user_and_machine;

pub(super) struct Mpi;

impl Launcher for Mpi {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(Access::relay(node))
    }

    fn provide(&self, relay: &Relay) -> Result<Infallible, Stop> {
        let mpi = relay.node.mpi.clone().unwrap_or_default();
        let (_listener, callback) = relay.listen(mpi.port)?;
        let mut machines = Vec::new();
        for host in &mpi.hosts {
            let (command, hostfile) = command(relay, host, &mpi.args, &callback)?;
            machines.push((relay.connection(command)?, hostfile));
        }
        relay.expect(machines.len());
        loop {
            for at in (0..machines.len()).rev() {
                let connection = &mut machines[at].0;
                let Some(reason) = relay.check(connection) else {
                    continue;
                };
                callback.keys.remove(connection.tag);
                relay.release(connection.tag, &reason);
                let name = connection.command.machine.clone();
                if connection.has_failed() {
                    machines.remove(at);
                    match machines.is_empty() {
                        true => return Err(format!("on {name}, {reason}").into()),
                        false => relay.send(&FromHost::MachineFailed(name, reason)),
                    }
                } else if connection.has_worked && connection.reported != reason {
                    relay.notify(format!("{name} will be started again: {reason}"));
                    connection.reported = reason;
                }
            }
            relay.poll()?;
            relay.await_engine()?;
        }
    }

    /// An MPI program that a command starts must not take itself for a rank of the host's job.
    fn configure(&self, config: &mut HostConfig) {
        let prefixes = ["OMPI_", "PMIX_", "PMI_", "PRTE_", "HYDI_", "MPI_LOCAL"];
        config.unset_prefixes = prefixes.map(String::from).into();
    }
}

/// A hostfile is the one way to name `user@host` that every `mpirun` takes.
fn command(
    relay: &Relay,
    host: &str,
    args: &[String],
    callback: &Callback,
) -> Result<(HostCommand, NamedTempFile), Stop> {
    let mut hostfile = NamedTempFile::with_prefix_in("hetmr-", &relay.temp_folder)?;
    writeln!(hostfile, "{host}")?;
    let usual = "mpirun -n 1 --bind-to none --wdir / --hostfile".split(' ');
    let path = hostfile.path().to_string_lossy();
    let words = usual
        .chain([&*path])
        .map(String::from)
        .chain(args.iter().cloned());
    let mut command = HostCommand::new(&relay.node, Role::Task);
    command.machine = user_and_machine(host).1.into();
    (command.callback, command.is_paced) = (Some(callback.clone()), true);
    Ok((
        command.through(Hop::runs_arguments(words.collect())),
        hostfile,
    ))
}
