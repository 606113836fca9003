//! Starts hetmr at the far end of a command such as `ssh`, `srun` or `mpirun`.
//!
//! That command's arguments are always the same few words, which every login shell reads alike.
//! All else goes through its standard input, so the plan's text is never parsed by an unknown shell.

use std::io::{self, Read, Write};
use std::process::Command;
use std::time::Duration;

use hetmr_agents::process::Executable;
use hetmr_agents::transport::{Recipient, Stream};
use hetmr_kernels::text::shell_word;
use hetmr_schemas::node::Node;

use crate::plan::PLACES;

/// For `sh -c`: runs a script that comes after its length, and reads not a byte beyond it.
pub const LOADER: &str = r#"read -r n && eval "$(dd bs=1 count=$n 2>/dev/null)""#;
const SCRIPT: &str = include_str!("bootstrap.sh");
/// How long a login may go without a sign of life.
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// A paced binary goes in pieces that fit in a pipe, each when the last has been taken.
const PIECE_BYTES: u64 = 60 << 10;
const SHELL: &str = "<hetmr:shell>";
const SEND: &[u8] = b"<hetmr:send>";
const READY: &[u8] = b"<hetmr:ready>";

/// A command that leads to a shell somewhere else.
#[derive(Clone)]
pub struct Hop {
    pub words: Vec<String>,
    /// It, without the loader.
    pub shown: String,
    /// Whether that shell reads commands from its input, and is not yet the loader.
    is_bare_shell: bool,
}

/// What a loader needs to become hetmr.
pub struct Bootstrap {
    pub node: Node,
    pub args: Vec<String>,
    pub executable: Executable,
    pub is_paced: bool,
}

impl Hop {
    /// One that runs its further arguments, as `mpirun` does.
    pub fn runs_arguments(words: Vec<String>) -> Self {
        Self::new(words, &["sh", "-c", LOADER])
    }

    /// One that gives its last argument to a shell, as `ssh` does.
    pub fn runs_line(words: Vec<String>) -> Self {
        Self::new(words, &[&format!("sh -c '{LOADER}'")])
    }

    /// One that is a shell on its standard input and output.
    pub fn gives_shell(words: Vec<String>) -> Self {
        Self {
            is_bare_shell: true,
            ..Self::new(words, &[])
        }
    }

    /// `words`, followed by a `loader`.
    pub fn new(mut words: Vec<String>, loader: &[&str]) -> Self {
        let shown = line(&words);
        words.extend(loader.iter().copied().map(String::from));
        Self {
            words,
            shown,
            is_bare_shell: false,
        }
    }
}

/// `words` as a line of sh.
pub fn line(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    words.join(" ")
}

/// The program and arguments in `words`.
pub fn command(words: &[String]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Goes through `hops`, the first of which is at the other end of `stream`, to a loader.
pub fn enter(stream: &mut Stream, hops: &[Hop]) -> io::Result<()> {
    for (at, hop) in hops.iter().enumerate() {
        if at > 0 {
            load(stream, &format!("exec {}", line(&hop.words)))?;
        }
        if hop.is_bare_shell {
            // A shell may read ahead, so nothing more is sent until it has been replaced.
            writeln!(stream.plain(), r#"exec sh -c 'echo "{SHELL}"; {LOADER}'"#)?;
            stream.skip_to(&[SHELL.as_bytes()])?;
        }
    }
    Ok(())
}

/// Lines of sh that set those of the node's variables that say where hetmr puts things.
pub fn places(node: &Node) -> String {
    let places = (node.env.iter()).filter(|(name, _)| PLACES.contains(&name.as_str()));
    let export = |(name, value): (_, &String)| format!("export {name}={}\n", shell_word(value));
    places.map(export).collect()
}

impl Bootstrap {
    /// Returns when the loader has become hetmr. Other output is skipped.
    pub fn run(&self, stream: &mut Stream) -> io::Result<()> {
        let (piece_bytes, mut binary) = (self.begin(stream)?, self.executable.read()?);
        while stream.skip_to(&[SEND, READY])? == 0 {
            tracing::debug!("node {}: sending the hetmr binary", self.node.name);
            send(stream, (&mut binary).take(piece_bytes))?;
        }
        Ok(())
    }

    /// The same for loaders that all get one input. `admit` is given each one's sealed key.
    pub fn run_many(&self, stream: &mut Stream, admit: impl Fn(&str)) -> io::Result<()> {
        self.begin(stream)?;
        let mut binary = self.executable.read()?;
        loop {
            match stream.skip_to(&[SEND, Recipient::MARK.as_bytes()])? {
                // After the first time, nothing is left of it.
                0 => send(stream, &mut binary)?,
                _ => admit(&stream.line()?),
            }
        }
    }

    /// Sends the script, and says how much of the binary that asks for at a time.
    fn begin(&self, stream: &Stream) -> io::Result<u64> {
        let mut script = format!("set -- {}\n{}", line(&self.args), places(&self.node));
        let mut piece = 0;
        script += &match self.node.login().and_then(|login| login.hetmr) {
            Some(named) => format!("named={}\n", shell_word(&named)),
            None => {
                let ((size, sum), arch) = (self.executable.digest()?, std::env::consts::ARCH);
                piece = if self.is_paced { PIECE_BYTES } else { size };
                format!("named= sum={sum} size={size} piece={piece} system='Linux {arch}'\n")
            }
        };
        // The loader takes a system call for each byte.
        let code = SCRIPT
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with('#'));
        script.extend(code.flat_map(|line| [line, "\n"]));
        load(stream, &script).map(|()| piece)
    }
}

fn send(stream: &Stream, bytes: impl Read) -> io::Result<()> {
    let mut bytes = io::BufReader::with_capacity(1 << 16, bytes);
    io::copy(&mut bytes, &mut stream.plain()).map(drop)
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
