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
use hetmr_schemas::protocol::host::HostConfig;

use crate::process::{describe_exit, excerpt, signal_group};

/// Long enough to install packages.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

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

/// A `setup` under way.
pub(super) struct Setup {
    shell: Child,
    output: File,
    env: File,
    clock: Stopwatch,
}

/// The environment before `setup`.
pub(super) fn initial_env(config: &HostConfig) -> Env {
    let owned = |(name, value): (&String, &String)| (name.into(), value.into());
    let is_unset = |name: &OsStr| {
        (config.unset_prefixes.iter()).any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    };
    (config.default_env.iter().map(owned))
        .chain(std::env::vars_os().filter(|(name, _)| !is_unset(name)))
        .chain(config.env.iter().map(owned))
        .collect()
}

impl Setup {
    pub fn start(config: &HostConfig, lines: &str, env: &Env) -> io::Result<Self> {
        let folder = crate::transport::private_folder()?;
        let (output, file) = (
            tempfile::tempfile_in(&folder)?,
            tempfile::tempfile_in(&folder)?,
        );
        // The node's own PATH may have no bash in it.
        let bash = ["/bin/bash", "/usr/bin/bash"].into_iter();
        let mut bash = bash.filter(|path| std::path::Path::new(path).exists());
        let shell = Command::new(bash.next().unwrap_or("bash"))
            .args(config.login_shell.then_some("-l"))
            .args(["-c", WRAPPER, "setup", &lines.replace("\r\n", "\n")])
            .args(
                config
                    .env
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
                    excerpt(&self.output)
                )
            };
            return (self.clock.elapsed() > TIMEOUT).then(|| Err(late()));
        };
        if !status.success() {
            return Some(Err(format!(
                "its `setup` {}",
                describe_exit(status, &self.output)
            )));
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
        signal_group(&mut self.shell, rustix::process::Signal::KILL);
        let _ = self.shell.wait();
    }
}
