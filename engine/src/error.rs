//! Why a command failed, and the exit codes.

use std::io;
use std::path::{Path, PathBuf};

/// How a command ended. Scripts rely on these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    /// A result is not what was expected.
    Different = 1,
    /// A bad plan, input or usage; nothing ran.
    Refused = 2,
    /// The run failed; finished work is kept.
    Failed = 3,
    /// Stopped by `--for` or SIGTERM; resumable.
    Stopped = 4,
    /// Stopped by Ctrl-C; resumable.
    Interrupted = 130,
}

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Mistakes in a plan, already laid out with their snippets.
    #[error("{0}")]
    Plan(String),
    /// Something else that the user gave is unfit, and nothing has run.
    #[error("{0}")]
    Input(String),
    #[error("{} has format version {version}, which needs a newer hetmr", path.display())]
    Newer { path: PathBuf, version: u64 },
    /// The run cannot go on.
    #[error("{0}")]
    Run(String),
    #[error("it was stopped")]
    Stopped(Exit),
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("the system refused: {0}")]
    System(#[from] io::Error),
    #[error(transparent)]
    Channel(#[from] hetmr_agents::transport::Error),
    #[error(transparent)]
    Workload(hetmr_kernels::Error),
    #[error(transparent)]
    Clash(#[from] hetmr_schemas::partial::Clash),
}

impl From<hetmr_kernels::Error> for Error {
    fn from(error: hetmr_kernels::Error) -> Self {
        match error {
            hetmr_kernels::Error::Input(text) => Error::Input(text),
            other => Error::Workload(other),
        }
    }
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Error::Plan(_) | Error::Input(_) | Error::Newer { .. } => Exit::Refused,
            Error::Stopped(exit) => *exit,
            _ => Exit::Failed,
        }
    }

    /// Wraps a failure to write `path`.
    pub fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Error::Write {
            path: path.into(),
            source,
        }
    }

    /// Wraps a failure to read `path`.
    pub fn reading<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> Self {
        |error| Error::Input(format!("cannot read {}: {error}", path.display()))
    }
}
