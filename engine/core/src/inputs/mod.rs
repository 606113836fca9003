//! A plan together with its files: finding and hashing them, copying them into a run, and
//! preparing each stage.

mod copy;
mod list;
mod pattern;
mod preflight;
mod remote;
mod source;
mod stage;
mod stored;
mod upstream;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use copy::{normalize_path, place};
use hetmr_kernels::folders::from_home;
use hetmr_kernels::own::Template;
use hetmr_schemas::event::OnEnd;
use hetmr_schemas::files::Bundle;
use hetmr_schemas::node::Node;
use hetmr_schemas::own::Work;
use hetmr_schemas::plan::{Plan, problem_path};
use hetmr_schemas::problem::{Source, SourceKind};
use hetmr_schemas::result::Identity;
use hetmr_schemas::run::Provenance;
use hetmr_schemas::size::Size;
pub use list::{Selection, is_executable, list};
pub use pattern::{Glob, is_pattern, with_folders};
use serde_json::Value;
pub use source::{Bundles, SourceType, StagePath, fingerprint, make_relative};
pub use stage::Stage;
pub use upstream::Upstream;
pub use warnings::shell_words;

use crate::Error;
use crate::format::shell_word;
use crate::plan::{Loaded, identity};
use crate::store::dir::RunDir;
use remote::Unlisted;

/// A plan whose inputs have been found and hashed.
#[derive(Clone)]
pub struct Project {
    /// With every input's path made relative, so that it also suits the copies in a run.
    pub plan: Plan,
    /// What its paths are relative to; absolute.
    pub folder: PathBuf,
    pub identity: Identity,
    /// What is probably not as the user meant it.
    pub warnings: Vec<String>,
    /// The plan and its overrides, as arguments for a shell.
    pub arguments: String,
    /// Every override since its file was read, also in earlier legs.
    pub sets: Vec<String>,
    /// Each stage's inputs, where they were found. Those of earlier stages' making are not here.
    bundles: BTreeMap<String, Bundles>,
    /// The folder of a run that each bundle is copied to, by stage and key.
    copy_folders: BTreeMap<(String, String), String>,
    /// Why some files that are read in place could not be listed from this machine, by stage.
    unlisted: BTreeMap<String, Unlisted>,
    /// Knows the line of each key.
    loaded: Arc<Loaded>,
}

