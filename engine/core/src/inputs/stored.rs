//! The project that a run directory holds. The run may be someone else's, so its plan is trusted
//! only as far as it names files inside the run.

use std::path::Path;

use hetmr_schemas::files::{Manifest, stays_inside};
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::{Source, SourceKind};

use super::{Lookup, Project};
use crate::Error;
use crate::inputs::{self, Bundles, StagePath};
use crate::plan::{self, Loaded};
use crate::store::dir::{self, PLAN, RunDir};

impl Project {
    /// The run's own plan and inputs. Files that were read in place are taken as it lists them.
    pub fn of_run(dir: &RunDir) -> Result<Self, Error> {
        let listed = |stage: &str| {
            let manifest = dir::read::<Manifest>(&dir.file(&dir::manifest(stage)));
            manifest.map_or(Bundles::new(), |manifest| manifest.bundles)
        };
        Self::resolve(load_confined(dir)?, Lookup::AsListed(&listed))
    }

    /// The run's problem and inputs, with all else from `other`; or else on this machine.
    pub fn to_recompute(
        dir: &RunDir,
        other: Option<&Path>,
        sets: &[String],
    ) -> Result<Self, Error> {
        let mut own = load_confined(dir)?;
        let (inputs, scratch) = (own.folder.clone(), tempfile::tempdir()?);
        let here = scratch.path().join(PLAN);
        let has_env = own.plan.nodes.iter().any(|node| !node.env.is_empty());
        if other.is_none() {
            // Written out and read again, so that `sets` can change the node.
            let vars = own
                .plan
                .nodes
                .iter()
                .rev()
                .flat_map(|node| node.vars.clone())
                .collect();
            own.plan.nodes = vec![Node {
                vars,
                ..Node::default()
            }];
            std::fs::write(
                &here,
                plan::to_yaml(&own.plan).map_err(std::io::Error::other)?,
            )?;
        }
        let mut loaded = plan::load(other.unwrap_or(&here), sets)?;
        take_paths(&mut loaded.plan, &mut own.plan);
        let folder = match other {
            Some(_) => std::mem::replace(&mut loaded.folder, inputs),
            None => {
                (loaded.folder, loaded.path) = (inputs, own.path);
                loaded.warnings.extend(has_env.then(|| {
                    "the `env` of the run's nodes is left out; --plan or --set gives one".into()
                }));
                std::env::current_dir()?
            }
        };
        Ok(Self {
            folder,
            ..Self::resolve(loaded, Lookup::AsWritten)?
        })
    }
}

/// Points the inputs of `plan` at the copies that `own` names.
fn take_paths(plan: &mut Plan, own: &mut Plan) {
    for ((_, problem), (_, stored)) in plan.problems_mut().zip(own.problems_mut()) {
        for (source, copy) in problem.sources().into_iter().zip(stored.sources()) {
            match (source.kind, copy.kind) {
                (SourceKind::Glob { send: false, .. }, _) => continue,
                (SourceKind::Glob { root, .. }, SourceKind::Glob { root: stored, .. }) => {
                    root.clone_from(stored)
                }
                _ => {}
            }
            source.path.clone_from(copy.path);
        }
    }
}

fn load_confined(dir: &RunDir) -> Result<Loaded, Error> {
    let mut loaded = plan::load(&dir.file(PLAN), &[])?;
    let base = loaded.plan.base.clone();
    let is_inside = |source: &Source| {
        let folder = match &source.kind {
            SourceKind::Glob { send: false, .. } => return true,
            SourceKind::Glob {
                root: Some(root), ..
            } if stays_inside(root) && !root.contains('{') && !Path::new(root).starts_with("~") => {
                format!("{base}/{root}")
            }
            SourceKind::Glob { root: Some(_), .. } => return false,
            _ => base.clone(),
        };
        StagePath::of(source.path).is_some()
            || (!Path::new(&source.path).starts_with("~")
                && inputs::place(&folder, source.path).is_some())
    };
    let mut problems = loaded.plan.problems_mut();
    let is_confined = problems.all(|(_, problem)| problem.sources().iter().all(is_inside));
    drop(problems);
    if !is_confined || !(base.is_empty() || stays_inside(&base)) {
        return Err(Error::Input(format!(
            "{} names files outside the run",
            dir.file(PLAN).display()
        )));
    }
    Ok(loaded)
}
