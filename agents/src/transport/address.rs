//! Addresses as people write them, and connecting to whichever of them answers.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::str::FromStr;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hetmr_schemas::protocol::host::{Greeting, SILENCE_MAX};

use super::{HandshakeError, Key, SecureStream, Stream};

const CONNECT: Duration = Duration::from_secs(5);
/// Each address gets this start on the next, so one that swallows packets costs only this.
const HEAD_START: Duration = Duration::from_millis(100);

/// A host and a port. The default is every interface, and any free port.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address; empty for every interface.
    pub host: String,
    /// Zero for any that is free.
    pub port: u16,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text = text.strip_prefix("tcp://").unwrap_or(text);
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let bracketed = (host.strip_prefix('[')).and_then(|host| host.strip_suffix(']'));
        let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let host = match bracketed {
            Some("::") => Some(""),
            Some(literal) => literal.parse::<Ipv6Addr>().ok().map(|_| literal),
            None if matches!(host, "*" | "0.0.0.0") => Some(""),
            None => (host.chars().all(is_name) && !host.starts_with('-')).then_some(host),
        };
        match (host, port.parse()) {
            (Some(host), Ok(port)) => Ok(Self {
                host: host.into(),
                port,
            }),
            _ => Err("expected a host and a port, such as `lab1:7700` or `[::1]:7700`".into()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl Address {
    pub(super) fn resolve(&self) -> Result<Vec<SocketAddr>, String> {
        let found = (&*self.host, self.port).to_socket_addrs();
        Ok(found.map_err(|error| format!("{self}: {error}"))?.collect())
    }
}

/// The ways in which another machine might reach this one's `port`: its name, then its interfaces.
pub fn own_addresses(port: u16) -> Vec<Address> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let outward = (interfaces.iter()).filter(|face| !face.is_loopback() && !face.is_link_local());
    let mut ips: Vec<_> = outward.map(|face| face.ip()).collect();
    ips.sort_by_key(IpAddr::is_ipv6);
    if ips.is_empty() {
        ips.push([127, 0, 0, 1].into());
    }
    let hosts = [crate::machine::host()].into_iter();
    let hosts = hosts.chain(ips.iter().map(IpAddr::to_string));
    hosts.map(|host| Address { host, port }).collect()
}

/// Why no address gave a connection.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{failures}")]
pub struct DialError {
    /// What happened at each.
    pub failures: String,
    /// Whether any refused the key or the version, which trying again will not change.
    pub was_refused: bool,
}

/// Tries every address of every name, and takes the first that completes a handshake.
pub fn dial(addresses: &[Address], key: &Key, ours: &Greeting) -> Result<SecureStream, DialError> {
    let (sender, outcomes) = mpsc::channel();
    for (at, address) in addresses.iter().cloned().enumerate() {
        let sender = sender.clone();
        // Looking up a name can hang as a connection can.
        let _ = thread::Builder::new().spawn(move || match address.resolve() {
            Err(reason) => drop(sender.send(Err(reason))),
            Ok(sockets) => thread::scope(|scope| {
                for (nth, socket) in sockets.into_iter().enumerate() {
                    let sender = &sender;
                    let _ = thread::Builder::new().spawn_scoped(scope, move || {
                        thread::sleep(HEAD_START * (at + nth) as u32);
                        let stream = TcpStream::connect_timeout(&socket, CONNECT);
                        let stream = stream.and_then(Stream::tcp).map(|stream| (socket, stream));
                        let _ = sender.send(stream.map_err(|error| format!("{socket}: {error}")));
                    });
                }
            }),
        });
    }
    drop(sender);
    let (mut failures, mut was_refused) = (Vec::new(), false);
    while let Ok(outcome) = outcomes.recv_timeout(2 * CONNECT) {
        match outcome.map(|(socket, stream)| (socket, SecureStream::initiate(stream, key, ours))) {
            Ok((_, Ok(mut secured))) => {
                secured.stream.silence_max = SILENCE_MAX;
                return Ok(secured);
            }
            Ok((socket, Err(error))) => {
                was_refused |= !matches!(error, HandshakeError::Io(_));
                failures.push(format!("{socket}: {error}"));
            }
            Err(reason) => failures.push(reason),
        }
    }
    failures.sort();
    failures.dedup();
    if failures.is_empty() {
        failures.push("the name lookup timed out".into());
    }
    let failures = failures.join("; ");
    Err(DialError {
        failures,
        was_refused,
    })
}
