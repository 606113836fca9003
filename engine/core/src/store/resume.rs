//! What a resume may change, and which stages it has yet to work on.

use hetmr_schemas::files::Manifest;
use hetmr_schemas::journal::Header;
use hetmr_schemas::plan::{Plan, problem_path};
use hetmr_schemas::result::Identity;

use super::Stored;
use crate::Error;
use crate::format::in_stage;
use crate::inputs::Project;
use crate::plan::identity;
use crate::scheduler::Coverage;
use crate::store::dir::{self, PLAN};

/// How many changed files are named.
const NAMED_MAX: usize = 5;

impl Stored {
    /// Fails unless `project` has this run's identity; or, if changes are to be accepted, one under
    /// which the finished segments keep their meaning. Says whether it differs.
    pub fn check_continues(&self, project: &Project, accept: bool) -> Result<bool, Error> {
        self.check_failures(&project.plan)?;
        let changes = self.changes(&project.identity);
        let is_amendable = |key: &str| {
            let mut begun = self
                .tallies
                .iter()
                .filter(|(_, tally)| !tally.counted.is_empty());
            let Some((name, key)) = begun.find_map(|(name, _)| Some((name, own_key(name, key)?)))
            else {
                return true;
            };
            (project.plan.stages())
                .any(|stage| stage.name == name && stage.problem.allows_mixing(key))
        };
        let plan = &project.plan;
        let is_done =
            self.result.is_some() && plan.stages().all(|stage| self.has_ended(plan, stage.name));
        let allows_mixing = !is_done && changes.iter().all(|(key, _)| is_amendable(key));
        if changes.is_empty() || (accept && allows_mixing) {
            return Ok(!changes.is_empty());
        }
        let own = self.dir.file(PLAN).display().to_string();
        let remedy = match allows_mixing {
            true if self.segments().1 == 0 => {
                "no segment is finished, so --accept-changes would start from the beginning".into()
            }
            true => format!(
                "add --accept-changes to keep the finished segments anyway, or continue without the changes with `resume --plan {own}`"
            ),
            false if is_done => "it has nothing left to compute, so start a new run".into(),
            false => format!(
                "the finished segments would no longer be valid, so start a new run, or continue without the changes with `resume --plan {own}`"
            ),
        };
        let phrases = changes.into_iter().map(|(_, phrase)| phrase);
        let phrases = phrases
            .chain(self.changed_files(project))
            .chain(project.sources());
        Err(Error::Input(format!(
            "cannot resume {} with a different problem: {}; {remedy}",
            self.dir,
            Vec::from_iter(phrases).join("; ")
        )))
    }

    /// Fails if a stage has more failed segments than `plan` allows, and they are not tried again.
    fn check_failures(&self, plan: &Plan) -> Result<(), Error> {
        for stage in plan.stages() {
            let counted = self.tally(stage.name).counted.len();
            let kept = self.done_positions(plan, stage.name).len() - counted;
            if kept > stage.problem.work().map_or(0, |work| work.max_failures) {
                return Err(Error::Input(format!(
                    "cannot resume {}: the `max_failures` of stage {} must be at least {kept}, because a \
                     later stage has used its result without the segments that failed",
                    self.dir, stage.name
                )));
            }
        }
        Ok(())
    }

    /// How `wanted` differs from the run's identity. Without `run.json`, only the stages in the
    /// journal are known.
    pub fn changes(&self, wanted: &Identity) -> Vec<(String, String)> {
        let (mut before, mut after) = (self.record.identity.clone(), wanted.clone());
        let headers = || self.record.stages.iter().map(|stage| &stage.header);
        if before.is_empty() {
            after.retain(|key, _| headers().any(|header| own_key(&header.stage, key).is_some()));
        }
        for header in headers() {
            before.retain(|key, _| own_key(&header.stage, key).is_none());
            before.extend(header.identity.clone());
        }
        identity::changes(&before, &after)
    }

