//! Records what happens in a run, in the journal and in `run.json`.

use hetmr_schemas::journal::{Counted, Record};

use super::Store;
use crate::format::in_stage;
use crate::scheduler::Forecast;
use crate::{Error, RunEvent};

/// The prediction on record is the first forecast made this far into the run.
const PREDICTED_AT_PART: f64 = 0.1;
/// Which that is shows only at the end, so forecasts are kept, each this many times as late.
const FORECAST_SPACING: f64 = 1.05;

impl Store {
    /// Records what the run should keep of an event.
    pub fn record(&mut self, event: &RunEvent) -> Result<(), Error> {
        match event {
            RunEvent::Notice { text } => {
                let mut text = text.clone();
                self.redactor.redact(&mut text);
                self.leg.notices.push(text);
            }
            RunEvent::AgentFailed(fault) => {
                let mut fault = fault.clone();
                self.redactor.redact(&mut fault.reason);
                self.leg.faults.push(fault);
            }
            RunEvent::SegmentFailed { failure, .. } => {
                let mut failure = (**failure).clone();
                self.redactor.redact(&mut failure.reason);
                self.redactor.redact(&mut failure.stderr_tail);
                self.append(&Record::Failure(failure.clone()))?;
                (self.run.tallies.entry(failure.stage.clone()).or_default()).give_up(failure);
            }
            RunEvent::Changed(change) => self.leg.changes.push(change.clone()),
            _ => {}
        }
        Ok(())
    }

    /// Records when the run should end. `one_shot` says that the split is solved only once.
    pub fn forecast(&mut self, forecast: Forecast, one_shot: bool, now: f64) {
        let finish_seconds = forecast.finish_seconds;
        self.leg.left_range_seconds = Some(forecast.range().map(|at| at - now));
        self.leg.left_seconds = Some(finish_seconds - now);
        if (self.forecasts.last()).is_none_or(|&(at, _)| now > FORECAST_SPACING * at) {
            self.forecasts.push((now, forecast));
        }
        let from = if one_shot {
            0.0
        } else {
            PREDICTED_AT_PART * finish_seconds
        };
        let first = self.forecasts.iter().find(|&&(at, _)| at >= from);
        self.leg.predicted_seconds = first.map(|(_, it)| it.finish_seconds);
        self.leg.predicted_range_seconds = first.map(|(_, it)| it.range());
    }

    /// What cannot be added up must not reach the journal, which could then never be read.
    pub fn count(&mut self, answer: Counted) -> Result<(), Error> {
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
                "the answer of {agent} from segment {} onwards does not fit the earlier values, such as \
                 that of segment {earlier}: {clash}; if the earlier values are wrong, start a new run",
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
