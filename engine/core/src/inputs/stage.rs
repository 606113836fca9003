//! One stage of a project, ready to be cut, given to agents and finished.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hetmr_kernels::{Folder, Inputs, Workload};
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::{self, sha256};
use hetmr_schemas::files::{File, INCOMING, Manifest, PREPARED};
use hetmr_schemas::journal::Header;
use hetmr_schemas::node::Node;
use hetmr_schemas::order::Order;
use hetmr_schemas::plan::{StageRef, problem_path};
use hetmr_schemas::problem::{Problem, SourceKind};
use hetmr_schemas::protocol::agent::{Allotment, Secrets, StageSpec};
use hetmr_schemas::run::RunRecord;

use super::upstream::{Upstream, absolute};
use super::{Project, root_on};
use crate::Error;
use crate::inputs::Bundles;
use crate::plan;
use crate::store::dir::{self, RunDir};

/// A stage whose inputs are all there.
pub struct Stage {
    pub problem: Problem,
    pub workload: Box<dyn Workload>,
    /// By segment, where they are known.
    pub costs: Option<Vec<f32>>,
    /// The header that it gets in a new run.
    pub header: Header,
    /// With the absolute folder that each bundle was found in.
    pub inputs: Inputs,
}

impl Stage {
    /// Writes what the workload has built from its inputs, if anything, for its agents. Tells
    /// `offer` the file's hash and path.
    pub fn write_prepared(
        &self,
        dir: &RunDir,
        offer: impl FnOnce(&str, PathBuf),
    ) -> Result<Option<File>, Error> {
        let Some(content) = self.workload.prepared() else {
            return Ok(None);
        };
        let name = format!("{INCOMING}/{PREPARED}-{}", self.header.stage);
        let (bytes, sha256) = std::fs::create_dir_all(dir.file(INCOMING))
            .and_then(|()| std::fs::File::create_new(dir.file(&name)))
            .and_then(|file| digest::copy(content, file))
            .map_err(Error::writing(&dir.file(&name)))?;
        offer(&sha256, dir.anchor().join(&name));
        Ok(Some(File {
            name,
            bytes,
            sha256,
            executable: false,
            modified: None,
        }))
    }
}

impl Project {
    /// What `stage` reads, as far as it is there before any work.
    pub(super) fn inputs(&self, stage: &str) -> Inputs {
        Inputs {
            bundles: Arc::new(self.bundles.get(stage).cloned().unwrap_or_default()),
            results: BTreeMap::new(),
            file_store: Arc::new(Folder(PathBuf::new())),
        }
    }

    /// Whether `stage` can be prepared with no run and no node.
    pub fn is_independent(&self, stage: StageRef) -> bool {
        let uses = plan::analyze(&mut stage.problem.clone()).stage_fields;
        uses.is_empty() && !self.unlisted.contains_key(stage.name)
    }

    /// Prepares `stage`, with what it uses of earlier stages from `run`.
    pub fn stage(
        &self,
        stage: StageRef,
        run: Option<(&RunDir, &RunRecord)>,
    ) -> Result<Stage, Error> {
        self.prepare(stage, self.inputs(stage.name), run)
    }

    /// As [`Self::stage`], but from the run's copies of the inputs, whose originals may have changed.
    pub fn stage_in(&self, stage: StageRef, run: (&RunDir, &RunRecord)) -> Result<Stage, Error> {
        let mut inputs = self.inputs(stage.name);
        for (key, bundle) in Arc::make_mut(&mut inputs.bundles) {
            if let Some(root) = self.copy_folders.get(&(stage.name.into(), key.clone())) {
                bundle.folder = absolute(&run.0.file(root))?;
            }
        }
        self.prepare(stage, inputs, Some(run))
    }

    fn prepare(
        &self,
        stage: StageRef,
        mut inputs: Inputs,
        run: Option<(&RunDir, &RunRecord)>,
    ) -> Result<Stage, Error> {
        if let Some(super::Unlisted { why, .. }) = self.unlisted.get(stage.name) {
            return Err(Error::Input(why.clone()));
        }
        let (problem, upstream) = (stage.problem.clone(), Upstream::of(stage, run)?);
        Arc::make_mut(&mut inputs.bundles).extend(upstream.bundles);
        inputs.results = upstream.results;
        let own = format!("{}.", problem_path(stage.name));
        let workload = hetmr_kernels::workload(&problem, inputs.clone());
        let (costs, workload) = match workload.and_then(|it| Ok((it.costs()?, it))) {
            Err(hetmr_kernels::Error::Key { key, problem }) => {
                let place = self.loaded.place(&(own + &key));
                return Err(Error::Input(format!("{place}: {problem}")));
            }
            other => other?,
        };
        // A stored run keeps the reading that it began with.
        let has_begun = match self.is_independent(stage) {
            true => self.loaded.path.parent().is_some_and(RunDir::holds_a_run),
            false => run.is_some_and(|(_, record)| record.stage(stage.name).is_some()),
        };
        if let Some(problem) = workload.ambiguity().filter(|_| !has_begun) {
            return Err(Error::Input(problem));
        }
        let mut identity = self.identity.clone();
        identity.retain(|key, _| key.starts_with(&own));
        let header = Header {
            version: FORMAT_VERSION,
            stage: stage.name.into(),
            identity,
            shape: workload.shape(),
            order: Order::from(&self.plan.solver),
            revision: 0,
            mixed: false,
        };
        Ok(Stage {
            problem,
            workload,
            costs,
            header,
            inputs,
        })
    }

