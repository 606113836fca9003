//! The engine's own machine.

use hetmr_schemas::node::Node;

use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};

pub(super) struct Local;

impl Launcher for Local {
    /// A `setup` needs a host to run it, and to end what it leaves running.
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(match node.setup {
            None => Access::Direct,
            Some(_) => Access::Host(HostCommand::new(node, Role::Host)),
        })
    }
}
