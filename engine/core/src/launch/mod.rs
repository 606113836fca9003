//! Reaches a plan's machines, finds out what each has, and starts agents there.
//!
//! Each kind of node has a [`Launcher`], which says how its machines are reached. The [`Cluster`]
//! does the rest, in the same way for all kinds. A plain local node's agents are the engine's own
//! children. Any other machine has a *host* process, with an encrypted link to the engine.

mod batch;
mod bootstrap;
mod cluster;
mod connection;
mod devices;
mod event;
mod join;
mod kubernetes;
mod launcher;
mod local;
mod login;
mod mpi;
mod network;
mod process;
mod records;
mod relay;
mod select;
mod slurm;
mod ssh;

pub use cluster::Cluster;
pub use devices::{Machine, Machines, devices};
pub use event::{ClusterEvent, MachineId, MachineInfo};
use hetmr_schemas::node::Node;
use launcher::Launcher;
pub use launcher::{LaunchOptions, Role};
pub use relay::serve as serve_relay;
pub use select::{select, unused};

fn launcher_for(node: &Node) -> &'static dyn Launcher {
    match node {
        Node { join: Some(_), .. } => &join::Join,
        Node { slurm: Some(_), .. } => &slurm::Slurm,
        Node { mpi: Some(_), .. } => &mpi::Mpi,
        Node {
            kubernetes: Some(_),
            ..
        } => &kubernetes::Kubernetes,
        Node { batch: Some(_), .. } => &batch::Batch,
        _ if node.has_login() => &login::Login,
        _ => &local::Local,
    }
}
