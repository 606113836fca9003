//! Starts hetmr at the far end of a command such as `ssh`, `srun` or `mpirun`.
//!
//! That command's arguments are always the same few words, which every login shell reads alike.
//! All else goes through its standard input: so the plan's text is never parsed by an unknown
//! shell, and the key is in no list of processes.

use std::fs::File;
use std::io::{self, Write};
use std::sync::OnceLock;

use hetmr_agents::net::{Key, Stream};
use hetmr_schemas::digest;
use hetmr_schemas::node::Node;

use crate::plan::PLACES;
use crate::words::shell_word;

/// For `sh -c`: runs a script that comes after its length, and reads not a byte beyond it.
pub const LOADER: &str = r#"read -r n && eval "$(dd bs=1 count=$n 2>/dev/null)""#;
const SCRIPT: &str = include_str!("bootstrap.sh");
/// This build, even if its file has been replaced since.
const BINARY: &str = "/proc/self/exe";

/// What the script says.
#[derive(PartialEq, Eq)]
pub enum Word {
    /// It needs the binary.
    Send,
    /// It has become hetmr.
    Ready,
}

/// `words` as a line of sh.
pub fn line(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    words.join(" ")
}

/// `words`, and then a shell that runs the loader.
pub fn then_load(mut words: Vec<String>) -> Vec<String> {
    words.extend(["sh", "-c", LOADER].map(String::from));
    words
}

/// Has the loader become the command `words`, with the node's `env`.
pub fn hop(stream: &Stream, node: &Node, words: &[String]) -> io::Result<()> {
    let env = (node.env.iter()).map(|(name, value)| format!("{name}={value}"));
    let words: Vec<_> = env.chain(words.iter().cloned()).collect();
    load(stream, &format!("exec env -- {}", line(&words)))
}

/// Has the loader become `hetmr ARGS`, with `key`.
pub fn begin(stream: &Stream, node: &Node, args: &[String], key: &Key) -> io::Result<()> {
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
            let ((size, sum), arch) = (own_hash()?, std::env::consts::ARCH);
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

/// The script's next word. Whatever else comes is skipped.
pub fn listen(stream: &mut Stream) -> io::Result<Word> {
    Ok(
        match stream.skip_to(&[b"<hetmr:send>", b"<hetmr:ready>"])? {
            0 => Word::Send,
            _ => Word::Ready,
        },
    )
}

/// Answers [`Word::Send`].
pub fn send_binary(stream: &Stream) -> io::Result<()> {
    let mut binary = io::BufReader::with_capacity(1 << 16, File::open(BINARY)?);
    io::copy(&mut binary, &mut stream.plain()).map(drop)
}

fn load(stream: &Stream, script: &str) -> io::Result<()> {
    (stream.plain()).write_all(format!("{}\n{script}", script.len()).as_bytes())
}

fn own_hash() -> io::Result<(u64, String)> {
    static KNOWN: OnceLock<Result<(u64, String), String>> = OnceLock::new();
    let hash = || {
        (File::open(BINARY).and_then(digest::measure))
            .map_err(|error| format!("hetmr cannot read its own file: {error}"))
    };
    KNOWN.get_or_init(hash).clone().map_err(io::Error::other)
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
