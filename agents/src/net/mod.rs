//! The encrypted channel between machines.
//!
//! A connection is any stream of bytes: TCP, or the standard input and output of `ssh` or `mpirun`.
//! Noise secures the stream, and ZeroMQ runs inside it. So libzmq never parses a byte from anyone
//! who lacks the key, and never reconnects behind our back: a link loses nothing until it ends.

mod address;
mod door;
mod exchange;
mod handshake;
mod key;
mod stream;
#[cfg(test)]
mod tests;
mod tunnel;

pub use address::{Address, dial, own_addresses};
pub use door::Door;
pub use exchange::{Event, Exchange, LinkId, Packet, Post, Route};
pub use handshake::{Refusal, Secured};
pub use key::{KEY_VARIABLE, Key, random};
pub use stream::Stream;
