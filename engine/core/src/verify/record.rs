//! Holds the files of a run against one another. It runs nothing, and reads nothing outside the run.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hetmr_schemas::audit::Audit;
use hetmr_schemas::files::{File, Manifest, stays_inside};
use hetmr_schemas::plan::StageRef;
use hetmr_schemas::run::{RunRecord, StageRecord, Status};
use walkdir::WalkDir;

use crate::Error;
use crate::format::{abridged, counted, qualified};
use crate::inputs::Project;
use crate::plan::identity;
use crate::store::Stored;
use crate::store::dir::{self, CHECKSUMS, JOURNAL, PLAN, RECORD, RESULT, RunDir, checksums};

/// How many files are named for one kind of problem.
const NAMED_MAX: usize = 20;

/// Adds what it finds to `audit`. Gives the run unless its problem, its inputs or its answer is in doubt.
pub(super) fn check(dir: RunDir, audit: &mut Audit) -> Result<Option<Stored>, Error> {
    let entries = WalkDir::new(dir.path()).min_depth(1).into_iter().flatten();
    let odd = entries.filter(|entry| !entry.file_type().is_file() && !entry.file_type().is_dir());
    let named = |entry: walkdir::DirEntry| {
        format!(
            "{} is a link or a device, which is not allowed in a run directory",
            entry.path().display()
        )
    };
    audit.problems.extend(odd.take(NAMED_MAX).map(named));
    if !audit.problems.is_empty() {
        return Ok(None);
    }
    let read = dir::read::<RunRecord>(&dir.file(RECORD))
        .and_then(|record| Ok((record.status, Stored::read(dir.clone())?)));
    let (status, run) = match read {
        Err(newer @ Error::Newer(..)) => return Err(newer),
        Err(error) => {
            audit.problems.push(error.to_string());
            return Ok(None);
        }
        Ok(read) => read,
    };
    check_journal(&run, status, audit);
    check_manifests(&run, audit);
    match Project::of_run(&dir) {
        Ok(project) if check_identity(&run, &project, audit) => {
            check_results(&run, status, &project, audit)
        }
        Ok(_) => {}
        Err(error) => audit.problems.push(error.to_string()),
    }
    let is_valid = audit.problems.is_empty();
    check_outputs(&run, audit);
    // An engine that was killed has left none.
    if status != Status::Running {
        check_checksums(&dir, audit);
    }
    audit.warnings.extend(run.record.mixed.then(|| {
        "the run is mixed: some segments were computed before a change accepted with --accept-changes".into()
    }));
    audit.digest = run.record.digest.clone();
    Ok(is_valid.then_some(run))
}

fn check_journal(run: &Stored, status: Status, audit: &mut Audit) {
    // Damage that a later leg made good stays in the journal; the checksums tell it from an edit.
    audit.warnings.extend(
        run.notices
            .iter()
            .filter(|notice| notice.contains(JOURNAL))
            .cloned(),
    );
    let (all, done) = run.segments();
    let failed: u64 = run
        .tallies
        .values()
        .map(|tally| tally.failed.len() as u64)
        .sum();
    let lacking = all.saturating_sub(done).saturating_sub(failed);
    if status == Status::Complete && lacking > 0 {
        let (journal, lacking) = (run.dir.file(JOURNAL), counted(lacking, "segment"));
        return (audit.problems).push(format!(
            "{} has no valid answer for {lacking}",
            journal.display()
        ));
    }
    let unneeded: u64 = run.tallies.values().map(|it| it.unneeded_segments()).sum();
    let rest = (unneeded > 0).then(|| format!("; `until` did not need {unneeded}"));
    audit.passed.push(format!(
        "{} of {} were counted, each exactly once{}",
        done.saturating_sub(unneeded),
        counted(all, "segment"),
        rest.unwrap_or_default()
    ));
    if status != Status::Complete {
        audit
            .warnings
            .push("the run is not complete, so it has no result to check".into());
    }
    if failed > 0 {
        audit.warnings.push(format!(
            "{} failed after all retries",
            counted(failed, "segment")
        ));
    }
}

fn check_manifests(run: &Stored, audit: &mut Audit) {
    let (mut files, before) = (BTreeMap::new(), audit.problems.len());
    for stage in &run.record.stages {
        let path = run.dir.file(&dir::manifest(&stage.header.stage));
        let bundles = match dir::read::<Manifest>(&path) {
            Ok(manifest) => manifest.bundles,
            Err(_) if !path.exists() => continue,
            Err(error) => return audit.problems.push(error.to_string()),
        };
        for (key, bundle) in bundles {
            if bundle.folder.is_empty() {
                let (key, many) = (
                    qualified(&stage.header.stage, &key),
                    counted(bundle.files.len() as u64, "file"),
                );
                (audit.warnings).push(format!(
                    "{key} was read in place, so the run records only the names and sizes of its {many}"
                ));
            } else if bundle.folder.starts_with(dir::INPUTS) {
                let place = |file: &File| crate::inputs::place(&bundle.folder, &file.name);
                files.extend(bundle.files.into_iter().map(|file| (place(&file), file)));
            }
        }
    }
    let mismatches = files
        .iter()
        .filter_map(|(place, file)| mismatch(&run.dir.path(), place.as_deref(), file));
    audit.problems.extend(mismatches.take(NAMED_MAX));
    if !files.is_empty() && audit.problems.len() == before {
        audit.passed.push(format!(
            "the hashes of {} match",
            counted(files.len() as u64, "input")
        ));
    }
}

