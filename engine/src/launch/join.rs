//! A `join` node: a port, a key that outlasts the engine, and a line to paste.

use std::fs::{self, DirBuilder};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hetmr_agents::net::{self, Address, Door, Event, KEY_VARIABLE, Key, LinkId};
use hetmr_schemas::digest::sha256;

use super::Launcher;
use crate::dag::NodeId;
use crate::voice::say;
use crate::words::shell_word;

pub(super) struct Invitation {
    /// Holds the key. The port is beside it, so that one which was chosen is chosen again.
    file: PathBuf,
    _door: Door,
}

impl Invitation {
    pub fn forget(&self) {
        for path in [self.file.clone(), self.file.with_extension("port")] {
            let _ = fs::remove_file(path);
        }
    }
}

impl Launcher {
    pub(super) fn invite(&mut self, node: NodeId) {
        match self.open_door(node) {
            Ok(invitation) => {
                self.invitations.push(invitation);
                self.expect(node, 0);
            }
            Err(reason) => {
                let name = &self.nodes[node.0].name;
                self.spend(node, format!("node {name} did not start: {reason}"));
            }
        }
    }

    fn open_door(&mut self, id: NodeId) -> Result<Invitation, String> {
        let (tag, base) = self.new_tag(id).map_err(|error| error.to_string())?;
        let node = &self.nodes[id.0];
        let listen = node.join.as_ref().and_then(|join| join.listen.as_ref());
        let address: Address = listen.map_or(Ok(Address::default()), |text| text.parse())?;
        let run = match &*self.setting.run_id {
            "" => base.post.greeting.routing_id.to_string(),
            run => run.into(),
        };
        let folder = hetmr_kernels::folders::state(std::env::var_os)
            .ok_or("there is no HOME or XDG_STATE_HOME to keep its key in")?;
        let file =
            (folder.join("keys")).join(&sha256(format!("{run}/{}", node.name).as_bytes())[..16]);

        let port = fs::read_to_string(file.with_extension("port")).ok();
        let port = port
            .and_then(|port| port.parse().ok())
            .filter(|_| address.port == 0);
        let again = port.and_then(|port| {
            Door::bind(&Address {
                port,
                ..address.clone()
            })
            .ok()
        });
        let door = again.map_or_else(|| Door::bind(&address), Ok);
        let door = door.map_err(|reason| format!("cannot listen at {reason}"))?;
        let key = keep(&file, door.port)
            .map_err(|error| format!("cannot keep its key in {}: {error}", file.display()))?;

        let addresses = match &*address.host {
            "" => net::own_addresses(door.port),
            _ => vec![Address {
                port: door.port,
                ..address
            }],
        };
        let line = line(&key, &file, &addresses, io::stderr().is_terminal());
        let post = base.post.clone();
        let complain = move |reason| {
            let _ = base.events.send(Event::Closed(tag, LinkId(0), reason));
            base.waker.wake();
        };
        (door.open(key, post, tag, complain)).map_err(|error| error.to_string())?;
        say(&format!("To join node {}, {line}", node.name));
        Ok(Invitation { file, _door: door })
    }
}

/// The key that an earlier leg left in `file`, or else a new one.
fn keep(file: &Path, port: u16) -> io::Result<Key> {
    let earlier = fs::read_to_string(file)
        .ok()
        .and_then(|text| text.parse().ok());
    let key = earlier.map_or_else(Key::fresh, Ok)?;
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    for (path, text) in [
        (file.into(), key.reveal()),
        (file.with_extension("port"), port.to_string()),
    ] {
        // It has mode 0600 from its first moment.
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist::<PathBuf>(path)?;
    }
    Ok(key)
}

/// What is not a terminal may be a log, so there the line names the key's file.
fn line(key: &Key, file: &Path, addresses: &[Address], is_terminal: bool) -> String {
    let addresses: Vec<_> = addresses
        .iter()
        .map(|address| shell_word(&address.to_string()))
        .collect();
    let (lead, key) = match is_terminal {
        true => ("run this on any machine", key.reveal()),
        false => (
            "run this on any machine, with the key from this file on the engine's",
            format!("$(cat {})", shell_word(&file.to_string_lossy())),
        ),
    };
    format!(
        "{lead}:\n  {KEY_VARIABLE}={key} hetmr agent {}",
        addresses.join(" ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_terminal_is_shown_the_key() {
        let (key, addresses) = (Key::fresh().unwrap(), ["[::1]:7700".parse().unwrap()]);
        let shown = |is_terminal| line(&key, Path::new("/my keys/k"), &addresses, is_terminal);
        assert!(shown(true).ends_with(&format!(
            "HETMR_KEY={} hetmr agent '[::1]:7700'",
            key.reveal()
        )));
        assert!(shown(false).ends_with("HETMR_KEY=$(cat '/my keys/k') hetmr agent '[::1]:7700'"));
    }
}
