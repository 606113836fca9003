//! Solves on a thread of its own, so that leases go out while the integer program runs.

use std::sync::mpsc::{self, Receiver, Sender};

use hetmr_agents::Waker;
use hetmr_schemas::protocol::agent::StageId;

use crate::Error;
use crate::scheduler::solve::{Request, Split, solve};

pub(super) struct Solver {
    requests: Sender<(StageId, Request)>,
    splits: Receiver<(StageId, Split)>,
}

impl Solver {
    /// `waker` is woken for each split.
    pub fn start(waker: Waker) -> std::io::Result<Self> {
        let ((requests, inbox), (outbox, splits)) = (mpsc::channel(), mpsc::channel());
        hetmr_agents::thread::spawn("solve", move || {
            while let Ok((stage, request)) = inbox.recv()
                && outbox.send((stage, solve(&request))).is_ok()
            {
                waker.wake();
            }
        })?;
        Ok(Self { requests, splits })
    }

    pub fn ask(&self, stage: StageId, request: Request) -> Result<(), Error> {
        self.requests.send((stage, request)).map_err(|_| crashed())
    }

    pub fn answer(&self) -> Result<Option<(StageId, Split)>, Error> {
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
