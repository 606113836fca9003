//! Files that say until when a node's machines may be working.
//!
//! A machine outlives a killed engine by its patience, unless word gets through. A resume reads what
//! the last engine left here, so that it does not hand out segments that are still running.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hetmr_agents::transport::random;
use hetmr_schemas::digest::sha256;
use serde::{Deserialize, Serialize};

/// A file is written about this often, and so promises this much more than it must.
const SLACK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct WorkRecords {
    /// What the names of this run's files start with. None where there is no run to resume.
    prefix: Option<PathBuf>,
    leg: u64,
    /// By node.
    own: BTreeMap<String, Record>,
    earlier: BTreeMap<PathBuf, Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    node: String,
    until: SystemTime,
    /// How many links led to its machines.
    links: usize,
}

impl WorkRecords {
    /// Those of `run`. Earlier ones count only if they `must_end` before work begins.
    pub fn open(run: &str, must_end: bool) -> Self {
        let Some(folder) = hetmr_kernels::folders::state(std::env::var_os) else {
            return Self::default();
        };
        let folder = folder.join("working");
        let files = folder.read_dir().into_iter().flatten().flatten();
        let read = |path: PathBuf| {
            Some((
                path.clone(),
                serde_json::from_slice(&fs::read(path).ok()?).ok()?,
            ))
        };
        let mut records = Self {
            prefix: Some(folder.join(run)),
            leg: random().unwrap_or_default(),
            own: BTreeMap::new(),
            earlier: files.filter_map(|file| read(file.path())).collect(),
        };
        // Those of other runs too, which may never be resumed.
        records.earlier_wait();
        let is_own = |path: &Path| path.file_stem().is_some_and(|stem| stem == run);
        records.earlier.retain(|path, _| must_end && is_own(path));
        records
    }

    pub fn path(&self, node: &str) -> Option<PathBuf> {
        let name = sha256(format!("{}/{node}", self.leg).as_bytes());
        Some(self.prefix.as_ref()?.with_extension(&name[..16]))
    }

    /// A machine of `node` may work for `span` from now. `links` counts the node's.
    pub fn extend(&mut self, node: &str, span: Duration, links: usize) {
        let (until, old) = (SystemTime::now() + span, self.own.get(node));
        if old.is_some_and(|old| old.until >= until && old.links >= links) {
            return;
        }
        let record = Record {
            node: node.into(),
            until: old.map_or(until + SLACK, |old| old.until.max(until + SLACK)),
            links,
        };
        // With no file the run continues, and only a resume soon after a kill is less safe.
        if let (Some(path), Ok(bytes)) = (self.path(node), serde_json::to_vec(&record)) {
            let _ = super::join::write_private(&path, &bytes, false);
        }
        self.own.insert(node.into(), record);
    }

    /// No machine of `node` is working.
    pub fn clear(&mut self, node: &str) {
        if let Some(path) = self.own.remove(node).and_then(|_| self.path(node)) {
            let _ = fs::remove_file(path);
        }
    }

    /// This many of the node's links have been made anew, each of which ends what an earlier one left.
    pub fn note_reached(&mut self, node: &str, links: usize) {
        self.remove_earlier(|_, record| record.node == node && record.links <= links);
    }

    /// How much longer the machines of earlier legs may be working, if any may.
    pub fn earlier_wait(&mut self) -> Option<Duration> {
        let now = SystemTime::now();
        self.remove_earlier(|path, record| record.until <= now || !path.exists());
        let last = self.earlier.values().map(|record| record.until).max()?;
        last.duration_since(now).ok()
    }

    pub fn has_earlier(&self) -> bool {
        !self.earlier.is_empty()
    }

    fn remove_earlier(&mut self, is_over: impl Fn(&Path, &Record) -> bool) {
        let over = self
            .earlier
            .extract_if(.., |path, record| is_over(path, record));
        over.for_each(|(path, _)| _ = fs::remove_file(path));
    }
}
