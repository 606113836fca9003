//! Works out the environment of a machine's agents: the host's own, then the node's `env`, then
//! whatever its `setup` does.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use hetmr_kernels::Stopwatch;
use hetmr_schemas::node::Node;

use crate::crew::{ending, last_words};

/// Long enough to install packages.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

/// The lines are `$1`. The node's `env` follows, to be set again after the profile; the environment
/// goes to the file that is standard input. The first command that fails ends it, but not one inside
/// a function such as `module`. `conda activate` needs a function that conda defines only for
/// interactive shells. It is all one line, so that bash's numbers are those of the node's lines.
const WRAPPER: &str = concat!(
    "exec 9>&0 </dev/null; ",
    "trap 'hetmr_status=$?; /usr/bin/env -0 >&9; exit $hetmr_status' EXIT; ",
    r#"[ $# -lt 2 ] || export -- "${@:2}" 2>/dev/null; "#,
    r#"trap 'hetmr_status=$?; [[ $BASH_COMMAND = "eval \"set --"* ]] || "#,
    r#"echo "(in its line $LINENO)" >&2; exit $hetmr_status' ERR; "#,
    "declare -F conda >/dev/null || conda() { unset -f conda; local hook; ",
    r#"hook=$("${CONDA_EXE:-conda}" shell.bash hook) && eval "$hook" && conda "$@"; }; "#,
    r#"eval "set --; $1""#
);

pub(super) type Env = BTreeMap<OsString, OsString>;

/// An environment, and the node that it is for.
pub(super) struct Prepared {
    node: Node,
    pub env: Env,
}

/// A `setup` under way.
pub(super) struct Setup {
    shell: Child,
    output: File,
    env: File,
    clock: Stopwatch,
}

impl Prepared {
    /// As it is before `setup`.
    pub fn bare(node: &Node) -> Self {
        // An MPI program that a command starts must not take itself for a rank of the host's job.
        let is_mpis = |name: &OsStr| {
            let mut marks = ["OMPI_", "PMIX_", "PMI_"].iter();
            node.mpi.is_some() && marks.any(|mark| name.as_bytes().starts_with(mark.as_bytes()))
        };
        let own = std::env::vars_os().filter(|(name, _)| !is_mpis(name));
        // Slurm numbers the cards that it grants by their bus, and CUDA otherwise by their speed.
        let order = ("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
        let usual = node.slurm.is_some().then_some(order).into_iter();
        let given = (node.env.iter()).map(|(name, value)| (name.into(), value.into()));
        Self {
            node: node.clone(),
            env: usual.chain(own).chain(given).collect(),
        }
    }

    pub fn suits(&self, node: &Node) -> bool {
        (&self.node.env, &self.node.setup) == (&node.env, &node.setup)
    }
}

impl Setup {
    pub fn start(node: &Node, lines: &str, env: &Env) -> io::Result<Self> {
        let folder = crate::channel::private_folder()?;
        let (output, file) = (
            tempfile::tempfile_in(&folder)?,
            tempfile::tempfile_in(&folder)?,
        );
        // The node's own PATH may have no bash in it.
        let bash = ["/bin/bash", "/usr/bin/bash"].into_iter();
        let mut bash = bash.filter(|path| std::path::Path::new(path).exists());
        let shell = Command::new(bash.next().unwrap_or("bash"))
            // `ssh` gives no login shell, and it is the profile that defines `module`.
            .args(node.ssh.is_some().then_some("-l"))
            .args(["-c", WRAPPER, "setup", &lines.replace("\r\n", "\n")])
            .args(
                node.env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            )
            .env_clear()
            .envs(env)
            .stdin(file.try_clone()?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0)
            .spawn()?;
        Ok(Self {
            shell,
            output,
            env: file,
            clock: Stopwatch::start(),
        })
    }

    /// The environment that it left, once it has ended.
    pub fn outcome(&mut self) -> Option<Result<Env, String>> {
        let Ok(Some(status)) = self.shell.try_wait() else {
            let late = || {
                format!(
                    "its `setup` did not end in 30 minutes: {}",
                    last_words(&self.output)
                )
            };
            return (self.clock.elapsed() > PATIENCE).then(|| Err(late()));
        };
        if !status.success() {
            return Some(Err(format!("its `setup` {}", ending(status, &self.output))));
        }
        let mut bytes = Vec::new();
        let _ = (self.env.rewind()).and_then(|()| self.env.read_to_end(&mut bytes));
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((
                OsStr::from_bytes(name).into(),
                OsStr::from_bytes(&value[1..]).into(),
            ))
        };
        let env: Env = bytes
            .split(|&byte| byte == 0)
            .filter_map(variable)
            .collect();
        Some(match env.is_empty() {
            true => Err("its `setup` left no environment: it must not `exec`, or trap EXIT".into()),
            false => Ok(env),
        })
    }
}

impl Drop for Setup {
    fn drop(&mut self) {
        if let Ok(None) = self.shell.try_wait() {
            // SAFETY: `kill` touches no memory, and the group's leader is a child not yet reaped.
            unsafe { libc::kill(-(self.shell.id() as i32), libc::SIGKILL) };
            let _ = self.shell.wait();
        }
    }
}
