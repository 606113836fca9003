//! Computes a run again, whole or in part, as a second run whose leases keep within the answers of
//! the first. So each of those can be held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Instant;

use hetmr_schemas::audit::Audit;
use hetmr_schemas::device::Device;
use hetmr_schemas::diff;
use hetmr_schemas::journal::Counted;
use hetmr_schemas::node::{Cpus, CpusWord, Gpus, GpusWord, OpenclDevices};
use hetmr_schemas::plan::{StageRef, Tolerance};
use hetmr_schemas::run::Status;
use rand::SeedableRng;
use tempfile::TempDir;

use super::compare::{self, Checker, Pair, Pairs};
use super::{Recompute, ReproduceOptions};
use crate::context::Context;
use crate::diff::Ignore;
use crate::diff::answer::{self, Comparison};
use crate::format::counted;
use crate::inputs::Project;
use crate::run::{self, Destination, LegOptions, Replay};
use crate::store::Stored;
use crate::store::dir::RunDir;
use crate::{Error, store::journal};

pub(super) fn reproduce(
    run: &Stored,
    options: &ReproduceOptions,
    mut ignore: Ignore,
    audit: &mut Audit,
    context: &Context,
) -> Result<(), Error> {
    let out = options.out.as_deref();
    if run.record.status != Status::Complete {
        let dir = &run.dir;
        return Err(Error::Input(format!(
            "{dir} is not complete: resume it, or check its work with `verify --recompute`"
        )));
    }
    let (project, mut scratch) = (prepare(run, &options.with, audit)?, scratch()?);
    let mut stages = by_stage(answers(run, |_| true)?);
    let again = second_run(
        &project,
        run,
        &stages,
        false,
        out.unwrap_or(scratch.path()),
        context,
    );
    keep_logs(&mut scratch);
    let again = again?;
    compare::match_up(&mut stages, &again)?;
    audit.reproduced_digest = again.record.digest.clone();
    let is_same = audit.reproduced_digest == audit.digest;
    compare_answers(&project, run, &again, &stages, audit)?;

    let tolerance = project.plan.tolerance;
    if tolerance != Tolerance::default() && audit.disagreements.is_empty() {
        // The values of these files have just been judged, from the journals.
        let files = answer::collected(run).map(|((stage, name), _)| (stage.into(), name.into()));
        ignore.files.extend(files);
    }
    let comparison = Comparison::of(
        diff::Pair {
            before: run,
            after: &again,
        },
        tolerance,
        &ignore,
    );
    if comparison.same_result() {
        audit
            .passed
            .push(match (is_same, comparison.fields.is_empty()) {
                (true, _) => "the digest is the same".into(),
                (false, true) => "the result is the same, though the digest is not".into(),
                (false, false) => "the result agrees within the plan's tolerance".into(),
            });
        // A table lists the answers themselves, which the result does not cover.
        let is_tabled = |stage: StageRef| {
            let table = stage.problem.work().and_then(|work| work.table.as_ref());
            table.is_some_and(|name| !ignore.matches((stage.name, name)))
                && (audit.disagreements.iter()).any(|it| it.stage == stage.name)
        };
        if !project.plan.stages().any(is_tabled) {
            audit.warnings.append(&mut audit.problems);
        }
    }
    audit.problems.splice(..0, comparison.result_changes());
    audit.warnings.extend(comparison.notices);
    audit.outputs = comparison.outputs;
    let changes = answer::output_changes(&audit.outputs).into_iter();
    match options.outputs {
        true => audit.problems.extend(changes),
        false => audit
            .warnings
            .extend(changes.map(|it| it + "; --outputs makes this an error")),
    }
    audit.reproduced_dir = match out {
        Some(out) => Some(out.display().to_string()),
        None => (!audit.problems.is_empty()).then(|| scratch.keep().display().to_string()),
    };
    Ok(())
}

