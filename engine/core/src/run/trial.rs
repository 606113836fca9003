//! `hetmr try`: one segment on a real agent, with its output shown and no run.

use std::ops::Range;
use std::path::{Path, PathBuf};

use hetmr_kernels::{Total, Workload};
use hetmr_schemas::batch::{BatchOutput, Row};
use hetmr_schemas::device::Device;
use hetmr_schemas::files::{INCOMING, stays_inside};
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::{OrderKind, StageRef};
use hetmr_schemas::protocol::agent::{Answer, Lease, StageId, StageSpec, ToAgent, ToEngine};
use hetmr_schemas::protocol::host::Peer;

use super::allot::{Capacity, allot};
use crate::context::Context;
use crate::format::{abridged, printable};
use crate::inputs::{Project, Stage};
use crate::launch::{self, Cluster, ClusterEvent, LaunchOptions, MachineInfo};
use crate::plan::count;
use crate::store::Stored;
use crate::store::dir::RunDir;
use crate::store::journal::Rows;
use crate::{Error, RunEvent};

const STAGE: StageId = StageId(0);

/// Which segment to try, and where.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct TryOptions {
    /// The item's number; items of `each` are numbered from 0, through one point after another if it has `items` too [default: the first]
    #[arg(long, value_name = "N", value_parser = count)]
    pub item: Option<u64>,
    /// The node to run on; its first suitable device is used [default: this machine's, or else the first]
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// The stage [default: one that needs no other]
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// A run to take the results and files of earlier stages from
    #[arg(long, value_name = "RUN")]
    pub run: Option<PathBuf>,
}

/// A segment that has been tried, and has succeeded.
#[non_exhaustive]
pub struct Trial {
    /// How long it took.
    pub seconds: f64,
    /// Each field of its result.
    pub values: Vec<(String, serde_json::Value)>,
    /// Its output files and their sizes. They are in a temporary folder that is not removed.
    pub outputs: Vec<(PathBuf, u64)>,
}

struct Watcher<'a> {
    cluster: Cluster,
    context: &'a Context,
}

pub fn run(project: &Project, options: &TryOptions, context: &Context) -> Result<Trial, Error> {
    (project.warnings.iter()).for_each(|warning| context.notice(warning));
    let (stage, node) = (
        choose_stage(project, options)?,
        choose_node(project, options)?,
    );
    let run = (options.run.as_deref())
        .map(|run| Stored::read(RunDir::existing(run)?))
        .transpose()?;
    let stage = project.stage(stage, run.as_ref().map(Stored::earlier_stages))?;
    let segment = match options.item {
        None => 0,
        Some(item) => stage.workload.segment_of(item).ok_or_else(|| {
            let first = stage.workload.first_item(0).0;
            Error::Input(match item < first {
                true => format!("there is no item {item}; the first item is {first}"),
                false => format!(
                    "there is no item {item}; the last item is {}",
                    last_item(&*stage.workload, first..item)
                ),
            })
        })?,
    };

    let folder = tempfile::Builder::new().prefix("hetmr-try-").tempdir()?;
    let dir = RunDir::create(Some(folder.path()), "")?;
    let launch = LaunchOptions {
        run_dir: folder.path().into(),
        ..project.launch_options()
    };
    context.emit(RunEvent::Launching);
    let mut cluster = Cluster::new(std::slice::from_ref(node), launch, context)?;
    let manifest =
        project.write_manifest(&stage, &dir, false, |hash, path| cluster.offer(hash, path))?;
    let mut job = project.job(&stage, &stage.header, &dir, manifest)?;
    job.prepared = stage.write_prepared(&dir, |hash, path| cluster.offer(hash, path))?;
    (job.order.kind, job.watched) = (OrderKind::Natural, true);

    let (first, label) = stage.workload.first_item(segment);
    let items = match stage.workload.segment_of(first.saturating_add(1)) == Some(segment) {
        true => format!("items from {}", abridged(&label)),
        false => format!("item {}", abridged(&label)),
    };
    let mut trial = Watcher { cluster, context };
    let (found, mut refusals) = (trial.find()?, Vec::new());
    let agents = launch::select(node, &found.prefix, &found.hardware).map_err(Error::Input)?;
    let devices = Vec::from_iter(
        agents
            .iter()
            .map(|(_, it)| (it, Capacity::of(node, &found))),
    );
    let allotments = allot(stage.problem.work(), &devices);
    for ((name, device), allotment) in agents.into_iter().zip(allotments) {
        match allotment {
            Ok(allotment) => job.allotment = allotment,
            Err(reason) => {
                refusals.extend((!reason.is_empty()).then(|| format!("{name}: {reason}")));
                continue;
            }
        }
        let peer = trial.cluster.start_agent(found.id)?;
        let heading = printable(&format!("segment {segment} ({items}) on {name}: {device}"));
        match trial.watch(
            peer,
            device,
            project.job_for_agent(&job, &name, node),
            segment,
            &heading,
        )? {
            Ok(answer) => return collect(*answer, &stage, &dir),
            Err(reason) => refusals.push(format!("{name}: {reason}")),
        }
    }
    refusals.extend(found.hardware.notices);
    Err(Error::Input(format!(
        "there is nothing to run on: {}",
        refusals.join("; ")
    )))
}

/// The last item, which lies in `range`.
fn last_item(workload: &dyn Workload, mut range: Range<u64>) -> u64 {
    while range.end - range.start > 1 {
        let middle = range.start.midpoint(range.end);
        match workload.segment_of(middle) {
            Some(_) => range.start = middle,
            None => range.end = middle,
        }
    }
    range.start
}

