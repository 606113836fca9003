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
use hetmr_schemas::problem::EACH_FILES;
use hetmr_schemas::protocol::host::Errand;
use serde::de::DeserializeOwned;

use super::courier::GLANCE;

const EXCUSE: Duration = Duration::from_secs(10);

/// Runs errands at the host's counter.
pub(crate) struct Away {
    counter: PathBuf,
    peer: u64,
    /// The hashes of the files that are items, each of which one segment needs.
    passing: BTreeSet<String>,
    /// Is called now and then while files arrive.
    excuse: Arc<dyn Fn() + Send + Sync>,
    excused: Mutex<Instant>,
}

impl Away {
    pub fn new(
        counter: &Path,
        peer: u64,
        manifest: &Manifest,
        excuse: Arc<dyn Fn() + Send + Sync>,
    ) -> Self {
        let items = manifest
            .bundles
            .get(EACH_FILES)
            .into_iter()
            .flat_map(|bundle| &bundle.files);
        let mut passing: BTreeSet<_> = items.map(|file| file.sha256.clone()).collect();
        let others = manifest
            .bundles
            .iter()
            .filter(|(key, _)| *key != EACH_FILES);
        others
            .flat_map(|(_, bundle)| &bundle.files)
            .for_each(|file| _ = passing.remove(&file.sha256));
        Self {
            counter: counter.into(),
            peer,
            passing,
            excuse,
            excused: Instant::now().into(),
        }
    }

    fn ask<T: DeserializeOwned>(&self, errand: &Errand, cancel: &Cancel) -> Result<T, Error> {
        let converse = || {
            let (mut host, mut reply) = (UnixStream::connect(&self.counter)?, Vec::new());
            host.write_all(&[serde_json::to_vec(errand)?, b"\n".into()].concat())?;
            host.set_read_timeout(Some(GLANCE))?;
            loop {
                self.excuse_if_due();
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
        let outcome =
            converse().unwrap_or_else(|error| Err(format!("its host does not answer: {error}")));
        outcome.or_else(|reason| cancel.check().and(Err(Error::Unsupported(reason))))
    }

    fn excuse_if_due(&self) {
        let mut excused = super::locked(&self.excused);
        if excused.elapsed() > EXCUSE {
            *excused = Instant::now();
            (self.excuse)();
        }
    }
}

impl FileStore for Away {
    fn fetch(&self, _: &str, file: &File, cancel: &Cancel) -> Result<PathBuf, Error> {
        let errand = Errand::Fetch {
            peer: self.peer,
            file: file.clone(),
            passing: self.passing.contains(&file.sha256),
        };
        Ok(OsString::from_vec(self.ask(&errand, cancel)?).into())
    }

    fn send(&self, path: &Path, cancel: &Cancel) -> Result<UploadedFile, Error> {
        self.ask(&Errand::Send(path.as_os_str().as_bytes().into()), cancel)
    }
}
