//! A TCP port, at which only those who hold the key get further than a handshake.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};

use std::sync::{Arc, Mutex};

use std::time::Duration;

use super::{Address, HandshakeError, Key, RouterHandle, SecureStream, Stream, StreamHandle};
use crate::process::raise_file_limit;
use crate::thread::{self, lock};

/// Each handshake under way costs a thread and a descriptor.
const PENDING_MAX: u64 = 256;

/// Stops listening when it is dropped.
pub struct Listener {
    sockets: Vec<Arc<TcpListener>>,
    /// Its port, which it may have chosen.
    pub port: u16,
}

/// The keys that a listener accepts, each with the tag of its holders' links. Clones share one list.
#[derive(Clone, Default)]
pub struct Keys(Arc<Mutex<Vec<(u64, Key)>>>);

impl Keys {
    /// Accepts `key` from now on.
    pub fn add(&self, tag: u64, key: Key) {
        lock(&self.0).push((tag, key));
    }

    /// Accepts no key that has `tag` any longer.
    pub fn remove(&self, tag: u64) {
        lock(&self.0).retain(|entry| entry.0 != tag);
    }
}

/// Those who have connected and not yet proved themselves, oldest first.
struct Acceptor {
    pending: Mutex<VecDeque<Pending>>,
    capacity: usize,
    keys: Keys,
    router: RouterHandle,
    on_mismatch: Box<dyn Fn(String) + Send + Sync>,
}

struct Pending {
    address: SocketAddr,
    stream: StreamHandle,
    /// Whether its first message was sound, or a replay of one that was.
    has_greeted: bool,
}

impl Listener {
    /// Listens at each address that `address` resolves to and that is this machine's.
    pub fn bind(address: &Address) -> Result<Self, String> {
        let named = match &*address.host {
            "" => Vec::new(),
            _ => address.resolve()?,
        };
        // Debian gives a machine's own name a loopback address, which is not what the others know it by.
        let is_literal = address.host == "localhost" || address.host.parse::<IpAddr>().is_ok();
        let is_wide = !is_literal && named.iter().all(|socket| socket.ip().is_loopback());
        let ips: Vec<IpAddr> = match is_wide {
            true => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
            false => named.iter().map(SocketAddr::ip).collect(),
        };
        let (mut port, mut sockets, mut failures) = (address.port, Vec::new(), Vec::new());
        for ip in ips {
            let socket = SocketAddr::new(ip, port);
            match TcpListener::bind(socket).and_then(|bound| Ok((bound.local_addr()?, bound))) {
                Ok((bound, listener)) => {
                    // A whole job connects at once.
                    let _ = rustix::net::listen(&listener, 4096);
                    port = bound.port();
                    sockets.push(Arc::new(listener));
                }
                Err(error) => failures.push(format!("{socket}: {error}")),
            }
        }
        match sockets.is_empty() {
            true => Err(failures.join("; ")),
            false => Ok(Self { sockets, port }),
        }
    }

    /// Gives `router` each client that holds one of `keys`. `on_mismatch` is told of those that
    /// hold one but are another version. No other failure is logged, so that strangers cannot fill a log.
    pub fn accept(
        &self,
        keys: Keys,
        router: RouterHandle,
        on_mismatch: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<()> {
        let acceptor = Arc::new(Acceptor {
            pending: Mutex::default(),
            capacity: PENDING_MAX.min(raise_file_limit() / 8) as usize,
            keys,
            router,
            on_mismatch: Box::new(on_mismatch),
        });
        for listener in &self.sockets {
            let (listener, acceptor) = (Arc::clone(listener), Arc::clone(&acceptor));
            thread::spawn("listener", move || {
                loop {
                    match listener
                        .accept()
                        .and_then(|client| acceptor.receive(client))
                    {
                        Ok(()) => {}
                        Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                        Err(_) => std::thread::sleep(Duration::from_millis(10)),
                    }
                }
            })?;
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        for listener in &self.sockets {
            // This makes `accept` fail with EINVAL.
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }
}

impl Acceptor {
    fn receive(self: &Arc<Self>, (stream, address): (TcpStream, SocketAddr)) -> io::Result<()> {
        let stream = Stream::tcp(stream).map_err(io::Error::other)?;
        let mut pending = lock(&self.pending);
        // A real agent writes at once, so silent clients are dropped first.
        if pending.len() >= self.capacity {
            let mut oldest = pending.iter().take(self.capacity / 2);
            let silent = oldest.position(|client| !client.has_greeted);
            (pending.remove(silent.unwrap_or(0)))
                .inspect(|client| _ = client.stream.close("too many are waiting"));
        }
        pending.push_back(Pending {
            address,
            stream: stream.writer.clone(),
            has_greeted: false,
        });
        let acceptor = Arc::clone(self);
        thread::spawn("handshake", move || acceptor.handshake(stream, address)).map(drop)
    }

    fn handshake(&self, stream: Stream, address: SocketAddr) {
        let (tags, keys): (Vec<_>, Vec<_>) = lock(&self.keys.0).iter().cloned().unzip();
        let mut tag = 0;
        let outcome = SecureStream::respond(stream, &keys, &self.router.greeting, |at| {
            tag = tags[at];
            for client in lock(&self.pending).iter_mut() {
                client.has_greeted |= client.address == address;
            }
        });
        lock(&self.pending).retain(|client| client.address != address);
        match outcome {
            Ok(secured) => self.router.adopt(tag, secured),
            Err(error @ HandshakeError::Version { .. }) => {
                let ip = address.ip().to_canonical();
                (self.on_mismatch)(format!("refused the agent at {ip}: {error}"));
            }
            Err(_) => {}
        }
    }
}
