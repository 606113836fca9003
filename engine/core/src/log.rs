//! The engine's log of its own doings. Each run in a process has its own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use tracing::{Dispatch, Level};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

use crate::{Error, RunEvent};

/// A leg writes no more than this.
const BYTES_MAX: u64 = 16 << 20;

/// `logs/engine.log`. Lines are dropped until it has been opened.
#[derive(Default)]
pub struct LogFile {
    file: OnceLock<File>,
    bytes: AtomicU64,
}

impl LogFile {
    /// The result does not depend on the log, so a run continues without one.
    pub fn open(&self, folder: &Path) {
        let path = folder.join("engine.log");
        let open = || File::options().create(true).append(true).open(path);
        let _ = (fs::create_dir_all(folder).and_then(|()| open())).map(|it| self.file.set(it));
    }
}

impl Write for &LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let has_room = self.bytes.fetch_add(line.len() as u64, Ordering::Relaxed) < BYTES_MAX;
        if let Some(mut file) = self.file.get().filter(|_| has_room) {
            let _ = file.write_all(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct LogEvents(Sender<Option<RunEvent>>);

impl Write for LogEvents {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line).trim().into();
        let _ = self.0.send(Some(RunEvent::Log { text }));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sends lines down to the debug level to `file`, and those that `verbose` asks for to `events`.
pub fn dispatch(
    verbose: u8,
    file: Arc<LogFile>,
    events: Sender<Option<RunEvent>>,
) -> Result<Dispatch, Error> {
    let wanted = match (verbose, std::env::var("HETMR_LOG").unwrap_or_default()) {
        (0, text) if text.is_empty() => Targets::new(),
        (0, text) => (text.parse())
            .map_err(|error| Error::Input(format!("HETMR_LOG is `{text}`: {error}")))?,
        (1, _) => Targets::new().with_default(Level::INFO),
        (2, _) => Targets::new().with_default(Level::DEBUG),
        _ => Targets::new().with_default(Level::TRACE),
    };
    let to_file = fmt::layer().with_target(false).with_writer(file);
    let to_events = (fmt::layer().with_target(false))
        .with_timer(fmt::time::uptime())
        .with_writer(move || LogEvents(events.clone()));
    let logged = registry().with(to_file.with_filter(LevelFilter::DEBUG));
    Ok(logged.with(to_events.with_filter(wanted)).into())
}