    /// Which files of a folder or a pattern have changed.
    fn changed_files(&self, project: &Project) -> Option<String> {
        let mut names = Vec::new();
        for stage in project.plan.stages() {
            let Ok(Manifest { bundles, .. }) =
                dir::read(&self.dir.file(&dir::manifest(stage.name)))
            else {
                continue;
            };
            for (key, now) in project.bundles(stage.name).into_iter().flatten() {
                let Some(then) = bundles
                    .get(key)
                    .filter(|then| then.files.len() + now.files.len() > 2)
                else {
                    continue;
                };
                for (these, those) in [(&now.files, &then.files), (&then.files, &now.files)] {
                    let differing = these.iter().filter(|file| {
                        let mirrored = those.binary_search_by(|other| other.name.cmp(&file.name));
                        !mirrored.is_ok_and(|at| {
                            (those[at].bytes, &those[at].sha256) == (file.bytes, &file.sha256)
                        })
                    });
                    names.extend(differing.take(NAMED_MAX).map(|file| file.name.clone()));
                }
            }
        }
        names.sort();
        names.dedup();
        names.truncate(NAMED_MAX);
        (!names.is_empty()).then(|| format!("look at {}", names.join(", ")))
    }

    /// The header under which a stage continues, given the one that a new run would have.
    pub fn header_for(&self, fresh: &Header) -> Result<Header, Error> {
        let Some(recorded) = self.stage(&fresh.stage).map(|stage| &stage.header) else {
            return Ok(fresh.clone());
        };
        if recorded.has_same_cut(fresh) {
            Ok(self.amended(recorded, &fresh.identity))
        } else if self.tally(&fresh.stage).counted.is_empty() {
            let revision = recorded.revision.saturating_add(1);
            Ok(Header {
                revision,
                ..fresh.clone()
            })
        } else {
            let cut = |header: &Header| {
                format!("{} in {} segments", header.shape.cut, header.shape.segments)
            };
            let (then, now) = (cut(recorded), cut(fresh));
            let change = format!(
                "its items or segments would change, so the finished ones would no longer be valid; \
                 start a new run (they were {then}, and would be {now})"
            );
            let (dir, change) = (&self.dir, in_stage(&fresh.stage, &change));
            Err(Error::Input(format!("cannot resume {dir}: {change}")))
        }
    }

    /// `pinned`, under its stage's part of `identity`.
    pub(super) fn amended(&self, recorded: &Header, identity: &Identity) -> Header {
        let mut identity = identity.clone();
        identity.retain(|key, _| own_key(&recorded.stage, key).is_some());
        let changes = identity::changes(&recorded.identity, &identity);
        // How many may fail changes no segment's value.
        let alters = changes
            .iter()
            .any(|(key, _)| !key.ends_with(".max_failures"));
        Header {
            identity,
            revision: recorded
                .revision
                .saturating_add(u32::from(!changes.is_empty())),
            mixed: recorded.mixed || (alters && !self.tally(&recorded.stage).counted.is_empty()),
            ..recorded.clone()
        }
    }

    /// The positions of a stage that need no more work. Failed segments are tried again, unless a
    /// later stage has built on the result that lacks them.
    pub fn done_positions(&self, plan: &Plan, stage: &str) -> Coverage {
        let mut later = plan
            .stages()
            .filter(|later| later.needs.iter().any(|need| need == stage));
        match later.any(|later| !self.tally(later.name).counted.is_empty()) {
            true => self.tally(stage).settled(),
            false => self.tally(stage).counted.clone(),
        }
    }

    /// Whether a leg under `project` opens a stage: it has not ended, or its inputs are to be listed
    /// anew.
    pub fn is_due(&self, project: &Project, stage: &str) -> bool {
        let is_amended = |header: &Header| self.amended(header, &project.identity) != *header;
        !self.has_ended(&project.plan, stage)
            || self.stage(stage).is_some_and(|it| is_amended(&it.header))
    }

    /// Whether a stage has its result, and no segment to try again.
    pub fn has_ended(&self, plan: &Plan, stage: &str) -> bool {
        self.stage(stage).is_some_and(|record| {
            record.result.is_some()
                && self.done_positions(plan, stage).len() == record.header.shape.segments
        })
    }
}

/// The part of an identity's `key` under the problem of `stage`, if it lies there.
fn own_key<'a>(stage: &str, key: &'a str) -> Option<&'a str> {
    key.strip_prefix(&problem_path(stage))?.strip_prefix('.')
}
