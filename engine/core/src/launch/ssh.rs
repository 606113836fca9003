//! A machine that is reached with the system's `ssh`. Other launchers can run behind it.

use std::time::Duration;

use hetmr_schemas::node::Node;

use super::bootstrap::LOADER;
use super::launcher::{Access, HostCommand, LaunchOptions, Launcher, Role};

/// ssh takes the first value that it is given for an option, so these cannot be overridden.
const FIXED_OPTIONS: [&str; 2] = ["BatchMode=yes", "RemoteCommand=none"];
/// And these can. An address that drops packets must not keep the next from being tried.
const DEFAULT_OPTIONS: [&str; 3] = [
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
];

pub(super) struct Ssh;

impl Launcher for Ssh {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        let mut command = behind_login(HostCommand::new(node, Role::Host), node);
        // The host exits when `ssh` does, so no round trip is spent on it.
        command.exit_wait = Duration::ZERO;
        Ok(Access::Hosts(vec![command]))
    }
}

/// `command`, run on the machine that the node's `ssh` names, if it has one.
pub(super) fn behind_login(mut command: HostCommand, node: &Node) -> HostCommand {
    let Some(login) = node.login() else {
        return command;
    };
    let mut words = vec!["ssh".to_owned()];
    words.extend(FIXED_OPTIONS.map(|option| format!("-o{option}")));
    words.extend(login.port.map(|port| format!("-p{port}")));
    for option in login.options {
        let name = option.split_once('=').map(|(name, _)| name);
        let is_bare = name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
        if is_bare && words.last().is_some_and(|last| last != "-o") {
            words.push("-o".into());
        }
        words.push(option);
    }
    words.extend(DEFAULT_OPTIONS.map(|option| format!("-o{option}")));
    // A terminal would mangle the stream.
    words.extend(["-T".into(), "--".into(), login.host]);
    // The node's `env` is for the other machine.
    command.env.clear();
    command.through(words, vec![format!("sh -c '{LOADER}'")])
}

/// Whether a login failed with the message of a busy sshd, which refuses logins at random.
pub(super) fn was_busy(failure: &str) -> bool {
    failure.contains("kex_exchange_identification")
}
