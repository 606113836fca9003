//! Gives a live run another plan of the same problem.

use hetmr_schemas::diff::{Change, Class};
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::{Limits, ToAgent};

use super::Driver;
use super::commands::Outcome;
use crate::dag::Dag;
use crate::format::{abridged, as_written, counted};
use crate::inputs::Project;
use crate::scheduler::Event;
use crate::{Error, Reply, RunEvent};

/// How many keys a refusal lists.
const LISTED_MAX: usize = 10;

impl Driver<'_> {
    pub(super) fn apply(&mut self, mut next: Project) -> Outcome {
        next.take_listings(self.project);
        if !next.is_named() {
            next.plan.name.clone_from(&self.project.plan.name);
        }
        let diff = crate::diff::of_projects(self.project, &next);
        let project = match self.check(&diff.changes, next) {
            Ok(project) if !diff.changes.is_empty() => &*self.projects.alloc(project),
            outcome => return Ok(outcome.map(|_| Reply::default())),
        };
        let before = std::mem::replace(&mut self.project, project);
        let (plan, secrets) = (&project.plan, project.secrets(project.plan.stages())?);
        self.store.replace_plan(project)?;
        self.context.emit(RunEvent::OnEnd(project.on_end()));
        let is_anonymous = self.store.run().record.anonymous;
        for change in &diff.changes {
            self.record_change(describe(change, is_anonymous), Some(&change.path))?;
        }
        // An agent reads these keys when it opens a stage, so it has to start again.
        let fixed = |plan: &Plan| Vec::from_iter(plan.stages().map(|it| fixed_keys(it.problem)));
        let must_restart = fixed(&before.plan) != fixed(plan);
        for stage in plan.stages() {
            if let Some(prepared) = self.prepared.get_mut(stage.name) {
                prepared.problem = stage.problem.clone();
            }
        }
        for (&id, open) in &mut self.open {
            let Some(stage) = plan.stages().find(|it| it.name == open.stage.name) else {
                continue;
            };
            (open.stage, open.job.problem) = (stage, stage.problem.clone());
            open.job.secrets = secrets.clone();
            open.scheduler.apply(plan, stage);
            for &agent in open.agents.keys() {
                self.fleet
                    .send(agent, &ToAgent::Limits(id, Limits::of(stage.problem)));
            }
        }
        for notice in self.fleet.apply(plan, must_restart) {
            self.notice(notice)?;
        }
        self.dag = Dag::compile(plan);
        Ok(Ok(Reply {
            agents: Vec::new(),
            diff: Some(diff),
        }))
    }

    /// The run's own inputs with the keys of `next`, or why the run cannot take those.
    fn check(&self, changes: &[Change], next: Project) -> Result<Project, Error> {
        let refused = Vec::from_iter(changes.iter().filter(|it| it.class == Class::Result));
        if !refused.is_empty() {
            let listed = refused.iter().take(LISTED_MAX);
            return Err(Error::Input(format!(
                "nothing was applied, because {} can change the result; a live run accepts only changes of \
                 class `schedule`{}",
                counted(refused.len() as u64, "change"),
                String::from_iter(listed.map(|it| format!("\n  {}", describe(it, false))))
            )));
        }
        let keys = [".secrets", ".resources.threads", ".resources.gpus"];
        let is_in_key = |it: &&Change| keys.iter().any(|key| it.path.ends_with(key));
        let has_cache =
            (self.project.plan.stages()).any(|it| it.problem.work().is_some_and(|it| it.cache));
        if let Some(change) = changes.iter().find(is_in_key).filter(|_| has_cache) {
            return Err(Error::Input(format!(
                "nothing was applied, because the cache depends on {}; stop the run, and resume it with this change",
                change.path
            )));
        }
        let project = self.project.with_keys_of(next);
        project.secrets(project.plan.stages())?;
        self.fleet.check(&project.plan).map_err(Error::Input)?;
        Ok(project)
    }

    /// Gives back the nodes that have been removed and have finished, and starts those that were added.
    pub(super) fn adjust_nodes(&mut self) -> Result<(), Error> {
        for node in self.fleet.release_nodes() {
            self.feed_all(&Event::Settled(node))?;
        }
        for name in self.fleet.start_new_nodes(self.context) {
            (self.open.values_mut()).for_each(|open| open.scheduler.add_node(&name));
            self.store.leg.dag =
                Dag::compile(&self.fleet.with_all_nodes(&self.project.plan, true)).export();
        }
        Ok(())
    }
}

fn describe(change: &Change, is_anonymous: bool) -> String {
    let path = &change.path;
    let [before, after] = [&change.before, &change.after].map(|it| abridged(&as_written(path, it)));
    match (change.before.is_null(), change.after.is_null()) {
        (true, _) if is_anonymous => format!("{path} was added"),
        (true, _) => format!("{path} was set to {after}"),
        (_, true) => format!("{path} was removed"),
        _ if is_anonymous => format!("{path} was changed"),
        _ => format!("{path} was changed from {before} to {after}"),
    }
}

/// `problem` without the keys that change while its agents continue.
fn fixed_keys(problem: &Problem) -> Problem {
    let mut problem = problem.clone();
    match &mut problem {
        Problem::Command(keys) => {
            (keys.work.timeout, keys.grace, keys.work.retries) = (None, None, 0);
            (keys.duplicates, keys.work.cost) = (false, None);
        }
        Problem::Kernel(keys) => (keys.duplicates, keys.work.retries) = (false, 0),
        _ => {}
    }
    problem
}
