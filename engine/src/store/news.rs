//! The one stream of events in a run. The journal and `run.json` are made from it here; the
//! terminal and the JSON summary are made from those, so that none can disagree.

use hetmr_schemas::journal::{Counted, Record};
use hetmr_schemas::run::{AgentRun, Fault, Fit, Sample, SolveRecord};

use super::Store;
use crate::Error;
use crate::schedule::{AgentId, Planned};

/// The prediction on record is the first forecast made this far into the run.
const PREDICTED_AT_PART: f64 = 0.1;
/// Which that is shows only at the end, so forecasts are kept, each this many times as late.
const FORECAST_SPACING: f64 = 1.05;

/// Something that the record should know.
#[derive(Debug, Clone)]
pub enum News {
    /// The agent with the next id.
    Joined(Box<AgentRun>),
    Ready(AgentId),
    Sampled(AgentId, Sample),
    Fitted(AgentId, Fit),
    Planned(Planned),
    /// When the run should end, and whether the split is solved once.
    Forecast {
        finish_seconds: f64,
        one_shot: bool,
    },
    Counted(Counted),
    Fault(Fault),
    Notice(String),
}

impl Store {
    /// Records `news`, which came at `now`.
    pub fn take(&mut self, news: News, now: f64) -> Result<(), Error> {
        let leg = &mut self.leg;
        match news {
            News::Joined(agent) => leg.agents.push(*agent),
            News::Ready(id) => _ = leg.agents[id.0].ready_seconds.get_or_insert(now),
            News::Sampled(id, sample) => leg.agents[id.0].samples.push(sample),
            News::Fitted(id, fit) => {
                leg.agents[id.0].first_fit.get_or_insert(fit);
                leg.agents[id.0].fit = Some(fit);
            }
            News::Planned(planned) => {
                let named = |&(id, share): &(AgentId, u64)| (leg.agents[id.0].name.clone(), share);
                leg.solves.push(SolveRecord {
                    at_seconds: now,
                    cause: planned.cause,
                    shares: planned.shares.iter().map(named).collect(),
                    finish_seconds: planned.finish_seconds,
                    optimal: planned.optimal,
                });
            }
            News::Forecast {
                finish_seconds,
                one_shot,
            } => {
                leg.left_seconds = Some(finish_seconds - now);
                if self
                    .forecasts
                    .last()
                    .is_none_or(|&(at, _)| now > FORECAST_SPACING * at)
                {
                    self.forecasts.push((now, finish_seconds));
                }
                let from = if one_shot {
                    0.0
                } else {
                    PREDICTED_AT_PART * finish_seconds
                };
                let first = self.forecasts.iter().find(|&&(at, _)| at >= from);
                leg.predicted_seconds = first.map(|&(_, finish)| finish);
            }
            News::Fault(fault) => leg.faults.push(fault),
            News::Notice(notice) => leg.notices.push(notice),
            News::Counted(answer) => {
                // The scheduler has checked this already; a week's run can afford it twice.
                if self
                    .run
                    .tally
                    .counted
                    .overlaps(&(answer.start..answer.start + answer.segments))
                {
                    return Err(Error::Run(format!(
                        "position {} would count twice",
                        answer.start
                    )));
                }
                self.append(&Record::Answer(answer.clone()))?;
                self.run.tally.add(&answer)?;
            }
        }
        Ok(())
    }
}