/// Computes `part` of the answers again.
pub(super) fn recompute(
    run: &Stored,
    part: f64,
    seed: u64,
    with: &Recompute,
    audit: &mut Audit,
    context: &Context,
) -> Result<(), Error> {
    let mut project = prepare(run, with, audit)?;
    let mut total = 0;
    journal::read(&run.dir, |it| {
        total += usize::from(it.agent != Counted::UNTIL)
    })?;
    let size = ((total as f64 * part).ceil() as usize).min(total);
    let chosen: BTreeSet<_> =
        rand::seq::index::sample(&mut rand_pcg::Pcg64::seed_from_u64(seed), total, size)
            .into_iter()
            .collect();
    let agents = run.record.legs.iter().flat_map(|leg| &leg.agents);
    let gpus: BTreeSet<_> = agents
        .filter(|agent| !matches!(agent.device, Device::Cpu(_)))
        .map(|agent| &agent.name)
        .collect();
    let sample = answers(run, |at| chosen.contains(&at))?.into_iter();
    let (of_gpus, of_cpus): (Vec<_>, Vec<_>) =
        sample.partition(|answer| gpus.contains(&answer.agent));

    let (nodes, mut on_the_same_kind) = (project.plan.nodes.clone(), 0);
    for (answers, was_on_gpus) in [(of_cpus, false), (of_gpus, true)]
        .into_iter()
        .filter(|group| !group.0.is_empty())
    {
        let (many, mut stages, mut scratch) = (answers.len(), by_stage(answers), scratch()?);
        for node in &mut project.plan.nodes {
            match was_on_gpus {
                true => {
                    node.gpus = Gpus::Word(GpusWord::None);
                    node.opencl = OpenclDevices::Listed(Vec::new());
                }
                false => node.cpus = Cpus::Word(CpusWord::None),
            }
        }
        let on_another_kind = second_run(&project, run, &stages, true, scratch.path(), context);
        project.plan.nodes = nodes.clone();
        let again = match on_another_kind {
            Err(Error::Input(_)) => {
                on_the_same_kind += many;
                second_run(&project, run, &stages, true, scratch.path(), context)
            }
            outcome => outcome,
        };
        keep_logs(&mut scratch);
        let again = again?;
        compare::match_up(&mut stages, &again)?;
        compare_answers(&project, run, &again, &stages, audit)?;
    }
    if audit.disagreements.is_empty() {
        audit.passed.push(format!(
            "the values of {size} of {} were recomputed and match (chosen by --seed {seed})",
            counted(total as u64, "answer")
        ));
    }
    audit
        .warnings
        .extend(answer::output_changes(&audit.outputs));
    if on_the_same_kind > 0 {
        audit.warnings.push(format!(
            "no other kind of device was available, so the same kind computed {} again",
            counted(on_the_same_kind as u64, "answer")
        ));
    }
    Ok(())
}

fn scratch() -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix("hetmr-again-").tempdir()
}

/// Keeps a second run in which a segment has failed, since the user has been sent to its log.
fn keep_logs(scratch: &mut TempDir) {
    let run = RunDir::existing(scratch.path()).and_then(Stored::read);
    let has_failure = |run: Stored| run.tallies.values().any(|tally| !tally.failed.is_empty());
    scratch.disable_cleanup(run.is_ok_and(has_failure));
}

/// The run's problem and inputs, on other nodes.
fn prepare(run: &Stored, with: &Recompute, audit: &mut Audit) -> Result<Project, Error> {
    let (plan, sets) = (with.plan.as_deref(), &with.overrides.sets);
    let project = Project::to_recompute(&run.dir, plan, sets)?;
    let changes: Vec<_> = run
        .changes(&project.identity)
        .into_iter()
        .map(|(_, how)| how)
        .collect();
    if !changes.is_empty() {
        return Err(Error::Input(format!(
            "that plan's problem differs from the run's: {}",
            changes.join("; ")
        )));
    }
    (audit.warnings).extend(plan.and_then(|plan| other_inputs(run, plan, sets)));
    if project
        .plan
        .stages()
        .any(|stage| stage.problem.work().is_some())
    {
        let warning = "a run holds its inputs, but not the programs, compilers and libraries that they call, whose versions may differ here";
        audit.warnings.push(warning.into());
    }
    if plan.is_none() && project.plan.nodes.iter().any(|node| !node.vars.is_empty()) {
        audit.warnings.push(
            "the `vars` of the run's nodes are used on this machine; use --plan or --set to change them"
                .into(),
        );
    }
    Ok(project)
}

