//! The engine's end of a transfer: a thread for each host, so that a slow disk holds up no message.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use hetmr_schemas::files::INCOMING;
use hetmr_schemas::protocol::host::{ToHost, TransferReply, TransferRequest};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::window::PIECE_BYTES_MAX;
use crate::thread::{self, lock};
use crate::transport::{LinkId, Route, RouterHandle};

/// The only files that hosts can read, by hash. Clones share one list.
#[derive(Clone, Default)]
pub struct ServedFiles(Arc<Mutex<BTreeMap<String, PathBuf>>>);

/// Serves hosts' requests for files.
pub struct TransferServer {
    served: ServedFiles,
    incoming: PathBuf,
    sessions: BTreeMap<Route, Sender<(u64, TransferRequest, Vec<u8>)>>,
}

struct Session {
    served: ServedFiles,
    incoming: PathBuf,
    /// By transfer. Each file goes if it is never committed.
    uploads: BTreeMap<u64, (NamedTempFile, Sha256)>,
}

impl ServedFiles {
    /// Lets hosts read the file at `path`.
    pub fn add(&self, sha256: &str, path: PathBuf) {
        lock(&self.0).insert(sha256.into(), path);
    }
}

impl TransferServer {
    /// Uploads go into `run_dir`, under names of the engine's choosing.
    pub fn new(served: ServedFiles, run_dir: &Path) -> Self {
        Self {
            served,
            incoming: run_dir.join(INCOMING),
            sessions: BTreeMap::new(),
        }
    }

    /// Has a request answered, without blocking.
    pub fn handle(
        &mut self,
        router: &RouterHandle,
        from: Route,
        transfer: u64,
        request: TransferRequest,
        body: Vec<u8>,
    ) {
        let start = || {
            let ((sender, requests), router) = (mpsc::channel(), router.clone());
            let mut session = Session {
                served: self.served.clone(),
                incoming: self.incoming.clone(),
                uploads: BTreeMap::new(),
            };
            // If there is no thread, there is no receiver, and the request is refused below.
            let _ = thread::spawn("transfer", move || {
                for (transfer, request, body) in requests {
                    let outcome = session.serve(transfer, request, body);
                    let (reply, body) =
                        outcome.unwrap_or_else(|why| (TransferReply::Refused(why), Vec::new()));
                    router.send_with(from, &ToHost::Transfer(transfer, reply), body);
                }
            });
            sender
        };
        let session = self.sessions.entry(from).or_insert_with(start);
        if session.send((transfer, request, body)).is_err() {
            self.sessions.remove(&from);
            let reply = TransferReply::Refused("the engine cannot start a thread".into());
            router.send(from, &ToHost::Transfer(transfer, reply));
        }
    }

    /// Forgets the host at the end of `link`, or the hosts behind it.
    pub fn release(&mut self, link: LinkId) {
        (self.sessions).retain(|route, _| route.link != link && route.via != Some(link));
    }
}

impl Session {
    fn serve(
        &mut self,
        transfer: u64,
        request: TransferRequest,
        body: Vec<u8>,
    ) -> Result<(TransferReply, Vec<u8>), String> {
        let written = match request {
            TransferRequest::Read {
                sha256,
                offset,
                bytes,
            } => {
                return Ok((TransferReply::Done, self.read(&sha256, offset, bytes)?));
            }
            TransferRequest::Write => self.write(transfer, &body),
            TransferRequest::Commit { sha256, mode } => self.commit(transfer, &sha256, mode),
            TransferRequest::Abort => {
                self.uploads.remove(&transfer);
                Ok(TransferReply::Done)
            }
        };
        let reply = written
            .map_err(|error| format!("the engine cannot write to the run directory: {error}"))?;
        Ok((reply, Vec::new()))
    }

    fn read(&self, sha256: &str, offset: u64, bytes: u64) -> Result<Vec<u8>, String> {
        let path = lock(&self.served.0).get(sha256).cloned();
        let path = path.ok_or("the engine has no such input")?;
        let mut piece = vec![0; bytes.min(PIECE_BYTES_MAX) as usize];
        (File::open(&path).and_then(|file| file.read_exact_at(&mut piece, offset)))
            .map_err(|error| format!("the engine cannot read {}: {error}", path.display()))?;
        Ok(piece)
    }

    fn write(&mut self, transfer: u64, piece: &[u8]) -> io::Result<TransferReply> {
        let (file, hash) = match self.uploads.entry(transfer) {
            Entry::Occupied(begun) => begun.into_mut(),
            Entry::Vacant(new) => new.insert(begin(&self.incoming)?),
        };
        file.write_all(piece)?;
        hash.update(piece);
        Ok(TransferReply::Done)
    }

    fn commit(&mut self, transfer: u64, sha256: &str, mode: u32) -> io::Result<TransferReply> {
        let begun = self.uploads.remove(&transfer);
        let (file, hash) = begun.map_or_else(|| begin(&self.incoming), Ok)?;
        if format!("{:x}", hash.finalize()) != sha256 {
            return Err(io::Error::other("checksum mismatch after transfer"));
        }
        // Some file systems have no modes, and some cannot sync a folder.
        let _ = (file.as_file()).set_permissions(fs::Permissions::from_mode(mode & 0o755 | 0o400));
        file.as_file().sync_all()?;
        let (_, path) = file.keep()?;
        let _ = File::open(&self.incoming).and_then(|folder| folder.sync_all());
        let name = path.file_name().unwrap_or_default();
        Ok(TransferReply::Committed(name.to_string_lossy().into()))
    }
}

fn begin(incoming: &Path) -> io::Result<(NamedTempFile, Sha256)> {
    // Not its parents: a run directory that has been removed must not come back.
    let _ = fs::create_dir(incoming);
    Ok((NamedTempFile::new_in(incoming)?, Sha256::new()))
}
