//! Files that are read in place on nodes, and that the engine's machine cannot see.

use std::collections::BTreeMap;

use hetmr_schemas::files::{Bundle, File};
use hetmr_schemas::node::{Gpus, Node, OpenclDevices};
use hetmr_schemas::problem::{Problem, SourceKind};
use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};

use super::{Project, root_on};
use crate::Error;
use crate::context::Context;
use crate::launch::{Cluster, ClusterEvent, LaunchOptions};

/// A pattern that matches nothing on this machine.
#[derive(Debug, Clone)]
pub(super) struct Unlisted {
    /// Where it is written, and how: the start of a message.
    pub place: String,
    pub why: String,
}

/// The key of a problem's files, those files, and a phrase for what was skipped.
type Listed = (String, Vec<File>, Option<String>);

impl Project {
    /// Has a node list what could not be listed here. The list is part of the identity, so this
    /// comes before the run, and takes a login of its own.
    pub fn list_on_nodes(mut self, context: &Context) -> Result<Self, Error> {
        let plan = self.plan.clone();
        for stage in plan.stages() {
            let Some(Unlisted { place, mut why }) = self.unlisted.remove(stage.name) else {
                continue;
            };
            let others = plan
                .nodes
                .iter()
                .filter(|node| !node.is_plain() && node.join.is_none());
            // A bare login is quick, and waits in no queue.
            let logins = others
                .clone()
                .filter(|node| node.has_login())
                .map(Node::login_node);
            let rest = others
                .filter(|node| node.is_many() || node.setup.is_some())
                .cloned();
            let mut listed = None;
            for nodes in [logins.collect(), rest.collect()] {
                if listed.is_none() {
                    listed = self.list_on(nodes, stage.problem, &mut why, context)?;
                }
            }
            let (key, files, skipped) = listed.ok_or(Error::Input(why))?;
            self.warnings.extend(skipped.map(|phrase| place + &phrase));
            (self.bundles.entry(stage.name.into()).or_default())
                .insert(key, Bundle::new(String::new(), files));
            self.compute_identity();
        }
        Ok(self)
    }

    /// The first list of `problem`'s files that one of `nodes` gives. Failures
    /// are added to `why`.
    fn list_on(
        &self,
        mut nodes: Vec<Node>,
        problem: &Problem,
        why: &mut String,
        context: &Context,
    ) -> Result<Option<Listed>, Error> {
        let mut copy = problem.clone();
        let in_place = copy
            .sources()
            .into_iter()
            .find_map(|source| match source.kind {
                SourceKind::Glob {
                    root: Some(root),
                    send: false,
                    ..
                } => Some((source.key, source.path.clone(), root.clone())),
                _ => None,
            });
        let (Some((key, glob, root)), Some(work)) = (in_place, problem.work()) else {
            return Ok(None);
        };
        nodes.retain(|node| root_on(node, &root, work).is_some());
        // Looking for GPUs would only take time.
        for node in &mut nodes {
            node.gpus = Gpus::Listed(Vec::new());
            node.opencl = OpenclDevices::Listed(Vec::new());
        }
        let mut cluster = Cluster::new(&nodes, self.launch_options(), context)?;
        let (mut asked, mut open) = (BTreeMap::new(), vec![true; nodes.len()]);
        while open.contains(&true) {
            let (at, failure) = match cluster.recv(context)? {
                ClusterEvent::MachineReady(found) => {
                    asked.insert(
                        cluster.start_agent(found.id)?,
                        (found.node.0, found.id, Vec::new(), None),
                    );
                    continue;
                }
                ClusterEvent::Message(peer, message) => {
                    let Some((at, _, files, skipped)) = asked.get_mut(&peer) else {
                        continue;
                    };
                    match message {
                        ToEngine::Hello { .. } => {
                            let folder = root_on(&nodes[*at], &root, work).unwrap_or_default();
                            cluster.send(
                                peer,
                                &ToAgent::List {
                                    folder,
                                    glob: glob.clone(),
                                },
                            );
                            continue;
                        }
                        ToEngine::Listed(more) if more.is_empty() => {
                            return Ok(Some((key, std::mem::take(files), skipped.take())));
                        }
                        ToEngine::Notice(phrase) => {
                            *skipped = Some(phrase);
                            continue;
                        }
                        ToEngine::Listed(more) => {
                            files.extend(more);
                            continue;
                        }
                        ToEngine::Failed { reason } => (
                            Some(*at),
                            format!("on node {} it {reason}", nodes[*at].name),
                        ),
                        _ => continue,
                    }
                }
                ClusterEvent::AgentExited(peer, how) => {
                    (asked.get(&peer).map(|asked| asked.0), how)
                }
                ClusterEvent::MachineLost(machine, how) => (
                    asked
                        .values()
                        .find(|asked| asked.1 == machine)
                        .map(|asked| asked.0),
                    how,
                ),
                ClusterEvent::NodeFailed(node, how) => (Some(node.0), how),
                ClusterEvent::Notice(text) => {
                    context.notice(text);
                    continue;
                }
                _ => continue,
            };
            if at.is_some_and(|at| std::mem::take(&mut open[at])) {
                *why += &format!("; {failure}");
            }
        }
        Ok(None)
    }

    /// For a cluster that serves no run.
    pub fn launch_options(&self) -> LaunchOptions {
        LaunchOptions::of(&self.plan, &self.folder)
    }
}
