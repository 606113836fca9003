//! `hetmr devices`: what each node has, and which agents a run would start there.

use std::path::Path;

use hetmr_schemas::device::Device;
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::agent::Hardware;

use crate::error::Exit;
use crate::format::{printable, row, table};
use crate::launch::{self, Cluster, ClusterEvent, LaunchOptions};
use crate::run::Signals;
use crate::voice::{notice, print, say};
use crate::{Error, plan};

pub(super) fn list(path: Option<&Path>, sets: &[String]) -> Result<Exit, Error> {
    let (mut nodes, mut setting) = (vec![Node::default()], LaunchOptions::default());
    if let Some(path) = path {
        let loaded = plan::load(path, sets)?;
        setting = LaunchOptions::of(&loaded.plan, &loaded.folder);
        nodes = loaded.plan.nodes;
    } else if !sets.is_empty() {
        return Err(Error::Input(
            "--set changes a plan, and none is given".into(),
        ));
    }
    for node in nodes.extract_if(.., |node| node.join.is_some()) {
        let listen = node
            .join
            .and_then(|join| join.listen)
            .unwrap_or("a free port".into());
        say(&notice(&format!(
            "node {} has the machines that join a run at {listen}",
            node.name
        )));
    }
    let (mut rows, mut errors) = (
        vec![row(["node", "gpu", "device", "agent", "details"])],
        Vec::new(),
    );
    let signals = Signals::install()?;
    let mut cluster = Cluster::new(&nodes, setting, signals.waker.clone())?;
    let (mut unsettled, mut machines) = (nodes.len(), Vec::new());
    while unsettled > 0 {
        match cluster.recv(|| signals.check())? {
            ClusterEvent::MachineReady(found) => machines.push(found),
            ClusterEvent::NodeFailed(_, reason) => errors.push(reason),
            ClusterEvent::NodeSettled(_) => unsettled -= 1,
            ClusterEvent::Notice(text) => say(&notice(&text)),
            _ => {}
        }
    }
    machines.sort_by_key(|found| (found.node.0, found.prefix.clone()));
    for found in machines {
        let node = &nodes[found.node.0];
        for why in &found.hardware.notices {
            say(&notice(&format!("node {}: {why}", found.prefix)));
        }
        let agents = launch::select(node, &found.prefix, &found.hardware);
        let agents = agents.map_err(|error| errors.push(error));
        rows.extend(describe(
            &found.prefix,
            found.hardware,
            &agents.unwrap_or_default(),
        ));
    }
    print(&table(&rows, 5))?;
    errors
        .iter()
        .for_each(|error| say(&format!("error: {}", printable(error))));
    Ok(if errors.is_empty() {
        Exit::Done
    } else {
        Exit::Refused
    })
}

fn describe(machine: &str, hardware: Hardware, agents: &[(String, Device)]) -> Vec<Vec<String>> {
    let agent_of =
        |wanted: &dyn Fn(&Device) -> bool| agents.iter().find(|(_, device)| wanted(device));
    let name =
        |agent: Option<&(String, Device)>| agent.map_or("unused".into(), |(name, _)| name.clone());
    let mut rows = Vec::new();
    for gpu in hardware.gpus {
        let agent = agent_of(&|device| matches!(device, Device::Gpu(own) if own.uuid == gpu.uuid));
        let ([major, minor], gib) = (gpu.capability, gpu.memory_bytes as f64 / f64::from(1 << 30));
        let details = format!(
            "{}, sm_{major}{minor}, {gib:.1} GiB, driver {}",
            gpu.uuid, gpu.driver
        );
        rows.push(vec![
            machine.into(),
            gpu.index.to_string(),
            gpu.model,
            name(agent),
            details,
        ]);
    }
    let agent = agent_of(&|device| matches!(device, Device::Cpu(_)));
    let used = if let Some((_, Device::Cpu(cpu))) = agent {
        cpu.threads
    } else {
        0
    };
    let details = format!("{used} of {} threads", hardware.cpu.threads);
    rows.push(vec![
        machine.into(),
        "-".into(),
        hardware.cpu.model,
        name(agent),
        details,
    ]);
    rows
}
