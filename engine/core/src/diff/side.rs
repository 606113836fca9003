//! One side of a comparison: a plan with its inputs, or a run.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use hetmr_schemas::dag::Graph;
use hetmr_schemas::diff::Pair;
use hetmr_schemas::files::{Bundle, File, Manifest};
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::SourceKind;
use hetmr_schemas::result::Identity;
use serde_json::Value;

use crate::dag::Dag;
use crate::inputs::{Lookup, Project};
use crate::plan::keys::{self, Keys};
use crate::plan::{self, Loaded, identity};
use crate::store::Stored;
use crate::store::dir::{self, PLAN, RECORD, RunDir};
use crate::{Error, history, inputs};

/// A prediction gets no longer than this for its solve, whatever the plan allows a run.
const SOLVE_MAX: Duration = Duration::from_millis(10);

/// What is compared.
#[derive(Default)]
pub struct Side {
    pub label: String,
    /// With the content of the inputs, as `result.json` has it.
    pub identity: Identity,
    pub naming: Naming,
    /// The files behind each value of the identity that stands for a list of them.
    pub lists: BTreeMap<String, Vec<File>>,
    pub notices: Vec<String>,
    pub run: Option<Stored>,
    /// As a run would store it. None for a plan that did not exist yet.
    pub plan: Option<Plan>,
    /// Holds the inputs of a plan of the past.
    pub files: Option<tempfile::TempDir>,
    /// As its author wrote it, which a run does not keep.
    written: Option<Plan>,
    pub project: Option<Project>,
}

/// Where a plan's name comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    /// From its file's stem.
    #[default]
    Stem,
    /// From the plan, which only spells out that default.
    Spelt,
    Chosen,
}

impl Naming {
    /// Whether two names can differ only because the files' names do.
    pub fn is_incidental(Pair { before, after }: Pair<Self>) -> bool {
        before.min(after) == Naming::Stem && before.max(after) != Naming::Chosen
    }
}

