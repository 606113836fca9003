//! The one stream of events in a run. The journal and `run.json` are made from it here; the
//! terminal and the JSON summary are made from those, so that none can disagree.

use hetmr_schemas::journal::{Counted, FailedSegment, Record};
use hetmr_schemas::run::{AgentRun, Fault, Fit, Sample, SolveRecord};

use super::Store;
use crate::Error;
use crate::format::in_stage;

/// The prediction on record is the first forecast made this far into the run.
const PREDICTED_AT_PART: f64 = 0.1;
/// Which that is shows only at the end, so forecasts are kept, each this many times as late.
const FORECAST_SPACING: f64 = 1.05;

/// One agent in one stage. Seats count up from zero, in the order of joining.
#[derive(Debug, Clone, Copy)]
pub struct AgentIndex(pub usize);

/// Something that the record should know.
#[derive(Debug, Clone)]
pub enum News {
    /// The agent with the next seat.
    Joined(Box<AgentRun>),
    /// Its device is open, with this many lanes.
    Ready(AgentIndex, u32),
    Sampled(AgentIndex, Sample),
    Fitted(AgentIndex, Fit),
    Planned(SolveRecord),
    Forecast {
        /// When the open stages should end.
        finish_seconds: f64,
        /// Whether no stage comes after those.
        is_final: bool,
        /// Whether the split is solved once.
        one_shot: bool,
    },
    Counted(Box<Counted>),
    /// An attempt has failed, and another will be made.
    Stumbled(Box<FailedSegment>),
    /// A segment has failed for good.
    GaveUp(Box<FailedSegment>),
    Fault(Fault),
    Notice(String),
}

impl Store {
    /// Records `news`, which came at `now`.
    pub fn take(&mut self, mut news: News, now: f64) -> Result<(), Error> {
        match &mut news {
            News::Fault(Fault { reason: text, .. }) | News::Notice(text) => {
                self.redactor.redact(text)
            }
            News::GaveUp(failed) => {
                self.redactor.redact(&mut failed.reason);
                self.redactor.redact(&mut failed.last_words);
            }
            _ => {}
        }
        let leg = &mut self.leg;
        match news {
            News::Joined(agent) => leg.agents.push(*agent),
            News::Ready(seat, lanes) => {
                leg.agents[seat.0].ready_seconds.get_or_insert(now);
                leg.agents[seat.0].lanes = lanes;
            }
            News::Sampled(seat, sample) => leg.agents[seat.0].samples.push(sample),
            News::Fitted(seat, fit) => {
                leg.agents[seat.0].first_fit.get_or_insert(fit);
                leg.agents[seat.0].fit = Some(fit);
            }
            News::Planned(solve) => leg.solves.push(solve),
            News::Forecast {
                finish_seconds,
                is_final: true,
                one_shot,
            } => self.forecast(finish_seconds, one_shot, now),
            News::Forecast { .. } | News::Stumbled(_) => {}
            News::Fault(fault) => leg.faults.push(fault),
            News::Notice(notice) => leg.notices.push(notice),
            News::Counted(answer) => self.count(*answer)?,
            News::GaveUp(failure) => {
                self.append(&Record::Failure(*failure.clone()))?;
                (self.run.tallies.entry(failure.stage.clone()).or_default()).give_up(*failure);
            }
        }
        Ok(())
    }

    fn forecast(&mut self, finish_seconds: f64, one_shot: bool, now: f64) {
        self.leg.left_seconds = Some(finish_seconds - now);
        if (self.forecasts.last()).is_none_or(|&(at, _)| now > FORECAST_SPACING * at) {
            self.forecasts.push((now, finish_seconds));
        }
        let from = if one_shot {
            0.0
        } else {
            PREDICTED_AT_PART * finish_seconds
        };
        let first = self.forecasts.iter().find(|&&(at, _)| at >= from);
        self.leg.predicted_seconds = first.map(|&(_, finish)| finish);
    }

    /// What cannot be added up must not reach the journal, which could then never be read.
    fn count(&mut self, answer: Counted) -> Result<(), Error> {
        let (stage, agent) = (answer.stage.clone(), &answer.agent);
        self.check_outputs(&stage, &answer.outputs)?;
        let added = self
            .run
            .tallies
            .entry(stage.clone())
            .or_default()
            .add(&answer);
        let counts = added.map_err(|clash| {
            let header = self.run.stage(&stage).map(|record| &record.header);
            let segment = |at| header.map_or(0, |header| header.order.segment(&header.shape, at));
            let earlier = self.run.tally(&stage).counted.start().map_or(0, segment);
            let reason = format!(
                "what {agent} has for segment {} and after does not fit the earlier values, such as \
                 that of segment {earlier}: {clash}; if those are the wrong ones, start a new run",
                segment(answer.start)
            );
            Error::Run(in_stage(&stage, &reason))
        })?;
        // The scheduler has checked this already; a week's run can afford it twice.
        if !counts {
            return Err(Error::Run(format!(
                "position {} would count twice",
                answer.start
            )));
        }
        let outputs = answer.outputs.clone();
        self.append(&Record::Answer(answer))?;
        outputs
            .iter()
            .try_for_each(|output| self.place(&stage, output))
    }
}