/// A warning, if the inputs that `plan` names are not those of the run, which are used.
fn other_inputs(run: &Stored, plan: &Path, sets: &[String]) -> Option<String> {
    let how = match Project::load(plan, sets) {
        Ok(project) => {
            Vec::from_iter(run.changes(&project.identity).into_iter().map(|it| it.1)).join("; ")
        }
        Err(error) => error.to_string(),
    };
    let (plan, dir) = (plan.display(), run.dir.path());
    (!how.is_empty()).then(|| {
        format!(
            "the inputs of {plan} differ from the run's ({how}), so the run's copies were used; \
             `hetmr run {plan} --expect {}` tests the current files",
            dir.display()
        )
    })
}

/// The answers that are wanted, by their number in the journal.
fn answers(run: &Stored, is_wanted: impl Fn(usize) -> bool) -> Result<Vec<Counted>, Error> {
    let (mut answers, mut at) = (Vec::new(), 0);
    journal::read(&run.dir, |answer| {
        if answer.agent != Counted::UNTIL {
            answers.extend(is_wanted(at).then_some(answer));
            at += 1;
        }
    })?;
    Ok(answers)
}

fn by_stage(answers: Vec<Counted>) -> BTreeMap<String, Pairs> {
    let mut stages = BTreeMap::<_, Pairs>::new();
    for answer in answers {
        (stages.entry(answer.stage.clone()).or_default()).insert(answer.start, Pair::from(answer));
    }
    stages
}

fn second_run(
    project: &Project,
    run: &Stored,
    stages: &BTreeMap<String, Pairs>,
    is_sample: bool,
    out: &Path,
    context: &Context,
) -> Result<Stored, Error> {
    let ranges = |pairs: &Pairs| {
        pairs
            .iter()
            .map(|(&start, pair)| start..start + pair.then.segments)
            .collect()
    };
    let answers = stages
        .iter()
        .map(|(stage, pairs)| (stage.clone(), ranges(pairs)))
        .collect();
    let options = LegOptions {
        epoch: Instant::now(),
        limit_seconds: f64::INFINITY,
        accept_changes: false,
        expected: None,
        answer_events: false,
        anonymous: run.record.anonymous,
        fresh: true,
        from: Vec::new(),
        replay: Some(Replay {
            run,
            answers,
            is_sample,
        }),
    };
    let (again, _) = run::run(
        project,
        Destination::New(Some(out.into())),
        options,
        context,
    )?;
    match again.record.status {
        Status::Complete => Stored::read(again.dir),
        Status::Failed => Err(Error::Run(again.summary(None).reason.unwrap_or_default())),
        _ => Err(Error::Stopped),
    }
}

fn compare_answers(
    project: &Project,
    run: &Stored,
    again: &Stored,
    stages: &BTreeMap<String, Pairs>,
    audit: &mut Audit,
) -> Result<(), Error> {
    let known = audit.disagreements.len();
    for stage in project.plan.stages() {
        let (Some(pairs), Some(record)) = (stages.get(stage.name), run.stage(stage.name)) else {
            continue;
        };
        let (workload, tolerance) = (
            project.stage(stage, Some(run.earlier_stages()))?.workload,
            project.plan.tolerance,
        );
        let checker = Checker {
            stage,
            header: &record.header,
            workload: &*workload,
            tolerance,
            again,
        };
        audit.recomputed += pairs.len() as u64;
        audit
            .disagreements
            .extend(pairs.values().filter_map(|pair| checker.disagreement(pair)));
        let changed = pairs.values().flat_map(|pair| checker.other_outputs(pair));
        (audit.outputs.changed).extend(changed.map(|name| answer::path((stage.name, name))));
    }
    let mut by_agent = BTreeMap::<_, u64>::new();
    (audit.disagreements[known..].iter())
        .for_each(|found| *by_agent.entry(&found.agent).or_default() += 1);
    let by_agent_sentences = by_agent.into_iter().map(|(agent, many)| {
        format!(
            "{} of {agent} differed when recomputed",
            counted(many, "answer")
        )
    });
    audit.problems.extend(by_agent_sentences);
    Ok(())
}
