//! The client's end of its connection with the engine.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Builder, JoinHandle};

use hetmr_agents::Waker;

use crate::context::{Context, Request, Shared};
use crate::{Command, Error, Reply, RunEvent, Setup, log};

/// As much as a main thread has; deeply nested plans and values need it.
const STACK_BYTES: usize = 8 << 20;

/// Work in progress on a thread of its own: a run, or something else that starts agents. It gives a
/// `T` in the end. Dropping it stops the work, and waits for that.
pub struct Run<T> {
    controller: Controller,
    events: Receiver<Option<RunEvent>>,
    has_ended: Cell<bool>,
    thread: Option<JoinHandle<Result<T, Error>>>,
}

/// Sends commands to a [`Run`] from any thread.
#[derive(Clone)]
pub struct Controller {
    shared: Arc<Shared>,
    requests: Sender<Request>,
}

impl Controller {
    /// Returns when the run has accepted or refused `command`. `Stop` returns at once.
    pub fn send(&self, command: Command) -> Result<Reply, Error> {
        let (reply, replies) = mpsc::channel();
        match command {
            Command::Stop(reason) => drop((
                self.shared.stop.set(reason),
                reply.send(Ok(Reply::default())),
            )),
            command => drop(self.requests.send((command, reply))),
        }
        self.shared.waker.wake();
        (replies.recv()).unwrap_or_else(|_| Err(Error::Input("the run has ended".into())))
    }
}

impl<T: Send + 'static> Run<T> {
    pub(crate) fn spawn(
        setup: &Setup,
        work: impl FnOnce(&Context) -> Result<T, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let ((sender, events), (requests, inbox)) = (mpsc::channel(), mpsc::channel());
        let shared = Arc::new(Shared {
            waker: Waker::new()?,
            stop: Default::default(),
            has_unread_progress: false.into(),
        });
        let context = Context {
            shared: Arc::clone(&shared),
            events: sender,
            requests: inbox,
            log: Arc::default(),
            setup: setup.clone(),
        };
        let log = log::dispatch(setup.verbose, context.log.clone(), context.events.clone())?;
        let builder = Builder::new().name("engine".into()).stack_size(STACK_BYTES);
        let work = move || tracing::dispatcher::with_default(&log, || work(&context));
        Ok(Self {
            controller: Controller { shared, requests },
            events,
            has_ended: Cell::new(false),
            thread: Some(builder.spawn(work)?),
        })
    }

    /// Each event as it happens, until the work has ended.
    pub fn events(&self) -> impl Iterator<Item = RunEvent> {
        std::iter::from_fn(|| {
            let event = (!self.has_ended.get()).then(|| self.events.recv().ok()?)?;
            match event {
                Some(RunEvent::Progress(_)) => {
                    (self.controller.shared.has_unread_progress).store(false, Ordering::Relaxed)
                }
                None => self.has_ended.set(true),
                Some(_) => {}
            }
            event
        })
    }

    /// See [`Controller::send`].
    pub fn send(&self, command: Command) -> Result<Reply, Error> {
        self.controller.send(command)
    }

    /// For sending commands while another thread reads events or waits.
    pub fn controller(&self) -> Controller {
        self.controller.clone()
    }

    /// Waits for the end, and drops the events that have not been read.
    pub fn wait(mut self) -> Result<T, Error> {
        self.events().for_each(drop);
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(Error::Run("the engine crashed".into())))
    }
}

impl<T> Drop for Run<T> {
    fn drop(&mut self) {
        let reason = "the program that started it has dropped it";
        let _ = self.controller.send(Command::Stop(reason.into()));
        self.thread.take().map(JoinHandle::join);
    }
}
