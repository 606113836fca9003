//! A run as it is stored. [`Stored`] reads one; [`Store`] is the one that this engine writes.

mod background;
pub mod checkpoints;
pub mod dir;
mod events;
mod finish;
pub mod journal;
mod losses;
mod outputs;
mod read;
mod redact;
mod resume;
mod share;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use background::Background;
use hetmr_agents::machine;
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::agent::{AgentRecord, Process};
use hetmr_schemas::event::Live;
use hetmr_schemas::journal::{Header, Record};
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::{AgentRun, Leg, Provenance, Status};
pub use read::Stored;
pub use redact::{HIDDEN, Redactor};
pub use share::{SharedFiles, link_or_copy};

use crate::dag::Dag;
use crate::inputs::Project;
use crate::store::dir::{
    AGENTS, CHECKSUMS, JOURNAL, LIVE, Lock, PLAN, RECORD, REPORT, RESULT, RunDir, checksums,
};
use crate::store::journal::Writer;
use crate::{Error, plan};

/// The run that this engine is writing.
pub struct Store {
    /// All but the current leg.
    run: Stored,
    pub leg: Leg,
    /// When some were made, and the end that they gave.
    forecasts: Vec<(f64, crate::scheduler::Forecast)>,
    /// What each agent did in the earlier legs, by stage.
    inherited: BTreeMap<String, BTreeMap<String, (u64, f64)>>,
    journal: Writer,
    redactor: Redactor,
    background: Background,
    _lock: Lock,
}

impl Store {
    /// Opens a new leg of `run`, under `project`.
    pub fn begin(
        mut run: Stored,
        lock: Lock,
        project: &Project,
        redactor: Redactor,
    ) -> Result<Self, Error> {
        let plan = &project.plan;
        // These would soon be out of date.
        for name in [CHECKSUMS, REPORT] {
            let _ = fs::remove_file(run.dir.file(name));
        }
        let provenance = provenance(project, &run, &redactor);
        let yaml = plan_text(&mut run, plan, &redactor)?;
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
        let journal = (lock.journal.try_clone()).and_then(|file| Writer::new(file, &run.dir));
        let inherited = run
            .tallies
            .iter()
            .map(|(stage, tally)| (stage.clone(), tally.by_agent.clone()));
        let mut store = Self {
            journal: journal.map_err(Error::writing(&run.dir.file(JOURNAL)))?,
            inherited: inherited.collect(),
            leg: Leg {
                provenance,
                segments_before: run.segments().1,
                dag: Dag::compile(plan).export(),
                ..Leg::default()
            },
            run,
            forecasts: Vec::new(),
            redactor,
            background: Background::start()?,
            _lock: lock,
        };
        store.reopen(project)?;
        store.move_incoming()?;
        store.retract_losses()?;
        Ok(store)
    }

    /// Brings the record in line with `project`, and takes back the results that may yet change.
    fn reopen(&mut self, project: &Project) -> Result<(), Error> {
        let (plan, record) = (&project.plan, &mut self.run.record);
        (record.status, record.name) = (Status::Running, plan.name.clone());
        record.identity = project.identity.clone();
        (record.stages)
            .retain(|record| plan.stages().any(|stage| stage.name == record.header.stage));
        (self.run.tallies).retain(|name, _| plan.stages().any(|stage| stage.name == name));
        if record.digest.take().is_some() {
            // It is written again from the journal.
            let _ = fs::remove_file(self.run.dir.file(RESULT));
        }
        for at in 0..self.run.record.stages.len() {
            let recorded = &self.run.record.stages[at].header;
            let header = self.run.amended(recorded, &project.identity);
            if self.run.is_due(project, &header.stage) {
                self.run.record.stages[at].result = None;
            }
            if header != self.run.record.stages[at].header {
                self.set_header(header)?;
            }
        }
        Ok(())
    }

    /// Opens a stage in the journal.
    pub fn set_header(&mut self, header: Header) -> Result<(), Error> {
        self.append(&Record::Header(header.clone()))?;
        let is_recut = (self.run.stage(&header.stage))
            .is_some_and(|stage| !stage.header.has_same_cut(&header));
        if is_recut {
            self.run.tallies.remove(&header.stage);
        }
        self.run.set_header(header);
        Ok(())
    }

    /// The run so far, without this leg's own record.
    pub fn run(&self) -> &Stored {
        &self.run
    }

    pub fn dir(&self) -> &RunDir {
        &self.run.dir
    }

    /// An agent's segments and busy seconds in this leg, in which it has had one device.
    pub fn work_of(&self, agent: &AgentRun) -> (u64, f64) {
        let before = (self.inherited.get(&agent.stage)).and_then(|stage| stage.get(&agent.name));
        let (all, before) = (
            self.run.tally(&agent.stage).of(&agent.name),
            before.unwrap_or(&(0, 0.0)),
        );
        (all.0 - before.0, all.1 - before.1)
    }

