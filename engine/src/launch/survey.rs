//! Asks each node what it has. The process that looks goes on to be the node's first agent, so the
//! GPU driver is started once and not twice, and never in the engine.

use std::time::{Duration, Instant};

use hetmr_schemas::plan::Node;
use hetmr_schemas::wire::{Survey, ToAgent, ToEngine};

use super::{Launcher, Process};
use crate::Error;
use crate::driver::Signals;

/// Starting the driver of eight cold GPUs can take tens of seconds.
const PATIENCE: Duration = Duration::from_secs(120);

/// A node's devices and an idle agent there, or why it has none.
pub type Scouted = Result<(Survey, Process), String>;

/// Surveys all `nodes` at once.
pub fn scout(
    nodes: &[Node],
    launcher: &mut Launcher,
    signals: &Signals,
) -> Result<Vec<Scouted>, Error> {
    let wishes: Vec<_> = nodes
        .iter()
        .map(|node| (node, !node.gpus.is_none()))
        .collect();
    let mut scouted = ask(&wishes, launcher, signals)?;
    // A broken driver can take its caller down with it, and the CPUs are still of use.
    for (outcome, &(node, gpus)) in scouted.iter_mut().zip(&wishes) {
        if let (Err(reason), true) = (&*outcome, gpus)
            && let Some(Ok((mut survey, process))) = ask(&[(node, false)], launcher, signals)?.pop()
        {
            survey
                .notices
                .push(format!("the search for GPUs failed: {reason}"));
            *outcome = Ok((survey, process));
        }
    }
    Ok(scouted)
}

enum Scout {
    Out(Process),
    Back(Scouted),
}

fn ask(
    wishes: &[(&Node, bool)],
    launcher: &mut Launcher,
    signals: &Signals,
) -> Result<Vec<Scouted>, Error> {
    let began = Instant::now();
    let mut scouts: Vec<_> = (wishes.iter())
        .map(|(node, _)| match launcher.start(node) {
            Ok(process) => Scout::Out(process),
            Err(error) => Scout::Back(Err(format!("its process could not be started: {error}"))),
        })
        .collect();
    while scouts.iter().any(|scout| matches!(scout, Scout::Out(_))) && began.elapsed() < PATIENCE {
        (launcher.hub).wait(&signals.bell, PATIENCE.saturating_sub(began.elapsed()))?;
        if let Some(stop) = signals.stop() {
            return Err(Error::Stopped(stop.exit()));
        }
        while let Some((peer, message)) = launcher.hub.receive()? {
            let is_sender =
                |scout: &Scout| matches!(scout, Scout::Out(process) if process.peer == peer);
            let Some(at) = scouts.iter().position(is_sender) else {
                continue;
            };
            let outcome = match message {
                ToEngine::Hello { .. } => {
                    let sent = launcher
                        .hub
                        .send(peer, &ToAgent::Survey { gpus: wishes[at].1 });
                    let Err(error) = sent else { continue };
                    Err(error.to_string())
                }
                ToEngine::Survey(survey) => Ok(survey),
                ToEngine::Failed { reason } => Err(reason),
                _ => continue,
            };
            if let Scout::Out(process) =
                std::mem::replace(&mut scouts[at], Scout::Back(Err(String::new())))
            {
                scouts[at] = Scout::Back(outcome.map(|survey| (survey, process)));
            }
        }
        for scout in &mut scouts {
            if let Scout::Out(process) = scout
                && let Some(ending) = process.ending()
            {
                *scout = Scout::Back(Err(ending));
            }
        }
    }
    let outcome = |scout| match scout {
        Scout::Back(outcome) => outcome,
        Scout::Out(_) => Err("it did not list its devices in 2 minutes".into()),
    };
    Ok(scouts.into_iter().map(outcome).collect())
}