/// Where a plan's inputs are looked for.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    /// Where it says.
    AsWritten,
    /// It is a run's own plan. Those that are still where they came from are taken from there, so
    /// that a change is noticed.
    AtOrigin(&'a Provenance),
    /// Where it says; but files that are read in place are as this lists them for their stage.
    AsListed(&'a dyn Fn(&str) -> Bundles),
}

impl Project {
    /// Reads the plan at `path` with `sets` applied, and finds its inputs.
    pub fn load(path: &Path, sets: &[String]) -> Result<Self, Error> {
        Self::resolve(crate::plan::load(path, sets)?, Lookup::AsWritten)
    }

    /// Finds the inputs of `loaded`.
    pub fn resolve(loaded: Loaded, lookup: Lookup) -> Result<Self, Error> {
        let earlier = match lookup {
            Lookup::AtOrigin(earlier) => Some(earlier),
            _ => None,
        };
        let loaded = Arc::new(loaded);
        let mut project = Self {
            plan: loaded.plan.clone(),
            folder: loaded.folder.clone(),
            identity: Identity::new(),
            warnings: loaded.warnings.clone(),
            arguments: shell_word(&loaded.path.to_string_lossy()),
            sets: [earlier.map_or(&[][..], |it| &it.sets), &loaded.sets].concat(),
            bundles: BTreeMap::new(),
            copy_folders: BTreeMap::new(),
            unlisted: BTreeMap::new(),
            loaded: Arc::clone(&loaded),
        };
        for set in &loaded.sets {
            project.arguments += &format!(" --set {}", shell_word(set));
        }
        let (mut plan, mut errors) = (loaded.plan.clone(), Vec::new());
        for (stage, problem) in plan.problems_mut() {
            let work = problem.work().cloned();
            for mut source in problem.sources() {
                let (key, written) = (
                    format!("{}.{}", problem_path(stage), source.key),
                    source.path.clone(),
                );
                if let (Lookup::AsListed(listed), SourceKind::Glob { send: false, .. }) =
                    (lookup, &source.kind)
                {
                    (project.bundles.entry(stage.into()).or_default())
                        .extend(listed(stage).remove_entry(&source.key));
                    continue;
                }
                let origin = earlier.and_then(|earlier| earlier.origins.get(&key));
                let located = |phrase| format!("{}: `{written}` {phrase}", loaded.place(&key));
                match project.find(stage, &mut source, work.as_ref(), origin) {
                    Ok(skipped) => project.warnings.extend(skipped.map(located)),
                    Err(why)
                        if SourceType::from(&source.kind)
                            == (SourceType::Glob { hashed: false }) =>
                    {
                        let (place, why) = (located(String::new()), located(why));
                        project
                            .unlisted
                            .insert(stage.into(), Unlisted { place, why });
                    }
                    Err(_) if loaded.allows_missing_inputs => {}
                    Err(why) => errors.push(located(why)),
                }
            }
            if let Lookup::AsWritten = lookup {
                let unseen = project.missing_input_warnings(stage, problem);
                project.warnings.extend(unseen);
            }
            let hidden = project.hidden_variable_warnings(problem);
            project.warnings.extend(hidden);
        }
        if !errors.is_empty() {
            return Err(Error::Input(errors.join("; ")));
        }
        project.folder = (earlier.map(|earlier| PathBuf::from(&earlier.folder)))
            .filter(|folder| folder.is_dir())
            .unwrap_or_else(|| loaded.folder.clone());
        project.plan = plan;
        project.compute_identity();
        project.check_patterns()?;
        Ok(project)
    }

    /// The same with `sets` applied. It reads no input, so its identity is only fit for comparing.
    pub fn with_sets(&self, sets: &[String]) -> Result<Self, Error> {
        let plan = crate::plan::with_sets(&self.plan, &self.folder, sets)?;
        let (before, after) = (identity::of(&self.plan), identity::of(&plan));
        let mut identity = self.identity.clone();
        identity.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
        identity.extend(
            after
                .into_iter()
                .filter(|(key, it)| before.get(key) != Some(it)),
        );
        Ok(Self {
            plan,
            identity,
            sets: [&self.sets, sets].concat(),
            ..self.clone()
        })
    }

    /// These inputs, with the plan of `other`, which has the same identity.
    pub fn with_keys_of(&self, other: Self) -> Self {
        let base = self.plan.base.clone();
        Self {
            plan: Plan { base, ..other.plan },
            loaded: other.loaded,
            sets: other.sets,
            ..self.clone()
        }
    }

    /// Takes the lists of the files that only nodes can see from `other`.
    pub fn take_listings(&mut self, other: &Self) {
        for stage in std::mem::take(&mut self.unlisted).into_keys() {
            for (key, bundle) in other.bundles(&stage).into_iter().flatten() {
                let bundles = self.bundles.entry(stage.clone()).or_default();
                bundles.entry(key.clone()).or_insert_with(|| bundle.clone());
            }
            self.compute_identity();
        }
    }

    /// Lists a source's files, and says what that has skipped.
    fn find(
        &mut self,
        stage: &str,
        source: &mut Source,
        work: Option<&Work>,
        origin: Option<&String>,
    ) -> Result<Option<String>, String> {
        if StagePath::of(source.path).is_some() {
            return Ok(None);
        }
        let wanted = SourceType::from(&source.kind);
        let mut folder = make_relative(source);
        if let SourceKind::Glob { root, send, .. } = &mut source.kind {
            if let (None, Some(text), Some(work)) = (&folder, &root, work) {
                folder = Some(self.root_here(text, *send, work)?);
            }
            match (*send, &folder) {
                // The copies get a folder of their own, where the pattern can match nothing else.
                (true, Some(_)) => {
                    **root = Some(format!(
                        "_files{}{stage}",
                        if stage.is_empty() { "" } else { "-" }
                    ))
                }
                (false, Some(folder)) if !root.as_deref().is_some_and(is_per_node) => {
                    **root = Some(folder.to_string_lossy().into());
                }
                _ => {}
            }
        }
        let list = |folder: &Path| match folder.join(&*source.path).metadata() {
            // Hashing it first would take long.
            Ok(found) if found.len() > source.bytes_max => Err(format!(
                "is larger than {}, which is the limit",
                Size(source.bytes_max)
            )),
            _ => list::list(folder, source.path, wanted),
        };
        let listing = match origin.map(|origin| list(Path::new(origin))) {
            Some(Ok(listing)) => listing,
            _ => list(folder.as_deref().unwrap_or(&self.folder))?,
        };
        (self.bundles.entry(stage.into()).or_default()).insert(source.key.clone(), listing.bundle);
        Ok(listing.skipped)
    }

    pub fn on_end(&self) -> OnEnd {
        OnEnd {
            words: self.plan.on_end.iter().map(|word| word.0.clone()).collect(),
            folder: self.folder.clone(),
        }
    }

    /// A path of the plan, on this machine.
    pub fn here(&self, path: &str) -> PathBuf {
        self.folder.join(from_home(path))
    }

    /// The first folder that `root` stands for on some node and that this machine has too.
    fn root_here(&self, root: &str, send: bool, work: &Work) -> Result<PathBuf, String> {
        let on = |node: &Node| {
            let folder = root_on(node, root, work)?;
            // Elsewhere a relative path starts at the home folder, so what it names here is another.
            let is_another =
                !send && is_per_node(root) && !node.is_here() && !folder.starts_with('/');
            (!is_another).then(|| self.here(&folder))
        };
        let roots: Vec<_> = self.plan.nodes.iter().filter_map(on).collect();
        (roots.iter().find(|root| root.is_dir()).cloned()).ok_or_else(|| {
            let first = roots
                .first()
                .map_or(root.into(), |root| root.to_string_lossy());
            format!("is under {first}, which is not a folder on this machine")
        })
    }

    /// Works out where the copies go, and the identity.
    fn compute_identity(&mut self) {
        let sent = self
            .bundles
            .values()
            .flat_map(Bundles::values)
            .flat_map(|bundle| &bundle.files);
        let base = copy::base_folder(
            sent.filter(|file| !file.sha256.is_empty())
                .map(|file| &*file.name),
        );
        self.identity = identity::of(&self.plan);
        for (stage, problem) in self.plan.problems_mut() {
            self.identity
                .remove(&format!("{}.inputs", problem_path(stage)));
            for source in problem.sources() {
                let bundle = self
                    .bundles
                    .get(stage)
                    .and_then(|bundles| bundles.get(&source.key));
                let content = bundle.map(|bundle| fingerprint(source.path, bundle));
                // The order of a list of inputs means nothing.
                let key = source.key.trim_end_matches(|c: char| c.is_ascii_digit());
                let key = format!("{}.{}", problem_path(stage), key.trim_end_matches('.'));
                self.identity.remove(&key);
                (self.identity).insert(
                    format!("{key}[{}]", source.path),
                    content.map_or(Value::Null, Value::from),
                );
                let copy = match source.kind {
                    SourceKind::Glob { send: false, .. } => continue,
                    SourceKind::Glob {
                        root: Some(root), ..
                    } => format!("{base}/{root}"),
                    _ => base.clone(),
                };
                self.copy_folders
                    .extend(bundle.map(|_| ((stage.into(), source.key), copy)));
            }
        }
        self.plan.base = if self.copy_folders.is_empty() {
            String::new()
        } else {
            base
        };
    }

    fn copied(&self) -> impl Iterator<Item = (&(String, String), &Bundle, &str)> {
        (self.copy_folders.iter()).map(|(id, copy)| (id, &self.bundles[&id.0][&id.1], &**copy))
    }

    /// The folder that each input was found in, by its key.
    pub fn origins(&self) -> BTreeMap<String, String> {
        let origin = |((stage, key), bundle, _): (&(String, String), &Bundle, _)| {
            (
                format!("{}.{key}", problem_path(stage)),
                bundle.folder.clone(),
            )
        };
        self.copied().map(origin).collect()
    }

    /// The path and hash of the plan's file, unless that is a run's own.
    pub fn file(&self) -> Option<(String, String)> {
        self.loaded.file.clone()
    }

    /// Where the inputs were found, in words. A resume looks where the run began, which a user who
    /// has since moved or copied the project may not expect.
    pub fn sources(&self) -> Option<String> {
        let folders: BTreeSet<_> = self.origins().into_values().collect();
        let folders = Vec::from_iter(folders).join(", ");
        (!folders.is_empty()).then(|| {
            format!(
                "the inputs were read from {folders}, and `--plan PLAN` reads that plan's inputs instead"
            )
        })
    }

    /// Copies the inputs into `dir`, whose `leg`th leg is about to begin.
    pub fn copy_inputs(&self, dir: &RunDir, leg: usize) -> Result<(), Error> {
        let files = (self.copied()).flat_map(|(_, bundle, copy)| {
            (bundle.files.iter()).map(move |file| (&*bundle.folder, copy, file))
        });
        copy::copy_inputs(dir, files, &format!("inputs.leg-{leg}"))
    }

    /// Whether its name is its own, and not that of its file.
    pub fn is_named(&self) -> bool {
        self.loaded.is_named()
    }

    /// A stage's inputs, where they were found.
    pub fn bundles(&self, stage: &str) -> Option<&Bundles> {
        self.bundles.get(stage)
    }
}

/// What `root` stands for on `node`, if that has the `vars` for it.
pub fn root_on(node: &Node, root: &str, work: &Work) -> Option<String> {
    let bound = Template::parse(root, work)
        .bind(|name| name.of_node(&node.vars))
        .ok()?;
    bound.plain().map(String::from)
}

/// Whether a `root` may be a different folder on each node.
fn is_per_node(root: &str) -> bool {
    root.contains('{') || Path::new(root).starts_with("~")
}
