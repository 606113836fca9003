//! Carries the bytes of a local ZeroMQ connection through a secured stream, one thread each way.
//!
//! An idle end sends an empty record, so silence means that the path or the process is gone. Since
//! that is judged by records and not by messages, a long message on a slow link is no silence.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use std::time::Duration;

use snow::StatelessTransportState as Noise;

use super::SecureStream;
use super::handshake::describe;
use super::stream::{Reader, Writer};
use crate::thread;

const KEEPALIVE: Duration = Duration::from_millis(500);
/// A host gives up first, so that its agents are dead before their leases go to others. The engine
/// follows before the scheduler, at 10 s, would blame those agents.
const INITIATOR_TIMEOUT: Duration = Duration::from_secs(8);
const RESPONDER_TIMEOUT: Duration = Duration::from_secs(9);
const TAG_BYTES: usize = 16;

/// Calls `ended` with the reason, once ZeroMQ has taken all that came.
pub(super) fn start(
    secured: SecureStream,
    local: UnixStream,
    ended: impl FnOnce(String) + Send + 'static,
) -> io::Result<()> {
    let (mut reader, writer) = (secured.stream.reader, secured.stream.writer);
    reader.set_timeout(match secured.is_initiator {
        true => INITIATOR_TIMEOUT,
        false => RESPONDER_TIMEOUT,
    });
    local.set_read_timeout(Some(KEEPALIVE))?;
    let ends = Arc::new((secured.noise, local, writer));
    let (shared, (alive, gone)) = (Arc::clone(&ends), mpsc::channel::<()>());
    thread::spawn("tunnel", move || {
        let (noise, local, writer) = &*shared;
        let _ = encrypt(noise, local, writer);
        writer.shutdown();
        // ZeroMQ closes its end when it has read to the end of what came in.
        let _ = local.set_read_timeout(None);
        let _ = io::copy(&mut &*local, &mut io::sink());
        drop(alive);
    })?;
    thread::spawn("tunnel", move || {
        let (noise, local, writer) = &*ends;
        let Err(error) = decrypt(noise, &mut reader, local);
        writer.shutdown();
        let _ = local.shutdown(Shutdown::Write);
        // A write to a pipe that nobody empties cannot be ended.
        let _ = gone.recv_timeout(Duration::from_secs(1));
        ended(describe(&error));
    })?;
    Ok(())
}

fn encrypt(noise: &Noise, mut local: &UnixStream, writer: &Writer) -> io::Result<()> {
    let mut plain = vec![0; writer.record_bytes_max - TAG_BYTES];
    let mut record = vec![0; writer.record_bytes_max];
    for nonce in 1.. {
        let length = match local.read(&mut plain) {
            Ok(0) => break,
            Ok(length) => length,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                0
            }
            Err(error) => return Err(error),
        };
        let sealed = noise.write_message(nonce, &plain[..length], &mut record);
        writer.record(&record[..sealed.map_err(|error| io::Error::other(error.to_string()))?])?;
    }
    Ok(())
}

fn decrypt(
    noise: &Noise,
    reader: &mut Reader,
    mut local: &UnixStream,
) -> io::Result<std::convert::Infallible> {
    let (mut record, mut plain, mut nonce) = (Vec::new(), vec![0; u16::MAX.into()], 0);
    loop {
        nonce += 1;
        reader.record(&mut record, plain.len())?;
        let length = (noise.read_message(nonce, &record, &mut plain))
            .map_err(|_| io::Error::other("a record was altered or repeated in transit"))?;
        local.write_all(&plain[..length])?;
    }
}
