//! Remembers fits in the user's cache folder, and predicts a plan's split from them. No run reads
//! them, so a stale or damaged file can spoil a prediction and nothing else.

use std::path::PathBuf;

use hetmr_agents::machine;
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::device::Device;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::history::{DeviceFit, History};
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::{Plan, StageRef};
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::Hardware;
use hetmr_schemas::run::Fit;
use hetmr_schemas::summary::{PredictedAgent, Prediction};
use serde_json::json;

use crate::launch::select;
use crate::scheduler::solve::{Offer, Request, solve};
use crate::store::Store;
use crate::store::dir;

const FITS_MAX: usize = 1000;

/// Adds the fits of the leg in `store`.
pub fn remember(plan: &Plan, store: &Store) {
    plan.stages()
        .for_each(|stage| remember_stage(plan, stage, store));
}

fn remember_stage(plan: &Plan, stage: StageRef, store: &Store) {
    let Some(path) = file(stage.problem) else {
        return;
    };
    let mut fits = recall(stage.problem);
    for agent in store
        .leg
        .agents
        .iter()
        .filter(|agent| agent.stage == stage.name)
    {
        let (segments, busy_seconds) = store.work_of(agent);
        let node = plan.nodes.iter().find(|node| node.name == agent.node);
        let (Some(node), Some(fit), 1..) = (node, agent.fit, segments) else {
            continue;
        };
        let new = DeviceFit {
            setting: setting(node),
            device: agent.device.clone(),
            // The whole leg's average, because the last fit has forgotten all but the end.
            fit: Fit {
                a: busy_seconds / segments as f64,
                ..fit
            },
        };
        fits.retain(|old| !(old.setting == new.setting && is_same(&old.device, &new.device)));
        fits.insert(0, new);
    }
    fits.truncate(FITS_MAX);
    let history = History {
        version: FORMAT_VERSION,
        fits,
    };
    // A read-only or full home folder is no reason to trouble a run.
    let _ = (path.parent().map_or(Ok(()), std::fs::create_dir_all))
        .and_then(|()| dir::replace(&path, &dir::json(&history)?, false));
}

/// Whether every stage of `plan` has run before, without which it need not be cut for [`predict`].
pub fn knows(plan: &Plan) -> bool {
    (plan.stages()).all(|stage| file(stage.problem).is_some_and(|path| path.is_file()))
}

/// The split if the nodes have the devices that they had, given each stage's `segments`; none without
/// a fit for each of those. Stages are taken one after another, and start-up is not included.
pub fn predict(plan: &Plan, segments: impl Fn(&str) -> Option<u64>) -> Option<Prediction> {
    let mut whole = Prediction {
        seconds: 0.0,
        agents: Vec::new(),
    };
    for stage in plan.stages() {
        let part = predict_stage(plan, stage.problem, segments(stage.name)?)?;
        whole.seconds += part.seconds;
        for agent in part.agents {
            match whole
                .agents
                .iter_mut()
                .find(|known| known.name == agent.name)
            {
                Some(known) => known.segments = known.segments.saturating_add(agent.segments),
                None => whole.agents.push(agent),
            }
        }
    }
    Some(whole)
}

fn predict_stage(plan: &Plan, problem: &Problem, segments: u64) -> Option<Prediction> {
    let (fits, mut agents, mut offers) = (recall(problem), Vec::new(), Vec::new());
    for node in &plan.nodes {
        // Which machines such a node will bring is not known.
        if node.is_many() {
            return None;
        }
        let setting = setting(node);
        let known: Vec<_> = fits
            .iter()
            .filter(|known| known.setting == setting)
            .collect();
        let mut hardware = Hardware {
            cpu: hetmr_kernels::backend::cpu::list(),
            memory_bytes: None,
            gpus: Vec::new(),
            notices: Vec::new(),
            opencl: Vec::new(),
            opencl_notices: Vec::new(),
        };
        if node.has_login() {
            // It is taken to have just the threads that it last used.
            known.first()?;
            let cpu = known.iter().find_map(|known| match &known.device {
                Device::Cpu(cpu) => Some(cpu.clone()),
                _ => None,
            });
            hardware.cpu = cpu.unwrap_or(hardware.cpu);
        }
        for known in &known {
            // A newer card in the same slot stands for an older one.
            if let Device::Gpu(gpu) = &known.device
                && hardware.gpus.iter().all(|newer| newer.index != gpu.index)
            {
                hardware.gpus.push(gpu.clone());
            }
            if let Device::Opencl(device) = &known.device
                && (hardware.opencl.iter()).all(|newer| newer.index != device.index)
            {
                hardware.opencl.push(*device.clone());
            }
        }
        hardware.gpus.sort_by_key(|gpu| gpu.index);
        hardware.opencl.sort_by_key(|device| device.index);
        for (name, device) in select(node, &node.name, &hardware).ok()? {
            if problem
                .work()
                .is_some_and(|work| hetmr_kernels::own::threads_on(work, &device).is_err())
            {
                continue;
            }
            let fit = fit_of(&device, &known)?;
            offers.push(Offer {
                fit,
                wait_seconds: 0.0,
            });
            agents.push((name, device));
        }
    }
    let time_limit_seconds = plan.solver.time_limit.seconds();
    let request = Request {
        offers,
        segments,
        time_limit_seconds,
    };
    let split = (!agents.is_empty()).then(|| solve(&request))?;
    let predicted = |((name, device), segments): ((String, Device), u64)| PredictedAgent {
        name,
        device: device.to_string(),
        segments,
    };
    Some(Prediction {
        seconds: split.finish_seconds,
        agents: agents
            .into_iter()
            .zip(split.shares)
            .map(predicted)
            .collect(),
    })
}

/// A CPU that was timed with another number of threads is scaled.
fn fit_of(device: &Device, known: &[&DeviceFit]) -> Option<Fit> {
    let same = known.iter().find(|known| is_same(&known.device, device));
    same.map(|known| known.fit).or_else(|| {
        known
            .iter()
            .find_map(|known| match (&known.device, device) {
                (Device::Cpu(then), Device::Cpu(now)) if then.model == now.model => {
                    let a = known.fit.a * f64::from(then.threads.max(1)) / f64::from(now.threads);
                    Some(Fit { a, ..known.fit })
                }
                _ => None,
            })
    })
}

fn is_same(one: &Device, other: &Device) -> bool {
    match (one, other) {
        (Device::Gpu(one), Device::Gpu(other)) => one.uuid == other.uuid,
        _ => one == other,
    }
}

fn recall(problem: &Problem) -> Vec<DeviceFit> {
    let history = file(problem).and_then(|path| dir::read::<History>(&path).ok());
    let mut fits = history.map_or(Vec::new(), |history| history.fits);
    fits.retain(|known| (1e-15..1e9).contains(&known.fit.a) && (0.0..1e9).contains(&known.fit.b));
    fits
}

fn setting(node: &Node) -> String {
    let mut setting = json!([
        machine::host(),
        node.env,
        node.ssh,
        node.slurm,
        node.mpi,
        node.join
    ]);
    // Added only where they are set, so that other nodes keep their fits.
    let newer = [json!(node.exec), json!(node.kubernetes), json!(node.batch)];
    if newer.iter().any(|keys| !keys.is_null()) {
        setting = json!([setting, newer]);
    }
    sha256(setting.to_string().as_bytes())
}

fn file(problem: &Problem) -> Option<PathBuf> {
    let cache = hetmr_kernels::folders::cache(std::env::var_os)?;
    let problem = sha256(json!(problem).to_string().as_bytes());
    Some(cache.join("fits").join(problem + ".json"))
}