    /// Rewrites `run.json`.
    pub fn save(&mut self) -> Result<(), Error> {
        self.background.wait()?;
        let (text, record) = (self.record_text()?, &self.run.record);
        if record.status != Status::Running {
            let stages = record.stages.iter().map(|stage| &*stage.header.stage);
            checksums::write(&self.run.dir, &text, stages)?;
        }
        self.run.dir.write(RECORD, &text)
    }

    /// The same on another thread, so that leases do not wait for the disk.
    pub fn save_in_background(&mut self) -> Result<(), Error> {
        if self.background.is_behind() {
            return Ok(());
        }
        let (text, dir) = (self.record_text()?, self.run.dir.clone());
        self.background.add(move || dir.write(RECORD, &text))
    }

    /// Rewrites `live.json` on that thread too.
    pub fn save_live(&self, live: Live) -> Result<(), Error> {
        if self.background.is_behind() {
            return Ok(());
        }
        let dir = self.run.dir.clone();
        self.background.add(move || {
            dir.write_live(&live);
            Ok(())
        })
    }

    /// Takes out of `text` what an anonymous run hides.
    pub fn redact(&self, text: &mut String) {
        self.redactor.redact(text);
    }

    pub fn set_drained(&mut self, names: &BTreeSet<String>) {
        self.run.record.drained.clone_from(names);
    }

    /// Stores the plan that the leg continues with.
    pub fn replace_plan(&mut self, project: &Project) -> Result<(), Error> {
        self.redactor.add_nodes(&project.plan);
        let yaml = plan_text(&mut self.run, &project.plan, &self.redactor)?;
        self.run.record.name.clone_from(&project.plan.name);
        if !self.redactor.is_on() {
            let provenance = &mut self.leg.provenance;
            provenance.plan = project.file().or(provenance.plan.take());
            provenance.sets.clone_from(&project.sets);
        }
        self.run.dir.write(PLAN, &yaml)
    }

    fn record_text(&mut self) -> std::io::Result<String> {
        self.run.record.legs.push(self.leg.clone());
        let text = dir::json(&self.run.record);
        self.run.record.legs.pop();
        text
    }

    /// Stores the record that an agent's process has sent, in place of what it sent before.
    pub fn save_agent_record(
        &mut self,
        name: &str,
        node: &str,
        mut process: Process,
    ) -> Result<(), Error> {
        self.redactor.add_name(&process.host);
        self.redactor.redact(&mut process.host);
        self.redactor.redact(&mut process.kernel.name);
        let path = self.run.dir.file(AGENTS).join(format!("{name}.json"));
        let mut processes =
            dir::read(&path).map_or(Vec::new(), |record: AgentRecord| record.processes);
        let key = |process: &Process| (process.pid, process.started.clone(), process.stage.clone());
        processes.retain(|other| key(other) != key(&process));
        processes.push(process);
        let record = AgentRecord {
            version: FORMAT_VERSION,
            name: name.into(),
            node: node.into(),
            processes,
        };
        dir::replace(&path, &dir::json(&record)?, false).map_err(Error::writing(&path))
    }

    /// Ends the leg. If the record cannot be written, the run has failed, whatever `status` says.
    pub fn end(mut self, status: Status, ending: Option<String>) -> Stored {
        (self.run.record.status, self.leg.ending) = (status, ending);
        self.leg
            .ending
            .iter_mut()
            .for_each(|ending| self.redactor.redact(ending));
        // If a write has failed, so will the last one.
        let _ = self.background.wait();
        let _ = fs::remove_file(self.run.dir.file(LIVE));
        if let Err(error) =
            (self.sync().and_then(|()| self.move_incoming())).and_then(|()| self.save())
        {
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

fn plan_text(run: &mut Stored, plan: &Plan, redactor: &Redactor) -> std::io::Result<String> {
    let redacted = redactor.plan(plan);
    run.record.plan_is_cut = redacted != *plan;
    let yaml = plan::to_yaml(&redacted).map_err(std::io::Error::other)?;
    Ok(redact::heading(&run.record).to_owned() + &yaml)
}

fn provenance(project: &Project, run: &Stored, redactor: &Redactor) -> Provenance {
    use std::env::{self, consts};
    let open = Provenance {
        hetmr: crate::BUILD.into(),
        platform: format!("{} {}", consts::ARCH, consts::OS),
        started: machine::timestamp(),
        ..Provenance::default()
    };
    match redactor.is_on() {
        true => open,
        false => Provenance {
            host: machine::host(),
            command: (env::args_os().map(|word| word.to_string_lossy().into())).collect(),
            folder: project.folder.to_string_lossy().into(),
            origins: project.origins(),
            sets: project.sets.clone(),
            plan: project
                .file()
                .or_else(|| run.record.legs.last()?.provenance.plan.clone()),
            ..open
        },
    }
}
