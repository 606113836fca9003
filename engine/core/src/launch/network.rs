//! The engine's end of its links to hosts and relays.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

use hetmr_agents::Waker;
use hetmr_agents::transfer::{ServedFiles, TransferServer};
use hetmr_agents::transport::{Error, LinkEvent, LinkId, Route, Router, RouterHandle, decode};
use hetmr_schemas::protocol::host::{FromHost, ToHost};

use crate::dag::NodeId;

/// Made only for a plan that needs it, so a local run has no threads or sockets of this kind.
pub(super) struct Network {
    pub router: Router,
    pub events: Receiver<NetworkEvent>,
    pub sender: EventSender,
}

pub(super) enum NetworkEvent {
    Opened(NodeId, LinkId),
    /// A header, and its body.
    Message(Route, FromHost, Vec<u8>),
    Closed(NodeId, LinkId, String),
    Refused(NodeId, String),
    Notice(String),
}

#[derive(Clone)]
pub(super) struct EventSender(Sender<NetworkEvent>, Waker);

impl EventSender {
    pub fn send(&self, event: NetworkEvent) {
        // The receiver goes only with the cluster.
        let _ = self.0.send(event);
        self.1.wake();
    }
}

impl Network {
    /// Transfers are served and heartbeats answered on other threads, whatever the driver is busy with.
    pub fn start(served: ServedFiles, run_dir: &Path, waker: Waker) -> Result<Self, Error> {
        let (sender, events) = mpsc::channel();
        let sender = EventSender(sender, waker);
        let (mut server, onward) = (TransferServer::new(served, run_dir), sender.clone());
        let router = Router::new(move |event, router: &RouterHandle| {
            onward.send(match event {
                LinkEvent::Opened(tag, link) => NetworkEvent::Opened(NodeId(tag as usize), link),
                // Its command, or its host, sees to that.
                LinkEvent::Disconnected(..) => return,
                LinkEvent::Refused(tag, reason) => {
                    NetworkEvent::Refused(NodeId(tag as usize), reason)
                }
                LinkEvent::Closed(tag, link, reason) => {
                    server.release(link);
                    NetworkEvent::Closed(NodeId(tag as usize), link, reason)
                }
                LinkEvent::Packet(from, packet) => {
                    let malformed = |error: Error| FromHost::Failed(error.to_string());
                    let message = decode(&packet.header).unwrap_or_else(malformed);
                    if let FromHost::Transfer(transfer, request) = message {
                        return server.handle(router, from, transfer, request, packet.body);
                    }
                    if let FromHost::Heartbeat(permit) = message {
                        router.send(from, &ToHost::Permit(permit));
                    }
                    if let (FromHost::Lost(_), Some(link)) = (&message, from.via) {
                        server.release(link);
                    }
                    NetworkEvent::Message(from, message, packet.body)
                }
            });
        })?;
        Ok(Self {
            router,
            events,
            sender,
        })
    }
}
