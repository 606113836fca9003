//! Sends a key over a path that others can read, such as the output of a job.
//!
//! The job makes the key, and encrypts it to a public key that it was started with (Noise `N`). So
//! whoever can only watch that path learns nothing, and only whoever can write to it is believed.

use std::io;

use snow::{Builder, Keypair};

use super::Key;
use super::key::{from_hex, to_hex};

const PATTERN: &str = "Noise_N_25519_ChaChaPoly_BLAKE2s";
const SEALED_BYTES: usize = 32 + 32 + 16;

/// Opens the keys that were sealed to it.
pub struct Recipient(Keypair);

impl Recipient {
    /// Starts the line that holds a sealed key.
    pub const MARK: &str = "<hetmr:key>";

    /// One that nobody else has.
    pub fn generate() -> io::Result<Self> {
        let pair = builder().and_then(|builder| builder.generate_keypair());
        (pair.map(Self)).map_err(|error| io::Error::other(error.to_string()))
    }

    /// What keys are sealed to. It is no secret.
    pub fn public(&self) -> Key {
        Key(std::array::from_fn(|at| self.0.public[at]))
    }

    /// The key in what follows [`Self::MARK`].
    pub fn open(&self, sealed: &str) -> Option<Key> {
        let noise = builder().and_then(|it| it.local_private_key(&self.0.private));
        let mut noise = noise.and_then(Builder::build_responder).ok()?;
        let (sealed, mut key) = (from_hex::<SEALED_BYTES>(sealed)?, [0; 32]);
        noise.read_message(&sealed, &mut key).ok()?;
        Some(Key(key))
    }
}

impl Key {
    /// A line from which only the [`Recipient`] that has `public` can get this key.
    pub fn seal(&self, public: &Key) -> io::Result<String> {
        let mut sealed = [0; SEALED_BYTES];
        (builder().and_then(|builder| builder.remote_public_key(&public.0)))
            .and_then(Builder::build_initiator)
            .and_then(|mut noise| noise.write_message(&self.0, &mut sealed))
            .map_err(|error| io::Error::other(error.to_string()))?;
        Ok(format!("{}{}\n", Recipient::MARK, to_hex(&sealed)))
    }
}

fn builder<'a>() -> Result<Builder<'a>, snow::Error> {
    Ok(Builder::new(PATTERN.parse()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_recipient_can_open_a_sealed_key() {
        let [ours, theirs] = [(); 2].map(|()| Recipient::generate().unwrap());
        let key = Key::generate().unwrap();
        let line = key.seal(&ours.public()).unwrap();
        let sealed = line.strip_prefix(Recipient::MARK).unwrap();
        assert_eq!(ours.open(sealed).unwrap().reveal(), key.reveal());
        assert!(!line.contains(&key.reveal()) && theirs.open(sealed).is_none());
    }
}
