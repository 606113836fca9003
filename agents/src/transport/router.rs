//! A ROUTER socket on a thread of its own, with a tunnel to each peer's. The engine, a host and a
//! relay each have one, so links stay up however busy the rest of the process is.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::Greeting;
use serde::Serialize;

use super::local::{self, FRAME_BYTES_MAX};
use super::tunnel::{CLOSE_WAIT, Disconnection, StreamEnd, Tunnel};
use super::{Error, SecureStream, encode, random};
use crate::process::raise_file_limit;
use crate::{VERSION, Waker, thread};

/// A link takes up to six descriptors, and must leave some for local agents and files.
const FILES_PER_LINK: u64 = 10;

/// Names a link: the routing id of the router at its other end, which makes only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u64);

/// The way to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The link to it, or to its relay.
    pub link: LinkId,
    /// That relay's link to it.
    pub via: Option<LinkId>,
}

/// A message: a frame of JSON, and one of raw bytes.
#[derive(Debug)]
pub struct Packet {
    /// The JSON.
    pub header: Vec<u8>,
    /// A piece of a file, an agent's message, or nothing.
    pub body: Vec<u8>,
}

/// Something has happened. The numbers are the tags that links were adopted with.
#[derive(Debug)]
pub enum LinkEvent {
    /// A link is ready for messages.
    Opened(u64, LinkId),
    /// A message has come.
    Packet(Route, Packet),
    /// A link has lost its stream. It keeps its messages until it is given another, or is closed.
    Disconnected(u64, LinkId, Disconnection),
    /// A link has ended for this reason, perhaps before it opened. All its messages have been delivered.
    Closed(u64, LinkId, String),
    /// This end could not make a link of a connection, for this reason.
    Refused(u64, String),
}

enum Request {
    Adopt(u64, Box<SecureStream>),
    Send(Route, Packet),
    Close(LinkId, String),
    Disconnected(LinkId, Disconnection),
    TunnelEnded(LinkId, String),
    Quit,
}

/// Closes every link when it is dropped.
pub struct Router {
    /// Controls it.
    pub handle: RouterHandle,
    thread: Option<JoinHandle<()>>,
}

/// Controls a router, from any thread and without blocking.
#[derive(Clone)]
pub struct RouterHandle {
    requests: Sender<Request>,
    waker: Waker,
    /// What this end says in a handshake.
    pub greeting: Greeting,
}

struct Link {
    tag: u64,
    endpoint: String,
    /// None while it is being closed.
    tunnel: Option<Tunnel>,
    is_open: bool,
}

struct RouterThread<Sink> {
    socket: zmq::Socket,
    links: BTreeMap<LinkId, Link>,
    links_max: usize,
    handle: RouterHandle,
    sink: Sink,
}

impl From<LinkId> for Route {
    fn from(link: LinkId) -> Self {
        Self { link, via: None }
    }
}

