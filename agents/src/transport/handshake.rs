//! Noise `NNpsk0`: both ends prove that they hold the key, and agree on session keys that the key
//! alone does not give away.
//!
//! The initiator's first message can be replayed by anyone who saw it. So the initiator then sends one
//! record under the session keys, and is believed only when that has come.

use std::io;

use hetmr_schemas::protocol::host::Greeting;
use snow::{Builder, HandshakeState, StatelessTransportState};

use super::{Key, LinkId, Stream};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
const PROLOGUE: &[u8] = b"hetmr";
const MESSAGE_BYTES_MAX: usize = 512;

/// A connection whose other end holds the key. Each direction has used the nonce 0.
pub struct SecureStream {
    pub(super) stream: Stream,
    pub(super) noise: StatelessTransportState,
    routing_id: u64,
}

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
pub enum HandshakeError {
    /// The two ends hold different keys.
    #[error("wrong key for this run")]
    Key,
    /// The other end holds the key, and is another version.
    #[error("the other side is hetmr {theirs}, and this is hetmr {ours}; the versions must match")]
    Version {
        /// The other end's.
        theirs: String,
        /// This end's.
        ours: String,
    },
    /// The connection failed.
    #[error("{}", describe(.0))]
    Io(#[from] io::Error),
}

impl From<snow::Error> for HandshakeError {
    fn from(_: snow::Error) -> Self {
        HandshakeError::Key
    }
}

/// Why a read failed, in words that suit a connection.
pub(super) fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            "the connection was closed".into()
        }
        _ => error.to_string(),
    }
}

impl SecureStream {
    /// Does the handshake as the end that writes first.
    pub fn initiate(
        mut stream: Stream,
        key: &Key,
        ours: &Greeting,
    ) -> Result<Self, HandshakeError> {
        let mut noise = builder(key)?.build_initiator()?;
        write_greeting(&stream, &mut noise, ours)?;
        let theirs = read_greeting(&mut noise, &read_record(&mut stream)?)?;
        Self::confirm(stream, noise, ours, theirs)
    }

    /// Does it as the other end, with whichever of `keys` the initiator holds. `on_greeting` is told
    /// which, once the first message has been read.
    pub fn respond(
        mut stream: Stream,
        keys: &[Key],
        ours: &Greeting,
        on_greeting: impl FnOnce(usize),
    ) -> Result<Self, HandshakeError> {
        let record = read_record(&mut stream)?;
        let attempt = |(at, key)| {
            let mut noise = builder(key).and_then(Builder::build_responder).ok()?;
            Some((at, read_greeting(&mut noise, &record).ok()?, noise))
        };
        let Some((at, theirs, mut noise)) = keys.iter().enumerate().find_map(attempt) else {
            // An empty record lets an initiator tell a wrong key from a bad network.
            let _ = stream.writer.record(&[]);
            return Err(HandshakeError::Key);
        };
        on_greeting(at);
        write_greeting(&stream, &mut noise, ours)?;
        Self::confirm(stream, noise, ours, theirs)
    }

    fn confirm(
        mut stream: Stream,
        noise: HandshakeState,
        ours: &Greeting,
        theirs: Greeting,
    ) -> Result<Self, HandshakeError> {
        let is_initiator = noise.is_initiator();
        let noise = noise.into_stateless_transport_mode()?;
        let (mut buffer, mut record) = ([0; MESSAGE_BYTES_MAX], Vec::new());
        // The initiator proves itself first, so that a replay earns nothing more.
        for is_writing in [is_initiator, !is_initiator] {
            if is_writing {
                let length = noise.write_message(0, &[], &mut buffer)?;
                stream.writer.record(&buffer[..length])?;
            } else {
                stream.reader.record(&mut record, MESSAGE_BYTES_MAX)?;
                noise.read_message(0, &record, &mut buffer)?;
            }
        }
        if theirs.version != ours.version {
            let (theirs, ours) = (theirs.version, ours.version.clone());
            return Err(HandshakeError::Version { theirs, ours });
        }
        Ok(Self {
            stream,
            noise,
            routing_id: theirs.routing_id,
        })
    }

    /// The link that it is for.
    pub fn link(&self) -> LinkId {
        LinkId(self.routing_id)
    }
}

fn builder(key: &Key) -> Result<Builder<'_>, snow::Error> {
    Builder::new(PATTERN.parse()?)
        .prologue(PROLOGUE)?
        .psk(0, &key.0)
}

fn write_greeting(
    stream: &Stream,
    noise: &mut HandshakeState,
    ours: &Greeting,
) -> Result<(), HandshakeError> {
    let mut buffer = [0; MESSAGE_BYTES_MAX];
    let payload = serde_json::to_vec(ours).map_err(io::Error::from)?;
    let length = noise.write_message(&payload, &mut buffer)?;
    Ok(stream.writer.record(&buffer[..length])?)
}

fn read_record(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut record = Vec::new();
    stream.reader.record(&mut record, MESSAGE_BYTES_MAX)?;
    Ok(record)
}

fn read_greeting(noise: &mut HandshakeState, record: &[u8]) -> Result<Greeting, HandshakeError> {
    let mut buffer = [0; MESSAGE_BYTES_MAX];
    let length = noise.read_message(record, &mut buffer)?;
    Ok(serde_json::from_slice(&buffer[..length]).map_err(io::Error::from)?)
}
