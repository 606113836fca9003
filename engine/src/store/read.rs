//! Reads a run back, whether it is complete, live or was cut off at any point.

use std::fs::{self, File};
use std::io::BufReader;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::journal::Header;
use hetmr_schemas::order::Order;
use hetmr_schemas::partial::Fields;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::result::ResultFile;
use hetmr_schemas::run::{RunRecord, Status};
use hetmr_schemas::summary::{AgentSummary, Summary};

use super::blank_record;
use crate::Error;
use crate::journal::{Recovered, Tally, recover};
use crate::plan::{expect, identity};
use crate::run_dir::{self, JOURNAL, RECORD, RESULT, RunDir};

/// A run as its directory has it.
pub struct Stored {
    pub dir: RunDir,
    pub record: RunRecord,
    pub tally: Tally,
    /// From `result.json`, if that has the digest on record.
    pub result: Option<Fields>,
    /// What was found damaged.
    pub notices: Vec<String>,
}

/// The header that a new run of `plan` gets.
pub fn header_for(plan: &Plan) -> Result<Header, Error> {
    Ok(Header {
        version: FORMAT_VERSION,
        identity: identity::of(plan),
        shape: hetmr_kernels::workload(&plan.problem)?.shape(),
        order: Order::from(&plan.solver),
    })
}

impl Stored {
    /// Reads `dir`. `plan` fills in for a run that was killed before it had written anything.
    pub fn read(dir: RunDir, plan: Option<&Plan>) -> Result<Self, Error> {
        let name = plan.map_or("the run", |plan| &plan.name);
        // Before the journal, so that a live run's status is never ahead of its answers.
        let record = run_dir::read::<RunRecord>(&dir.file(RECORD));
        let path = dir.file(JOURNAL);
        let file = File::open(&path).map_err(Error::reading(&path))?;
        let recovered = recover(BufReader::new(file)).map_err(Error::reading(&path))?;
        let damage = recovered.damage().map(|places| {
            format!(
                "{} is damaged at {places}; those answers do not count",
                path.display()
            )
        });
        let mut notices = Vec::from_iter(damage);
        let Recovered { header, tally, .. } = recovered;
        let record = match (record, header) {
            (Err(newer @ Error::Newer { .. }), _) => return Err(newer),
            (Ok(record), None) => record,
            (Ok(record), Some(header)) if header == record.header => record,
            (Ok(_), Some(_)) => {
                return Err(Error::reading(&path)(
                    "it belongs to another run than run.json does",
                ));
            }
            (Err(error), Some(header)) => {
                notices.extend(dir.file(RECORD).exists().then(|| error.to_string()));
                blank_record(name, header)
            }
            (Err(error), None) if tally.counted.is_empty() => {
                blank_record(name, header_for(plan.ok_or(error)?)?)
            }
            (Err(_), None) => {
                return Err(Error::reading(&path)(
                    "its header is damaged, and so is the copy in run.json",
                ));
            }
        };
        if tally.counted.end() > record.header.shape.segments {
            return Err(Error::reading(&path)(
                "it holds answers beyond the last segment",
            ));
        }
        let bytes = fs::read(dir.file(RESULT)).unwrap_or_default();
        let result = (record.digest == Some(sha256(&bytes)))
            .then(|| {
                serde_json::from_slice::<ResultFile>(&bytes)
                    .ok()
                    .map(|file| file.result)
            })
            .flatten();
        let mut run = Self {
            dir,
            record,
            tally,
            result,
            notices,
        };
        if run.record.status == Status::Complete && !run.is_whole() {
            if run.result.is_none() {
                let path = run.dir.file(RESULT);
                run.notices.push(format!(
                    "{} is missing, or is not the one that the run wrote",
                    path.display()
                ));
            }
            run.record.status = Status::Stopped;
        }
        Ok(run)
    }

    fn is_whole(&self) -> bool {
        self.result.is_some() && self.tally.counted.len() == self.record.header.shape.segments
    }

    /// Fails unless `plan` has this run's problem, cut as this run's was.
    pub fn check_continues(&self, plan: &Plan) -> Result<(), Error> {
        let (pinned, wanted) = (&self.record.header, header_for(plan)?);
        let mut changes = identity::changes(&pinned.identity, &wanted.identity);
        let cut = |header: &Header| (header.shape.cut.clone(), header.shape.segments);
        if changes.is_empty() && cut(pinned) != cut(&wanted) {
            changes.push(format!(
                "it was cut as {}, and this hetmr cuts it as {}",
                pinned.shape.cut, wanted.shape.cut
            ));
        }
        if changes.is_empty() {
            return Ok(());
        }
        let (dir, changes) = (self.dir.path().display(), changes.join("; "));
        Err(Error::Input(format!(
            "cannot resume {dir} with another problem: {changes}"
        )))
    }

    /// The run at a glance, with its result held against `plan`'s `expect`.
    pub fn summary(&self, plan: Option<&Plan>) -> Summary {
        let RunRecord { status, legs, .. } = &self.record;
        let result = self.result.clone().filter(|_| *status == Status::Complete);
        let mut agents: Vec<AgentSummary> = Vec::new();
        for agent in legs.iter().flat_map(|leg| &leg.agents) {
            let (segments, busy_seconds) = self.tally.of(&agent.name);
            let mut summary = AgentSummary {
                name: agent.name.clone(),
                node: agent.node.clone(),
                device: agent.device.to_string(),
                segments,
                busy_seconds,
                startup_seconds: agent.ready_seconds.unwrap_or(0.0),
                fit: agent.fit,
            };
            match agents.iter_mut().find(|earlier| earlier.name == agent.name) {
                Some(earlier) => {
                    summary.fit = summary.fit.or(earlier.fit);
                    summary.startup_seconds += earlier.startup_seconds;
                    *earlier = summary;
                }
                None => agents.push(summary),
            }
        }
        let (last, wall_seconds) = (
            legs.last(),
            legs.iter().fold(0.0, |sum, leg| sum + leg.wall_seconds),
        );
        Summary {
            version: FORMAT_VERSION,
            name: self.record.name.clone(),
            status: *status,
            reason: last.and_then(|leg| leg.ending.clone()),
            run_dir: self.dir.path().display().to_string(),
            digest: self.record.digest.clone().filter(|_| result.is_some()),
            mismatches: plan
                .zip(result.as_ref())
                .map_or(Vec::new(), |(plan, result)| {
                    expect::mismatches(plan, result)
                }),
            result,
            segments: self.record.header.shape.segments,
            segments_done: self.tally.counted.len(),
            wall_seconds,
            predicted_seconds: last
                .and_then(|leg| Some(wall_seconds - leg.wall_seconds + leg.predicted_seconds?)),
            left_seconds: last.and_then(|leg| leg.left_seconds),
            agents,
        }
    }
}
