//! Sorts the journal's answers by leg, agent and stage.

use std::collections::BTreeMap;

use crate::schemas::dag::Phase;
use crate::schemas::run::Leg;

use crate::Error;
use crate::StoredRun;

/// One leg, and its answers.
pub struct Work<'a> {
    pub leg: &'a Leg,
    /// From 1; none if the run has only one.
    number: Option<usize>,
    /// Its length. The record of a leg that was killed ends before its journal does.
    pub seconds: f64,
    /// By agent, then by stage.
    answers: BTreeMap<String, BTreeMap<String, Vec<Answer>>>,
}

/// What the charts need of an answer.
pub struct Answer {
    pub phase: Phase,
    pub segments: u64,
    pub at_seconds: f64,
    /// The device's time, divided among its lanes.
    pub busy_seconds: f64,
}

impl Work<'_> {
    pub fn answers(&self, agent: &str, stage: &str) -> &[Answer] {
        let answers = self.answers.get(agent).and_then(|stages| stages.get(stage));
        answers.map_or(&[], Vec::as_slice)
    }

    /// Names the leg, and `stage`, as far as the run has several.
    pub fn title(&self, stage: &str) -> String {
        match (self.number, stage) {
            (None, "") => String::new(),
            (None, _) => format!("Stage {stage}"),
            (Some(number), "") => format!("Leg {number}"),
            (Some(number), _) => format!("Leg {number}, stage {stage}"),
        }
    }

    /// The stages that had agents, in the order in which they began.
    pub fn stages(&self) -> Vec<&str> {
        let mut seen = std::collections::BTreeSet::new();
        let stages = self.leg.agents.iter().map(|agent| &*agent.stage);
        stages.filter(|stage| seen.insert(*stage)).collect()
    }
}

/// The segments of `answers`.
pub fn segments<'a>(answers: impl IntoIterator<Item = &'a Answer>) -> u64 {
    (answers.into_iter()).fold(0, |sum, answer| sum.saturating_add(answer.segments))
}

/// Each leg of `run`.
pub fn read(run: &StoredRun) -> Result<Vec<Work<'_>>, Error> {
    let legs = &run.record().legs;
    let work = |(leg, number): (_, usize)| Work {
        leg,
        number: (legs.len() > 1).then_some(number),
        seconds: leg.wall_seconds,
        answers: BTreeMap::new(),
    };
    let mut works: Vec<_> = legs.iter().zip(1..).map(work).collect();
    let (mut begun, mut counted, mut latest_seconds) = (0, 0u64, 0.0);
    run.for_each_answer(|answer| {
        // Damage hides segments from the count, but a clock that goes back still shows a new leg.
        begun +=
            usize::from(answer.at_seconds < latest_seconds && (1..legs.len()).contains(&begun));
        while (legs.get(begun)).is_some_and(|next| next.segments_before <= counted) {
            begun += 1;
        }
        (counted, latest_seconds) = (counted.saturating_add(answer.segments), answer.at_seconds);
        // Before the first come the answers of legs whose record was lost.
        if let Some(work) = begun.checked_sub(1).map(|at| &mut works[at]) {
            work.seconds = work.seconds.max(answer.at_seconds);
            let stages = work.answers.entry(answer.agent).or_default();
            stages.entry(answer.stage).or_default().push(Answer {
                phase: answer.phase,
                segments: answer.segments,
                at_seconds: answer.at_seconds,
                busy_seconds: answer.busy_seconds,
            });
        }
    })?;
    Ok(works)
}
