//! Solves on a thread of its own, so that leases go out while the integer program runs.

use std::sync::mpsc::{self, Receiver, Sender};

use hetmr_agents::Bell;

use crate::Error;
use crate::schedule::solve::{Request, Split, solve};

pub(super) struct Solver {
    requests: Sender<Request>,
    splits: Receiver<Split>,
}

impl Solver {
    /// `bell` rings for each split.
    pub fn start(bell: Bell) -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, splits)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new()
            .name("solve".into())
            .spawn(move || {
                while let Ok(request) = inbox.recv()
                    && outbox.send(solve(&request)).is_ok()
                {
                    bell.ring();
                }
            })?;
        Ok(Self { requests, splits })
    }

    pub fn ask(&self, request: Request) -> Result<(), Error> {
        self.requests.send(request).map_err(|_| crashed())
    }

    pub fn answer(&self) -> Result<Option<Split>, Error> {
        match self.splits.try_recv() {
            Ok(split) => Ok(Some(split)),
            Err(mpsc::TryRecvError::Empty) => Ok(None),
            Err(mpsc::TryRecvError::Disconnected) => Err(crashed()),
        }
    }
}

fn crashed() -> Error {
    Error::Run("the solver crashed".into())
}
