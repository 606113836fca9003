//! `hetmr agent`, in each of the parts that it plays on a machine.

use std::time::Duration;

use clap::ValueEnum;
use hetmr_agents::host::{Ending, Host};
use hetmr_agents::net::{Address, Key};

use super::slurm;
use crate::Error;
use crate::error::Exit;
use crate::voice::say;
use crate::words::printable;

/// Who started the process, and so how it finds the engine.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Role {
    /// A person did.
    Guest,
    /// A trip did, and leads to the engine.
    Host,
    /// A trip did, so that it runs `srun`.
    Foreman,
    /// `srun` did.
    Task,
}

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
    let ending = match role {
        Role::Guest => {
            Host::new(name)?.serve_at(&key, addresses, wait, &|news| say(&printable(news)))?
        }
        Role::Host => Host::new(name)?.serve_stdio(&key)?,
        Role::Foreman => slurm::oversee(&key)?,
        Role::Task => {
            Host::new(std::env::var("SLURMD_NODENAME").ok())?.serve_task(&key, addresses)?
        }
    };
    match ending {
        Ending::Dismissed if role == Role::Guest => say("the run is complete"),
        Ending::Dismissed => {}
        Ending::Refused(reason) => return Err(Error::Input(reason)),
        Ending::Lost(reason) => return Err(Error::Run(reason)),
        Ending::Signalled(libc::SIGINT) => return Ok(Exit::Interrupted),
        Ending::Signalled(_) => return Ok(Exit::Stopped),
    }
    Ok(Exit::Done)
}
