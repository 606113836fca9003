//! Why a command failed, and the exit codes.

use std::io;
use std::path::{Path, PathBuf};

/// How a command ended. Scripts rely on these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    /// All is well.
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

/// Why something failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Mistakes in a plan, already laid out with their snippets.
    #[error("{0}")]
    Plan(String),
    /// Something else that the user gave is wrong, and nothing has run.
    #[error("{0}")]
    Input(String),
    /// A stored file, and its format version.
    #[error("{} has format version {}, which needs a newer hetmr", .0.display(), .1)]
    Newer(PathBuf, u64),
    /// The run cannot continue.
    #[error("{0}")]
    Run(String),
    /// It was told to stop before it had anything to give.
    #[error("it was stopped")]
    Stopped,
    /// A file could not be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, #[source] io::Error),
    /// Another system call failed.
    #[error("system error: {0}")]
    System(#[from] io::Error),
}

impl From<hetmr_agents::transport::Error> for Error {
    fn from(error: hetmr_agents::transport::Error) -> Self {
        Error::Run(error.to_string())
    }
}

impl From<hetmr_schemas::partial::MergeError> for Error {
    fn from(error: hetmr_schemas::partial::MergeError) -> Self {
        Error::Run(error.to_string())
    }
}

impl From<hetmr_kernels::Error> for Error {
    fn from(error: hetmr_kernels::Error) -> Self {
        match error {
            hetmr_kernels::Error::Input(text) => Error::Input(text),
            other => Error::Run(other.to_string()),
        }
    }
}

impl Error {
    /// The exit code of a command that fails so.
    pub fn exit(&self) -> Exit {
        match self {
            Error::Plan(_) | Error::Input(_) | Error::Newer(..) => Exit::Refused,
            Error::Stopped => Exit::Stopped,
            _ => Exit::Failed,
        }
    }

    /// Wraps a failure to write `path`.
    pub fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Error::Write(path.into(), source)
    }

    /// Wraps a failure to read `path`.
    pub fn reading<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> Self {
        |error| Error::Input(format!("cannot read {}: {error}", path.display()))
    }
}
