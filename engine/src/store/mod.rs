//! A run as it is stored. [`Stored`] reads one; [`Store`] is the one that this engine writes.

mod news;
mod read;

use std::fs;

use hetmr_agents::{VERSION, machine};
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::agent::{AgentRecord, Process};
use hetmr_schemas::digest::sha256;
use hetmr_schemas::journal::{Header, Record};
use hetmr_schemas::partial::Fields;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::result::ResultFile;
use hetmr_schemas::run::{Leg, Provenance, RunRecord, Status};
pub use news::News;
pub use read::{Stored, header_for};

use crate::dag::Dag;
use crate::journal::{Tally, Writer};
use crate::run_dir::{self, AGENTS, JOURNAL, Lock, PLAN, RECORD, RESULT, RunDir};
use crate::{Error, plan};

/// The run that this engine is writing.
pub struct Store {
    /// All but the current leg.
    run: Stored,
    pub leg: Leg,
    /// When some were made, and the end that they gave.
    forecasts: Vec<(f64, f64)>,
    /// What the earlier legs did.
    inherited: Tally,
    journal: Writer,
    _lock: Lock,
}

impl Store {
    /// Opens a new leg of `run`, under `plan`.
    pub fn begin(mut run: Stored, lock: Lock, plan: &Plan) -> Result<Self, Error> {
        let yaml = plan::to_yaml(plan).map_err(std::io::Error::other)?;
        match fs::read_to_string(run.dir.file(PLAN)) {
            Ok(earlier) if earlier == yaml => {}
            Ok(earlier) => {
                run.dir.write(
                    &format!("plan.leg-{}.yaml", run.record.legs.len()),
                    &earlier,
                )?;
                run.dir.write(PLAN, &yaml)?;
            }
            Err(_) => run.dir.write(PLAN, &yaml)?,
        }
        let record = run.dir.file(RECORD);
        if run.record.legs.is_empty() && record.exists() {
            let aside = run.dir.file("run.damaged.json");
            fs::rename(record, &aside).map_err(Error::writing(&aside))?;
        }
        let agents = run.dir.file(AGENTS);
        fs::create_dir_all(&agents).map_err(Error::writing(&agents))?;
        let journal = lock.journal.try_clone().and_then(Writer::new);
        run.record.status = Status::Running;
        run.record.name = plan.name.clone();
        let mut store = Self {
            journal: journal.map_err(Error::writing(&run.dir.file(JOURNAL)))?,
            inherited: run.tally.clone(),
            run,
            leg: Leg {
                provenance: provenance(),
                dag: Dag::compile(plan).export(),
                ..Leg::default()
            },
            forecasts: Vec::new(),
            _lock: lock,
        };
        store.append(&Record::Header(store.header().clone()))?;
        Ok(store)
    }

    pub fn dir(&self) -> &RunDir {
        &self.run.dir
    }

    pub fn header(&self) -> &Header {
        &self.run.record.header
    }

    pub fn tally(&self) -> &Tally {
        &self.run.tally
    }

    /// An agent's segments and busy seconds in this leg, in which it has had one device.
    pub fn work_of(&self, agent: &str) -> (u64, f64) {
        let (all, before) = (self.run.tally.of(agent), self.inherited.of(agent));
        (all.0 - before.0, all.1 - before.1)
    }

    /// Rewrites `run.json`.
    pub fn save(&mut self) -> Result<(), Error> {
        self.run.record.legs.push(self.leg.clone());
        let text = run_dir::json(&self.run.record);
        self.run.record.legs.pop();
        self.run.dir.write(RECORD, &text?)
    }

    /// Files what an agent's process has sent home, in place of what it sent before.
    pub fn file_agent(&self, name: &str, node: &str, process: Process) -> Result<(), Error> {
        let path = self.run.dir.file(AGENTS).join(format!("{name}.json"));
        let mut processes =
            run_dir::read(&path).map_or(Vec::new(), |record: AgentRecord| record.processes);
        processes.retain(|other| (other.pid, &other.started) != (process.pid, &process.started));
        processes.push(process);
        let record = AgentRecord {
            version: FORMAT_VERSION,
            name: name.into(),
            node: node.into(),
            processes,
        };
        run_dir::replace(&path, &run_dir::json(&record)?, false).map_err(Error::writing(&path))
    }

    /// Writes `result.json`, once the journal that it rests on is safe.
    pub fn write_result(&mut self, result: Fields) -> Result<(), Error> {
        self.sync()?;
        let text = run_dir::json(&ResultFile {
            version: FORMAT_VERSION,
            identity: self.header().identity.clone(),
            result: result.clone(),
        })?;
        self.run.dir.write(RESULT, &text)?;
        self.run.record.digest = Some(sha256(text.as_bytes()));
        self.run.result = Some(result);
        Ok(())
    }

    /// Ends the leg. If the record cannot be written, the run has failed, whatever `status` says.
    pub fn end(mut self, status: Status, ending: Option<String>) -> Stored {
        (self.run.record.status, self.leg.ending) = (status, ending);
        if let Err(error) = self.sync().and_then(|()| self.save()) {
            self.run.record.status = Status::Failed;
            if status != Status::Failed {
                self.leg.ending = Some(error.to_string());
            }
        }
        self.run.record.legs.push(self.leg);
        self.run
    }

    fn append(&mut self, record: &Record) -> Result<(), Error> {
        self.journal
            .append(record)
            .map_err(|error| Error::writing(&self.run.dir.file(JOURNAL))(error))
    }

    fn sync(&self) -> Result<(), Error> {
        self.journal
            .sync()
            .map_err(Error::writing(&self.run.dir.file(JOURNAL)))
    }
}

fn blank_record(name: &str, header: Header) -> RunRecord {
    RunRecord {
        version: FORMAT_VERSION,
        name: name.into(),
        status: Status::Stopped,
        digest: None,
        header,
        legs: Vec::new(),
    }
}

fn provenance() -> Provenance {
    use std::env::{self, consts};
    Provenance {
        hetmr: VERSION.into(),
        host: machine::host(),
        platform: format!("{} {}", consts::ARCH, consts::OS),
        started: machine::timestamp(),
        command: env::args_os()
            .map(|word| word.to_string_lossy().into())
            .collect(),
    }
}
