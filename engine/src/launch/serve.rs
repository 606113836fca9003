//! `hetmr agent`, in each of the roles that it has on a machine.

use std::time::Duration;

use hetmr_agents::host::{Host, HostExit};
use hetmr_agents::transport::{Address, Key};
use signal_hook::consts::SIGINT;

use super::launcher::Role;
use super::slurm::relay;
use crate::Error;
use crate::error::Exit;
use crate::format::printable;
use crate::voice::say;

/// Works for an engine on another machine.
///
/// # Safety
///
/// The process must have one thread, since this changes its environment.
pub unsafe fn serve(
    role: Role,
    addresses: &[Address],
    name: Option<String>,
    wait: Duration,
) -> Result<Exit, Error> {
    if let Some(address) = addresses
        .iter()
        .find(|address| address.host.is_empty() || address.port == 0)
    {
        return Err(Error::Input(format!(
            "`{address}` is not the engine's host and port, as in lab1:7700"
        )));
    }
    // SAFETY: the caller has started no thread.
    let key = unsafe { Key::take_from_environment() }.map_err(Error::Input)?;
    let exit = match role {
        Role::Guest => {
            Host::new(name)?.serve_at(&key, addresses, wait, &|text| say(&printable(text)))?
        }
        Role::Host => Host::new(name)?.serve_stdio(&key)?,
        Role::SlurmRelay => relay::serve(&key)?,
        Role::SlurmTask => {
            Host::new(std::env::var("SLURMD_NODENAME").ok())?.serve_task(&key, addresses)?
        }
    };
    match exit {
        HostExit::Done if role == Role::Guest => say("the run is complete"),
        HostExit::Done => {}
        HostExit::Refused(reason) => return Err(Error::Input(reason)),
        HostExit::Lost(reason) => return Err(Error::Run(reason)),
        HostExit::Signalled(SIGINT) => return Ok(Exit::Interrupted),
        HostExit::Signalled(_) => return Ok(Exit::Stopped),
    }
    Ok(Exit::Done)
}
