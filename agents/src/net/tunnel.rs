//! Carries the bytes of a local ZeroMQ connection through a secured stream, one thread each way.
//!
//! An idle end sends an empty record, so silence means that the path or the process is gone. Since
//! that is judged by records and not by messages, a long message on a slow link is no silence.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use snow::StatelessTransportState as Noise;

use super::Secured;
use super::handshake::plainly;
use super::stream::{Reader, Writer};

const PULSE: Duration = Duration::from_millis(500);
/// A host gives up first, so that its agents are dead before their leases go to others. The engine
/// follows before the scheduler, at 10 s, would blame those agents.
const CALLER_SILENCE: Duration = Duration::from_secs(8);
const ANSWERER_SILENCE: Duration = Duration::from_secs(9);
const TAG_BYTES: usize = 16;

/// Calls `ended` with the reason, once ZeroMQ has taken all that came.
pub(super) fn dig(
    secured: Secured,
    local: UnixStream,
    ended: impl FnOnce(String) + Send + 'static,
) -> io::Result<()> {
    let (mut reader, writer) = (secured.stream.reader, secured.stream.writer);
    reader.set_patience(match secured.is_caller {
        true => CALLER_SILENCE,
        false => ANSWERER_SILENCE,
    });
    local.set_read_timeout(Some(PULSE))?;
    let ends = Arc::new((secured.noise, local, writer));
    let (shared, (alive, gone)) = (Arc::clone(&ends), mpsc::channel::<()>());
    thread::Builder::new().spawn(move || {
        let (noise, local, writer) = &*shared;
        let _ = outward(noise, local, writer);
        writer.shut();
        // ZeroMQ closes its end when it has read to the end of what came in.
        let _ = local.set_read_timeout(None);
        let _ = io::copy(&mut &*local, &mut io::sink());
        drop(alive);
    })?;
    thread::Builder::new().spawn(move || {
        let (noise, local, writer) = &*ends;
        let Err(error) = inward(noise, &mut reader, local);
        writer.shut();
        let _ = local.shutdown(Shutdown::Write);
        // A write to a pipe that nobody empties cannot be ended.
        let _ = gone.recv_timeout(Duration::from_secs(1));
        ended(plainly(&error));
    })?;
    Ok(())
}

fn outward(noise: &Noise, mut local: &UnixStream, writer: &Writer) -> io::Result<()> {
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

fn inward(
    noise: &Noise,
    reader: &mut Reader,
    mut local: &UnixStream,
) -> io::Result<std::convert::Infallible> {
    let (mut record, mut plain, mut nonce) = (Vec::new(), vec![0; u16::MAX.into()], 0);
    loop {
        nonce += 1;
        reader.record(&mut record, plain.len())?;
        let length = (noise.read_message(nonce, &record, &mut plain))
            .map_err(|_| io::Error::other("a record was altered or repeated on its way"))?;
        local.write_all(&plain[..length])?;
    }
}