impl Side {
    /// The run in the folder `path`, or the plan in the file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let label = path.display().to_string();
        match path.is_dir() {
            true => Self::of_run(label, RunDir::open_untrusted(path)?),
            false => Self::of_plan(label, plan::load(path, &[])?),
        }
    }

    /// A plan that does not exist.
    pub fn absent(label: String) -> Self {
        Self {
            notices: vec![format!("{label} does not exist, so every key is new")],
            label,
            ..Self::default()
        }
    }

    /// The keys and inputs of `project`, as a run would store them.
    pub fn of_project(label: &str, project: &Project) -> Self {
        Self {
            label: label.into(),
            identity: project.identity.clone(),
            naming: Naming::Chosen,
            plan: Some(project.plan.clone()),
            ..Self::default()
        }
    }

    /// Finds and hashes the inputs of `loaded`.
    pub fn of_plan(label: String, loaded: Loaded) -> Result<Self, Error> {
        let naming = match (loaded.is_named(), is_stem(&loaded.plan.name, &loaded.path)) {
            (false, _) => Naming::Stem,
            (true, true) => Naming::Spelt,
            (true, false) => Naming::Chosen,
        };
        let is_stored =
            loaded.path.ends_with(PLAN) && loaded.path.parent().is_some_and(RunDir::holds_a_run);
        let written = (!is_stored).then(|| loaded.plan.clone());
        let project = Project::resolve(loaded, Lookup::AsWritten)?;
        let bundles = (project.plan.stages()).filter_map(|stage| project.bundles(stage.name));
        let unseen = (project.identity.iter())
            .filter(|(key, content)| content.is_null() && !key.contains("[{stages."))
            .map(|(key, _)| {
                format!("{label}: no file was found for {key}, so its content is unknown")
            });
        Ok(Self {
            notices: unseen.collect(),
            label,
            identity: project.identity.clone(),
            naming,
            lists: (bundles.flat_map(BTreeMap::values).cloned().map(list)).collect(),
            run: None,
            files: None,
            plan: Some(project.plan.clone()),
            written,
            project: Some(project),
        })
    }

    /// Opens no input: the record has their hashes, and its paths could lead anywhere.
    fn of_run(label: String, dir: RunDir) -> Result<Self, Error> {
        let run = Stored::observe(dir)?;
        let record = &run.record;
        if record.identity.is_empty() {
            let path = run.dir.file(RECORD);
            dir::read::<hetmr_schemas::run::RunRecord>(&path)?;
            return Err(Error::reading(&path)("it defines no problem"));
        }
        let plan = plan::load(&run.dir.file(PLAN), &[])?.plan;
        let mut lists = BTreeMap::new();
        for stage in plan.stages() {
            let name = dir::manifest(stage.name);
            run.dir.check_regular(&name)?;
            if let Ok(Manifest { bundles, .. }) = dir::read(&run.dir.file(&name)) {
                lists.extend(bundles.into_values().map(list));
            }
        }
        let mut notices = run.notices.clone();
        let edited = (identity::of(&plan).into_iter())
            .find(|(key, value)| record.identity.get(key).is_some_and(|ran| ran != value));
        notices.extend(edited.map(|(key, _)| {
            format!("{label}: {PLAN} and {RECORD} disagree on {key}; using {RECORD}")
        }));
        notices.extend(record.mixed.then(|| {
            format!("{label} is mixed: some segments were computed under an earlier identity")
        }));
        // A stored plan always has a name, but the command line shows where that came from.
        let mut words = record.legs.iter().flat_map(|leg| &leg.provenance.command);
        let is_its_file = |word: &String| is_stem(&plan.name, Path::new(word));
        Ok(Self {
            label,
            identity: record.identity.clone(),
            naming: match words.any(is_its_file) {
                true => Naming::Stem,
                false => Naming::Chosen,
            },
            lists,
            notices,
            plan: Some(plan),
            run: Some(run),
            ..Self::default()
        })
    }

    /// Whether its plan was rewritten to suit the copies in a run directory.
    pub fn is_stored(&self) -> bool {
        self.plan.is_some() && self.written.is_none()
    }

    /// Its keys, without what points at a run's copies; `as_written` puts back what that replaced.
    pub fn keys(&self, as_written: bool) -> Keys {
        let Some(mut plan) = self.plan.clone() else {
            return Keys::new();
        };
        plan.base.clear();
        for source in plan
            .problems_mut()
            .flat_map(|(_, problem)| problem.sources())
        {
            if let SourceKind::Glob {
                root, send: true, ..
            } = source.kind
            {
                *root = None;
            }
        }
        let mut keys = keys::of(&plan);
        if let Some(mut written) = self.written.clone().filter(|_| as_written) {
            let parts = Path::new(&written.base).components();
            let base: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
            written.base = base.to_string_lossy().into();
            for (path, key) in keys::of(&written) {
                let value = key.value.clone();
                merge_into(&mut keys.entry(path).or_insert(key).value, value);
            }
        }
        keys
    }

    pub fn graph(&self) -> Graph {
        let compile = |plan| Dag::compile(plan).export();
        self.plan.as_ref().map(compile).unwrap_or_default()
    }

    pub fn predicted_seconds(&self) -> Option<f64> {
        let mut plan = self.plan.clone().filter(history::knows)?;
        plan.solver.time_limit.0 = plan.solver.time_limit.0.min(SOLVE_MAX);
        let cut = (self.project.as_ref()).and_then(|project| project.independent_stages().ok());
        let segments = |stage: &str| match &self.run {
            Some(run) => Some(run.stage(stage)?.header.shape.segments),
            None => Some(cut.as_ref()?.get(stage)?.header.shape.segments),
        };
        history::predict(&plan, segments).map(|prediction| prediction.seconds)
    }
}

fn is_stem(name: &str, file: &Path) -> bool {
    file.extension().is_some() && file.file_stem().is_some_and(|stem| stem == name)
}

/// A bundle's files, under the value that stands for them in an identity.
fn list(bundle: Bundle) -> (String, Vec<File>) {
    (inputs::fingerprint("", &bundle), bundle.files)
}

/// Keeps what only `under` has, such as the hosts that were read from a file.
fn merge_into(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, part) in over {
                merge_into(under.entry(key).or_insert(Value::Null), part);
            }
        }
        (under, over) => *under = over,
    }
}
