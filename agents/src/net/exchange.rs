//! A ROUTER socket on a thread of its own, with a tunnel to each peer's. The engine, a host and a
//! foreman each have one, so links stay up however busy the rest of the process is.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hetmr_schemas::protocol::host::Greeting;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::stream::Writer;
use super::{Secured, random, tunnel};
use crate::channel::{self, Error, FRAME_BYTES_MAX};
use crate::{VERSION, Waker, crew};

/// A link takes five descriptors, and must leave some for local agents and files.
const FILES_A_LINK: u64 = 10;

/// Names a link: the routing id of the exchange at its other end, which makes only one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u64);

/// The way to a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The link to it, or to its foreman.
    pub link: LinkId,
    /// That foreman's link to it.
    pub via: Option<LinkId>,
}

/// A message: a frame of JSON, and one of raw bytes.
#[derive(Debug)]
pub struct Packet {
    /// The JSON.
    pub head: Vec<u8>,
    /// A piece of a file, or nothing.
    pub body: Vec<u8>,
}

/// Something has happened. The numbers are the tags that links were adopted with.
#[derive(Debug)]
pub enum Event {
    /// A link is ready for messages.
    Opened(u64, LinkId),
    /// A message has come.
    Packet(Route, Packet),
    /// A link has ended for this reason, perhaps before it opened. All its messages have been told.
    Closed(u64, LinkId, String),
}

enum Order {
    Adopt(u64, Box<Secured>),
    Send(Route, Packet),
    Close(LinkId),
    Ended(LinkId, String),
    Quit,
}

/// Closes every link when it is dropped.
pub struct Exchange {
    /// Gives it orders.
    pub post: Post,
    thread: Option<JoinHandle<()>>,
}

/// Gives an exchange its orders, from any thread and without blocking.
#[derive(Clone)]
pub struct Post {
    orders: Sender<Order>,
    waker: Waker,
    /// What this end says in a handshake.
    pub greeting: Greeting,
}

struct Link {
    tag: u64,
    endpoint: String,
    stream: Writer,
}

struct Operator<Sink> {
    socket: zmq::Socket,
    links: BTreeMap<LinkId, Link>,
    links_max: usize,
    post: Post,
    sink: Sink,
}

impl From<LinkId> for Route {
    fn from(link: LinkId) -> Self {
        Self { link, via: None }
    }
}

impl Packet {
    /// The message that it holds.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_slice(&self.head)
            .map_err(|error| format!("it seems to be another build of hetmr ({error})"))
    }
}

