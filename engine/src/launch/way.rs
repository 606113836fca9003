//! The command that leads to a machine, and whose standard input and output then carry its link.

use hetmr_schemas::launcher::{Login, Mpi};
use hetmr_schemas::node::Node;

use super::bootstrap::{LOADER, line, then_load};
use crate::plan::user_and_machine;

/// ssh takes the first value that it is given for an option, so these cannot be overridden.
const SSH_FIRM: [&str; 2] = ["BatchMode=yes", "RemoteCommand=none"];
/// And these can. An address that swallows packets must not keep the next from being tried.
const SSH_USUAL: [&str; 3] = [
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
];

/// How to get to one machine of a node, or to its foreman.
#[derive(Clone)]
pub struct Way {
    /// Its name, if its node has several.
    pub machine: String,
    /// Each command is run by the one before it. With none, the machine is this one.
    pub hops: Vec<Vec<String>>,
    /// The arguments of the hetmr at its end.
    pub args: Vec<String>,
    /// For messages.
    pub shown: String,
}

/// The ways of a node that is neither plain nor joined.
pub fn ways(node: &Node) -> Vec<Way> {
    let role = if node.slurm.is_some() {
        "foreman"
    } else {
        "host"
    };
    let way = |host: Option<(&Mpi, &String)>| {
        let (ssh, mpirun) = (node.login().map(ssh), host.map(mpirun));
        let shown = ssh.iter().chain(&mpirun).map(|words| line(words));
        let shown: Vec<_> = shown.collect();
        let load = |words| [words, vec![format!("sh -c '{LOADER}'")]].concat();
        Way {
            machine: host.map_or("", |(_, host)| user_and_machine(host).1).into(),
            shown: if shown.is_empty() {
                "hetmr agent".into()
            } else {
                shown.join(" ")
            },
            hops: ssh
                .map(load)
                .into_iter()
                .chain(mpirun.map(then_load))
                .collect(),
            args: ["agent", "--role", role].map(String::from).into(),
        }
    };
    match &node.mpi {
        Some(mpi) => mpi
            .hosts
            .iter()
            .map(|host| way(Some((mpi, host))))
            .collect(),
        None => vec![way(None)],
    }
}

fn ssh(login: Login) -> Vec<String> {
    let mut words = vec!["ssh".to_owned()];
    words.extend(SSH_FIRM.map(|option| format!("-o{option}")));
    words.extend(login.port.map(|port| format!("-p{port}")));
    for option in login.options {
        let name = option.split_once('=').map(|(name, _)| name);
        let is_bare = name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
        if is_bare && words.last().is_some_and(|last| last != "-o") {
            words.push("-o".into());
        }
        words.push(option);
    }
    words.extend(SSH_USUAL.map(|option| format!("-o{option}")));
    // A terminal would mangle the stream.
    words.extend(["-T".into(), "--".into(), login.host]);
    words
}

/// One `mpirun` a machine. A single one would end all ranks when one machine fails, could not bring
/// that one back, and gives its standard input to one rank only.
fn mpirun((mpi, host): (&Mpi, &String)) -> Vec<String> {
    let (user, machine) = user_and_machine(host);
    // Open MPI takes `user@` in a hostfile, but not after `--host`.
    let login = user.map(|user| ["--mca", "plm_rsh_args", &format!("-l {user}")].map(String::from));
    let words = [
        "mpirun",
        "-n",
        "1",
        "--host",
        machine,
        "--bind-to",
        "none",
        "--wdir",
        "/",
    ];
    let words = words.map(String::from).into_iter();
    words
        .chain(login.into_iter().flatten())
        .chain(mpi.args.clone())
        .collect()
}
