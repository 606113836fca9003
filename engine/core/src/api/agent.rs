//! The processes that the engine starts from the `hetmr` program. Each function here takes over
//! its whole process, signals included.

use std::path::PathBuf;

use hetmr_agents::host::{Host, HostExit, Login};
use hetmr_agents::transport::{Address, Key, LinkId};
use hetmr_agents::worker;
pub use hetmr_kernels::backend::opencl::{
    LIST_COMMAND as LIST_OPENCL, print_devices as list_opencl,
};
use hetmr_schemas::protocol::host::Peer;
use hetmr_schemas::span::Span;
use signal_hook::consts::SIGINT;

use crate::inputs::{self, SourceType};
use crate::launch::{Role, serve_relay};
use crate::{Error, Exit};

/// The arguments of `hetmr agent`.
#[derive(clap::Args)]
pub struct HostOptions {
    /// The engine's addresses. All of them are tried
    #[arg(value_name = "HOST:PORT", required_unless_present = "role")]
    addresses: Vec<Address>,
    /// How long to keep trying to connect, at first and after each lost connection
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    wait: Span,
    /// This machine's name in the run [default: its host name]
    #[arg(long)]
    name: Option<String>,
    #[arg(long, hide = true)]
    role: Option<Role>,
    #[arg(long, hide = true)]
    session: Option<String>,
    #[arg(long, hide = true)]
    resume: Option<u64>,
    #[arg(long, hide = true)]
    seal_to: Option<String>,
}

/// The arguments of the process that is started for each device.
#[derive(clap::Args)]
pub struct DeviceOptions {
    #[arg(long)]
    socket: PathBuf,
    #[arg(long)]
    peer: u64,
    #[arg(long)]
    scratch: PathBuf,
    #[arg(long)]
    file_service: Option<PathBuf>,
}

/// Works on one device.
///
/// # Safety
///
/// The process must have one thread, since this forks.
pub unsafe fn serve_device(options: DeviceOptions) -> Result<(), Error> {
    let options = worker::AgentOptions {
        socket: options.socket,
        peer: Peer(options.peer),
        scratch: options.scratch,
        file_service: options.file_service,
        list: |folder, glob| {
            let listing = inputs::list(folder, glob, SourceType::Glob { hashed: false })?;
            Ok((listing.bundle.files, listing.skipped))
        },
    };
    // SAFETY: the caller has started no thread.
    Ok(unsafe { worker::serve(options) }?)
}

/// Works for an engine on another machine. `say` gets lines for the person who started it.
///
/// # Safety
///
/// The process must have one thread, since this changes its environment.
pub unsafe fn serve(options: HostOptions, say: fn(&str)) -> Result<Exit, Error> {
    let (role, name) = (options.role.unwrap_or(Role::Guest), options.name);
    let addresses = &options.addresses;
    if let Some(address) = addresses
        .iter()
        .find(|address| address.host.is_empty() || address.port == 0)
    {
        return Err(Error::Input(format!(
            "`{address}` is not the engine's host and port, as in lab1:7700"
        )));
    }
    let resume = options.resume.map(LinkId);
    let login = options.session.map(|session| Login { session, resume });
    let exit = match role {
        Role::Guest => {
            // SAFETY: the caller has started no thread.
            let key = unsafe { Key::take_from_environment() }.map_err(Error::Input)?;
            Host::new(name)?.serve_at(&key, addresses, options.wait.0, &say)?
        }
        Role::Host => Host::new(name)?.serve_stdio(login.as_ref())?,
        Role::Relay => serve_relay(login.as_ref())?,
        Role::Task | Role::Job => {
            let public = options.seal_to.and_then(|text| text.parse().ok());
            let public = public.ok_or(Error::Input("a task needs --seal-to".into()))?;
            let mut host = Host::new(name.or_else(|| std::env::var("SLURMD_NODENAME").ok()))?;
            if role == Role::Task {
                host.stop_with_input()?;
            }
            host.serve_task(&public, addresses)?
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
