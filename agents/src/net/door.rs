//! A TCP port, at which only those who hold the key get further than a handshake.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::stream::Writer;
use super::{Address, Key, Post, Refusal, Secured, Stream};
use crate::crew;

/// Each handshake under way costs a thread and a descriptor.
const CALLERS_MAX: u64 = 256;

/// Stops listening when it is dropped.
pub struct Door {
    listeners: Vec<Arc<TcpListener>>,
    /// Its port, which it may have chosen.
    pub port: u16,
}

/// Those who have connected and not yet proved themselves, oldest first.
struct Porch {
    callers: Mutex<VecDeque<Caller>>,
    room: usize,
    key: Key,
    post: Post,
    tag: u64,
    complain: Box<dyn Fn(String) + Send + Sync>,
}

struct Caller {
    address: SocketAddr,
    stream: Writer,
    /// Whether its first message was sound, or a replay of one that was.
    hopeful: bool,
}

impl Door {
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
        let (mut port, mut listeners, mut failures) = (address.port, Vec::new(), Vec::new());
        for ip in ips {
            let socket = SocketAddr::new(ip, port);
            match TcpListener::bind(socket).and_then(|bound| Ok((bound.local_addr()?, bound))) {
                Ok((bound, listener)) => {
                    // SAFETY: the descriptor is a socket that is open. A whole job calls at once.
                    unsafe { libc::listen(listener.as_raw_fd(), 4096) };
                    port = bound.port();
                    listeners.push(Arc::new(listener));
                }
                Err(error) => failures.push(format!("{socket}: {error}")),
            }
        }
        match listeners.is_empty() {
            true => Err(failures.join("; ")),
            false => Ok(Self { listeners, port }),
        }
    }

    /// Gives `post` each caller that holds `key`, with `tag`. `complain` hears of those that do, but
    /// are another version; strangers cannot fill a log.
    pub fn open(
        &self,
        key: Key,
        post: Post,
        tag: u64,
        complain: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<()> {
        let porch = Arc::new(Porch {
            callers: Mutex::default(),
            room: CALLERS_MAX.min(crew::raise_file_limit() / 8) as usize,
            key,
            post,
            tag,
            complain: Box::new(complain),
        });
        for listener in &self.listeners {
            let (listener, porch) = (Arc::clone(listener), Arc::clone(&porch));
            thread::Builder::new().spawn(move || {
                loop {
                    match listener.accept().and_then(|caller| porch.receive(caller)) {
                        Ok(()) => {}
                        Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                        Err(_) => thread::sleep(Duration::from_millis(10)),
                    }
                }
            })?;
        }
        Ok(())
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        for listener in &self.listeners {
            // SAFETY: the descriptor is open. This makes `accept` fail with EINVAL.
            unsafe { libc::shutdown(listener.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }
}

impl Porch {
    fn receive(self: &Arc<Self>, (stream, address): (TcpStream, SocketAddr)) -> io::Result<()> {
        let stream = Stream::tcp(stream).map_err(io::Error::other)?;
        self.with_callers(|callers| {
            // An honest caller speaks at once, so the silent make room first.
            if callers.len() >= self.room {
                let silent = callers
                    .iter()
                    .take(self.room / 2)
                    .position(|caller| !caller.hopeful);
                (callers.remove(silent.unwrap_or(0))).inspect(|caller| caller.stream.shut());
            }
            callers.push_back(Caller {
                address,
                stream: stream.writer.clone(),
                hopeful: false,
            });
        });
        let porch = Arc::clone(self);
        thread::Builder::new().spawn(move || porch.examine(stream, address))?;
        Ok(())
    }

    fn examine(&self, stream: Stream, address: SocketAddr) {
        let outcome = Secured::answer(stream, &self.key, &self.post.greeting, || {
            self.with_callers(|callers| {
                let own = callers
                    .iter_mut()
                    .filter(|caller| caller.address == address);
                own.for_each(|caller| caller.hopeful = true);
            });
        });
        self.with_callers(|callers| callers.retain(|caller| caller.address != address));
        match outcome {
            Ok(secured) => self.post.adopt(self.tag, secured),
            Err(refusal @ Refusal::Version { .. }) => {
                let ip = address.ip().to_canonical();
                (self.complain)(format!("the agent at {ip} was turned away: {refusal}"));
            }
            Err(_) => {}
        }
    }

    fn with_callers(&self, change: impl FnOnce(&mut VecDeque<Caller>)) {
        change(&mut self.callers.lock().unwrap_or_else(PoisonError::into_inner));
    }
}
