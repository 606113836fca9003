//! Connections: ZeroMQ on a private socket within a machine, and encrypted *links* between machines.
//!
//! A link runs over any stream of bytes: TCP, or the standard input and output of `ssh` or `mpirun`.
//! Noise secures the stream, and ZeroMQ runs inside it. So libzmq never parses a byte from anyone
//! who lacks the key, and never reconnects by itself. A link outlives its stream and continues over the
//! next, so it loses nothing until one end closes it.

mod address;
mod handshake;
mod key;
mod listener;
mod local;
mod router;
mod seal;
mod stream;
#[cfg(test)]
mod tests;
mod tunnel;

pub use address::{Address, DialError, dial, own_addresses};
pub use handshake::{HandshakeError, SecureStream};
pub use key::{KEY_VARIABLE, Key, random};
pub use listener::{Keys, Listener};
pub(crate) use local::{FILE_SERVICE, Hub, HubClient, private_folder, remove_sockets};
pub use router::{LinkEvent, LinkId, Packet, Route, Router, RouterHandle};
pub use seal::Recipient;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use stream::{PROCESS_ENDED, Stream, StreamHandle};
pub use tunnel::Disconnection;

/// Why a connection could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system refused something.
    #[error("cannot set up the agents' channel: {0}")]
    Io(#[from] std::io::Error),
    /// ZeroMQ refused something.
    #[error("the agents' channel failed: {0}")]
    Zmq(#[from] zmq::Error),
    /// A frame is not a message.
    #[error("the other side seems to be a different build of hetmr ({0})")]
    Malformed(#[from] serde_json::Error),
}

/// A message as it is sent. One that cannot be encoded is sent empty, and refused as malformed.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).unwrap_or_default()
}

/// The message in `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    Ok(serde_json::from_slice(bytes)?)
}
