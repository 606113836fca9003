//! The key of a program: all that the plan lets it see, other than its item.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::node::Node;
use hetmr_schemas::own::{Devices, GpuShare, Threads};
use hetmr_schemas::plan::problem_path;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::result::Identity;
use serde_json::json;

use super::Scripts;
use crate::inputs::{Project, Stage, root_on};

/// The keys of class `result` that a program cannot see, or that its items stand for. Any other
/// key, also one that is added later, is part of the program's key.
const NOT_THE_PROGRAM: [&str; 6] = ["each", "items", "reduce", "table", "until", "max_failures"];

/// The part of `identity` that is the program of `stage`, by paths under its problem.
pub(super) fn program_identity(identity: &Identity, stage: &str) -> Identity {
    let prefix = problem_path(stage) + ".";
    let own = identity.iter().filter_map(|(path, value)| {
        let key = path.strip_prefix(&prefix)?;
        let first = key.split(['.', '[']).next()?;
        (!NOT_THE_PROGRAM.contains(&first)).then(|| (key.into(), value.clone()))
    });
    own.collect()
}

/// The keys of one stage's program. Nodes may give it different variables and folders, so there is
/// one for each node and kind of device. An answer can be reused if some node would give its key.
pub struct ProgramKeys(String);

impl ProgramKeys {
    /// Nothing, unless the stage has `cache`.
    pub fn of(stage: &Stage) -> Option<Self> {
        let catalog = stage.workload.catalog().filter(|it| it.work.cache)?;
        let mut bundles = Vec::from_iter(
            (stage.inputs.bundles.iter())
                .filter(|(key, _)| !key.starts_with("each."))
                .map(|(key, bundle)| match key.starts_with("stages.") {
                    true => json!((key, &bundle.files)).to_string(),
                    // The order of `inputs` means nothing.
                    false => json!(bundle.files).to_string(),
                }),
        );
        bundles.sort();
        let mut secrets = stage.problem.secrets().to_vec();
        secrets.sort();
        // An entry without records holds a reduced value, which must not lie across a count at
        // which `until` is judged.
        let reducers =
            (!catalog.keeps_records).then_some((&catalog.reduce, catalog.work.until.is_some()));
        let all = json!({
            "version": Vec::from_iter(stage.header.shape.cut.split('/').take(2)),
            "program": program_identity(&stage.header.identity, &stage.header.stage),
            "files": bundles,
            "results": stage.inputs.results,
            "secrets": secrets,
            "threads": catalog.work.resources.threads,
            "gpus": catalog.work.resources.gpus.filter(|it| matches!(it, GpuShare::Count(n) if *n > 1.0)),
            "reducers": reducers,
        });
        Some(Self(sha256(all.to_string().as_bytes())))
    }

    /// The key on `node`, for its CPUs and for its GPUs; and the scripts that it rests on.
    pub fn on(&self, project: &Project, problem: &Problem, node: &Node) -> ([String; 2], Scripts) {
        let analysis = hetmr_kernels::analyze(problem);
        let vars = (analysis.node_vars.iter()).map(|(_, name)| (name, node.vars.get(name)));
        let locate = |path: &str| {
            if node.is_here() {
                project.here(path)
            } else {
                PathBuf::from(path)
            }
        };
        let cwd = node.cwd.as_deref().map(locate);
        let root = problem.work().and_then(|work| {
            let each = work.each.as_ref().filter(|each| each.send == Some(false))?;
            Some(locate(&root_on(node, each.root.as_ref()?, work)?))
        });
        let scripts = Scripts::find(problem, node, cwd.as_deref().filter(|_| node.is_here()));
        let folders = [&cwd, &root].map(|path| path.as_ref().map(|it| it.to_string_lossy()));
        let pod = (node.kubernetes.as_ref())
            .map(|it| (&it.image, it.template.as_ref().map(|it| &it.spec)));
        let environment = (&node.env, &node.setup, &node.exec, pod);
        let mut all = json!((
            &self.0,
            environment,
            BTreeMap::from_iter(vars),
            folders,
            scripts.hashes()
        ))
        .to_string();
        if problem
            .work()
            .is_some_and(|it| matches!(it.resources.threads, Threads::Word(_)))
        {
            all += &json!(node.cpus).to_string();
        }
        let key = |kind| sha256(format!("{all} {kind}").as_bytes())[..32].into();
        (["cpu", "gpu"].map(key), scripts)
    }

    /// The keys that a fresh run could give its answers.
    pub fn all(&self, project: &Project, problem: &Problem) -> BTreeSet<String> {
        let allowed = problem.work().map_or([true; 2], |work| {
            let needs_gpu = work.resources.gpus.is_some() || work.resources.gpu_memory.is_some();
            [
                work.devices != Devices::Gpu && !needs_gpu,
                work.devices != Devices::Cpu,
            ]
        });
        let keys = project
            .plan
            .nodes
            .iter()
            .flat_map(|node| self.on(project, problem, node).0.into_iter().zip(allowed));
        keys.filter_map(|(key, is_allowed)| is_allowed.then_some(key))
            .collect()
    }
}
