//! The one hash that records use.

use std::io::{self, Read, Write};

use sha2::{Digest, Sha256};

/// SHA-256 in lower-case hexadecimal, as `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// The size and the SHA-256 of all that `from` gives.
pub fn measure(from: impl Read) -> io::Result<(u64, String)> {
    copy(from, io::sink())
}

/// Copies `from` to `to`, and gives the size and the SHA-256 of what passed.
pub fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<(u64, String)> {
    let (mut hash, mut bytes, mut buffer) = (Sha256::new(), 0, [0; 1 << 16]);
    loop {
        let piece = match from.read(&mut buffer) {
            Ok(0) => return Ok((bytes, format!("{:x}", hash.finalize()))),
            Ok(read) => &buffer[..read],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        hash.update(piece);
        to.write_all(piece)?;
        bytes += piece.len() as u64;
    }
}
