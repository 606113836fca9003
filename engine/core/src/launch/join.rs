//! Machines on which a person starts `hetmr agent`. The port and the key outlast the engine, so
//! that they can reconnect after a resume.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hetmr_agents::transport::{self, Address, Key, Listener};
use hetmr_schemas::digest::sha256;
use hetmr_schemas::node::Node;

use super::event::JoinCommand;
use super::launcher::{Access, LaunchOptions, Launcher, Port};

pub(super) struct Join;

impl Launcher for Join {
    fn access(&self, node: &Node, options: &LaunchOptions) -> Result<Access, String> {
        let listen = node.join.as_ref().and_then(|join| join.listen.as_ref());
        let address: Address = listen.map_or(Ok(Address::default()), |text| text.parse())?;
        let run = match &*options.run_id {
            "" => (transport::random().map_err(|error| error.to_string())?).to_string(),
            run => run.into(),
        };
        let folder = hetmr_kernels::folders::state(std::env::var_os)
            .ok_or("neither HOME nor XDG_STATE_HOME is set, so its key cannot be saved")?;
        let name = &sha256(format!("{run}/{}", node.name).as_bytes())[..16];
        let key_file = folder.join("keys").join(name);
        let port_file = key_file.with_extension("port");

        let at_port = |port| Address {
            port,
            ..address.clone()
        };
        let earlier = (read(&port_file).filter(|_| address.port == 0))
            .and_then(|port| Listener::bind(&at_port(port)).ok());
        let listener = (earlier.map_or_else(|| Listener::bind(&address), Ok))
            .map_err(|reason| format!("cannot listen at {reason}"))?;
        let save = || {
            let key: Key = read(&key_file).map_or_else(Key::generate, Ok)?;
            write_private(&key_file, key.reveal().as_bytes(), true)?;
            write_private(&port_file, listener.port.to_string().as_bytes(), true).map(|()| key)
        };
        let key = save()
            .map_err(|error| format!("cannot save its key in {}: {error}", key_file.display()))?;
        let command = JoinCommand {
            node: node.name.clone(),
            addresses: match &*address.host {
                "" => transport::own_addresses(listener.port),
                _ => vec![at_port(listener.port)],
            },
            key: key.clone(),
            key_file: key_file.clone(),
        };
        Ok(Access::Port(Port {
            listener,
            key,
            command,
            state_files: vec![key_file, port_file],
        }))
    }
}

fn read<T: std::str::FromStr>(path: &Path) -> Option<T> {
    fs::read_to_string(path).ok()?.parse().ok()
}

/// The file has mode 0600 from its first moment.
pub(super) fn write_private(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    (DirBuilder::new().recursive(true).mode(0o700)).create(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    if sync {
        new.as_file().sync_all()?;
    }
    new.persist::<PathBuf>(path.into())?;
    Ok(())
}
