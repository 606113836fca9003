//! Files for an agent that has a host.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hetmr_kernels::{Cancel, Error, FileStore};
use hetmr_schemas::files::{File, Manifest, UploadedFile};
use hetmr_schemas::protocol::host::{FileRequest, Peer};
use serde::de::DeserializeOwned;

use super::client::POLL_INTERVAL;
use crate::thread::lock;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Asks the host's file service.
pub(crate) struct RemoteStore {
    service: PathBuf,
    peer: Peer,
    /// The hashes of the files that are items, each of which one segment needs.
    items: BTreeSet<String>,
    /// Is called now and then while files arrive.
    on_progress: Arc<dyn Fn() + Send + Sync>,
    reported: Mutex<Instant>,
}

impl RemoteStore {
    pub fn new(
        service: &Path,
        peer: Peer,
        manifest: &Manifest,
        on_progress: Arc<dyn Fn() + Send + Sync>,
    ) -> Self {
        let (item_key, items) = hetmr_schemas::files::item_bundle(&manifest.bundles).unzip();
        let items = items.into_iter().flat_map(|bundle| &bundle.files);
        let mut items: BTreeSet<_> = items.map(|file| file.sha256.clone()).collect();
        let others = manifest
            .bundles
            .iter()
            .filter(|(key, _)| Some(*key) != item_key);
        others
            .flat_map(|(_, bundle)| &bundle.files)
            .for_each(|file| _ = items.remove(&file.sha256));
        Self {
            service: service.into(),
            peer,
            items,
            on_progress,
            reported: Instant::now().into(),
        }
    }

    fn ask<T: DeserializeOwned>(&self, request: &FileRequest, cancel: &Cancel) -> Result<T, Error> {
        let exchange = || {
            let (mut host, mut reply) = (UnixStream::connect(&self.service)?, Vec::new());
            host.write_all(&[serde_json::to_vec(request)?, b"\n".into()].concat())?;
            host.set_read_timeout(Some(POLL_INTERVAL))?;
            loop {
                self.report_progress();
                match host.read_to_end(&mut reply) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock && !cancel.is_set() => {}
                    read => {
                        return read.and_then(|_| {
                            Ok(serde_json::from_slice::<Result<T, String>>(&reply)?)
                        });
                    }
                }
            }
        };
        let outcome = exchange().unwrap_or_else(|error| {
            Err(format!("the file service of its machine failed: {error}"))
        });
        outcome.or_else(|reason| cancel.check().and(Err(Error::Unsupported(reason))))
    }

    fn report_progress(&self) {
        let mut reported = lock(&self.reported);
        if reported.elapsed() > PROGRESS_INTERVAL {
            *reported = Instant::now();
            (self.on_progress)();
        }
    }
}

impl FileStore for RemoteStore {
    fn fetch(&self, _: &str, file: &File, cancel: &Cancel) -> Result<PathBuf, Error> {
        let request = FileRequest::Fetch {
            peer: self.peer,
            file: file.clone(),
            is_item: self.items.contains(&file.sha256),
        };
        Ok(OsString::from_vec(self.ask(&request, cancel)?).into())
    }

    fn send(&self, path: &Path, cancel: &Cancel) -> Result<UploadedFile, Error> {
        self.ask(
            &FileRequest::Upload(path.as_os_str().as_bytes().into()),
            cancel,
        )
    }
}
