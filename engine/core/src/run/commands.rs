//! Acts on what the client asks of a live run.

use super::Driver;
use crate::scheduler::{AgentId, Event};
use crate::{Command, Error};

impl Driver<'_> {
    /// A command that is refused leaves the run unharmed.
    pub(super) fn take_commands(&mut self) -> Result<(), Error> {
        while let Ok((command, reply)) = self.context.requests.try_recv() {
            let accepted = match command {
                Command::Drain(name) => match self.fleet.find(&name) {
                    Ok(agent) => Ok(self.drain(agent)?),
                    Err(unknown) => Err(unknown),
                },
                Command::Stop(_) => Ok(()),
            };
            let _ = reply.send(accepted);
        }
        Ok(())
    }

    pub(super) fn drain(&mut self, agent: AgentId) -> Result<(), Error> {
        self.fleet.drain(agent);
        self.feed_all(&Event::Draining(agent))
    }
}
