//! What each node has, and which agents a run would start there.

use std::path::Path;

use hetmr_schemas::device::Device;
use hetmr_schemas::node::{Node, OpenclDevices, OpenclWord};

use super::{Cluster, ClusterEvent, LaunchOptions, select};
use crate::context::Context;
use crate::{Error, Overrides, Run, RunEvent, Setup, plan};

/// What [`devices`] has found.
#[derive(Default)]
#[non_exhaustive]
pub struct Machines {
    /// In the order of their nodes.
    pub machines: Vec<Machine>,
    /// Why some nodes could not be reached, or lack what the plan asks for.
    pub errors: Vec<String>,
}

/// One machine of a node.
#[non_exhaustive]
pub struct Machine {
    /// The node's name, and the machine's where there may be several.
    pub name: String,
    /// Each device, and the agent that a run would start on it, with its share of the device.
    pub devices: Vec<(Device, Option<(String, Device)>)>,
}

/// Starts listing the devices of a plan's nodes, or of this machine.
pub fn devices(
    plan: Option<&Path>,
    overrides: &Overrides,
    setup: &Setup,
) -> Result<Run<Machines>, Error> {
    let (mut nodes, mut options) = (vec![Node::default()], LaunchOptions::default());
    if let Some(path) = plan {
        let loaded = plan::load(path, &overrides.sets)?;
        options = LaunchOptions::of(&loaded.plan, &loaded.folder);
        nodes = loaded.plan.nodes;
    } else if !overrides.sets.is_empty() {
        return Err(Error::Input(
            "--set changes a plan, and none is given".into(),
        ));
    }
    Run::spawn(setup, move |context| list(nodes, options, context))
}

fn list(
    mut nodes: Vec<Node>,
    options: LaunchOptions,
    context: &Context,
) -> Result<Machines, Error> {
    for node in nodes.extract_if(.., |node| node.join.is_some()) {
        let listen = node.join.and_then(|join| join.listen);
        let (name, listen) = (node.name, listen.unwrap_or("a free port".into()));
        context.notice(format!(
            "node {name} has the machines that join a run at {listen}"
        ));
    }
    context.emit(RunEvent::Launching);
    // OpenCL's devices are shown even where a node does not ask for them.
    let asking = |node: &Node| Node {
        opencl: OpenclDevices::Word(OpenclWord::All),
        ..node.clone()
    };
    let asking: Vec<_> = nodes.iter().map(asking).collect();
    let mut cluster = Cluster::new(&asking, options, context)?;
    let (mut unsettled, mut ready, mut all) = (nodes.len(), Vec::new(), Machines::default());
    while unsettled > 0 {
        match cluster.recv(context)? {
            ClusterEvent::MachineReady(found) => ready.push(found),
            ClusterEvent::NodeFailed(_, reason) => all.errors.push(reason),
            ClusterEvent::NodeSettled(_) => unsettled -= 1,
            ClusterEvent::Notice(text) => context.notice(text),
            _ => {}
        }
    }
    ready.sort_by_key(|found| (found.node.0, found.prefix.clone()));
    for found in ready {
        let (name, hardware) = (found.prefix, found.hardware);
        let notices = hardware.notices.iter().chain(&hardware.opencl_notices);
        notices.for_each(|why| context.notice(format!("node {name}: {why}")));
        let agents = select(&nodes[found.node.0], &name, &hardware);
        if agents.as_ref().is_ok_and(Vec::is_empty) {
            all.errors.push(format!(
                "node {name} has no usable device: it has `cpus: none` and no GPU"
            ));
        }
        let agents = agents.map_err(|it| all.errors.push(it)).unwrap_or_default();
        let with_agent = |device: Device| {
            let agent = agents.iter().find(|(_, used)| match (used, &device) {
                (Device::Cpu(_), Device::Cpu(_)) => true,
                (used, device) => used == device,
            });
            (device, agent.cloned())
        };
        let gpus = hardware.gpus.into_iter().map(Device::Gpu);
        let others = hardware
            .opencl
            .into_iter()
            .map(Box::new)
            .map(Device::Opencl);
        let devices = gpus.chain(others).chain([Device::Cpu(hardware.cpu)]);
        let devices = devices.map(with_agent).collect();
        all.machines.push(Machine { name, devices });
    }
    Ok(all)
}