fn choose_stage<'a>(project: &'a Project, options: &TryOptions) -> Result<StageRef<'a>, Error> {
    let chosen = project.plan.stages().find(|stage| match &options.stage {
        Some(name) => stage.name == name,
        None => stage.needs.is_empty(),
    });
    chosen.ok_or_else(|| unknown("stage", &options.stage, project.plan.stages.keys()))
}

fn choose_node<'a>(project: &'a Project, options: &TryOptions) -> Result<&'a Node, Error> {
    let nodes = &project.plan.nodes;
    let chosen = match &options.node {
        Some(name) => nodes.iter().find(|node| node.name == *name),
        None => nodes.iter().find(|node| node.is_plain()).or(nodes.first()),
    };
    chosen.ok_or_else(|| unknown("node", &options.node, nodes.iter().map(|node| &node.name)))
}

fn unknown<'a>(
    what: &str,
    name: &Option<String>,
    known: impl Iterator<Item = &'a String>,
) -> Error {
    let known = known.cloned().reduce(|list, name| list + ", " + &name);
    let (name, known) = (
        name.as_deref().unwrap_or_default(),
        known.unwrap_or("none".into()),
    );
    Error::Input(format!("the plan has no {what} `{name}`; it has {known}"))
}

impl Watcher<'_> {
    fn next(&mut self) -> Result<ClusterEvent, Error> {
        loop {
            match self.cluster.recv(self.context)? {
                ClusterEvent::Notice(text) => self.context.notice(text),
                ClusterEvent::NodeFailed(_, reason) => return Err(Error::Input(reason)),
                ClusterEvent::MachineLost(_, reason) => return Err(Error::Run(reason)),
                event => return Ok(event),
            }
        }
    }

    fn find(&mut self) -> Result<MachineInfo, Error> {
        loop {
            if let ClusterEvent::MachineReady(found) = self.next()? {
                return Ok(found);
            }
        }
    }

    /// The segment's answer, or why the agent sits out.
    fn watch(
        &mut self,
        peer: Peer,
        device: Device,
        job: StageSpec,
        segment: u64,
        heading: &str,
    ) -> Result<Result<Box<Answer>, String>, Error> {
        let open = ToAgent::Open {
            stage: STAGE,
            device,
            job: Box::new(job),
        };
        loop {
            match self.next()? {
                ClusterEvent::AgentExited(from, ending) if from == peer => {
                    return Err(Error::Run(ending));
                }
                ClusterEvent::Message(from, message) if from == peer => match message {
                    ToEngine::Hello { .. } => self.cluster.send(peer, &open),
                    ToEngine::Ready { .. } => {
                        self.context.emit(RunEvent::Output {
                            text: format!("{heading}\n"),
                        });
                        self.cluster
                            .send(peer, &ToAgent::Lease(STAGE, Lease::new(0, segment, 1)));
                    }
                    ToEngine::Trace(text) => self.context.emit(RunEvent::Output { text }),
                    ToEngine::Notice(text) => self.context.notice(text),
                    ToEngine::Answer(_, answer) => return Ok(Ok(answer)),
                    ToEngine::Declined { reason, .. } => return Ok(Err(reason)),
                    ToEngine::Failed { reason } => return Err(Error::Run(reason)),
                    _ => {}
                },
                _ => {}
            }
        }
    }
}

fn collect(answer: Answer, stage: &Stage, dir: &RunDir) -> Result<Trial, Error> {
    if let Some(failure) = answer.failure {
        return Err(Error::Run(format!(
            "the segment failed: {}",
            failure.reason
        )));
    }
    let BatchOutput {
        value,
        mut rows,
        entries,
        outputs,
        ..
    } = answer.batch_output;
    let made = tempfile::tempdir_in(dir.path())?;
    // A point's own fields say more than a list of all points, in which the others are empty.
    let mut fields = match (
        value.points().and_then(|it| it.values().next()),
        stage.problem.work(),
    ) {
        (Some(point), Some(work)) => {
            (point.finish(&work.reduce, Into::into)).map_err(|it| Error::Run(it.to_string()))?
        }
        _ => stage.workload.finish(&Total {
            is_partial: true,
            ..Total::new(&value, &Rows::default(), made.path())
        })?,
    };
    let record = entries
        .into_iter()
        .flat_map(|entry| entry.records)
        .take(1)
        .flatten();
    let is_shown = |field: &String| fields.get(field).is_some_and(|it| it.get("file").is_none());
    rows.extend(
        record
            .filter(|(field, _)| !is_shown(field))
            .map(|(field, it)| Row(field, 0, it)),
    );
    fields.retain(|field, _| rows.iter().all(|row| row.0 != *field));
    let rows = rows.into_iter().map(|Row(field, _, value)| (field, value));
    let mut trial = Trial {
        seconds: answer.reply.busy_seconds,
        values: fields.into_iter().chain(rows).collect(),
        outputs: Vec::new(),
    };
    if !outputs.is_empty() {
        let kept = tempfile::Builder::new()
            .prefix("hetmr-outputs-")
            .tempdir()?
            .keep();
        for output in outputs.iter().filter(|output| stays_inside(&output.name)) {
            let to = kept.join(&output.name);
            std::fs::create_dir_all(to.parent().unwrap_or(Path::new("")))
                .and_then(|()| std::fs::rename(dir.file(INCOMING).join(&output.upload.id), &to))
                .map_err(Error::writing(&to))?;
            trial.outputs.push((to, output.upload.bytes));
        }
    }
    Ok(trial)
}