impl Exchange {
    /// `sink` is called on the exchange's thread, so it must not block.
    pub fn new(sink: impl FnMut(Event, &Post) + Send + 'static) -> Result<Self, Error> {
        let ((orders, inbox), routing_id) = (mpsc::channel(), random()?);
        let version = VERSION.into();
        let post = Post {
            orders,
            waker: Waker::new()?,
            greeting: Greeting {
                version,
                routing_id,
            },
        };
        let socket = channel::socket(zmq::ROUTER, 0)?;
        socket.set_identity(routing_id.to_string().as_bytes())?;
        // An empty message tells each end when the other can be written to.
        socket.set_probe_router(true)?;
        // An agent's largest message must fit in its envelope.
        socket.set_maxmsgsize(FRAME_BYTES_MAX + 4096)?;
        // Nothing may be dropped. Leases and the windows of transfers bound what can queue.
        socket.set_sndhwm(0)?;
        let mut operator = Operator {
            socket,
            links: BTreeMap::new(),
            links_max: (crew::raise_file_limit() / FILES_A_LINK) as usize,
            post: post.clone(),
            sink,
        };
        let thread = thread::Builder::new().spawn(move || operator.work(&inbox))?;
        Ok(Self {
            post,
            thread: Some(thread),
        })
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.post.order(Order::Quit);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Post {
    /// Makes a link of a connection. `tag` comes back in its events.
    pub fn adopt(&self, tag: u64, secured: Secured) {
        self.order(Order::Adopt(tag, Box::new(secured)));
    }

    /// Messages arrive in order, or else the link ends.
    pub fn send(&self, to: impl Into<Route>, message: &impl Serialize) {
        self.send_with(to, message, Vec::new());
    }

    /// Sends a message with a piece of a file.
    pub fn send_with(&self, to: impl Into<Route>, message: &impl Serialize, body: Vec<u8>) {
        // What cannot be written arrives empty, and ends the link as malformed.
        let head = serde_json::to_vec(message).unwrap_or_default();
        self.forward(to.into(), Packet { head, body });
    }

    /// Sends a message on, unread.
    pub fn forward(&self, to: Route, packet: Packet) {
        self.order(Order::Send(to, packet));
    }

    /// Ends a link at once, whatever is on its way.
    pub fn close(&self, link: LinkId) {
        self.order(Order::Close(link));
    }

    fn order(&self, order: Order) {
        // An exchange that has gone has no links to serve.
        let _ = self.orders.send(order);
        self.waker.wake();
    }
}

impl<Sink: FnMut(Event, &Post)> Operator<Sink> {
    fn work(&mut self, inbox: &Receiver<Order>) {
        let outcome = self.serve(inbox);
        for (id, link) in std::mem::take(&mut self.links) {
            link.stream.shut();
            if let Err(error) = &outcome {
                (self.sink)(Event::Closed(link.tag, id, error.to_string()), &self.post);
            }
        }
    }

    fn serve(&mut self, inbox: &Receiver<Order>) -> Result<(), Error> {
        loop {
            // Taken first, so that all that came before a link ended is told before its end.
            let order = inbox.try_recv();
            while let Some(frames) = channel::arrived(&self.socket)? {
                self.take(frames);
            }
            match order {
                Ok(Order::Quit) | Err(TryRecvError::Disconnected) => return Ok(()),
                Ok(Order::Adopt(tag, secured)) => {
                    let (id, stream) = (LinkId(secured.routing_id), secured.stream.writer.clone());
                    if let Err(error) = self.adopt(id, tag, *secured) {
                        stream.shut();
                        (self.sink)(Event::Closed(tag, id, error.to_string()), &self.post);
                    }
                }
                Ok(Order::Send(to, Packet { head, body })) => {
                    let name = |link: LinkId| link.0.to_string().into_bytes();
                    let frames = [name(to.link), to.via.map_or(Vec::new(), name), head, body];
                    // A ROUTER never blocks, and drops only what is for a link that has ended.
                    for (at, frame) in frames.iter().enumerate() {
                        let more = if at < 3 { zmq::SNDMORE } else { 0 };
                        channel::uninterrupted(|| self.socket.send(&frame[..], more))?;
                    }
                }
                Ok(Order::Close(id)) => self
                    .links
                    .get(&id)
                    .iter()
                    .for_each(|link| link.stream.shut()),
                Ok(Order::Ended(id, reason)) => {
                    if let Some(link) = self.links.remove(&id) {
                        let _ = self.socket.unbind(&link.endpoint);
                        (self.sink)(Event::Closed(link.tag, id, reason), &self.post);
                    }
                }
                Err(TryRecvError::Empty) => {
                    channel::wait(&self.socket, &self.post.waker, Duration::MAX)?;
                }
            }
        }
    }

    /// The socket's file is gone again at once, so that not even SIGKILL leaves it behind.
    fn adopt(&mut self, id: LinkId, tag: u64, secured: Secured) -> Result<(), Error> {
        if self.links.len() >= self.links_max || self.links.contains_key(&id) {
            let most = self.links_max;
            let reason = format!("the limit on open files (ulimit -n) allows only {most} links");
            return Err(io::Error::other(reason).into());
        }
        let folder = channel::private_folder()?;
        let path = folder.path().join("link");
        let endpoint = channel::endpoint(&path);
        self.socket.bind(&endpoint)?;
        let (stream, post) = (secured.stream.writer.clone(), self.post.clone());
        let ended = move |reason| post.order(Order::Ended(id, reason));
        tunnel::dig(secured, UnixStream::connect(path)?, ended)?;
        let link = Link {
            tag,
            endpoint,
            stream,
        };
        self.links.insert(id, link);
        Ok(())
    }

    fn take(&mut self, mut frames: Vec<Vec<u8>>) {
        let named = |frame: &[u8]| String::from_utf8_lossy(frame).parse().ok().map(LinkId);
        let known = |id| Some((id, self.links.get(&id)?.tag));
        let Some((link, tag)) = named(&frames[0]).and_then(known) else {
            return;
        };
        let event = match &mut frames[1..] {
            [_] => Event::Opened(tag, link),
            [via, head, body] => {
                let (via, head, body) = (named(via), std::mem::take(head), std::mem::take(body));
                Event::Packet(Route { link, via }, Packet { head, body })
            }
            _ => return,
        };
        (self.sink)(event, &self.post);
    }
}
