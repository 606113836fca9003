//! How a task calls its relay by TCP. Nothing here is secret but what only the relay holds: each
//! task makes its own key, and prints it sealed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hetmr_agents::transport::{Address, Keys, Recipient, Stream};

#[derive(Clone)]
pub(in crate::launch) struct Callback {
    pub keys: Keys,
    addresses: Vec<Address>,
    recipient: Arc<Recipient>,
}

impl Callback {
    pub(super) fn new(addresses: Vec<Address>) -> io::Result<Self> {
        Ok(Self {
            keys: Keys::default(),
            addresses,
            recipient: Recipient::generate()?.into(),
        })
    }

    /// The arguments that a task needs.
    pub fn args(&self) -> impl Iterator<Item = String> {
        let public = format!("--seal-to={}", self.recipient.public().reveal());
        [public]
            .into_iter()
            .chain(self.addresses.iter().map(Address::to_string))
    }

    /// Accepts the key that a task has printed after [`Recipient::MARK`], and says whether it was one.
    pub fn admit(&self, sealed: &str, tag: u64) -> bool {
        let key = self.recipient.open(sealed);
        key.map(|key| self.keys.add(tag, key)).is_some()
    }

    /// Accepts the keys in the output of a command, and says why that has ended.
    pub fn admit_from(&self, stream: &mut Stream, tag: u64) -> io::Error {
        stream.set_timeout(Duration::MAX);
        loop {
            match (stream.skip_to(&[Recipient::MARK.as_bytes()])).and_then(|_| stream.line()) {
                Ok(sealed) => _ = self.admit(&sealed, tag),
                Err(error) => return error,
            }
        }
    }
}
