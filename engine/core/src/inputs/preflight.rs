//! Finds, before any work, what would stop a later stage after a week of it.

use std::collections::BTreeMap;

use hetmr_kernels::Placement;
use hetmr_schemas::node::Node;
use hetmr_schemas::problem::Problem;

use super::{Project, Stage};
use crate::Error;
use crate::format::in_stage;
use crate::inputs::StagePath;

impl Project {
    /// Prepares every stage that needs no other. It reads inputs, and runs nothing.
    pub fn independent_stages(&self) -> Result<BTreeMap<String, Stage>, Error> {
        let alone = self
            .plan
            .stages()
            .filter(|&stage| self.is_independent(stage));
        alone
            .map(|stage| Ok((stage.name.into(), self.stage(stage, None)?)))
            .collect()
    }

    /// Fails if a secret is missing, or if some stage could start on no node. Only this machine can
    /// be asked so soon.
    pub fn preflight(&self, has_ended: impl Fn(&str) -> bool) -> Result<(), Error> {
        self.secrets(self.plan.stages())?;
        if !self.plan.nodes.iter().all(Node::is_plain) {
            return Ok(());
        }
        for stage in self
            .plan
            .stages()
            .filter(|stage| !has_ended(stage.name) && !needs_upstream_files(stage.problem))
        {
            let inputs = self.inputs(stage.name);
            let start_error = |node: &Node| {
                let place = Placement {
                    vars: node.vars.clone(),
                    cwd: node.cwd.as_ref().map(|cwd| self.here(cwd)),
                    ..Placement::default()
                };
                // Only an OpenCL device itself can tell whether it compiles a kernel.
                if matches!(stage.problem, Problem::Kernel(_)) && !node.opencl.is_none() {
                    return None;
                }
                hetmr_kernels::start_error(stage.problem, &inputs, &place, &node.env)
            };
            let reasons: Option<Vec<_>> = self.plan.nodes.iter().map(start_error).collect();
            if let Some(reasons) = reasons {
                return Err(Error::Input(in_stage(stage.name, &reasons[0])));
            }
        }
        Ok(())
    }
}

/// Whether it may need an earlier stage's files even to start: a kernel is compiled against them,
/// and a program that is named by its path may be one of them.
fn needs_upstream_files(problem: &Problem) -> bool {
    let is_own = |word: &str| word.contains('/') && !word.starts_with('/');
    let may_need = match problem {
        Problem::Command(keys) => keys.run.first().is_some_and(|program| is_own(&program.0)),
        _ => true,
    };
    may_need
        && (problem.clone().sources().iter()).any(|source| StagePath::of(source.path).is_some())
}
