//! The engine's end of a transfer: a thread for each host, so that a slow disk holds up no message.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use hetmr_schemas::files::INCOMING;
use hetmr_schemas::protocol::host::{Reply, Request, ToHost};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::locked;
use super::window::PIECE_BYTES_MAX;
use crate::net::{LinkId, Post, Route};

/// The only files that hosts can read, by hash. Clones share one list.
#[derive(Clone, Default)]
pub struct Offers(Arc<Mutex<BTreeMap<String, PathBuf>>>);

/// Serves hosts' requests for files.
pub struct Porters {
    offers: Offers,
    incoming: PathBuf,
    at_work: BTreeMap<Route, Sender<(u64, Request, Vec<u8>)>>,
}

struct Porter {
    offers: Offers,
    incoming: PathBuf,
    /// By transfer. Each file goes if it is never sealed.
    arriving: BTreeMap<u64, (NamedTempFile, Sha256)>,
}

impl Offers {
    /// Puts the file at `path` on offer.
    pub fn add(&self, sha256: &str, path: PathBuf) {
        locked(&self.0).insert(sha256.into(), path);
    }
}

impl Porters {
    /// Files that come home go into `run_dir`, under names of the engine's choosing.
    pub fn new(offers: Offers, run_dir: &Path) -> Self {
        Self {
            offers,
            incoming: run_dir.join(INCOMING),
            at_work: BTreeMap::new(),
        }
    }

    /// Has a request answered, without blocking.
    pub fn take(
        &mut self,
        post: &Post,
        from: Route,
        transfer: u64,
        request: Request,
        body: Vec<u8>,
    ) {
        let hire = || {
            let ((sender, requests), post) = (mpsc::channel(), post.clone());
            let mut porter = Porter {
                offers: self.offers.clone(),
                incoming: self.incoming.clone(),
                arriving: BTreeMap::new(),
            };
            // If there is no thread, there is no receiver, and the request is refused below.
            let _ = thread::Builder::new().spawn(move || {
                for (transfer, request, body) in requests {
                    let outcome = porter.serve(transfer, request, body);
                    let (reply, body) =
                        outcome.unwrap_or_else(|why| (Reply::Refused(why), Vec::new()));
                    post.send_with(from, &ToHost::File(transfer, reply), body);
                }
            });
            sender
        };
        let porter = self.at_work.entry(from).or_insert_with(hire);
        if porter.send((transfer, request, body)).is_err() {
            self.at_work.remove(&from);
            let reply = Reply::Refused("the engine cannot start a thread".into());
            post.send(from, &ToHost::File(transfer, reply));
        }
    }

    /// Forgets the host at the end of `link`, or the hosts behind it.
    pub fn release(&mut self, link: LinkId) {
        (self.at_work).retain(|route, _| route.link != link && route.via != Some(link));
    }
}

impl Porter {
    fn serve(
        &mut self,
        transfer: u64,
        request: Request,
        body: Vec<u8>,
    ) -> Result<(Reply, Vec<u8>), String> {
        let written = match request {
            Request::Read {
                sha256,
                offset,
                bytes,
            } => {
                return Ok((Reply::Done, self.read(&sha256, offset, bytes)?));
            }
            Request::Write => self.write(transfer, &body),
            Request::Seal { sha256, mode } => self.seal(transfer, &sha256, mode),
            Request::Abandon => {
                self.arriving.remove(&transfer);
                Ok(Reply::Done)
            }
        };
        let folder = self.incoming.display();
        let reply =
            written.map_err(|error| format!("the engine cannot write in {folder}: {error}"))?;
        Ok((reply, Vec::new()))
    }

    fn read(&self, sha256: &str, offset: u64, bytes: u64) -> Result<Vec<u8>, String> {
        let path = locked(&self.offers.0).get(sha256).cloned();
        let path = path.ok_or("the engine has no such input")?;
        let mut piece = vec![0; bytes.min(PIECE_BYTES_MAX) as usize];
        (File::open(&path).and_then(|file| file.read_exact_at(&mut piece, offset)))
            .map_err(|error| format!("the engine cannot read {}: {error}", path.display()))?;
        Ok(piece)
    }

    fn write(&mut self, transfer: u64, piece: &[u8]) -> io::Result<Reply> {
        let (file, hash) = match self.arriving.entry(transfer) {
            Entry::Occupied(begun) => begun.into_mut(),
            Entry::Vacant(new) => new.insert(begin(&self.incoming)?),
        };
        file.write_all(piece)?;
        hash.update(piece);
        Ok(Reply::Done)
    }

    fn seal(&mut self, transfer: u64, sha256: &str, mode: u32) -> io::Result<Reply> {
        let begun = self.arriving.remove(&transfer);
        let (file, hash) = begun.map_or_else(|| begin(&self.incoming), Ok)?;
        if format!("{:x}", hash.finalize()) != sha256 {
            return Err(io::Error::other("what came is not what was sent"));
        }
        // Some file systems have no modes, and some cannot sync a folder.
        let _ = (file.as_file()).set_permissions(fs::Permissions::from_mode(mode & 0o755 | 0o400));
        file.as_file().sync_all()?;
        let (_, path) = file.keep()?;
        let _ = File::open(&self.incoming).and_then(|folder| folder.sync_all());
        let name = path.file_name().unwrap_or_default();
        Ok(Reply::Sealed(name.to_string_lossy().into()))
    }
}

fn begin(incoming: &Path) -> io::Result<(NamedTempFile, Sha256)> {
    // Not its parents: a run directory that has been removed must not come back.
    let _ = fs::create_dir(incoming);
    Ok((NamedTempFile::new_in(incoming)?, Sha256::new()))
}
