//! The earlier runs that may have answers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hetmr_schemas::run::RunRecord;

use crate::Error;
use crate::store::dir::{self, JOURNAL, RECORD, RunDir};

/// The runs that were named, and then the user's own beside the new one, the latest first.
pub struct EarlierRuns(Vec<PathBuf>);

impl EarlierRuns {
    /// For a run that is, or would be, at `path`. The run that it is `expected` to agree with would
    /// only be compared with itself, so it is left out unless it is named.
    pub fn find(
        path: &Path,
        named: impl IntoIterator<Item = PathBuf>,
        expected: Option<&Path>,
    ) -> Self {
        let real = |run: &Path| run.canonicalize().unwrap_or(run.into());
        let (mut seen, expected) = (BTreeSet::from([real(path)]), expected.map(real));
        let beside = dir::runs_beside(path).into_iter();
        let all = (named.into_iter()).chain(beside.filter(|run| Some(real(run)) != expected));
        Self(all.filter(|run| seen.insert(real(run))).collect())
    }

    /// Each with its record, or with the notice that it cannot be read.
    pub(super) fn open(&self) -> impl Iterator<Item = Result<(RunDir, RunRecord), String>> {
        // One that is only starting has no record yet, and no answer.
        let has_begun = |path: &&PathBuf| {
            path.join(JOURNAL)
                .metadata()
                .map_or(true, |it| it.len() > 0)
        };
        self.0.iter().filter(has_begun).map(|path| {
            let read = |dir: RunDir| dir::read(&dir.file(RECORD)).map(|record| (dir, record));
            (RunDir::open_untrusted(path).and_then(read)).map_err(|error| passed_over(path, &error))
        })
    }
}

pub(super) fn passed_over(path: &Path, error: &Error) -> String {
    format!(
        "the earlier run {} is damaged, and is not used: {error}",
        path.display()
    )
}