impl Router {
    /// `sink` is called on the router's thread, so it must not block.
    pub fn new(sink: impl FnMut(LinkEvent, &RouterHandle) + Send + 'static) -> Result<Self, Error> {
        let ((sender, requests), routing_id) = (mpsc::channel(), random()?);
        let version = VERSION.into();
        let handle = RouterHandle {
            requests: sender,
            waker: Waker::new()?,
            greeting: Greeting {
                version,
                routing_id,
            },
        };
        let socket = local::socket(zmq::ROUTER, 0)?;
        socket.set_identity(routing_id.to_string().as_bytes())?;
        // An empty message tells each end when the other can be written to.
        socket.set_probe_router(true)?;
        // An agent's largest message must fit in its envelope.
        socket.set_maxmsgsize(FRAME_BYTES_MAX + 4096)?;
        // Nothing may be dropped. Leases and the windows of transfers bound what can queue.
        socket.set_sndhwm(0)?;
        let state = RouterThread {
            socket,
            links: BTreeMap::new(),
            links_max: (raise_file_limit() / FILES_PER_LINK) as usize,
            handle: handle.clone(),
            sink,
        };
        let thread = thread::spawn("router", move || state.run(&requests))?;
        Ok(Self {
            handle,
            thread: Some(thread),
        })
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.handle.request(Request::Quit);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl RouterHandle {
    /// Makes a link of a connection, or continues with the link that its other end had. `tag`
    /// comes back in its events.
    pub fn adopt(&self, tag: u64, secured: SecureStream) {
        self.request(Request::Adopt(tag, Box::new(secured)));
    }

    /// Messages arrive in order, or else the link ends.
    pub fn send(&self, to: impl Into<Route>, message: &impl Serialize) {
        self.send_with(to, message, Vec::new());
    }

    /// Sends a message with a body.
    pub fn send_with(&self, to: impl Into<Route>, message: &impl Serialize, body: Vec<u8>) {
        let header = encode(message);
        self.forward(to.into(), Packet { header, body });
    }

    /// Sends a message on, unread.
    pub fn forward(&self, to: Route, packet: Packet) {
        self.request(Request::Send(to, packet));
    }

    /// Ends a link at once, whatever is on its way. The other end is told, if it is connected.
    pub fn close(&self, link: LinkId, reason: &str) {
        self.request(Request::Close(link, reason.into()));
    }

    fn request(&self, request: Request) {
        // A router that has gone has no links to serve.
        let _ = self.requests.send(request);
        self.waker.wake();
    }
}

impl<Sink: FnMut(LinkEvent, &RouterHandle)> RouterThread<Sink> {
    fn run(mut self, requests: &Receiver<Request>) {
        let outcome = self.serve(requests);
        let links = std::mem::take(&mut self.links);
        if let Err(error) = &outcome {
            for (&id, link) in &links {
                self.report(LinkEvent::Closed(link.tag, id, error.to_string()));
            }
        }
        drop(self.socket);
        let deadline = Instant::now() + CLOSE_WAIT;
        let tunnels = links.into_values().filter_map(|link| link.tunnel);
        tunnels.for_each(|tunnel| tunnel.close("the link was closed", deadline));
    }

    fn report(&mut self, event: LinkEvent) {
        (self.sink)(event, &self.handle);
    }

    fn serve(&mut self, requests: &Receiver<Request>) -> Result<(), Error> {
        loop {
            // Taken first, so that all that came before a link ended is delivered before its end.
            let request = requests.try_recv();
            while let Some(frames) = local::try_recv(&self.socket)? {
                self.deliver(frames);
            }
            match request {
                Ok(Request::Quit) | Err(TryRecvError::Disconnected) => return Ok(()),
                Ok(Request::Adopt(tag, secured)) => {
                    let (id, stream) = (secured.link(), secured.stream.handle());
                    if let Err(error) = self.adopt(id, tag, *secured) {
                        stream.close(&error.to_string());
                        match self.links.contains_key(&id) {
                            true => self.close(id, error.to_string()),
                            false => self.report(LinkEvent::Refused(tag, error.to_string())),
                        }
                    }
                }
                Ok(Request::Send(to, Packet { header, body })) => {
                    let name = |link: LinkId| link.0.to_string().into_bytes();
                    let frames = [name(to.link), to.via.map_or(Vec::new(), name), header, body];
                    // A ROUTER never blocks, and drops only what is for a link that has ended.
                    for (at, frame) in frames.iter().enumerate() {
                        let more = if at < 3 { zmq::SNDMORE } else { 0 };
                        local::uninterrupted(|| self.socket.send(&frame[..], more))?;
                    }
                }
                Ok(Request::Close(id, reason)) => self.close(id, reason),
                Ok(Request::Disconnected(id, broken)) => match self.links.get(&id) {
                    Some(link) if link.is_open && link.tunnel.is_some() => {
                        self.report(LinkEvent::Disconnected(link.tag, id, broken));
                    }
                    _ => self.close(id, broken.reason),
                },
                Ok(Request::TunnelEnded(id, reason)) => {
                    if let Some(link) = self.links.remove(&id) {
                        let _ = self.socket.unbind(&link.endpoint);
                        self.report(LinkEvent::Closed(link.tag, id, reason));
                    }
                }
                Err(TryRecvError::Empty) => {
                    local::wait(&self.socket, &self.handle.waker, Duration::MAX)?;
                }
            }
        }
    }

    fn adopt(&mut self, id: LinkId, tag: u64, secured: SecureStream) -> Result<(), Error> {
        if !self.links.contains_key(&id) {
            let link = self.new_link(tag)?;
            self.links.insert(id, link);
        }
        let link = self.links.get_mut(&id).filter(|link| link.tag == tag);
        let tunnel = (link.and_then(|link| link.tunnel.as_mut()))
            .ok_or_else(|| io::Error::other("its link is being closed"))?;
        let handle = self.handle.clone();
        let ended = move |end| match end {
            StreamEnd::Closed(reason) => handle.request(Request::Close(id, reason)),
            StreamEnd::Broken(broken) => handle.request(Request::Disconnected(id, broken)),
        };
        Ok(tunnel.attach(secured, ended)?)
    }

    /// The socket's file is gone again at once, so that not even SIGKILL leaves it behind.
    fn new_link(&self, tag: u64) -> Result<Link, Error> {
        if self.links.len() >= self.links_max {
            let most = self.links_max;
            let reason = format!("the limit on open files (ulimit -n) allows only {most} links");
            return Err(io::Error::other(reason).into());
        }
        let folder = local::private_folder()?;
        let path = folder.path().join("link");
        let endpoint = local::endpoint(&path);
        self.socket.bind(&endpoint)?;
        Ok(Link {
            tag,
            endpoint,
            tunnel: Some(Tunnel::new(UnixStream::connect(path)?)?),
            is_open: false,
        })
    }

    /// On another thread, since this one must deliver what the tunnel still holds.
    fn close(&mut self, id: LinkId, reason: String) {
        if let Some(tunnel) = self.links.get_mut(&id).and_then(|link| link.tunnel.take()) {
            let handle = self.handle.clone();
            let closing = thread::spawn("tunnel", move || {
                tunnel.close(&reason, Instant::now() + CLOSE_WAIT);
                handle.request(Request::TunnelEnded(id, reason));
            });
            if let Err(error) = closing {
                self.handle
                    .request(Request::TunnelEnded(id, error.to_string()));
            }
        }
    }

    fn deliver(&mut self, mut frames: Vec<Vec<u8>>) {
        let named = |frame: &[u8]| String::from_utf8_lossy(frame).parse().ok().map(LinkId);
        let known = |id| Some((id, self.links.get(&id)?.tag));
        let Some((link, tag)) = named(&frames[0]).and_then(known) else {
            return;
        };
        let event = match &mut frames[1..] {
            [_] => {
                self.links.entry(link).and_modify(|it| it.is_open = true);
                LinkEvent::Opened(tag, link)
            }
            [via, header, body] => {
                let (via, header, body) =
                    (named(via), std::mem::take(header), std::mem::take(body));
                LinkEvent::Packet(Route { link, via }, Packet { header, body })
            }
            _ => return,
        };
        self.report(event);
    }
}
