//! Starts hetmr at the far end of a command such as `ssh`, `srun` or `mpirun`.
//!
//! That command's arguments are always the same few words, which every login shell reads alike.
//! All else goes through its standard input: so the plan's text is never parsed by an unknown
//! shell, and the key is in no list of processes.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use hetmr_agents::process::Executable;
use hetmr_agents::transport::{Key, Stream};
use hetmr_kernels::text::shell_word;
use hetmr_schemas::node::Node;
use rustix::process::{Signal, set_parent_process_death_signal, setsid};

use crate::plan::PLACES;

/// For `sh -c`: runs a script that comes after its length, and reads not a byte beyond it.
pub const LOADER: &str = r#"read -r n && eval "$(dd bs=1 count=$n 2>/dev/null)""#;
const SCRIPT: &str = include_str!("bootstrap.sh");
/// How long a login may go without a sign of life.
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// `words` as a line of sh.
pub fn line(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    words.join(" ")
}

/// The arguments of a shell that runs the loader.
pub fn loader() -> Vec<String> {
    ["sh", "-c", LOADER].map(String::from).into()
}

/// The program and arguments in `words`.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Starts `command` in a session of its own, where it can neither ask for a password nor get a
/// Ctrl-C. Returns it, the stream to it, and a file in `folder` that has its standard error.
pub fn spawn(mut command: Command, folder: &Path) -> io::Result<(Child, Stream, File)> {
    let ((near, far), stderr) = (UnixStream::pair()?, tempfile::tempfile_in(folder)?);
    near.set_write_timeout(Some(LOGIN_TIMEOUT))?;
    command
        .env("SSH_ASKPASS_REQUIRE", "never")
        .stdin(OwnedFd::from(far.try_clone()?))
        .stdout(OwnedFd::from(far))
        .stderr(stderr.try_clone()?);
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            setsid()?;
            // `srun` gives up its job on this, and `ssh` its login, however their parent ends.
            Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
        });
    }
    let child = command.spawn().map_err(|error| {
        let program = command.get_program().to_string_lossy();
        io::Error::other(format!("cannot run `{program}`: {error}"))
    })?;
    Ok((child, Stream::child(near), stderr))
}

/// Has the loader become the command `words`, with the node's `env`.
pub fn hop(stream: &Stream, node: &Node, words: &[String]) -> io::Result<()> {
    let env = (node.env.iter()).map(|(name, value)| format!("{name}={value}"));
    let words: Vec<_> = env.chain(words.iter().cloned()).collect();
    load(stream, &format!("exec env -- {}", line(&words)))
}

/// Has the loader become `hetmr ARGS`, with `key`.
pub fn begin(
    stream: &Stream,
    node: &Node,
    args: &[String],
    key: &Key,
    executable: &Executable,
) -> io::Result<()> {
    let mut script = format!("set -- {}\n", line(args));
    for (name, value) in node
        .env
        .iter()
        .filter(|(name, _)| PLACES.contains(&name.as_str()))
    {
        script += &format!("export {name}={}\n", shell_word(value));
    }
    script += &match node.login().and_then(|login| login.hetmr) {
        Some(named) => format!("named={}\n", shell_word(&named)),
        None => {
            let ((size, sum), arch) = (executable.digest()?, std::env::consts::ARCH);
            format!("named= sum={sum} size={size} system='Linux {arch}'\n")
        }
    };
    // The loader takes a system call for each byte.
    let code = SCRIPT
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with('#'));
    script.extend(code.flat_map(|line| [line, "\n"]));
    load(stream, &script)?;
    stream
        .plain()
        .write_all(format!("{}\n", key.reveal()).as_bytes())
}

/// Waits until the script asks for the binary, or has become hetmr. Other output is skipped.
pub fn needs_binary(stream: &mut Stream) -> io::Result<bool> {
    Ok(stream.skip_to(&[b"<hetmr:send>", b"<hetmr:ready>"])? == 0)
}

pub fn send_binary(stream: &Stream, executable: &Executable) -> io::Result<()> {
    let mut binary = io::BufReader::with_capacity(1 << 16, executable.read()?);
    io::copy(&mut binary, &mut stream.plain()).map(drop)
}

fn load(stream: &Stream, script: &str) -> io::Result<()> {
    (stream.plain()).write_all(format!("{}\n{script}", script.len()).as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_one_word() {
        let words = [
            "",
            "a b",
            "it's",
            "$(x) `y` \"z\" \\",
            "*;~\n#",
            "é",
            "--a=b",
        ]
        .map(String::from);
        let script = format!("printf '%s\\0' {}", line(&words));
        let printed = std::process::Command::new("sh")
            .args(["-c", &script])
            .output();
        assert_eq!(
            printed.unwrap().stdout,
            (words.join("\0") + "\0").as_bytes()
        );
    }
}
