//! Moves inputs to agents, and outputs to the engine.
//!
//! An agent on the engine's machine uses the run directory itself, through a `LocalStore`. Any
//! other has a `RemoteStore`, which asks its host's `FileService`. That looks in its `Cache`, and
//! its `TransferClient` moves what is missing, in pieces, to and from the engine's [`TransferServer`].

mod cache;
mod client;
mod local;
mod pins;
mod remote;
mod server;
mod service;
mod window;

pub(crate) use cache::Cache;
pub(crate) use local::LocalStore;
pub(crate) use remote::RemoteStore;
pub use server::{ServedFiles, TransferServer};
pub(crate) use service::FileService;
