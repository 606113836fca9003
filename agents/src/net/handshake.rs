//! Noise `NNpsk0`: both ends prove that they hold the key, and agree on session keys that the key
//! alone does not give away.
//!
//! The caller's first message can be replayed by anyone who saw it. So the caller then sends one
//! record under the session keys, and is believed only when that has come.

use std::io;

use hetmr_schemas::protocol::host::Greeting;
use snow::{Builder, HandshakeState, StatelessTransportState};

use super::{Key, Stream};

const PATTERN: &str = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
const PROLOGUE: &[u8] = b"hetmr";
const MESSAGE_BYTES_MAX: usize = 512;

/// A connection whose other end holds the key. Each direction has used the nonce 0.
pub struct Secured {
    pub(super) stream: Stream,
    pub(super) noise: StatelessTransportState,
    pub(super) routing_id: u64,
    pub(super) is_caller: bool,
}

/// Why a handshake came to nothing.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The two ends hold different keys.
    #[error("the key is not this run's")]
    Key,
    /// The other end holds the key, and is another version.
    #[error("it is hetmr {theirs}, and this is hetmr {ours}; both must be the same version")]
    Version {
        /// The other end's.
        theirs: String,
        /// This end's.
        ours: String,
    },
    /// The connection failed.
    #[error("{}", plainly(.0))]
    Io(#[from] io::Error),
}

impl From<snow::Error> for Refusal {
    fn from(_: snow::Error) -> Self {
        Refusal::Key
    }
}

/// Why a read failed, in words that suit a connection.
pub(super) fn plainly(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            "the connection was closed".into()
        }
        _ => error.to_string(),
    }
}

impl Secured {
    /// Shakes hands as the end that speaks first.
    pub fn call(mut stream: Stream, key: &Key, ours: &Greeting) -> Result<Self, Refusal> {
        let mut noise = builder(key)?.build_initiator()?;
        greet(&stream, &mut noise, ours)?;
        let theirs = hear(&mut stream, &mut noise)?;
        Self::confirm(stream, noise, ours, theirs)
    }

    /// Shakes hands as the other end. `hopeful` is called once the first message has been read.
    pub fn answer(
        mut stream: Stream,
        key: &Key,
        ours: &Greeting,
        hopeful: impl FnOnce(),
    ) -> Result<Self, Refusal> {
        let mut noise = builder(key)?.build_responder()?;
        let theirs = hear(&mut stream, &mut noise).inspect_err(|refusal| {
            // An empty record lets a caller tell a wrong key from a bad network.
            if let Refusal::Key = refusal {
                let _ = stream.writer.record(&[]);
            }
        })?;
        hopeful();
        greet(&stream, &mut noise, ours)?;
        Self::confirm(stream, noise, ours, theirs)
    }

    fn confirm(
        mut stream: Stream,
        noise: HandshakeState,
        ours: &Greeting,
        theirs: Greeting,
    ) -> Result<Self, Refusal> {
        let is_caller = noise.is_initiator();
        let noise = noise.into_stateless_transport_mode()?;
        let (mut buffer, mut record) = ([0; MESSAGE_BYTES_MAX], Vec::new());
        // The caller proves itself first, so that a replay earns nothing more.
        for speaks in [is_caller, !is_caller] {
            if speaks {
                let length = noise.write_message(0, &[], &mut buffer)?;
                stream.writer.record(&buffer[..length])?;
            } else {
                stream.reader.record(&mut record, MESSAGE_BYTES_MAX)?;
                noise.read_message(0, &record, &mut buffer)?;
            }
        }
        if theirs.version != ours.version {
            let (theirs, ours) = (theirs.version, ours.version.clone());
            return Err(Refusal::Version { theirs, ours });
        }
        Ok(Self {
            stream,
            noise,
            routing_id: theirs.routing_id,
            is_caller,
        })
    }
}

fn builder(key: &Key) -> Result<Builder<'_>, snow::Error> {
    Builder::new(PATTERN.parse()?)
        .prologue(PROLOGUE)?
        .psk(0, &key.0)
}

fn greet(stream: &Stream, noise: &mut HandshakeState, ours: &Greeting) -> Result<(), Refusal> {
    let mut buffer = [0; MESSAGE_BYTES_MAX];
    let payload = serde_json::to_vec(ours).map_err(io::Error::from)?;
    let length = noise.write_message(&payload, &mut buffer)?;
    Ok(stream.writer.record(&buffer[..length])?)
}

fn hear(stream: &mut Stream, noise: &mut HandshakeState) -> Result<Greeting, Refusal> {
    let (mut buffer, mut record) = ([0; MESSAGE_BYTES_MAX], Vec::new());
    stream.reader.record(&mut record, MESSAGE_BYTES_MAX)?;
    let length = noise.read_message(&record, &mut buffer)?;
    Ok(serde_json::from_slice(&buffer[..length]).map_err(io::Error::from)?)
}