/// What is wrong with the file that should be `file`, at `place` under `folder`.
fn mismatch(folder: &Path, place: Option<&str>, file: &File) -> Option<String> {
    let Some(path) = place
        .filter(|place| stays_inside(place))
        .map(|place| folder.join(place))
    else {
        return Some(format!(
            "the record names a file {:?}, which lies outside the run",
            file.name
        ));
    };
    checksums::mismatch(&path, &file.sha256)
}

/// Says whether `plan.yaml` and the inputs are the problem that was run.
fn check_identity(run: &Stored, project: &Project, audit: &mut Audit) -> bool {
    let mut changes = identity::changes(&run.record.identity, &project.identity);
    // The journal has its own copy, which outranks that of `run.json`.
    changes.extend(run.changes(&project.identity));
    changes.sort();
    changes.dedup();
    let plan = run.dir.file(PLAN);
    let told = changes.iter().map(|(_, how)| {
        format!(
            "{} does not match the problem that was run: {how}",
            plan.display()
        )
    });
    audit.problems.extend(told);
    if changes.is_empty() {
        audit
            .passed
            .push(format!("{PLAN} matches the problem that was run"));
    }
    changes.is_empty()
}

fn check_results(run: &Stored, status: Status, project: &Project, audit: &mut Audit) {
    let before = audit.problems.len();
    for stage in project.plan.stages() {
        let checked = match run
            .stage(stage.name)
            .filter(|record| record.result.is_some())
        {
            Some(record) => check_stage(run, project, stage, record),
            None if status == Status::Complete => {
                Err(Error::Run(format!("{RECORD} lacks the result of a stage")))
            }
            None => Ok(()),
        };
        audit
            .problems
            .extend(checked.err().map(|error| error.to_string()));
    }
    audit
        .warnings
        .extend(run.summary(Some(&project.plan)).mismatches);
    if status != Status::Complete || audit.problems.len() > before {
        return;
    }
    let (path, due) = (
        run.dir.file(RESULT),
        dir::json(&run.result_file()).unwrap_or_default(),
    );
    match (fs::read(&path), &run.result) {
        (Err(error), _) => audit
            .problems
            .push(Error::reading(&path)(error).to_string()),
        (Ok(bytes), _) if bytes != due.as_bytes() => {
            (audit.problems).push(format!(
                "{} is not what the journal reduces to",
                path.display()
            ));
        }
        (_, None) => {
            (audit.problems).push(format!("{RECORD} does not have the digest of {RESULT}"))
        }
        _ => audit
            .passed
            .push(format!("the journal reduces to {RESULT}")),
    }
}

fn check_stage(
    run: &Stored,
    project: &Project,
    stage: StageRef,
    record: &StageRecord,
) -> Result<(), Error> {
    let (prepared, made) = (
        project.stage(stage, Some(run.earlier_stages()))?,
        tempfile::tempdir()?,
    );
    run.header_for(&prepared.header)?;
    let reduced = run.reduce(stage.name, &*prepared.workload, made.path())?;
    let stored = record.result.clone().unwrap_or_default();
    let mut fields = reduced.keys().chain(stored.keys());
    match fields.find(|field| reduced.get(*field) != stored.get(*field)) {
        None => Ok(()),
        Some(field) => {
            let [reduced, stored] = [&reduced, &stored]
                .map(|fields| fields.get(field).map_or("nothing".into(), abridged));
            let field = qualified(stage.name, field);
            Err(Error::Run(format!(
                "{JOURNAL} reduces {field} to {reduced}, but the run has {stored}"
            )))
        }
    }
}

fn check_outputs(run: &Stored, audit: &mut Audit) {
    let (mut mismatches, mut checked) = (Vec::new(), 0);
    for stage in &run.record.stages {
        let (name, folder) = (&stage.header.stage, run.dir.outputs(&stage.header.stage));
        // The journal outranks `run.json`.
        let files = stage
            .outputs
            .iter()
            .cloned()
            .chain(run.placed_outputs(name));
        let files: BTreeMap<_, _> = files.map(|file| (file.name.clone(), file)).collect();
        checked += files.len() as u64;
        mismatches.extend(
            files
                .values()
                .filter_map(|file| mismatch(&folder, Some(&file.name), file)),
        );
    }
    if checked > 0 && mismatches.is_empty() {
        audit.passed.push(format!(
            "the hashes of {} match",
            counted(checked, "output")
        ));
    }
    audit
        .problems
        .extend(mismatches.into_iter().take(NAMED_MAX));
}

fn check_checksums(dir: &RunDir, audit: &mut Audit) {
    let mismatches = checksums::mismatches(dir);
    if mismatches.is_empty() {
        audit
            .passed
            .push(format!("the run's files match the hashes in {CHECKSUMS}"));
    }
    for (name, mismatch) in mismatches.into_iter().take(NAMED_MAX) {
        // Its problem has been checked, and the rest of it may be changed for a resume.
        match name == PLAN {
            true => audit.warnings.push(mismatch),
            false => audit.problems.push(mismatch),
        }
    }
}