    /// Lists a stage's inputs in `dir`, for its agents and for the record. `is_copied` says whether the
    /// inputs have been copied there. Tells `offer` the hash and path of each file that agents may ask for.
    pub fn write_manifest(
        &self,
        stage: &Stage,
        dir: &RunDir,
        is_copied: bool,
        mut offer: impl FnMut(&str, PathBuf),
    ) -> Result<Option<File>, Error> {
        let (name, root) = (&stage.header.stage, absolute(&dir.path())?);
        let mut bundles = Bundles::clone(&stage.inputs.bundles);
        for (key, bundle) in &mut bundles {
            let copy = self
                .copy_folders
                .get(&(name.clone(), key.clone()))
                .filter(|_| is_copied);
            let inside = Path::new(&bundle.folder)
                .strip_prefix(&root)
                .ok()
                .and_then(Path::to_str);
            let is_in_place = bundle.files.iter().any(|file| file.sha256.is_empty());
            bundle.folder = match (is_in_place, copy.map(String::as_str).or(inside)) {
                (true, _) => String::new(),
                (false, folder) => folder.unwrap_or(&bundle.folder).into(),
            };
            for file in bundle.files.iter().filter(|_| !is_in_place) {
                offer(
                    &file.sha256,
                    dir.anchor().join(&bundle.folder).join(&file.name),
                );
            }
        }
        if bundles.is_empty() {
            return Ok(None);
        }
        let text = dir::json(&Manifest {
            version: FORMAT_VERSION,
            bundles,
        })?;
        let file = File {
            name: dir::manifest(name),
            bytes: text.len() as u64,
            sha256: sha256(text.as_bytes()),
            ..File::default()
        };
        dir.write(&file.name, &text)?;
        offer(&file.sha256, dir.anchor().join(&file.name));
        Ok(Some(file))
    }

    /// The job of `stage` under `header`, before it is addressed to an agent.
    pub fn job(
        &self,
        stage: &Stage,
        header: &Header,
        dir: &RunDir,
        manifest: Option<File>,
    ) -> Result<StageSpec, Error> {
        let mut shape = header.shape.clone();
        // That is the plan's to change; the rest gives positions their meaning.
        shape.duplicates = stage.header.shape.duplicates;
        Ok(StageSpec {
            stage: header.stage.clone(),
            problem: stage.problem.clone(),
            shape,
            order: header.order,
            run_dir: dir.anchor().into(),
            manifest,
            prepared: None,
            results: stage.inputs.results.clone(),
            reused: Vec::new(),
            agent: String::new(),
            allotment: Allotment::default(),
            vars: BTreeMap::new(),
            cwd: None,
            fpga_binary: None,
            secrets: self.secrets(self.plan.stages())?,
            watched: false,
        })
    }

    /// `job` for one agent of `node`. On this machine, a node's relative paths start at the plan.
    pub fn job_for_agent(&self, job: &StageSpec, agent: &str, node: &Node) -> StageSpec {
        let there = |path: &str| match node.is_plain() {
            true => self.here(path),
            false => path.into(),
        };
        let mut job = StageSpec {
            agent: agent.into(),
            vars: node.vars.clone(),
            cwd: node.cwd.as_deref().map(there),
            fpga_binary: node.fpga_binary.as_deref().map(there),
            ..job.clone()
        };
        let work = job.problem.work().cloned();
        for source in job.problem.sources() {
            if let SourceKind::Glob {
                root: Some(root),
                send: false,
                ..
            } = source.kind
                && let Some(folder) = work.as_ref().and_then(|work| root_on(node, root, work))
            {
                *root = there(&folder).to_string_lossy().into();
            }
        }
        job
    }

    /// The values of the secrets of `stages`. An agent on this machine inherits them all, so every
    /// job has them all to mask.
    pub fn secrets<'a>(
        &self,
        stages: impl Iterator<Item = StageRef<'a>>,
    ) -> Result<Secrets, Error> {
        let value = |name: &String| match std::env::var(name) {
            Ok(value) if !value.is_empty() => Ok((name.clone(), value)),
            _ => Err(Error::Input(format!(
                "the plan needs the secret {name}: set it in the environment"
            ))),
        };
        let names = stages.flat_map(|stage| stage.problem.secrets());
        names.map(value).collect::<Result<_, _>>().map(Secrets)
    }
}
