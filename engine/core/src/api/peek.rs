//! Quick looks at a run directory. Unlike [`StoredRun::open`](crate::StoredRun::open), they do not
//! read the journal. Each gives nothing if what it reads is missing or damaged.

use std::path::Path;

use hetmr_schemas::event::Live;
use hetmr_schemas::run::RunRecord;

use crate::store::dir::{self, LIVE, Lock, RECORD, RunDir};

/// Whether an engine is at work there, on any machine.
pub fn is_live(path: &Path) -> bool {
    RunDir::existing(path).is_ok_and(|dir| Lock::is_held(&dir))
}

/// How a live run stood at most half a second ago.
pub fn live(path: &Path) -> Option<Live> {
    dir::read(&path.join(LIVE)).ok().filter(|_| is_live(path))
}

/// Its `run.json`.
pub fn record(path: &Path) -> Option<RunRecord> {
    dir::read(&path.join(RECORD)).ok()
}
