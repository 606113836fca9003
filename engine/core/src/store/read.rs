//! Reads a run back, whether it is complete, live or was cut off at any point.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::journal::Header;
use hetmr_schemas::partial::Fields;
use hetmr_schemas::result::ResultFile;
use hetmr_schemas::run::{RunRecord, StageRecord, Status};

use super::redact;
use crate::Error;
use crate::plan::is_stage_name;
use crate::store::dir::{self, JOURNAL, Lock, PLAN, RECORD, RESULT, RunDir};
use crate::store::journal::{self, Recovered, Tally};

/// A run as its directory has it.
pub struct Stored {
    pub dir: RunDir,
    pub record: RunRecord,
    /// By stage.
    pub tallies: BTreeMap<String, Tally>,
    /// From `result.json`, if that has the digest on record.
    pub result: Option<Fields>,
    /// What was found damaged.
    pub notices: Vec<String>,
    /// The outputs that a resume has found lost, by stage.
    pub lost: BTreeMap<String, BTreeSet<String>>,
}

impl Stored {
    /// Reads `dir`. A run that was killed before it had written anything reads as one with no stage.
    pub fn read(dir: RunDir) -> Result<Self, Error> {
        // Before the journal, so that a live run's status is never ahead of its answers.
        let record = dir::read::<RunRecord>(&dir.file(RECORD));
        let (recovered, path) = (journal::read(&dir, drop)?, dir.file(JOURNAL));
        let damage = recovered.damage().map(|places| {
            format!(
                "{} is damaged at {places}; those answers are ignored",
                path.display()
            )
        });
        let mut notices = Vec::from_iter(damage);
        let Recovered {
            headers,
            tallies,
            last_seconds,
            ..
        } = recovered;
        let record = match record {
            Ok(record) => record,
            Err(newer @ Error::Newer(..)) => return Err(newer),
            Err(error) => {
                notices.extend(dir.file(RECORD).exists().then(|| error.to_string()));
                let (mut record, plan) = (blank_record(), dir::bytes(&dir.file(PLAN)));
                redact::recall(&mut record, &plan.unwrap_or_default());
                record
            }
        };
        let bytes = dir::bytes(&dir.file(RESULT)).unwrap_or_default();
        let file = (record.digest == Some(sha256(&bytes)))
            .then(|| serde_json::from_slice::<ResultFile>(&bytes));
        let mut run = Self {
            dir,
            record,
            tallies,
            result: file.and_then(Result::ok).map(|file| file.result),
            notices,
            lost: BTreeMap::new(),
        };
        run.reconcile(headers.into_values())
            .map_err(Error::reading(&path))?;
        let done = run.segments().1;
        if let Some(leg) = run
            .record
            .legs
            .last_mut()
            .filter(|leg| done > leg.segments_before)
        {
            // If it was killed, its answers went on after `run.json` was last written.
            leg.wall_seconds = leg.wall_seconds.max(last_seconds);
        }
        let mut stages = run.record.stages.iter();
        let is_whole = run.result.is_some() && stages.all(|stage| run.is_settled(&stage.header));
        if run.record.status == Status::Complete && !is_whole {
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

    /// Reads `dir` from outside, and finds out whether an engine is at work there, or was killed.
    pub fn observe(dir: RunDir) -> Result<Self, Error> {
        let is_live = Lock::is_held(&dir);
        let mut run = Self::read(dir)?;
        let (status, ending) = match run.record.status {
            Status::Complete => return Ok(run),
            _ if is_live => (Status::Running, None),
            Status::Running => (Status::Stopped, Some("its engine ended unexpectedly")),
            _ => return Ok(run),
        };
        run.record.status = status;
        if let Some(leg) = run.record.legs.last_mut() {
            leg.ending = ending.map(String::from);
        }
        if is_live {
            // A live journal's last line may be half written, which is no damage.
            run.notices.clear();
        }
        Ok(run)
    }

    /// Holds the journal's headers against their copies in `run.json`. Either can be the later.
    fn reconcile(&mut self, headers: impl Iterator<Item = Header>) -> Result<(), &'static str> {
        for header in headers {
            match self.stage(&header.stage).map(|stage| &stage.header) {
                Some(copy) if copy.revision > header.revision || *copy == header => {}
                Some(copy) if copy.revision == header.revision => {
                    return Err("it and run.json belong to different runs");
                }
                _ => self.set_header(header),
            }
        }
        if !self
            .record
            .stages
            .iter()
            .all(|stage| stage.header.stage.is_empty() || is_stage_name(&stage.header.stage))
        {
            return Err("it has an invalid stage name");
        }
        for (name, tally) in &self.tallies {
            match (self.stage(name), tally.settled().end()) {
                (None, 1..) => return Err("its header is damaged, and so is the copy in run.json"),
                (Some(stage), end) if end > stage.header.shape.segments => {
                    return Err("it holds answers beyond the last segment");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes `header` the one that stands for its stage.
    pub(super) fn set_header(&mut self, header: Header) {
        self.record.mixed |= header.mixed;
        match self.stage_mut(&header.stage) {
            Some(stage) => stage.header = header,
            None => self.record.stages.push(StageRecord {
                header,
                result: None,
                outputs: Vec::new(),
                built_on: None,
                sweep: None,
            }),
        }
    }

    /// A stage that has begun.
    pub fn stage(&self, name: &str) -> Option<&StageRecord> {
        self.record.stage(name)
    }

    /// Where later stages find what earlier ones have made.
    pub fn earlier_stages(&self) -> (&RunDir, &RunRecord) {
        (&self.dir, &self.record)
    }

    pub(super) fn stage_mut(&mut self, name: &str) -> Option<&mut StageRecord> {
        self.record
            .stages
            .iter_mut()
            .find(|stage| stage.header.stage == name)
    }

    pub fn tally(&self, stage: &str) -> &Tally {
        static EMPTY: LazyLock<Tally> = LazyLock::new(Tally::default);
        self.tallies.get(stage).unwrap_or(&EMPTY)
    }

    /// Whether each of a stage's segments has counted, or has failed permanently.
    pub(super) fn is_settled(&self, header: &Header) -> bool {
        let tally = self.tally(&header.stage);
        tally.counted.len() + tally.failed.len() as u64 == header.shape.segments
    }

    /// Whether it is complete, with no failed segment to try again.
    pub fn is_finished(&self) -> bool {
        self.record.status == Status::Complete
            && self.tallies.values().all(|tally| tally.failed.is_empty())
    }

    /// How many segments the stages that have begun have, and how many of those have counted.
    pub fn segments(&self) -> (u64, u64) {
        let all = self
            .record
            .stages
            .iter()
            .map(|stage| stage.header.shape.segments);
        let done = self.tallies.values().map(|tally| tally.counted.len());
        (
            all.fold(0, u64::saturating_add),
            done.fold(0, u64::saturating_add),
        )
    }

    /// An agent's segments and busy seconds, over all stages.
    pub fn work_of(&self, agent: &str) -> (u64, f64) {
        let each = self.tallies.values().map(|tally| tally.of(agent));
        each.fold((0, 0.0), |sum, more| {
            (sum.0.saturating_add(more.0), sum.1 + more.1)
        })
    }
}

fn blank_record() -> RunRecord {
    RunRecord {
        version: FORMAT_VERSION,
        name: "the run".into(),
        status: Status::Stopped,
        digest: None,
        id: String::new(),
        identity: BTreeMap::new(),
        mixed: false,
        anonymous: false,
        plan_is_cut: false,
        drained: BTreeSet::new(),
        fresh: false,
        from: Vec::new(),
        stages: Vec::new(),
        legs: Vec::new(),
    }
}
