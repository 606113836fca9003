//! Projects a run from a seeded sample of its segments.
//!
//! The sample is the start of the shuffled order, cut into equal groups that go through an agent's
//! pool as leases do. The groups are random samples of one population, so the spread of their
//! times gives the interval, and the spread of their values a test of the answer.

use std::collections::BTreeMap;
use std::sync::mpsc;

use hetmr_agents::worker::Pool;
use hetmr_kernels::{Placement, Threading, Workload, backend};
use hetmr_schemas::device::Device;
use hetmr_schemas::order::Order;
use hetmr_schemas::plan::{OrderKind, Plan};
use hetmr_schemas::protocol::agent::{Answer, Lease};

use super::{Verdict, run_baseline};
use crate::Error;
use crate::context::Context;
use crate::format::{printable, table, time};
use crate::inputs::Project;
use crate::launch::select;

const GROUPS: u64 = 16;
/// Student's t with 15 degrees of freedom, two-sided 95%.
const T_INTERVAL: f64 = 2.131;
/// Values are skewed, so a sample is called wrong only this far out, and only from groups this large.
const T_WRONG: f64 = 8.0;
const CHECKED_SIZE_MIN: u64 = 8;

pub(super) fn project(
    project: &Project,
    segments: u64,
    baseline: Option<&str>,
    context: &Context,
) -> Result<Verdict, Error> {
    let plan = &project.plan;
    let Some(stage) = plan.stages().find(|stage| stage.name.is_empty()) else {
        return Err(Error::Input(
            "--sample takes a plan with one `problem`".into(),
        ));
    };
    let workload = project.stage(stage, None)?.workload;
    let (whole, node) = (workload.shape(), &plan.nodes[0]);
    // Whole blocks, as a run would take them.
    let size = segments / GROUPS / whole.block * whole.block;
    if size == 0 || segments > whole.segments {
        let (least, most) = (GROUPS * whole.block, whole.segments);
        return Err(Error::Input(format!(
            "--sample needs at least {least} segments, and this problem has {most}"
        )));
    }
    if !node.is_plain() {
        return Err(Error::Input(
            "--sample runs in this process: the first node must be this machine, with no `setup`"
                .into(),
        ));
    }
    if !node.env.is_empty() {
        return Err(Error::Input(
            "--sample runs in this process: set the node's `env` in the shell".into(),
        ));
    }
    let hardware = backend::list(!node.gpus.is_none(), !node.opencl.is_none());
    let Some((_, device)) = select(node, &node.name, &hardware)
        .map_err(Error::Input)?
        .into_iter()
        .next()
    else {
        return Err(Error::Input(format!(
            "there is nothing to run on: {}",
            hardware.notices.join("; ")
        )));
    };
    context.notice(format!(
        "timing {} of {} segments on {device}",
        size * GROUPS,
        whole.segments
    ));
    let (kernel, answers) = time_groups(plan, &*workload, &device, size)?;

    let scale = whole.segments as f64 / size as f64;
    let (seconds, error) = mean_and_error(
        answers
            .iter()
            .map(|answer| answer.reply.busy_seconds * scale),
    );
    let spent = time(answers.iter().map(|answer| answer.reply.busy_seconds).sum());
    let mut facts = vec![
        [
            "sample".into(),
            format!(
                "{} of {} segments, seed {}, in {spent}",
                size * GROUPS,
                whole.segments,
                plan.solver.seed
            ),
        ],
        ["on".into(), format!("{device} ({kernel})")],
        [
            "projected time".into(),
            format!("{} ± {} (95%)", time(seconds), time(T_INTERVAL * error)),
        ],
    ];
    let mut wrongs = Vec::new();
    for (field, _) in answers[0].batch_output.value.counts() {
        let (estimate, error) = mean_and_error(
            answers
                .iter()
                .map(|answer| answer.batch_output.value.count(field) as f64 * scale),
        );
        let check = match plan
            .expect
            .get(field)
            .and_then(|value| Some((value, value.as_f64()?)))
        {
            None => "unchecked: the plan has no `expect`".into(),
            Some(_) if size < CHECKED_SIZE_MIN => format!(
                "unchecked: that takes {} segments",
                GROUPS * CHECKED_SIZE_MIN
            ),
            Some((value, number))
                if (estimate - number).abs() <= T_WRONG * error + number * 1e-12 =>
            {
                format!("consistent with {value}")
            }
            Some((value, _)) => {
                wrongs.push(format!(
                    "the sample puts {field} near {estimate:.3e}, far from the expected {value}"
                ));
                "WRONG".into()
            }
        };
        let interval = T_INTERVAL * error;
        facts.push([
            format!("projected {field}"),
            format!("{estimate:.3e} ± {interval:.1e} (95%; not a count), {check}"),
        ]);
    }
    if let Some(line) = baseline {
        let (seconds, output) = run_baseline(line)?;
        let last = printable(output.trim().lines().last().unwrap_or_default());
        facts.push([
            "baseline".into(),
            format!("took {} and says, unchecked: {last}", time(seconds)),
        ]);
    }
    Ok((
        table(&facts.into_iter().map(Vec::from).collect::<Vec<_>>(), 2),
        wrongs,
    ))
}

/// The kernel's name, and each group's answer.
fn time_groups(
    plan: &Plan,
    workload: &dyn Workload,
    device: &Device,
    size: u64,
) -> Result<(String, Vec<Answer>), Error> {
    let (shape, scratch) = (workload.shape(), tempfile::tempdir()?);
    let (last, kind, seed) = (shape.segments - 1, OrderKind::Shuffled, plan.solver.seed);
    let place = Placement {
        scratch: scratch.path().into(),
        ..Placement::default()
    };
    let (opened, (sender, answers)) =
        (backend::of(device).open(workload, &place)?, mpsc::channel());
    if opened.threading != Threading::Together {
        let reason =
            "--sample cannot time commands, or kernels on CPUs: use `run --for`, and then `plan`";
        return Err(Error::Input(reason.into()));
    }
    let report = move |answer| _ = sender.send(answer);
    let pool = Pool::start(
        opened,
        (shape, Order { kind, seed }),
        (device, Pool::semaphore(device)),
        report,
    )
    .map_err(Error::Run)?;
    let next = || match answers.recv().map_err(|error| error.to_string()).flatten() {
        Ok(Answer {
            failure: Some(failure),
            ..
        }) => Err(Error::Run(failure.reason)),
        answer => answer.map_err(Error::Run),
    };
    // The warm-up is the last position, so that it prepares nothing for the sample.
    pool.submit(Lease::new(GROUPS, last, 1));
    next()?;
    for group in 0..GROUPS {
        pool.submit(Lease::new(group, group * size, size));
    }
    // A large value comes in parts, of which only the time matters.
    let mut groups = BTreeMap::<_, Answer>::new();
    while groups
        .values()
        .filter(|answer| answer.reply.left == 0)
        .count()
        < GROUPS as usize
    {
        let mut answer = next()?;
        answer.reply.busy_seconds += groups
            .get(&answer.reply.lease)
            .map_or(0.0, |part| part.reply.busy_seconds);
        groups.insert(answer.reply.lease, answer);
    }
    Ok((pool.kernel.name.clone(), groups.into_values().collect()))
}

/// The mean, and its standard error.
fn mean_and_error(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, (variance / count).sqrt())
}
