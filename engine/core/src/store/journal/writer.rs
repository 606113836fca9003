//! Appends to the journal. A line reaches the system at once, so killing the engine loses none;
//! a thread syncs them in batches, so a slow disk does not hold up the leases.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::journal::Record;

use super::line;
use crate::store::dir::{self, RunDir, VALUES};

/// A power cut loses the answers of this long, and of the sync that was under way.
const SYNC_GAP: Duration = Duration::from_millis(250);

/// A larger answer goes in a file of its own.
const LINE_BYTES_MAX: usize = 1 << 20;

/// The journal of the run that this engine holds.
pub struct Writer {
    file: File,
    dir: RunDir,
    unsynced: SyncSender<()>,
    /// The system reports a lost write only once, so a later sync that succeeds proves nothing.
    failure: Arc<OnceLock<String>>,
}

impl Writer {
    /// Takes a file that is open for reading and appending. A torn last line is left as it is,
    /// and ended, so that it cannot spoil the next.
    pub fn new(mut file: File, dir: &RunDir) -> io::Result<Self> {
        if let Some(at) = file.metadata()?.len().checked_sub(1) {
            let mut last = [0];
            file.read_exact_at(&mut last, at)?;
            if last != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        let (unsynced, requests) = mpsc::sync_channel(1);
        let failure = Arc::new(OnceLock::new());
        let (copy, failed) = (file.try_clone()?, Arc::clone(&failure));
        std::thread::Builder::new()
            .name("journal".into())
            .spawn(move || {
                for () in requests {
                    if let Err(error) = copy.sync_data() {
                        failed.get_or_init(|| error.to_string());
                    }
                    std::thread::sleep(SYNC_GAP);
                }
            })?;
        Ok(Self {
            file,
            dir: dir.clone(),
            unsynced,
            failure,
        })
    }

    /// Adds a line.
    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let mut line = line::encode(record)?;
        if let (Record::Answer(answer), true) = (record, line.len() > LINE_BYTES_MAX) {
            let text = serde_json::to_string(answer)?;
            let sha256 = sha256(text.as_bytes());
            let values = self.dir.file(VALUES);
            std::fs::create_dir_all(&values)?;
            dir::replace(&values.join(format!("{sha256}.json")), &text, true)?;
            dir::sync_directory(&values);
            line = line::encode(&Record::Large { sha256 })?;
        }
        self.file.write_all(line.as_bytes())?;
        // If the channel is full, a sync that will cover this line is already due.
        let _ = self.unsynced.try_send(());
        self.check_failure()
    }

    /// Returns when every line is on the disk.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        self.check_failure()
    }

    fn check_failure(&self) -> io::Result<()> {
        (self.failure.get()).map_or(Ok(()), |failure| Err(io::Error::other(failure.clone())))
    }
}
