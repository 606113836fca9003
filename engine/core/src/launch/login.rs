//! A machine that is reached with `ssh`, with the command in `exec`, or with one after the other.
//! Other launchers can run behind it.

use hetmr_schemas::node::Node;

use super::bootstrap::Hop;
use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};
use super::ssh;

pub(super) struct Login;

impl Launcher for Login {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(Access::Host(behind_login(node, Role::Host)))
    }
}

/// Starts `role` on the machine that the node logs in to, or else on this one.
pub(super) fn behind_login(node: &Node, role: Role) -> HostCommand {
    let mut command = HostCommand::new(node, role);
    if node.has_login() {
        // The node's `env` is for the other machine.
        command.env.clear();
    }
    let exec = node.exec.clone().map(Hop::gives_shell);
    let hops = exec.into_iter().chain(node.login().map(ssh::hop));
    hops.fold(command, HostCommand::through)
}
